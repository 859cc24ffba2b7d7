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

namespace {
/// A constant times some symbols.
struct Product {
  /// Saturates, so that a limit check sees an overflow.
  uint64_t constant = 1;
  SmallVector<unsigned> symbols;

  /// Fails if `expr` is not a product.
  LogicalResult multiply(AffineExpr expr) {
    if (auto number = dyn_cast<AffineConstantExpr>(expr)) {
      constant =
          llvm::SaturatingMultiply<uint64_t>(constant, number.getValue());
      return success(number.getValue() >= 0);
    }
    if (auto symbol = dyn_cast<AffineSymbolExpr>(expr)) {
      symbols.push_back(symbol.getPosition());
      return success();
    }
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    return success(expr.getKind() == AffineExprKind::Mul &&
                   succeeded(multiply(binary.getLHS())) &&
                   succeeded(multiply(binary.getRHS())));
  }

  uint64_t getMax(ArrayRef<SymbolAttr> bounds) const {
    uint64_t max = constant;
    for (unsigned symbol : symbols)
      max = llvm::SaturatingMultiply<uint64_t>(max, bounds[symbol].getMax());
    return max;
  }
};
} // namespace

Extents wf::getExtents(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  if (auto encoding = dyn_cast_or_null<ExtentsAttr>(type.getEncoding()))
    return Extents(encoding.getExtents());
  return getAffineConstantExprs(type.getShape(), type.getContext());
}

RankedTensorType wf::getTensorType(ArrayRef<AffineExpr> extents,
                                   Type elementType) {
  auto shape = llvm::map_to_vector(extents, [](AffineExpr extent) {
    auto constant = dyn_cast<AffineConstantExpr>(extent);
    return constant ? constant.getValue() : ShapedType::kDynamic;
  });
  Attribute encoding;
  if (ShapedType::isDynamicShape(shape))
    encoding = ExtentsAttr::get(elementType.getContext(), extents);
  return RankedTensorType::get(shape, elementType, encoding);
}

AffineExpr wf::multiplyExtents(MLIRContext *context,
                               ArrayRef<AffineExpr> extents) {
  Product product;
  for (AffineExpr extent : extents)
    if (failed(product.multiply(extent)))
      return {};
  llvm::sort(product.symbols);
  AffineExpr result = getAffineConstantExpr(1, context);
  for (unsigned symbol : product.symbols)
    result = result * getAffineSymbolExpr(symbol, context);
  return result *
         static_cast<int64_t>(std::min<uint64_t>(product.constant, INT64_MAX));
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
    Product product;
    (void)product.multiply(extent);
    return static_cast<int64_t>(product.getMax(symbols));
  });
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
  return type.isF16() || type.isBF16() || type.isF32() || type.isF64();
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
  for (AffineExpr extent : getExtents(type)) {
    Product product;
    (void)product.multiply(extent);
    for (unsigned symbol : product.symbols)
      if (symbol >= symbols.size())
        return emitError() << "s" << symbol << " is not among the function's "
                           << kSymbolsAttr;
    elements = llvm::SaturatingMultiply(
        elements, std::max<uint64_t>(product.getMax(symbols), 1));
  }
  if (elements > kMaxElements)
    return emitError() << type << " is past the limit of 2^40 elements";
  return success();
}

Type wf::getScalarType(Type elementType) {
  if (!elementType.isUnsignedInteger())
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

/// Replaces the extent of each of `axes` by what `resize` makes of it.
static FailureOr<RankedTensorType>
resizeAxes(std::optional<Location> loc, Type input, ArrayRef<int64_t> axes,
           function_ref<FailureOr<int64_t>(unsigned, int64_t)> resize) {
  auto type = cast<RankedTensorType>(input);
  if (failed(verifyStaticAxes(loc, axes, type)))
    return failure();
  Extents extents = getExtents(type);
  for (auto [i, axis] : llvm::enumerate(axes)) {
    FailureOr<int64_t> extent = resize(i, type.getDimSize(axis));
    if (failed(extent))
      return failure();
    extents[axis] = getAffineConstantExpr(*extent, type.getContext());
  }
  return getTensorType(extents, type.getElementType());
}

static FailureOr<int64_t> checkTabulated(std::optional<Location> loc,
                                         int64_t axis, int64_t inputs,
                                         int64_t outputs) {
  if (inputs == 0 && outputs != 0)
    return emitOptionalError(loc, "axis ", axis,
                             " is empty, so it cannot give ", outputs,
                             " outputs");
  if (std::max(inputs, outputs) > kMaxTabulatedExtent)
    return emitOptionalError(loc, "axis ", axis,
                             " is past the limit of 2^24 for a resampled or "
                             "adaptive axis");
  return outputs;
}

FailureOr<RankedTensorType> wf::inferWindowedType(std::optional<Location> loc,
                                                  Type input,
                                                  WindowAttr window) {
  SmallVector<AxisWindow> windows = window.getAxisWindows();
  return resizeAxes(loc, input, window.getAxes(),
                    [&](unsigned i, int64_t inputs) -> FailureOr<int64_t> {
                      const AxisWindow &along = windows[i];
                      int64_t outputs = along.getOutputExtent(inputs);
                      if (along.adaptive)
                        return checkTabulated(loc, along.axis, inputs, outputs);
                      if (outputs < 0)
                        return emitOptionalError(
                            loc, "the window spans ", along.getSpan(),
                            " along axis ", along.axis,
                            ", but the padded input has only ",
                            inputs + along.padBegin + along.padEnd);
                      return outputs;
                    });
}

FailureOr<RankedTensorType> wf::inferSampledType(std::optional<Location> loc,
                                                 Type input,
                                                 SamplingAttr sampling) {
  return resizeAxes(
      loc, input, sampling.getAxes(), [&](unsigned i, int64_t inputs) {
        return checkTabulated(loc, sampling.getAxes()[i], inputs,
                              sampling.getOutputExtent(i, inputs));
      });
}
