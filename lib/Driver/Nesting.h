//===- Nesting.h - How deep MLIR text nests -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_DRIVER_NESTING_H
#define WARPFOLD_LIB_DRIVER_NESTING_H

#include "llvm/ADT/StringRef.h"

namespace mlir::wf {

/// MLIR's parser and printer recurse, and never check the stack.
inline constexpr size_t kMaxNesting = 1000;

/// Returns where `text` first nests deeper than `kMaxNesting`, or null. Each
/// bracket and each operator of an expression is a level, and an alias is as
/// deep as what it stands for.
const char *findExcessNesting(llvm::StringRef text);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_DRIVER_NESTING_H
