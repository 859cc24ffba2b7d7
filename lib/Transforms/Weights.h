//===- Weights.h - Fast loops over large constants ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_WEIGHTS_H
#define WARPFOLD_LIB_TRANSFORMS_WEIGHTS_H

#include "mlir/IR/BuiltinTypes.h"

namespace mlir::wf {

/// Copies to `result` the elements at `strides`, in elements, from `source`.
void copyStrided(const char *source, ArrayRef<int64_t> strides, ShapedType type,
                 MutableArrayRef<char> result);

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
