//===- Weights.h - Fast loops over large constants ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_WEIGHTS_H
#define WARPFOLD_LIB_TRANSFORMS_WEIGHTS_H

#include "mlir/IR/BuiltinTypes.h"

namespace mlir::wf {

/// Copies a tensor of `type` between two layouts, whose strides are in
/// elements.
void copyStrided(ShapedType type, const char *source,
                 ArrayRef<int64_t> sourceStrides, char *result,
                 ArrayRef<int64_t> resultStrides);

/// Whether `convertWeights` goes from the one element type to the other.
bool canConvertWeights(Type from, Type to);

/// Converts as `wf.cast` does.
void convertWeights(ArrayRef<char> source, Type from, Type to,
                    MutableArrayRef<char> result);

/// Multiplies runs of `run` floats by each of `scales` in turn, over and over.
/// Fails if a product is not finite.
LogicalResult scaleWeights(ArrayRef<char> source, Type element, int64_t run,
                           ArrayRef<double> scales,
                           MutableArrayRef<char> result);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TRANSFORMS_WEIGHTS_H
