//===- TuningFile.h - Schedules that were timed, as a text file -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_AUTOTUNE_TUNINGFILE_H
#define WARPFOLD_LIB_AUTOTUNE_TUNINGFILE_H

#include "llvm/Support/Error.h"

#include <map>
#include <string>
#include <vector>

namespace mlir::wf {

/// The contents of a tuning file, whose format docs/tools.md describes.
struct TuningFile {
  struct Key {
    std::string target;
    /// 16 hexadecimal digits.
    std::string fusion;

    auto operator<=>(const Key &) const = default;
  };

  struct Record {
    std::string schedule;
    /// For people to read.
    std::string note;
    /// Where it was read.
    size_t line = 0;
  };

  /// With `mayBeMissing`, a file that does not exist has no records.
  static llvm::Expected<TuningFile> read(llvm::StringRef path,
                                         bool mayBeMissing);

  /// Puts `record` among those that the file holds by now.
  static llvm::Error add(llvm::StringRef path, const Key &key, Record record);

  std::vector<std::string> comments;
  std::map<Key, Record> records;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_AUTOTUNE_TUNINGFILE_H
