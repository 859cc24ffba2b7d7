//===- Utils.h - What the tensor passes share -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_UTILS_H
#define WARPFOLD_LIB_TRANSFORMS_UTILS_H

#include "warpfold/Dialect/WfOps.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::wf {

/// Creates no op if `value` already has these extents.
inline Value reshape(ImplicitLocOpBuilder &builder, Value value,
                     ArrayRef<AffineExpr> extents) {
  Type type = getTensorType(extents, getElementTypeOrSelf(value));
  if (type == value.getType())
    return value;
  return ReshapeOp::create(builder, type, value);
}

/// Gives the same elements another shape. A resource is not copied.
inline ElementsAttr reshapeElements(ElementsAttr elements, ShapedType type) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
    return DenseResourceElementsAttr::get(type, resource.getRawHandle());
  return cast<DenseElementsAttr>(elements).reshape(type);
}

/// Whether a sliding window gives each input back.
inline bool isPointwise(const AxisWindow &window) {
  return !window.adaptive && window.size == 1 && window.stride == 1 &&
         window.padBegin == 0 && window.padEnd == 0;
}

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TRANSFORMS_UTILS_H
