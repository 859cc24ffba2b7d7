//===- Utils.h - What the tensor passes share -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_UTILS_H
#define WARPFOLD_LIB_TRANSFORMS_UTILS_H

#include "warpfold/Dialect/Graph.h"
#include "warpfold/Dialect/WfOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"

namespace mlir::wf {

/// Creates no op if `value` already has these extents.
inline Value reshape(ImplicitLocOpBuilder &builder, Value value,
                     ArrayRef<AffineExpr> extents) {
  Type type = getTensorType(extents, getElementTypeOrSelf(value));
  if (type == value.getType())
    return value;
  return ReshapeOp::create(builder, type, value);
}

/// Creates a reshape, or nothing, if no element moves.
inline Value transpose(ImplicitLocOpBuilder &builder, Value value,
                       ArrayRef<int64_t> permutation) {
  Extents extents = getExtents(value.getType());
  auto moved = llvm::filter_to_vector(
      permutation, [&](int64_t axis) { return extents[axis] != 1; });
  if (llvm::is_sorted(moved))
    return reshape(builder, value, applyPermutation(extents, permutation));
  return TransposeOp::create(builder, value, permutation);
}

/// Returns the permutation that takes the layout `from` to the layout `to`.
inline SmallVector<int64_t> getPermutation(StringRef from, StringRef to) {
  return llvm::map_to_vector(
      to, [&](char letter) { return static_cast<int64_t>(from.find(letter)); });
}

struct ConvLayouts {
  std::string image, filter;
};

/// Returns the layouts in which a convolution of `layout` becomes a product.
inline ConvLayouts getLoweredLayouts(StringRef layout, uint64_t groups) {
  std::string spatial(layout);
  std::erase_if(spatial, [](char axis) { return axis == 'n' || axis == 'c'; });
  // With channels last, the columns of several groups would interleave.
  if (layout.ends_with("c") && groups == 1)
    return {"n" + spatial + "c", "o" + spatial + "i"};
  return {"nc" + spatial, "oi" + spatial};
}

/// Gives the same elements another shape. A resource is not copied.
inline ElementsAttr reshapeElements(ElementsAttr elements, ShapedType type) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
    return DenseResourceElementsAttr::get(type, resource.getRawHandle());
  return cast<DenseElementsAttr>(elements).reshape(type);
}

/// Returns a map's parameter with an element for each of `columns`.
inline Value spread(ImplicitLocOpBuilder &builder, Value parameter,
                    int64_t columns) {
  int64_t count = llvm::product_of(getShape(parameter));
  return builder.createOrFold<BroadcastOp>(
      RankedTensorType::get({columns}, getElementTypeOrSelf(parameter)),
      reshape(builder, parameter, {builder.getAffineConstantExpr(count)}));
}

inline bool haveSameRegions(Operation *first, Operation *second) {
  return llvm::equal(first->getRegions(), second->getRegions(),
                     [](Region &lhs, Region &rhs) {
                       return OperationEquivalence::isRegionEquivalentTo(
                           &lhs, &rhs, OperationEquivalence::IgnoreLocations);
                     });
}

/// Returns the scalar op that gives the elements of `tensor`, if a map applies
/// it to its first input, and to a second one or a number.
template <typename Op>
Op matchMap(Value tensor) {
  auto map = tensor.getDefiningOp<MapOp>();
  auto scalar =
      map ? map.getBody()->back().getOperand(0).getDefiningOp<Op>() : nullptr;
  bool takesInputs =
      scalar && map.getNumOperands() <= scalar->getNumOperands() &&
      llvm::equal(map.getBody()->getArguments(),
                  scalar->getOperands().take_front(map.getNumOperands()));
  return takesInputs && map.getNumOperands() != 0 ? scalar : nullptr;
}

/// Returns the `f16` that `bits` stand for in `format`, which is exact.
inline Value decodeFloat8(ImplicitLocOpBuilder &b, Value bits, Type format) {
  Value number = arith::BitcastOp::create(b, format, bits);
  return arith::ExtFOp::create(b, b.getF16Type(), number, /*fastmath=*/nullptr);
}

/// Returns the number that a constant zero point has throughout.
inline std::optional<int64_t> findZeroPoint(Value tensor) {
  APInt bits;
  if (matchPattern(skipReshapes(tensor), m_AnyZeroFloat()))
    return 0;
  if (!matchPattern(skipReshapes(tensor), m_ConstantInt(&bits)))
    return std::nullopt;
  return getElementTypeOrSelf(tensor).isUnsignedInteger()
             ? int64_t(bits.getZExtValue())
             : bits.getSExtValue();
}

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TRANSFORMS_UTILS_H
