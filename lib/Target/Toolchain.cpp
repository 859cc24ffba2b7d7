//===- Toolchain.cpp - Running ptxas and lld ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend.h"
#include "runtime/Environment.h"
#include "runtime/Files.h"
#include "runtime/ForkLock.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"

#include <cstring>
#include <elf.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>

LLD_HAS_DRIVER(elf)

using namespace llvm;
using warpfold::getDescriptorPath;
namespace wf = mlir::wf;

static constexpr StringLiteral kPtxas = "bin/ptxas";

std::optional<std::string> wf::findCudaFile(StringRef path) {
  for (const std::filesystem::path &root : warpfold::getToolRoots())
    if (std::string file = root / path.str(); sys::fs::exists(file))
      return file;
  return std::nullopt;
}

namespace {
/// Files that lie in memory and have no name on any disk, so that a full one
/// does not matter and a killed process leaves nothing behind.
class MemoryFiles {
public:
  MemoryFiles() = default;
  MemoryFiles(const MemoryFiles &) = delete;
  ~MemoryFiles() { for_each(descriptors, ::close); }

  /// Adds one file for each of `contents`.
  Error add(ArrayRef<StringRef> contents);

  std::string getPath(size_t index) const {
    return getDescriptorPath(descriptors[index]);
  }

  Expected<std::string> read(size_t index) const;

  SmallVector<int> descriptors;
};
} // namespace

Error MemoryFiles::add(ArrayRef<StringRef> contents) {
  auto refuse = [](std::error_code code) {
    return createStringError("cannot make a file in memory: " + code.message());
  };
  for (StringRef text : contents) {
    int descriptor = memfd_create("warpfold", MFD_CLOEXEC);
    if (descriptor < 0)
      return refuse(errnoAsErrorCode());
    descriptors.push_back(descriptor);
    if (std::error_code code = warpfold::writeAll(descriptor, text))
      return refuse(code);
  }
  return Error::success();
}

Expected<std::string> MemoryFiles::read(size_t index) const {
  auto buffer = MemoryBuffer::getFile(getPath(index));
  if (!buffer)
    return createFileError(getPath(index), buffer.getError());
  return (*buffer)->getBuffer().str();
}

/// Runs a program that inherits `files` and prints to the last of them, which
/// `sys::ExecuteAndWait` cannot arrange. Returns what it put in file `result`.
///
/// If the process ignores SIGCHLD, or reaps every child itself, the program's
/// status is lost. It has then succeeded if its result `isWhole`.
static Expected<std::string> execute(std::vector<std::string> command,
                                     const MemoryFiles &files, size_t result,
                                     function_ref<bool(StringRef)> isWhole) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  scope_exit destroy([&] { posix_spawn_file_actions_destroy(&actions); });
  for (int descriptor : files.descriptors)
    posix_spawn_file_actions_adddup2(&actions, descriptor, descriptor);
  // In a process that has closed these, one may be a file of ours.
  for (int stream : {STDOUT_FILENO, STDERR_FILENO})
    if (!is_contained(files.descriptors, stream))
      posix_spawn_file_actions_adddup2(&actions, files.descriptors.back(),
                                       stream);

  std::vector<char *> arguments;
  for (std::string &argument : command)
    arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  if (int error = posix_spawn(&child, arguments.front(), &actions,
                              /*attrp=*/nullptr, arguments.data(), environ))
    return createStringError("cannot run " + command.front() + ": " +
                             sys::StrError(error));

  int status = 0;
  bool hasStatus = sys::RetryAfterSignal(-1, waitpid, child, &status, 0) > 0;
  Expected<std::string> output = files.read(result);
  if (!output || (hasStatus ? status == 0 : isWhole(*output)))
    return output;
  std::string reason = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "";
  reason +=
      expectedToOptional(files.read(files.descriptors.size() - 1)).value_or("");
  return createStringError(command.front() +
                           " failed: " + StringRef(reason).trim());
}

/// A cubin ends with its tables of headers.
static bool isWholeCubin(StringRef cubin) {
  Elf64_Ehdr header;
  if (cubin.size() < sizeof header || !cubin.starts_with(ELFMAG))
    return false;
  std::memcpy(&header, cubin.data(), sizeof header);
  return header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr) <= cubin.size() &&
         header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr) <= cubin.size();
}

Expected<std::string> wf::assemblePTX(StringRef ptx, wf::Target target) {
  std::optional<std::string> ptxas = findCudaFile(kPtxas);
  if (!ptxas)
    return "";
  MemoryFiles files;
  if (Error error = files.add({ptx, /*cubin*/ "", /*log*/ ""}))
    return error;
  return execute({*ptxas, "-arch", describe(target).processor, files.getPath(0),
                  "-o", files.getPath(1)},
                 files, /*result=*/1, isWholeCubin);
}

Expected<std::string> wf::describeToolchain() {
  // A cache asks at each lookup, and the answer changes only with the files.
  thread_local std::string knownStamp, knownText;
  std::string stamp, text;
  for (StringRef file : {kPtxas, kLibdevice}) {
    std::string path = findCudaFile(file).value_or("");
    if (sys::fs::file_status status; !sys::fs::status(path, status))
      stamp += formatv("{0} {1} {2}\n", path, status.getSize(),
                       status.getLastModificationTime());
  }
  if (stamp == knownStamp)
    return knownText;
  if (std::optional<std::string> ptxas = findCudaFile(kPtxas)) {
    MemoryFiles files;
    if (Error error = files.add({/*log*/ ""}))
      return error;
    if (Error error = execute({*ptxas, "--version"}, files, /*result=*/0,
                              [](StringRef log) { return !log.empty(); })
                          .moveInto(text))
      return error;
  }
  if (std::optional<std::string> path = findCudaFile(kLibdevice))
    if (auto file = MemoryBuffer::getFile(*path))
      text +=
          "libdevice " + utohexstr(xxh3_64bits((*file)->getBuffer())) + "\n";
  knownStamp = stamp;
  return knownText = text;
}

/// Returns what `write` puts at the path that it is given. For any regular
/// file, lld would make a temporary one and take over the signals of the
/// process.
static Expected<std::string>
collectThroughPipe(function_ref<Error(const std::string &path)> write) {
  int ends[2] = {-1, -1}, done = eventfd(0, EFD_CLOEXEC);
  scope_exit cleanup(
      [&] { for_each(std::array{ends[0], ends[1], done}, ::close); });
  if (done < 0 || pipe2(ends, O_CLOEXEC))
    return createStringError("cannot make a pipe: " + sys::StrError());

  // It cannot wait for the pipe's end, which a forked process may hold open.
  std::string bytes;
  std::thread reader([&] {
    pollfd events[] = {{done, POLLIN, 0}, {ends[0], POLLIN, 0}};
    char chunk[1 << 14];
    while (sys::RetryAfterSignal(-1, poll, &events[0], 2, /*timeout=*/-1) > 0 &&
           events[1].revents)
      bytes.append(chunk,
                   std::max<ssize_t>(::read(ends[0], chunk, sizeof chunk), 0));
  });
  Error error = write(getDescriptorPath(ends[1]));
  eventfd_write(done, 1);
  reader.join();
  if (error)
    return error;
  return bytes;
}

/// Returns the file of a library that this process has loaded.
static const char *locateLibrary(const char *name) {
  link_map *library;
  dlinfo(dlopen(name, RTLD_LAZY), RTLD_DI_LINKMAP, &library);
  return library->l_name;
}

Expected<std::string> wf::linkSharedObject(ArrayRef<std::string> objects) {
  static const char *libc = locateLibrary(LIBC_SO);
  static const char *libm = locateLibrary(LIBM_SO);
  MemoryFiles files;
  if (Error error = files.add(SmallVector<StringRef>(objects)))
    return error;
  std::vector<std::string> paths;
  for (size_t i = 0; i < objects.size(); ++i)
    paths.push_back(files.getPath(i));

  return collectThroughPipe([&](const std::string &output) -> Error {
    std::vector<const char *> arguments = {"ld.lld",         "--shared",
                                           "--no-undefined", "--as-needed",
                                           "--strip-all",    "--threads=1"};
    for (const std::string &path : paths)
      arguments.push_back(path.c_str());
    arguments.insert(arguments.end(), {libm, libc, "-o", output.c_str()});

    // lld has global state.
    warpfold::ForkLock lock;
    std::string log;
    raw_string_ostream os(log);
    if (lld::lldMain(arguments, os, os, {{lld::Gnu, &lld::elf::link}}).retCode)
      return createStringError(StringRef(log).trim());
    return Error::success();
  });
}
