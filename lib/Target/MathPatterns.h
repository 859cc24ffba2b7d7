//===- MathPatterns.h - Math that upstream lowers otherwise ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TARGET_MATHPATTERNS_H
#define WARPFOLD_LIB_TARGET_MATHPATTERNS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::wf {

/// Ranks a library call above the intrinsic for the same op.
inline constexpr unsigned kLibraryBenefit = 2;

/// For every target. `patterns` must already have its library calls.
void populateMathPatterns(RewritePatternSet &patterns);

void populateNVVMMathPatterns(RewritePatternSet &patterns);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TARGET_MATHPATTERNS_H
