//===- LayoutOps.cpp - Ops that move elements to known places -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/WfOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APSInt.h"

using namespace mlir;
using namespace mlir::wf;

/// Returns null unless `input` is a splat and a constant can have `type`.
static Attribute resizeSplat(Attribute input, RankedTensorType type) {
  auto splat = dyn_cast_or_null<SplatElementsAttr>(input);
  if (!splat || splat.empty() || !type.hasStaticShape() ||
      type.getNumElements() == 0)
    return {};
  return splat.resizeSplat(type);
}

static LogicalResult verifyListSize(std::optional<Location> loc, StringRef name,
                                    ArrayRef<int64_t> list, int64_t rank) {
  if (std::ssize(list) != rank)
    return emitOptionalError(loc, name, " has ", list.size(),
                             " entries for rank ", rank);
  return success();
}

//===----------------------------------------------------------------------===//
// TransposeOp and ReshapeOp
//===----------------------------------------------------------------------===//

LogicalResult TransposeOp::inferReturnTypes(MLIRContext *,
                                            std::optional<Location> loc,
                                            Adaptor adaptor,
                                            SmallVectorImpl<Type> &types) {
  auto input = cast<RankedTensorType>(adaptor.getInput().getType());
  ArrayRef<int64_t> permutation = adaptor.getPermutation();
  if (failed(verifyListSize(loc, "the permutation", permutation,
                            input.getRank())) ||
      failed(verifyAxes(loc, permutation, input.getRank())))
    return failure();
  types.push_back(
      getTensorType(applyPermutation(getExtents(input), permutation),
                    input.getElementType()));
  return success();
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (isIdentityPermutation(getPermutation()))
    return getInput();
  if (Attribute splat = resizeSplat(adaptor.getInput(), getType()))
    return splat;
  auto producer = getInput().getDefiningOp<TransposeOp>();
  if (!producer)
    return {};
  setPermutation(applyPermutation(producer.getPermutation(), getPermutation()));
  getInputMutable().assign(producer.getInput());
  return getResult();
}

LogicalResult ReshapeOp::verify() {
  if (multiplyExtents(getContext(), getExtents(getInput().getType())) !=
      multiplyExtents(getContext(), getExtents(getType())))
    return emitOpError("cannot change the number of elements");
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  if (auto dense = dyn_cast_or_null<DenseElementsAttr>(adaptor.getInput()))
    return dense.reshape(getType());
  auto producer = getInput().getDefiningOp<ReshapeOp>();
  if (!producer)
    return {};
  getInputMutable().assign(producer.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// BroadcastOp
//===----------------------------------------------------------------------===//

LogicalResult BroadcastOp::verify() {
  if (!broadcastsTo(getInput().getType(), getType()))
    return emitOpError("input does not broadcast to the result");
  return success();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  if (Attribute splat = resizeSplat(adaptor.getInput(), getType()))
    return splat;
  auto producer = getInput().getDefiningOp<BroadcastOp>();
  if (!producer)
    return {};
  getInputMutable().assign(producer.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// SliceOp
//===----------------------------------------------------------------------===//

AffineExpr SliceOp::getFirst(int64_t axis) {
  AffineExpr start = getAffineConstantExpr(getStarts()[axis], getContext());
  RankedTensorType input = getInput().getType();
  return getStarts()[axis] < 0 && input.isDynamicDim(axis)
             ? getExtent(input, axis) + start
             : start;
}

bool SliceOp::takesWhole(int64_t axis) {
  return getStarts()[axis] == 0 && getSteps()[axis] == 1 &&
         getExtent(getInput().getType(), axis) == getExtent(getType(), axis);
}

bool SliceOp::cutsSymbolicAxis() {
  return llvm::any_of(llvm::seq(getType().getRank()), [&](int64_t axis) {
    return (getInput().getType().isDynamicDim(axis) ||
            getType().isDynamicDim(axis)) &&
           !takesWhole(axis);
  });
}

/// Says whether a slice stays inside its input whatever the symbols are.
static bool alwaysFits(SliceOp op, int64_t axis) {
  SmallVector<SymbolAttr> symbols = getSymbols(op);
  auto isNatural = [&](AffineExpr value) {
    return getRange(simplifyExtent(value), symbols).min >= 0;
  };
  int64_t start = op.getStarts()[axis], step = op.getSteps()[axis];
  if (start < -kMaxElements || start > kMaxElements)
    return false;
  AffineExpr inputs = getExtent(op.getInput().getType(), axis);
  AffineExpr first = op.getFirst(axis);
  AffineExpr last = first + (getExtent(op.getType(), axis) - 1) * step;
  if (step < 0)
    std::swap(first, last);
  return isNatural(first) && isNatural(inputs - 1 - last);
}

LogicalResult SliceOp::verify() {
  RankedTensorType input = getInput().getType();
  if (getType().getRank() != input.getRank())
    return emitOpError("cannot change the rank");
  if (failed(
          verifyListSize(getLoc(), "starts", getStarts(), input.getRank())) ||
      failed(verifyListSize(getLoc(), "steps", getSteps(), input.getRank())))
    return failure();

  for (auto [axis, start, step, inputs, outputs] : llvm::enumerate(
           getStarts(), getSteps(), input.getShape(), getType().getShape())) {
    if (step == 0 || step < -kMaxElements || step > kMaxElements)
      return emitOpError("steps must be from 1 to 2^40 in magnitude");
    if (ShapedType::isDynamic(inputs) || ShapedType::isDynamic(outputs)) {
      if (!alwaysFits(*this, int64_t(axis)))
        return emitOpError("may read outside the input along axis ") << axis;
      continue;
    }
    bool fits = start >= 0 && start <= inputs;
    if (fits && outputs > 0)
      fits = start < inputs &&
             outputs - 1 <= (step > 0 ? inputs - 1 - start : -start) / step;
    if (!fits)
      return emitOpError("reads outside the input along axis ") << axis;
  }
  return success();
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType() &&
      llvm::all_of(getStarts(), [](int64_t start) { return start == 0; }))
    return getInput();
  if (Attribute splat = resizeSplat(adaptor.getInput(), getType()))
    return splat;
  auto producer = getInput().getDefiningOp<SliceOp>();
  if (!producer || cutsSymbolicAxis() || producer.cutsSymbolicAxis())
    return {};
  SmallVector<int64_t> starts(producer.getStarts());
  SmallVector<int64_t> steps(producer.getSteps());
  for (auto [axis, outputs] : llvm::enumerate(getType().getShape())) {
    // A start or a step that is never used could leave its bounds.
    if (outputs != 0)
      starts[axis] += getStarts()[axis] * steps[axis];
    steps[axis] = outputs > 1 ? steps[axis] * getSteps()[axis] : 1;
  }
  setStarts(starts);
  setSteps(steps);
  getInputMutable().assign(producer.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// PadOp and PadGradOp
//===----------------------------------------------------------------------===//

/// `pad` has the attributes that both ops share.
template <typename Pad>
static FailureOr<RankedTensorType> inferPaddedType(std::optional<Location> loc,
                                                   Type unpadded, Pad pad) {
  auto type = cast<RankedTensorType>(unpadded);
  bool isConstant = pad.getMode() == PadMode::Constant;
  if (pad.getInterior() && !isConstant)
    return emitOptionalError(loc, "only constant padding takes interior");
  SmallVector<int64_t> zeros(type.getRank());
  ArrayRef<int64_t> interior = pad.getInterior().value_or(zeros);
  if (failed(verifyListSize(loc, "begin", pad.getBegin(), type.getRank())) ||
      failed(verifyListSize(loc, "end", pad.getEnd(), type.getRank())) ||
      failed(verifyListSize(loc, "interior", interior, type.getRank())))
    return failure();

  Extents extents = getExtents(type);
  for (auto [axis, begin, end, between, inputs] : llvm::enumerate(
           pad.getBegin(), pad.getEnd(), interior, type.getShape())) {
    if (begin == 0 && end == 0 && between == 0)
      continue;
    int64_t gaps = std::max<int64_t>(inputs, 1) - 1;
    if (std::min({begin, end, between}) < 0 ||
        std::max(begin, end) > kMaxElements ||
        between > kMaxElements / std::max<int64_t>(gaps, 1))
      return emitOptionalError(loc, "the padding of axis ", axis,
                               " must be from 0 to 2^40");
    if (inputs == 0 && !isConstant)
      return emitOptionalError(loc, "axis ", axis,
                               " is empty, so only a constant can pad it");
    if (inputs != 0)
      extents[axis] = extents[axis] * (between + 1) - between;
    extents[axis] = extents[axis] + (begin + end);
  }
  return getTensorType(extents, type.getElementType());
}

template <typename Pad>
static LogicalResult verifySymbolicAxes(Pad op, RankedTensorType unpadded) {
  PadMode mode = op.getMode();
  for (auto [axis, extent, begin, end] :
       llvm::enumerate(getExtents(unpadded), op.getBegin(), op.getEnd())) {
    if (!unpadded.isDynamicDim(axis))
      continue;
    int64_t needed = op.getInterior() && op.getInteriorAttr()[axis] != 0;
    if (mode != PadMode::Constant && (begin != 0 || end != 0))
      needed = mode == PadMode::Edge ? 1 : std::max(begin, end) + 1;
    if (getRange(extent, getSymbols(op)).min < needed)
      return op.emitOpError("needs the symbolic axis ")
             << axis << " to be at least " << needed;
  }
  return success();
}

LogicalResult PadOp::inferReturnTypes(MLIRContext *,
                                      std::optional<Location> loc,
                                      Adaptor adaptor,
                                      SmallVectorImpl<Type> &types) {
  FailureOr<RankedTensorType> type =
      inferPaddedType(loc, adaptor.getInput().getType(), adaptor);
  if (failed(type))
    return failure();
  types.push_back(*type);
  return success();
}

LogicalResult PadOp::verify() {
  RankedTensorType input = getInput().getType();
  if (failed(inferPaddedType(getLoc(), input, *this)) ||
      failed(verifySymbolicAxes(*this, input)))
    return failure();
  TypedAttr value = getValueAttr();
  if (!value)
    return success();
  if (getMode() != PadMode::Constant)
    return emitOpError("takes a value only for constant padding");
  if (!isa<FloatAttr, IntegerAttr>(value) || !isElementType(value.getType()))
    return emitOpError("value must be a number of a type that tensors hold");
  return success();
}

TypedAttr PadOp::getPaddingScalar() {
  Type element = getType().getElementType();
  Type scalar = getScalarType(element);
  if (!getValueAttr())
    return Builder(getContext()).getZeroAttr(scalar);

  auto real = dyn_cast<FloatAttr>(getValueAttr());
  APSInt whole = APSInt::get(0);
  if (auto integer = dyn_cast<IntegerAttr>(getValueAttr()))
    whole = APSInt(integer.getValue(), integer.getType().isUnsignedInteger() ||
                                           integer.getType().isInteger(1));
  bool ignored = false;
  if (element.isInteger(1))
    return IntegerAttr::get(
        scalar, APInt(1, real ? !real.getValue().isZero() : !whole.isZero()));
  if (auto integer = dyn_cast<IntegerType>(element)) {
    if (real) {
      whole = APSInt(integer.getWidth(), integer.isUnsigned());
      real.getValue().convertToInteger(whole, APFloat::rmTowardZero, &ignored);
    }
    return IntegerAttr::get(scalar, whole.extOrTrunc(integer.getWidth()));
  }

  const llvm::fltSemantics &wide =
      cast<FloatType>(getAccumulatorType(element)).getFloatSemantics();
  APFloat number = real ? real.getValue() : APFloat(wide);
  if (!real)
    number.convertFromAPInt(whole, whole.isSigned(),
                            APFloat::rmNearestTiesToEven);
  number.convert(wide, APFloat::rmNearestTiesToEven, &ignored);
  number.convert(cast<FloatType>(element).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &ignored);
  return FloatAttr::get(element, number);
}

OpFoldResult PadOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  if (getMode() == PadMode::Constant)
    return {};
  return resizeSplat(adaptor.getInput(), getType());
}

LogicalResult PadGradOp::verify() {
  FailureOr<RankedTensorType> padded =
      inferPaddedType(getLoc(), getType(), *this);
  if (failed(padded))
    return failure();
  if (*padded != getGradient().getType())
    return emitOpError("gradient must be ") << *padded;
  return verifySymbolicAxes(*this, getType());
}

OpFoldResult PadGradOp::fold(FoldAdaptor) {
  return getGradient().getType() == getType() ? getGradient() : Value();
}

//===----------------------------------------------------------------------===//
// ConcatOp
//===----------------------------------------------------------------------===//

LogicalResult ConcatOp::inferReturnTypes(MLIRContext *context,
                                         std::optional<Location> loc,
                                         Adaptor adaptor,
                                         SmallVectorImpl<Type> &types) {
  if (adaptor.getInputs().empty())
    return emitOptionalError(loc, "there is nothing to concatenate");
  int64_t axis = adaptor.getAxisAttr().getInt();
  Type first = adaptor.getInputs().front().getType();
  Extents extents = getExtents(first);
  AffineExpr total = getAffineConstantExpr(0, context);
  for (auto [i, input] : llvm::enumerate(adaptor.getInputs())) {
    auto type = cast<RankedTensorType>(input.getType());
    if (failed(verifyAxes(loc, axis,
                          std::min(type.getRank(), std::ssize(extents)))))
      return failure();
    extents[axis] = getExtents(type)[axis];
    if (type != getTensorType(extents, getElementTypeOrSelf(first)))
      return emitOptionalError(
          loc, "input ", i, " differs from the first in more than axis ", axis);
    total = total + extents[axis];
  }
  extents[axis] = total;
  types.push_back(getTensorType(extents, getElementTypeOrSelf(first)));
  return success();
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  for (Value input : getInputs())
    if (input.getType() == getType())
      return input;
  auto filled =
      llvm::filter_to_vector(ValueRange(getInputs()), [&](Value input) {
        return cast<RankedTensorType>(input.getType()).getDimSize(getAxis()) !=
               0;
      });
  if (filled.size() == getInputs().size())
    return {};
  getInputsMutable().assign(filled);
  return getResult();
}
