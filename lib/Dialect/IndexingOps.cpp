//===- IndexingOps.cpp - Gathers and scatters -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/WfOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::wf;

/// Each of the next two returns a null type after an error.
static Type inferSlices(std::optional<Location> loc, Type input, Type indices,
                        int64_t axis) {
  if (failed(verifyAxes(loc, axis, cast<ShapedType>(input).getRank())))
    return {};
  Extents extents = getExtents(input);
  Extents inserted = getExtents(indices);
  extents.insert(extents.erase(&extents[axis]), inserted.begin(),
                 inserted.end());
  return getTensorType(extents, getElementTypeOrSelf(input));
}

static Type inferElements(std::optional<Location> loc, Type input, Type indices,
                          int64_t axis) {
  for (Type tensor : {input, indices})
    if (failed(verifyAxes(loc, axis, cast<ShapedType>(tensor).getRank())))
      return {};
  Extents extents = getExtents(input);
  extents[axis] = getExtents(indices)[axis];
  if (extents != getExtents(indices)) {
    (void)emitOptionalError(
        loc, "the indices differ from the indexed tensor in more than axis ",
        axis);
    return {};
  }
  return getTensorType(extents, getElementTypeOrSelf(input));
}

/// `gathered` is what the matching gather gives.
template <typename Adaptor>
static LogicalResult inferScattered(std::optional<Location> loc,
                                    Adaptor scatter, Type gathered,
                                    SmallVectorImpl<Type> &types) {
  if (!gathered || failed(verifyStaticAxes(loc, scatter.getAxisAttr().getInt(),
                                           scatter.getBase().getType())))
    return failure();
  if (scatter.getUpdates().getType() != gathered)
    return emitOptionalError(loc, "the updates must be ", gathered);
  if (scatter.getKind() == ScatterKind::Add &&
      getElementTypeOrSelf(gathered).isInteger(1))
    return emitOptionalError(loc, "add does not take i1");
  types.push_back(scatter.getBase().getType());
  return success();
}

LogicalResult GatherOp::inferReturnTypes(MLIRContext *,
                                         std::optional<Location> loc,
                                         Adaptor adaptor,
                                         SmallVectorImpl<Type> &types) {
  types.push_back(inferSlices(loc, adaptor.getInput().getType(),
                              adaptor.getIndices().getType(),
                              adaptor.getAxisAttr().getInt()));
  return success(types.back() != nullptr);
}

LogicalResult GatherElementsOp::inferReturnTypes(MLIRContext *,
                                                 std::optional<Location> loc,
                                                 Adaptor adaptor,
                                                 SmallVectorImpl<Type> &types) {
  types.push_back(inferElements(loc, adaptor.getInput().getType(),
                                adaptor.getIndices().getType(),
                                adaptor.getAxisAttr().getInt()));
  return success(types.back() != nullptr);
}

LogicalResult GatherOp::verify() {
  return verifyFilledAxes(*this, getAxis(), {getInput().getType()});
}

LogicalResult GatherElementsOp::verify() {
  return verifyFilledAxes(*this, getAxis(), {getInput().getType()});
}

LogicalResult ScatterOp::inferReturnTypes(MLIRContext *,
                                          std::optional<Location> loc,
                                          Adaptor adaptor,
                                          SmallVectorImpl<Type> &types) {
  auto indices = cast<RankedTensorType>(adaptor.getIndices().getType());
  if (!indices.hasStaticShape())
    return emitOptionalError(loc, "the indices must be static");
  Type gathered = inferSlices(loc, adaptor.getBase().getType(), indices,
                              adaptor.getAxisAttr().getInt());
  return inferScattered(loc, adaptor, gathered, types);
}

LogicalResult
ScatterElementsOp::inferReturnTypes(MLIRContext *, std::optional<Location> loc,
                                    Adaptor adaptor,
                                    SmallVectorImpl<Type> &types) {
  if (failed(verifyStaticAxes(loc, adaptor.getAxisAttr().getInt(),
                              adaptor.getIndices().getType())))
    return failure();
  Type gathered = inferElements(loc, adaptor.getBase().getType(),
                                adaptor.getIndices().getType(),
                                adaptor.getAxisAttr().getInt());
  return inferScattered(loc, adaptor, gathered, types);
}
