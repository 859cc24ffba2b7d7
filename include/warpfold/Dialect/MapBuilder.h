//===- MapBuilder.h - Building casts and maps -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_MAPBUILDER_H
#define WARPFOLD_DIALECT_MAPBUILDER_H

#include "warpfold/Dialect/WfOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::wf {

/// Gives the type of a tensor of `element` with the shape of `tensor`.
inline RankedTensorType withElements(Value tensor, Type element) {
  return getTensorType(getExtents(tensor.getType()), element);
}

/// Builds elementwise ops before an op, at its location.
class MapBuilder : public ImplicitLocOpBuilder {
public:
  explicit MapBuilder(Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  /// Creates no op if `tensor` already has such elements.
  Value castTo(Value tensor, Type element) {
    if (getElementTypeOrSelf(tensor) == element)
      return tensor;
    return CastOp::create(*this, tensor, element);
  }
  Value widen(Value tensor) {
    return castTo(tensor, getAccumulatorType(getElementTypeOrSelf(tensor)));
  }

  /// Fills a tensor, which may be symbolic, without storing it.
  Value zeros(RankedTensorType type) {
    auto scalar = RankedTensorType::get({}, type.getElementType());
    return BroadcastOp::create(
        *this, type,
        ConstantOp::create(*this, cast<ElementsAttr>(getZeroAttr(scalar))));
  }

  /// `body` builds its scalars with this very builder. By default the result
  /// has the element type of the first input.
  Value map(ValueRange inputs, function_ref<Value(ValueRange)> body,
            Type element = {}) {
    return MapOp::create(
        *this, inputs, element ? element : getElementTypeOrSelf(inputs.front()),
        [&](OpBuilder &, Location, ValueRange scalars) {
          return body(scalars);
        });
  }

  /// These make scalar constants.
  Value real(Value like, double value) {
    return arith::ConstantOp::create(*this,
                                     getFloatAttr(like.getType(), value));
  }
  Value integer(Type type, int64_t value) {
    return arith::ConstantOp::create(*this, getIntegerAttr(type, value));
  }
};

} // namespace mlir::wf

#endif // WARPFOLD_DIALECT_MAPBUILDER_H
