//===- FoldScales.h - Moves per-channel scaling into weights --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_FOLDSCALES_H
#define WARPFOLD_LIB_TRANSFORMS_FOLDSCALES_H

#include "ConstantPool.h"

namespace mlir::wf {

/// If `op` is a convolution or a matrix product with constant weights, whose
/// result is scaled and shifted by a constant for each channel, scales the
/// weights instead and leaves at most one addition. Weights of 16 bits stay as
/// they are, and one multiply-add is left.
void foldScales(Operation *op, ConstantPool &pool);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TRANSFORMS_FOLDSCALES_H
