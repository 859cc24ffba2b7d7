//===- Weights.h - The tensors that a model holds -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_FRONTEND_WEIGHTS_H
#define WARPFOLD_LIB_FRONTEND_WEIGHTS_H

#include "Frontend/Model.h"
#include "Frontend/Onnx.h"
#include "Frontend/Tensor.h"

namespace warpfold::onnx {

/// Refuses a `TensorProto.DataType` that Warpfold lacks.
ElementType getElementType(int64_t dataType);

/// Refuses a model whose tensors would take too much memory, before any does.
void checkWeightSizes(const ModelProto &model);

/// Adds the tensor as a constant.
Tensor loadTensor(Graph &graph, const TensorProto &tensor,
                  const ImportOptions &options);

} // namespace warpfold::onnx

#endif // WARPFOLD_LIB_FRONTEND_WEIGHTS_H
