//===- ModuleFile.h - Reading a .wfm file ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_MODULEFILE_H
#define WARPFOLD_RUNTIME_MODULEFILE_H

#include "runtime/Module_generated.h"
#include "warpfold/Devices.h"

#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace warpfold::runtime {

inline constexpr size_t kMaxTensorMapRank = 5;

/// What the workspace, the constants and staging buffers are aligned to.
inline constexpr size_t kMaxAlignment = 256;

/// The contents of `Storage::State`.
struct RunState {
  uint64_t seed, runNumber;
};

/// An element of `Storage::Flags`.
using Flag = uint32_t;

struct ModuleFile {
  format::ModuleT contents;
  std::unique_ptr<uint8_t[]> storage;
  /// The whole file, which lies in `storage`, and a part of it.
  std::span<const uint8_t> bytes, constants;
};

/// Reads a whole module, in which every enumerator and index is in range. What
/// depends on the values of expressions is left to `Shapes`.
ModuleFile readModule(std::FILE *file);

/// Returns the value of each expression that depends on no symbol.
std::vector<std::optional<int64_t>>
foldExprs(std::span<const format::Expr> exprs);

/// Gives each expression its value in `values`.
void evaluateExprs(std::span<const format::Expr> exprs,
                   std::span<const int64_t> symbols, std::span<int64_t> values);

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_MODULEFILE_H
