//===- TuningFile.cpp - Schedules that were timed, as a text file ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TuningFile.h"

#include "runtime/Files.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/raw_ostream.h"

#include <sys/file.h>

using namespace llvm;
using mlir::wf::TuningFile;

static constexpr StringLiteral kMagic = "warpfold-tuning ";
static constexpr unsigned kVersion = 2;

/// Version 1 wrote a `#wf.depthwise` as a `#wf.loop` with the same fields.
static std::string migrate(StringRef schedule, unsigned version) {
  if (version == 1 &&
      (schedule.contains("step") || schedule.contains("resident")) &&
      schedule.consume_front("#wf.loop"))
    return "#wf.depthwise" + schedule.str();
  return schedule.str();
}

static Expected<TuningFile> parse(StringRef text, StringRef path) {
  text.consume_front("\xEF\xBB\xBF");
  Regex recordPattern(
      "^([a-z0-9_]+)[ \t]+([0-9a-f]{16})[ \t]+(#[[:print:]]*>)$");
  TuningFile file;
  unsigned version = 0;
  size_t number = 0;
  for (StringRef whole : split(text, '\n')) {
    ++number;
    auto refuse = [&](const Twine &reason) {
      return createStringError(path + ":" + Twine(number) + ": " + reason);
    };
    StringRef line = whole.trim();
    if (line.empty())
      continue;
    if (line.starts_with("//")) {
      file.comments.push_back(line.str());
      continue;
    }
    if (version == 0) {
      if (!line.consume_front(kMagic) || line.getAsInteger(10, version) ||
          version == 0)
        return refuse("this is not a tuning file, which starts with '" +
                      kMagic + Twine(kVersion) + "'");
      if (version > kVersion)
        return refuse("this tuning file has version " + Twine(version) +
                      ", but this release of Warpfold reads only up to " +
                      Twine(kVersion));
      continue;
    }
    auto [fields, note] = line.split("//");
    SmallVector<StringRef, 4> parts;
    if (!recordPattern.match(fields.rtrim(), &parts))
      return refuse("the tuning file is damaged: expected a target, 16 "
                    "hexadecimal digits and a schedule");
    file.records[{parts[1].str(), parts[2].str()}] = {
        migrate(parts[3], version), note.trim().str(), number};
  }
  return file;
}

static void print(const TuningFile &file, raw_ostream &os) {
  os << kMagic << kVersion << '\n';
  for (const std::string &comment : file.comments)
    os << comment << '\n';
  for (const auto &[key, record] : file.records)
    os << key.target << ' ' << key.fusion << ' ' << record.schedule
       << (record.note.empty() ? "" : " // ") << record.note << '\n';
}

Expected<TuningFile> TuningFile::read(StringRef path, bool mayBeMissing) {
  auto buffer = MemoryBuffer::getFile(path);
  if (buffer)
    return parse((*buffer)->getBuffer(), path);
  if (mayBeMissing && buffer.getError() == std::errc::no_such_file_or_directory)
    return TuningFile();
  return createStringError("cannot read " + path + ": " +
                           buffer.getError().message());
}

Error TuningFile::add(StringRef path, const Key &key, Record record) {
  auto refuse = [&](std::error_code code) {
    return createStringError("cannot write " + path + ": " + code.message());
  };
  // A write goes through symbolic links.
  std::error_code code;
  std::filesystem::path real = std::filesystem::weakly_canonical(
      std::filesystem::absolute(path.str(), code), code);
  if (code)
    return refuse(code);

  // The lock is on the folder, because each write replaces the file.
  int folder = ::open(real.parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0)
    return refuse(errnoAsErrorCode());
  scope_exit unlock([&] { ::close(folder); });
  if (sys::RetryAfterSignal(-1, ::flock, folder, LOCK_EX) != 0)
    return refuse(errnoAsErrorCode());

  Expected<TuningFile> file = read(path, /*mayBeMissing=*/true);
  if (!file)
    return file.takeError();
  file->records[key] = std::move(record);

  std::string text;
  raw_string_ostream os(text);
  print(*file, os);
  warpfold::Draft draft(real);
  if ((code = draft.write(ArrayRef(text))) || (code = draft.commit()))
    return refuse(code);
  return Error::success();
}
