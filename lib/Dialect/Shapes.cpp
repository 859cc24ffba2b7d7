//===- Shapes.cpp - Extents, element types and signatures -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/Shapes.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Operation.h"
#include "llvm/ADT/SmallSet.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::wf;

Extents wf::getExtents(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  if (auto encoding = dyn_cast_or_null<ExtentsAttr>(type.getEncoding()))
    return Extents(encoding.getExtents());
  return getAffineConstantExprs(type.getShape(), type.getContext());
}

AffineExpr wf::getExtent(Type tensor, int64_t axis) {
  return getExtents(tensor)[axis];
}

RankedTensorType wf::getTensorType(ArrayRef<AffineExpr> given,
                                   Type elementType) {
  Extents extents = llvm::map_to_vector(given, simplifyExtent);
  auto shape = llvm::map_to_vector(extents, [](AffineExpr extent) {
    auto constant = dyn_cast<AffineConstantExpr>(extent);
    return constant ? constant.getValue() : ShapedType::kDynamic;
  });
  Attribute encoding;
  if (ShapedType::isDynamicShape(shape))
    encoding = ExtentsAttr::get(elementType.getContext(), extents);
  return RankedTensorType::get(shape, elementType, encoding);
}

FailureOr<Extents> wf::broadcastExtents(ArrayRef<AffineExpr> lhs,
                                        ArrayRef<AffineExpr> rhs) {
  if (lhs.size() < rhs.size())
    std::swap(lhs, rhs);
  Extents result(lhs);
  for (auto [extent, other] :
       llvm::zip(llvm::reverse(result), llvm::reverse(rhs))) {
    if (extent == 1)
      extent = other;
    else if (other != 1 && other != extent)
      return failure();
  }
  return result;
}

FailureOr<Extents> wf::broadcastExtents(ValueRange tensors) {
  FailureOr<Extents> extents = Extents();
  for (Value tensor : tensors)
    if (succeeded(extents))
      extents = broadcastExtents(*extents, getExtents(tensor));
  return extents;
}

bool wf::broadcastsTo(Type from, Type to) {
  Extents target = getExtents(to);
  FailureOr<Extents> both = broadcastExtents(getExtents(from), target);
  return succeeded(both) && *both == target;
}

SmallVector<SymbolAttr> wf::getSymbols(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto symbols = op->getAttrOfType<ArrayAttr>(kSymbolsAttr);
        symbols && llvm::all_of(symbols, llvm::IsaPred<SymbolAttr>))
      return llvm::to_vector(symbols.getAsRange<SymbolAttr>());
  return {};
}

SmallVector<int64_t> wf::getMaxShape(Type tensor,
                                     ArrayRef<SymbolAttr> symbols) {
  return llvm::map_to_vector(getExtents(tensor), [&](AffineExpr extent) {
    return getRange(extent, symbols).max;
  });
}

SmallVector<int64_t> wf::getTypicalShape(Type tensor,
                                         ArrayRef<SymbolAttr> symbols) {
  return getMaxShape(tensor, getTypicalSymbols(symbols));
}

int64_t wf::getAlignment(DictionaryAttr attributes) {
  auto alignment =
      attributes ? attributes.getAs<IntegerAttr>(kAlignmentAttr) : nullptr;
  return alignment ? alignment.getInt() : kDefaultAlignment;
}

bool wf::isElementType(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.isSignless()
               ? llvm::is_contained({1U, 8U, 16U, 32U, 64U}, integer.getWidth())
               : type.isUnsignedInteger(8) || type.isUnsignedInteger(16);
  return type.isF16() || type.isBF16() || type.isF32() || type.isF64() ||
         isFloat8(type);
}

LogicalResult wf::verifyTensorType(function_ref<InFlightDiagnostic()> emitError,
                                   Type type, ArrayRef<SymbolAttr> symbols) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return emitError() << "expected a ranked tensor, got " << type;
  if (!isElementType(tensor.getElementType()))
    return emitError() << "unsupported element type in " << type;
  if (tensor.getRank() > kMaxRank)
    return emitError() << "rank " << tensor.getRank()
                       << " is past the limit of " << kMaxRank;
  if (tensor.hasStaticShape()
          ? tensor.getEncoding() != nullptr
          : !isa_and_present<ExtentsAttr>(tensor.getEncoding()))
    return emitError() << "a dynamic tensor needs a #wf.extents encoding and a "
                          "static one takes none, got "
                       << type;

  uint64_t elements = 1;
  for (auto [axis, extent] : llvm::enumerate(getExtents(type))) {
    unsigned needed = 0;
    extent.walk([&](AffineExpr part) {
      if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
        needed = std::max(needed, symbol.getPosition() + 1);
    });
    if (needed > symbols.size())
      return emitError() << "s" << needed - 1 << " is not among the function's "
                         << kSymbolsAttr;
    auto [min, max] = getRange(extent, symbols);
    if (min < 0)
      return emitError() << "axis " << axis << " of " << type << " may be "
                         << min << " within the bounds of the symbols";
    elements = llvm::SaturatingMultiply(elements, std::max<uint64_t>(max, 1));
  }
  if (elements > kMaxElements)
    return emitError() << type << " is past the limit of 2^40 elements";
  return success();
}

Type wf::getScalarType(Type elementType) {
  if (!elementType.isUnsignedInteger() && !isFloat8(elementType))
    return elementType;
  return IntegerType::get(elementType.getContext(),
                          elementType.getIntOrFloatBitWidth());
}

Type wf::getStorageType(Type elementType) {
  return elementType.isInteger(1)
             ? IntegerType::get(elementType.getContext(), 8)
             : getScalarType(elementType);
}

int64_t wf::getElementBytes(Type elementType) {
  return llvm::divideCeil(elementType.getIntOrFloatBitWidth(), 8);
}

int64_t wf::countBytes(ShapedType type) {
  return type.getNumElements() * getElementBytes(type.getElementType());
}

double wf::getLargestFinite(Type floatType) {
  return APFloat::getLargest(cast<FloatType>(floatType).getFloatSemantics())
      .convertToDouble();
}

uint32_t wf::getOverlaps(Operation *step) {
  auto count = step->getAttrOfType<IntegerAttr>(kOverlapsAttr);
  return count ? uint32_t(count.getValue().getLimitedValue(INT32_MAX)) : 0;
}

bool wf::isFloat8(Type elementType) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(elementType);
}

Type wf::getAccumulatorType(Type elementType) {
  return elementType.isF16() || elementType.isBF16()
             ? Float32Type::get(elementType.getContext())
             : elementType;
}

LogicalResult wf::verifyAxes(std::optional<Location> loc,
                             ArrayRef<int64_t> axes, int64_t rank) {
  llvm::SmallSet<int64_t, 8> seen;
  for (int64_t axis : axes) {
    if (axis < 0 || axis >= rank)
      return emitOptionalError(loc, "axis ", axis, " is out of range for rank ",
                               rank);
    if (!seen.insert(axis).second)
      return emitOptionalError(loc, "axis ", axis, " is listed twice");
  }
  return success();
}

LogicalResult wf::verifyStaticAxes(std::optional<Location> loc,
                                   ArrayRef<int64_t> axes, Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  if (failed(verifyAxes(loc, axes, type.getRank())))
    return failure();
  for (int64_t axis : axes)
    if (type.isDynamicDim(axis))
      return emitOptionalError(loc, "axis ", axis, " must be static");
  return success();
}

LogicalResult wf::verifyFilledAxes(Operation *op, ArrayRef<int64_t> axes,
                                   ArrayRef<Type> tensors) {
  for (Type tensor : tensors)
    if (failed(
            verifyAxes(op->getLoc(), axes, cast<ShapedType>(tensor).getRank())))
      return failure();
  for (int64_t axis : axes) {
    if (llvm::none_of(tensors, [&](Type tensor) {
          return cast<ShapedType>(tensor).isDynamicDim(axis);
        }))
      continue;
    for (Type tensor : tensors)
      if (getRange(getExtent(tensor, axis), getSymbols(op)).min < 1)
        return op->emitOpError("acts on axis ")
               << axis << " of " << tensor
               << ", which may be empty within the bounds of the symbols";
  }
  return success();
}

LogicalResult wf::verifyIndexAxes(Operation *op, ArrayRef<int64_t> axes,
                                  Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  if (failed(verifyAxes(op->getLoc(), axes, type.getRank())))
    return failure();
  // The first extent scales no index, so it alone may vary.
  for (int64_t axis : axes.drop_front(axes.empty() ? 0 : 1))
    if (type.isDynamicDim(axis))
      return op->emitOpError("index axis ") << axis << " must be static";
  return success();
}

/// Replaces the extent of each of `axes` by what `resize` makes of it.
static FailureOr<RankedTensorType>
resizeAxes(std::optional<Location> loc, Type input, ArrayRef<int64_t> axes,
           function_ref<FailureOr<AffineExpr>(unsigned, AffineExpr)> resize) {
  Extents extents = getExtents(input);
  if (failed(verifyAxes(loc, axes, std::ssize(extents))))
    return failure();
  for (auto [i, axis] : llvm::enumerate(axes)) {
    FailureOr<AffineExpr> extent = resize(i, extents[axis]);
    if (failed(extent))
      return failure();
    extents[axis] = *extent;
  }
  return getTensorType(extents, cast<ShapedType>(input).getElementType());
}

static LogicalResult checkTabulated(std::optional<Location> loc, int64_t axis,
                                    int64_t inputs, int64_t outputs) {
  if (inputs == 0 && outputs != 0)
    return emitOptionalError(loc, "axis ", axis,
                             " is empty, so it cannot give ", outputs,
                             " outputs");
  if (std::max(inputs, outputs) > kMaxTabulatedExtent)
    return emitOptionalError(loc, "axis ", axis,
                             " is past the limit of 2^24 for a resampled or "
                             "adaptive axis");
  return success();
}

static LogicalResult checkWindow(std::optional<Location> loc,
                                 const AxisWindow &along, int64_t inputs) {
  int64_t outputs = along.getOutputExtent(inputs);
  if (along.adaptive)
    return checkTabulated(loc, along.axis, inputs, outputs);
  if (outputs < 0)
    return emitOptionalError(loc, "the window spans ", along.getSpan(),
                             " along axis ", along.axis,
                             ", but the padded input has only ",
                             inputs + along.padBegin + along.padEnd);
  return success();
}

FailureOr<RankedTensorType> wf::inferWindowedType(std::optional<Location> loc,
                                                  Type input,
                                                  WindowAttr window) {
  SmallVector<AxisWindow> windows = window.getAxisWindows();
  return resizeAxes(
      loc, input, window.getAxes(),
      [&](unsigned i, AffineExpr inputs) -> FailureOr<AffineExpr> {
        if (auto known = dyn_cast<AffineConstantExpr>(inputs);
            known && failed(checkWindow(loc, windows[i], known.getValue())))
          return failure();
        return windows[i].getOutputExtent(inputs);
      });
}

FailureOr<RankedTensorType> wf::inferSampledType(std::optional<Location> loc,
                                                 Type input,
                                                 SamplingAttr sampling) {
  return resizeAxes(
      loc, input, sampling.getAxes(),
      [&](unsigned i, AffineExpr inputs) -> FailureOr<AffineExpr> {
        int64_t axis = sampling.getAxes()[i];
        AffineExpr outputs = sampling.getOutputExtent(i, inputs);
        auto n = dyn_cast<AffineConstantExpr>(inputs);
        auto m = dyn_cast_if_present<AffineConstantExpr>(outputs);
        if (n && m) {
          if (failed(checkTabulated(loc, axis, n.getValue(), m.getValue())))
            return failure();
        } else if (sampling.getRoi()) {
          return emitOptionalError(loc, "axis ", axis,
                                   " must be static to take a 'roi'");
        } else if (!outputs || (sampling.getScales() &&
                                outputs != sampling.scale(i, inputs))) {
          return emitOptionalError(
              loc, "the scale of the symbolic axis ", axis,
              " must be a multiple of 2^-10 that gives its size");
        }
        return outputs;
      });
}

FailureOr<Type> wf::inferProductElement(std::optional<Location> loc, Type lhs,
                                        Type rhs, bool widens) {
  Type left = cast<ShapedType>(lhs).getElementType(),
       right = cast<ShapedType>(rhs).getElementType();
  if (!widens && left != right)
    return emitOptionalError(loc, "the operands' element types differ");
  if (!widens && isFloat8(left))
    return emitOptionalError(loc, "a product of 8-bit floats needs widens");
  if (!widens)
    return left;
  if (left.isInteger(8) && right.isInteger(8))
    return Type(IntegerType::get(lhs.getContext(), 32));
  if ((isFloat8(left) && isFloat8(right)) || (left.isF16() && right.isF16()))
    return Type(Float32Type::get(lhs.getContext()));
  return emitOptionalError(loc, "widens cannot take ", left, " by ", right);
}
