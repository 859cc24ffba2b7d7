//===- ShapeValues.h - Arithmetic on symbolic shapes ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_FRONTEND_SHAPEVALUES_H
#define WARPFOLD_LIB_FRONTEND_SHAPEVALUES_H

// Exporters compute the operands of Reshape and the like from Shape. Where that
// is symbolic, this follows each element through the ops as they are built.

#include "Frontend/Tensor.h"

namespace warpfold::onnx {

/// Returns a tensor of `i64`, which is a constant if all the extents are.
Tensor makeExtents(Graph &graph, const Shape &shape, const Extents &extents);

/// Returns the `result` of an op, with whatever is known of its elements. For a
/// reduction, `op` is its kind.
Tensor followExtents(const std::string &op, const std::vector<Tensor> &operands,
                     const Attributes &attributes, const Tensor &result);

/// Returns the elements, if each is known to be an extent.
std::optional<Extents> findExtents(const Tensor &tensor);

} // namespace warpfold::onnx

#endif // WARPFOLD_LIB_FRONTEND_SHAPEVALUES_H
