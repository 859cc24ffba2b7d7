//===- Flops.h - The arithmetic of a launch -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_FLOPS_H
#define WARPFOLD_DIALECT_FLOPS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::wf {

/// On a launch: its operations on tensor cores, as an affine map of the
/// symbols, and the type of their factors.
inline constexpr llvm::StringLiteral kFlopsAttr = "wf.flops";
inline constexpr llvm::StringLiteral kFlopTypeAttr = "wf.flop_type";

} // namespace mlir::wf

#endif // WARPFOLD_DIALECT_FLOPS_H
