//===- ModuleBytes.h - A .wfm file, in memory or mapped -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_MODULEBYTES_H
#define WARPFOLD_RUNTIME_MODULEBYTES_H

#include <cstdint>
#include <memory>
#include <span>

namespace warpfold::runtime {

/// A whole file, which its header and checksum have found to be undamaged. It
/// starts on a multiple of `format::kConstantAlignment`.
class ModuleBytes {
public:
  /// Maps a large regular file, and reads any other.
  static ModuleBytes open(const char *path);

  static ModuleBytes copy(std::span<const uint8_t> bytes);

  /// Uses the bytes where they are if they are aligned, and else copies them.
  static ModuleBytes borrow(std::span<const uint8_t> bytes,
                            std::shared_ptr<const void> owner);

  std::span<const uint8_t> get() const { return bytes; }
  uint64_t getVersion() const { return version; }

  /// Whether the bytes are still those that were loaded. A mapping follows its
  /// file, so ask before reading it, and again before trusting what was read.
  bool isIntact() const;

  /// Fails unless `isIntact`.
  void checkIntact() const;

private:
  class MappedFile;

  ModuleBytes(std::span<const uint8_t> bytes,
              std::shared_ptr<const void> owner);

  std::span<const uint8_t> bytes;
  uint64_t version, checksum;
  std::shared_ptr<const void> owner;
  /// The `owner`, if that is a file.
  const MappedFile *file = nullptr;
};

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_MODULEBYTES_H
