//===- ModuleBytes.cpp - A .wfm file, in memory or mapped -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/ModuleBytes.h"

#include "runtime/Envelope.h"
#include "runtime/Error.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <sys/mman.h>
#include <sys/stat.h>

using namespace warpfold::format;
using namespace warpfold::runtime;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE *)>;

/// A smaller file is not worth a descriptor, or depending on its contents.
static constexpr size_t kMinMappedBytes = size_t{16} << 20;

//===----------------------------------------------------------------------===//
// The header
//===----------------------------------------------------------------------===//

static Envelope readEnvelope(std::span<const uint8_t> start) {
  Envelope envelope{};
  std::copy_n(start.data(), std::min(start.size(), sizeof envelope),
              reinterpret_cast<uint8_t *>(&envelope));
  if (envelope.magic != kMagic)
    fail(WfErrorInvalidModule, "not a Warpfold module");
  if (start.size() < sizeof envelope)
    fail(WfErrorInvalidModule, "the module is cut short inside its header");
  if (envelope.version > kVersion)
    fail(WfErrorInvalidModule, "the module has format version ",
         envelope.version, ", newer than this runtime's ", kVersion,
         "; upgrade Warpfold or compile the module again");
  if (envelope.version == 0)
    fail(WfErrorInvalidModule, "the module's header is damaged");
  if (envelope.payloadBytes > kMaxPayloadBytes)
    fail(WfErrorInvalidModule,
         "the module's header is damaged: its size is past the limit of 1 TiB");
  return envelope;
}

static size_t getFileSize(const Envelope &envelope) {
  return sizeof envelope + envelope.payloadBytes;
}

static void checkFileSize(size_t actual, const Envelope &envelope) {
  if (actual < getFileSize(envelope))
    fail(WfErrorInvalidModule, "the module is cut short: it has ", actual,
         " of ", getFileSize(envelope), " bytes");
  if (actual > getFileSize(envelope))
    fail(WfErrorInvalidModule, "the module has data past its end");
}

static uint64_t sumPayload(std::span<const uint8_t> bytes) {
  std::span payload = bytes.subspan(sizeof(Envelope));
  return computeChecksum(payload.data(), payload.size());
}

ModuleBytes::ModuleBytes(std::span<const uint8_t> bytes,
                         std::shared_ptr<const void> owner)
    : bytes(bytes), owner(std::move(owner)) {
  Envelope envelope = readEnvelope(bytes);
  checkFileSize(bytes.size(), envelope);
  version = envelope.version;
  checksum = envelope.checksum;
  if (sumPayload(bytes) != checksum)
    fail(WfErrorInvalidModule, "the module is damaged: its checksum differs");
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static std::shared_ptr<uint8_t> allocate(size_t size) {
  constexpr std::align_val_t kAlignment{kConstantAlignment};
  void *memory = operator new(size, kAlignment, std::nothrow);
  if (!memory)
    fail(WfErrorOutOfMemory, "out of host memory: cannot allocate ", size,
         " bytes for the module");
  return {static_cast<uint8_t *>(memory),
          [](uint8_t *data) { operator delete(data, kAlignment); }};
}

ModuleBytes ModuleBytes::copy(std::span<const uint8_t> bytes) {
  checkFileSize(bytes.size(), readEnvelope(bytes));
  std::shared_ptr<uint8_t> memory = allocate(bytes.size());
  std::ranges::copy(bytes, memory.get());
  return {{memory.get(), bytes.size()}, memory};
}

ModuleBytes ModuleBytes::borrow(std::span<const uint8_t> bytes,
                                std::shared_ptr<const void> owner) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % kConstantAlignment != 0)
    return copy(bytes);
  return {bytes, std::move(owner)};
}

//===----------------------------------------------------------------------===//
// Files
//===----------------------------------------------------------------------===//

/// Any write moves this on, and unlike `st_mtim` it cannot be set back.
static int64_t getChangeTime(const struct stat &status) {
  return status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
}

class ModuleBytes::MappedFile {
public:
  MappedFile(File file, const char *path, const struct stat &status,
             void *start)
      : file(std::move(file)), path(path),
        bytes(static_cast<uint8_t *>(start), status.st_size),
        intactAt(getChangeTime(status)) {}
  ~MappedFile() { munmap(bytes.data(), bytes.size()); }

  const File file;
  const std::string path;
  const std::span<uint8_t> bytes;
  /// The latest change that is known to have left the contents alone.
  mutable std::atomic<int64_t> intactAt;
};

static size_t readBytes(std::FILE *file, void *data, size_t size) {
  size_t count = std::fread(data, 1, size, file);
  if (std::ferror(file))
    fail(WfErrorIo, std::strerror(errno));
  return count;
}

ModuleBytes ModuleBytes::open(const char *path) {
  File file(std::fopen(path, "rbe"), std::fclose);
  struct stat status;
  if (!file || fstat(fileno(file.get()), &status) != 0)
    fail(WfErrorIo, std::strerror(errno));
  uint8_t header[sizeof(Envelope)];
  Envelope envelope =
      readEnvelope({header, readBytes(file.get(), header, sizeof header)});
  size_t size = getFileSize(envelope);

  if (S_ISREG(status.st_mode)) {
    // A damaged size must not look like a lack of memory.
    checkFileSize(status.st_size, envelope);
    void *start = size < kMinMappedBytes
                      ? MAP_FAILED
                      : mmap(nullptr, size, PROT_READ, MAP_PRIVATE,
                             fileno(file.get()), 0);
    if (start != MAP_FAILED) {
      auto mapped =
          std::make_shared<MappedFile>(std::move(file), path, status, start);
      ModuleBytes result(mapped->bytes, mapped);
      result.file = mapped.get();
      return result;
    }
  }

  // Asking for one byte more finds data past the end.
  std::shared_ptr<uint8_t> memory = allocate(size + 1);
  uint8_t *payload = std::ranges::copy(header, memory.get()).out;
  size_t count = readBytes(file.get(), payload, envelope.payloadBytes + 1);
  return {{memory.get(), sizeof header + count}, memory};
}

bool ModuleBytes::isIntact() const {
  if (!file)
    return true;
  struct stat status;
  // Reading past the file's end would raise SIGBUS.
  if (fstat(fileno(file->file.get()), &status) != 0 ||
      status.st_size != std::ssize(bytes))
    return false;
  if (getChangeTime(status) == file->intactAt)
    return true;
  // Renaming, removing or touching the file changes that time too.
  Envelope loaded{kMagic, version, bytes.size() - sizeof loaded, checksum};
  if (std::memcmp(bytes.data(), &loaded, sizeof loaded) != 0 ||
      sumPayload(bytes) != checksum)
    return false;
  file->intactAt = getChangeTime(status);
  return true;
}

void ModuleBytes::checkIntact() const {
  if (!isIntact())
    fail(WfErrorInvalidModule, file->path,
         ": the file was overwritten after the module was loaded from it; load "
         "it again, and replace such a file by renaming another onto it");
}
