//===- Images.h - Images, and reshapes that regroup their axes ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_IMAGES_H
#define WARPFOLD_LIB_TRANSFORMS_IMAGES_H

#include "warpfold/Dialect/WfOps.h"

namespace mlir::wf {

/// For each axis of a flat tensor, the axes of an image that it holds.
using AxisGroups = SmallVector<SmallVector<int64_t>>;

/// Gives nothing unless `flat` only merges neighbouring axes of `image`.
std::optional<AxisGroups> findGroups(Value image, Value flat);

/// Returns the axes of the image, with the groups in this order.
SmallVector<int64_t> permuteGroups(const AxisGroups &groups,
                                   ArrayRef<int64_t> permutation);

/// Says whether a convolution or a window gives or reads `tensor`, with only a
/// few elementwise ops and concats between.
bool isImage(Value tensor);

/// With its channels first, each image of a pointwise convolution is a matrix
/// that the filter multiplies from the left. Says whether tensor cores can
/// read both in whole vectors.
bool canMultiplyPlanes(ConvOpInterface op);

/// Says whether `tensor` may well lie in another order than its type says.
inline bool mayChangeLayout(Value tensor) {
  return isImage(tensor) || tensor.getDefiningOp<TransposeOp>();
}

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TRANSFORMS_IMAGES_H
