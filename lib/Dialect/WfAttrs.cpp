//===- WfAttrs.cpp - Attributes of the wf dialect -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/WfAttrs.h"

#include "warpfold/Dialect/Shapes.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::wf;

#include "warpfold/Dialect/WfEnums.cpp.inc"

static FailureOr<DenseF64ArrayAttr> parseReals(AsmParser &parser) {
  auto reals = cast_if_present<DenseF64ArrayAttr>(
      DenseF64ArrayAttr::parse(parser, Type()));
  if (!reals)
    return failure();
  return reals;
}

static void printReals(AsmPrinter &printer, DenseF64ArrayAttr reals) {
  printer << '[';
  llvm::interleaveComma(reals.asArrayRef(), printer, [&](double real) {
    printer.printFloat(APFloat(real));
  });
  printer << ']';
}

#define GET_ATTRDEF_CLASSES
#include "warpfold/Dialect/WfAttrs.cpp.inc"

using EmitError = function_ref<InFlightDiagnostic()>;

void WfDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "warpfold/Dialect/WfAttrs.cpp.inc"
      >();
}

/// Checks that an optional list has `count` entries, none under `min`.
static LogicalResult verifyList(EmitError emitError, StringRef name,
                                DenseI64ArrayAttr list, int64_t count,
                                int64_t min) {
  if (!list)
    return success();
  if (list.size() != count)
    return emitError() << "'" << name << "' needs one entry for each of the "
                       << count << " axes, got " << list.size();
  for (int64_t entry : list.asArrayRef())
    if (entry < min || entry > kMaxElements)
      return emitError() << "'" << name << "' must be from " << min
                         << " to 2^40, got " << entry;
  return success();
}

//===----------------------------------------------------------------------===//
// SymbolAttr and ExtentsAttr
//===----------------------------------------------------------------------===//

LogicalResult SymbolAttr::verify(EmitError emitError, StringAttr name,
                                 int64_t min, int64_t max, int64_t multipleOf) {
  if (min < 0 || max < std::max<int64_t>(min, 1) || max > kMaxElements)
    return emitError() << "symbol " << name
                       << " needs 0 <= min <= max and 1 <= max <= 2^40";
  if (multipleOf < 1 || max / multipleOf * multipleOf < min)
    return emitError() << "symbol " << name << " has no multiple of "
                       << multipleOf << " within its bounds";
  return success();
}

Attribute ExtentsAttr::parse(AsmParser &parser, Type) {
  constexpr unsigned kMaxSymbols = 64;
  MLIRContext *context = parser.getContext();
  SmallVector<std::pair<StringRef, AffineExpr>> symbols;
  for (unsigned i = 0; i < kMaxSymbols; ++i)
    symbols.emplace_back(StringAttr::get(context, "s" + Twine(i)),
                         getAffineSymbolExpr(i, context));

  Extents extents;
  auto parseExtent = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    AffineExpr extent;
    if (parser.parseAffineExpr(symbols, extent))
      return failure();
    if (!extents.emplace_back(simplifyExtent(extent)))
      return parser.emitError(
          loc, "an extent may be divided only by a positive number");
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseExtent))
    return {};
  return get(context, extents);
}

void ExtentsAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(getExtents(), printer.getStream());
  printer << '>';
}

LogicalResult ExtentsAttr::verifyEncoding(ArrayRef<int64_t> shape,
                                          Type elementType,
                                          EmitError emitError) const {
  if (getTensorType(getExtents(), elementType).getShape() != shape)
    return emitError() << *this << " does not match the tensor's shape";
  return success();
}

//===----------------------------------------------------------------------===//
// WindowAttr
//===----------------------------------------------------------------------===//

int64_t AxisWindow::getOutputExtent(int64_t inputExtent) const {
  if (adaptive)
    return *adaptive;
  int64_t slack = inputExtent + padBegin + padEnd - getSpan();
  int64_t last = ceilMode ? llvm::divideCeilSigned(slack, stride)
                          : llvm::divideFloorSigned(slack, stride);
  if (last < 0)
    return inputExtent == 0 ? 0 : -1;
  return ceilMode && last * stride >= inputExtent + padBegin ? last : last + 1;
}

AffineExpr AxisWindow::getOutputExtent(AffineExpr inputExtent) const {
  MLIRContext *context = inputExtent.getContext();
  if (auto known = dyn_cast<AffineConstantExpr>(inputExtent))
    return getAffineConstantExpr(getOutputExtent(known.getValue()), context);
  if (adaptive)
    return getAffineConstantExpr(*adaptive, context);
  int64_t beyond = padEnd - getSpan();
  int64_t lead =
      ceilMode ? std::clamp<int64_t>(0, beyond, beyond + stride) : beyond + 1;
  return simplifyExtent((inputExtent + (padBegin + lead)).ceilDiv(stride));
}

WindowAttr WindowAttr::get(MLIRContext *context, ArrayRef<AxisWindow> windows) {
  auto list = [&](auto field) {
    return DenseI64ArrayAttr::get(context, llvm::map_to_vector(windows, field));
  };
  auto listUnless = [&](int64_t AxisWindow::*field, int64_t fallback) {
    DenseI64ArrayAttr all = list(std::mem_fn(field));
    return llvm::count(all.asArrayRef(), fallback) == all.size() ? nullptr
                                                                 : all;
  };
  DenseI64ArrayAttr axes = list(std::mem_fn(&AxisWindow::axis));
  if (!windows.empty() && windows.front().adaptive)
    return get(
        context, axes, {}, {}, {}, {}, {}, false,
        list([](const AxisWindow &w) { return w.adaptive.value_or(0); }));
  return get(
      context, axes, list(std::mem_fn(&AxisWindow::size)),
      listUnless(&AxisWindow::stride, 1), listUnless(&AxisWindow::dilation, 1),
      listUnless(&AxisWindow::padBegin, 0), listUnless(&AxisWindow::padEnd, 0),
      llvm::any_of(windows, std::mem_fn(&AxisWindow::ceilMode)), {});
}

SmallVector<AxisWindow> WindowAttr::getAxisWindows() const {
  SmallVector<AxisWindow> windows;
  for (int64_t i = 0, e = getAxes().size(); i < e; ++i) {
    auto at = [&](DenseI64ArrayAttr list, int64_t fallback) {
      return list ? list[i] : fallback;
    };
    windows.push_back({getAxes()[i], at(getSize(), 1), at(getStrides(), 1),
                       at(getDilations(), 1), at(getPadsBegin(), 0),
                       at(getPadsEnd(), 0), getCeilMode()});
    if (getAdaptive())
      windows.back().adaptive = getAdaptive()[i];
  }
  return windows;
}

LogicalResult WindowAttr::verify(EmitError emitError, DenseI64ArrayAttr axes,
                                 DenseI64ArrayAttr size,
                                 DenseI64ArrayAttr strides,
                                 DenseI64ArrayAttr dilations,
                                 DenseI64ArrayAttr padsBegin,
                                 DenseI64ArrayAttr padsEnd, bool ceilMode,
                                 DenseI64ArrayAttr adaptive) {
  int64_t count = axes.size();
  if (adaptive) {
    if (size || strides || dilations || padsBegin || padsEnd || ceilMode)
      return emitError() << "an adaptive window takes only 'axes'";
    return verifyList(emitError, "adaptive", adaptive, count, 0);
  }
  if (!size)
    return emitError() << "a window needs 'size' or 'adaptive'";
  if (failed(verifyList(emitError, "size", size, count, 1)) ||
      failed(verifyList(emitError, "strides", strides, count, 1)) ||
      failed(verifyList(emitError, "dilations", dilations, count, 1)) ||
      failed(verifyList(emitError, "pads_begin", padsBegin, count, 0)) ||
      failed(verifyList(emitError, "pads_end", padsEnd, count, 0)))
    return failure();
  double volume = 1;
  for (int64_t i = 0; i < count; ++i)
    volume *= double(size[i]) * double(dilations ? dilations[i] : 1);
  if (volume > double(kMaxElements))
    return emitError() << "the window is past the limit of 2^40 elements";
  return success();
}

//===----------------------------------------------------------------------===//
// SamplingAttr
//===----------------------------------------------------------------------===//

AffineExpr SamplingAttr::scale(unsigned i, AffineExpr extent) const {
  // So short a fraction times an extent is exact in floating point.
  constexpr int64_t kDenominator = 1 << 10;
  double factor = getScales()[i];
  if (auto known = dyn_cast<AffineConstantExpr>(extent)) {
    double scaled =
        std::min(double(known.getValue()) * factor, double(kMaxElements));
    return getAffineConstantExpr(
        int64_t(getF32Scales() ? float(scaled) : scaled), getContext());
  }
  double numerator = factor * kDenominator;
  if (numerator != std::floor(numerator))
    return {};
  return simplifyExtent((extent * int64_t(numerator)).floorDiv(kDenominator));
}

AffineExpr SamplingAttr::getOutputExtent(unsigned i,
                                         AffineExpr inputExtent) const {
  if (getSizes())
    return getAffineConstantExpr(getSizes()[i], getContext());
  return getExtents() ? getExtents().getExtents()[i] : scale(i, inputExtent);
}

double SamplingAttr::getCubicCoefficientOrDefault() const {
  FloatAttr given = getCubicCoefficient();
  return given ? given.getValueAsDouble() : -0.75;
}

double SamplingAttr::getExtrapolationValueOrDefault() const {
  FloatAttr given = getExtrapolationValue();
  return given ? given.getValueAsDouble() : 0;
}

SamplingAttr SamplingAttr::select(ArrayRef<unsigned> entries,
                                  ArrayRef<int64_t> newAxes) const {
  auto pick = [&]<typename List>(List list, ArrayRef<unsigned> picked) {
    if (!list)
      return list;
    return List::get(getContext(), llvm::map_to_vector(picked, [&](unsigned i) {
                       return list[i];
                     }));
  };
  ExtentsAttr extents = getExtents();
  if (extents)
    extents = ExtentsAttr::get(getContext(),
                               llvm::map_to_vector(entries, [&](unsigned i) {
                                 return extents.getExtents()[i];
                               }));
  SmallVector<unsigned> corners(entries);
  for (unsigned entry : entries)
    corners.push_back(entry + getAxes().size());
  return get(getContext(), DenseI64ArrayAttr::get(getContext(), newAxes),
             pick(getSizes(), entries), pick(getScales(), entries), getMode(),
             getCoordinates(), getRounding(), getCubicCoefficient(),
             getExcludeOutside(), getAntialias(), pick(getRoi(), corners),
             getExtrapolationValue(), getF32Coordinates(), extents,
             getF32Scales());
}

LogicalResult SamplingAttr::verify(EmitError emitError, DenseI64ArrayAttr axes,
                                   DenseI64ArrayAttr sizes,
                                   DenseF64ArrayAttr scales, SamplingMode mode,
                                   Coordinates coordinates, Rounding,
                                   FloatAttr cubicCoefficient, bool,
                                   bool antialias, DenseF64ArrayAttr roi,
                                   FloatAttr, bool f32Coordinates,
                                   ExtentsAttr extents, bool f32Scales) {
  if (!sizes && !scales && !extents)
    return emitError() << "a sampling needs 'sizes' or 'scales'";
  if (extents && (sizes || std::ssize(extents.getExtents()) != axes.size()))
    return emitError() << "'extents' needs one entry for each axis, in place "
                          "of 'sizes'";
  if (failed(verifyList(emitError, "sizes", sizes, axes.size(), 0)))
    return failure();

  auto holds = [](DenseF64ArrayAttr list, int64_t count, double min) {
    return list.size() == count &&
           llvm::all_of(list.asArrayRef(), [&](double entry) {
             return entry >= min && entry <= double(kMaxTabulatedExtent);
           });
  };
  if (scales && !holds(scales, axes.size(), 1 / double(kMaxTabulatedExtent)))
    return emitError() << "'scales' needs a number from 2^-24 to 2^24 for each "
                          "axis";
  if (bool(roi) != (coordinates == Coordinates::TfCropAndResize))
    return emitError() << "'roi' and tf_crop_and_resize go together";
  if (roi && !holds(roi, 2 * axes.size(), -double(kMaxTabulatedExtent)))
    return emitError() << "'roi' needs a start and an end within 2^24 of zero "
                          "for each axis";
  if (cubicCoefficient && !cubicCoefficient.getValue().isFinite())
    return emitError() << "'cubic_coefficient' must be finite";
  if (antialias && mode == SamplingMode::Nearest)
    return emitError() << "'antialias' needs linear or cubic mode";
  if (f32Scales && (!scales || f32Coordinates))
    return emitError() << "'f32_scales' needs 'scales', and excludes "
                          "'f32_coordinates'";
  if (f32Coordinates && (roi || coordinates == Coordinates::HalfPixelSymmetric))
    return emitError() << "'f32_coordinates' is not defined for "
                       << stringifyEnum(coordinates);
  return success();
}

//===----------------------------------------------------------------------===//
// Devices
//===----------------------------------------------------------------------===//

LogicalResult DeviceAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 StringRef name) {
  if (!warpfold::findTarget(name))
    return emitError() << "unknown target '" << name << "'";
  return success();
}

const DeviceDescription &wf::getDevice(Operation *op) {
  std::optional<warpfold::Target> target;
  for (; op && !target; op = op->getParentOp())
    if (auto device = dyn_cast_if_present<DeviceAttr>(
            op->getDiscardableAttr(kDeviceAttr)))
      target = warpfold::findTarget(device.getName());
  return describe(target.value_or(warpfold::Target::Host));
}
