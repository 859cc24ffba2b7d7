//===- Geometry.cpp - The matrices of a contraction -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Geometry.h"

#include "Contraction/Prologue.h"
#include "TensorCores/Panel.h"
#include "warpfold/Dialect/Chain.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::wf;

/// From these depths on, multiply-adds lose as much as products of parts do: if
/// those are truncated once, and if twice.
static constexpr int64_t kMinSplitDepth = 48, kMinTwoUnitDepth = 160;

Geometry::Geometry(ContractionOpInterface op, ArrayRef<SymbolAttr> symbols)
    : op(op), device(getDevice(op)), elementType(op.getFactorType()),
      resultType(op.getElementType()),
      elementBytes(getElementBytes(elementType)),
      resultBytes(getElementBytes(resultType)),

      rowMoments(findRowMoments(op)) {
  if (!rowMoments)
    reduction = PixelReduction::get(op->getResult(0));
  Value sums = op->getResult(0);
  columnVectors =
      llvm::count_if(op->getBlock()->getArguments(), [&](Value input) {
        return getRank(input) != 0 &&
               getExtents(input).back() == getExtents(sums).back() &&
               countElements(input) != countElements(sums) &&
               !isReadByFactor(op, input);
      });
  if (auto matmul = dyn_cast<MatmulOp>(*op)) {
    auto describe = [](Value factor, bool isDepthLast) {
      MatrixLayout layout = getMatrixLayout(factor);
      return FactorLayout{isDepthLast != layout.isColumnMajor, layout.pitch};
    };
    image = describe(matmul.getLhs(), !matmul.getTransposeLhs());
    other = describe(matmul.getRhs(), matmul.getTransposeRhs());
    ProductShape shape = op.getProductShape();
    extents = {shape.batch, shape.rows, shape.depth, shape.columns};
  } else {
    describeWindow(cast<ConvOpInterface>(*op), symbols);
  }
  poolSizes.assign(axes.size(), 1);
  for (PoolOp each : op->getBlock()->getOps<PoolOp>())
    if (isEpiloguePool(each))
      pool = each;
  if (pool)
    for (const AxisWindow &along : pool.getWindow().getAxisWindows())
      if (along.axis >= 1 && along.axis <= std::ssize(axes))
        poolSizes[along.axis - 1] = along.size;
  auto getMax = [&](AffineExpr extent) {
    return getRange(extent, symbols).max;
  };
  matrices = getMax(multiplyExtents(op->getContext(), extents.matrices));
  batch = getMax(extents.batch);
  channels = getMax(extents.channels);
  columns = getMax(extents.columns);
  computesImage = hasPrologue() && hasFewChannels(op);
  if (promotesSums())
    splitUnits = 4;
  if (!elementType.isF32() || op.getAllowTf32()) {
    padsOther = gainsFromPadding();
    if (padsOther)
      other.pitch = int64_t(llvm::alignTo(getShape(op->getOperand(1)).back(),
                                          kMaxRowBytes / elementBytes));
    return;
  }

  // It must not vary with the size by which a schedule is judged.
  int64_t depth =
      getRange(op.getProductShape().depth, getSymbols(op)).max / getNumPhases();
  arithmetic = depth < kMinSplitDepth ? Arithmetic::Scalar : Arithmetic::Split;
  splitUnits = depth < kMinTwoUnitDepth ? 1 : 2;
  // The parts are row-major, whatever strides the factor has.
  if (auto matmul = dyn_cast<MatmulOp>(*op); matmul && isSplit())
    other = {matmul.getTransposeRhs(),
             getExtents(matmul.getRhs()).back().getLargestKnownDivisor()};
}

/// The copy engine is a third slower if the long rows of both factors start
/// within sectors. A small factor is soon copied.
bool Geometry::gainsFromPadding() const {
  constexpr int64_t kMinPixels = 8192, kMinExtent = 256;
  Value factor = op->getOperand(1);
  if (!device.hasWarpgroups() || sumsPixels() || groups != 1 ||
      !cast<ShapedType>(factor.getType()).hasStaticShape() ||
      (isMatmul() &&
       (getRank(factor) != 2 || getMatrixLayout(factor).isColumnMajor)))
    return false;
  // It must not vary with the size by which a schedule is judged.
  SmallVector<SymbolAttr> symbols = getTypicalSymbols(getSymbols(op));
  return other.pitch * elementBytes % kSectorBytes != 0 &&
         std::min(channels, columns) >= kMinExtent &&
         getRange(countPixels(), symbols).max >= kMinPixels;
}

void Geometry::describeWindow(ConvOpInterface conv,
                              ArrayRef<SymbolAttr> symbols) {
  kind = isa<ConvOp>(conv)            ? Kind::Forward
         : isa<ConvInputGradOp>(conv) ? Kind::InputGradient
                                      : Kind::FilterGradient;
  bool isTransposed = kind == Kind::InputGradient;
  Type imageType = conv.getInputType(), productType = conv.getOutputType();
  if (isTransposed)
    std::swap(imageType, productType);
  SmallVector<int64_t> read = getMaxShape(imageType, symbols);
  SmallVector<int64_t> made = getMaxShape(productType, symbols);
  groups = int64_t(conv.getGroups());
  extents = {{},
             getExtent(imageType, 0),
             getAffineConstantExpr(read.back() / groups, op->getContext()),
             getAffineConstantExpr(made.back() / groups, op->getContext())};
  image = {!sumsPixels(), read.back()};
  other.isDepthMajor =
      kind == Kind::Forward || conv.getFilterLayout().starts_with("i");
  other.pitch = (other.isDepthMajor ? read : made).back() / groups;

  SmallVector<AxisWindow> windows = conv.getWindow().getAxisWindows();
  llvm::sort(windows, [](const AxisWindow &lhs, const AxisWindow &rhs) {
    return lhs.axis < rhs.axis;
  });
  for (const AxisWindow &window : windows) {
    int64_t reach = window.getSpan() - 1;
    SpatialAxis axis = {
        read[window.axis], made[window.axis], window.size, -window.padBegin,
        window.stride,     window.dilation,   reach};
    if (isTransposed) {
      axis.numPhases = std::exchange(axis.stride, 1);
      axis.numPixels = llvm::divideCeilSigned(axis.numPixels, axis.numPhases);
      axis.origin =
          llvm::divideCeilSigned(window.padBegin - reach, axis.numPhases);
      axis.maxOffset =
          llvm::divideCeilSigned(window.padBegin, axis.numPhases) - axis.origin;
    }
    axis.image = getExtent(imageType, window.axis);
    axis.pixels = simplifyExtent(
        getExtent(productType, window.axis).ceilDiv(axis.numPhases));
    axis.overshoot = getRange(simplifyExtent((axis.pixels - 1) * axis.stride +
                                             axis.origin - (axis.image - 1)),
                              symbols);
    axes.push_back(axis);
    numTaps *= axis.numTaps;
  }
  tabulatePhases(windows);
}

void Geometry::tabulatePhases(ArrayRef<AxisWindow> windows) {
  Shape phases, taps;
  for (const SpatialAxis &axis : axes) {
    phases.push_back(axis.numPhases);
    taps.push_back(axis.numTaps);
  }
  if (llvm::product_of(phases) == 1) {
    phaseStarts = {0, int32_t(numTaps)};
    return;
  }

  std::vector<SmallVector<int32_t>> rows(llvm::product_of(phases));
  for (int64_t tap = 0; tap < numTaps; ++tap) {
    int64_t phase = 0;
    SmallVector<int32_t> row;
    for (auto [axis, window, place] : llvm::zip_equal(
             axes, windows, mlir::delinearize(tap, computeStrides(taps)))) {
      // Gradient `o` reaches result `o * stride + shift`.
      int64_t shift = place * window.dilation - window.padBegin;
      phase = phase * window.stride + llvm::mod(shift, window.stride);
      row.push_back(int32_t(-llvm::divideFloorSigned(shift, window.stride) -
                            axis.origin));
    }
    row.push_back(int32_t(tap));
    rows[phase].append(row);
  }
  phaseStarts = {0};
  for (ArrayRef<int32_t> phase : rows) {
    llvm::append_range(tapTable, phase);
    phaseStarts.push_back(int32_t(tapTable.size() / (axes.size() + 1)));
  }
}

int64_t Geometry::getNumPixels() const {
  int64_t count = matrices * batch;
  for (const SpatialAxis &axis : axes)
    count *= axis.numPixels;
  return count;
}

AffineExpr Geometry::countPixels() const {
  Extents all = extents.matrices;
  all.push_back(extents.batch);
  for (const SpatialAxis &axis : axes)
    all.push_back(axis.pixels);
  return multiplyExtents(op->getContext(), all);
}

bool Geometry::isPointwise() const {
  return llvm::all_of(axes, [](const SpatialAxis &axis) {
    return axis.maxOffset == 0 && axis.origin == 0 && axis.stride == 1 &&
           axis.pixels == axis.image;
  });
}

bool Geometry::fitsIm2colMode() const {
  constexpr int64_t kMaxStride = 8;
  return llvm::all_of(axes, [&](const SpatialAxis &axis) {
    // The axes share 16 bits for each corner, and 16 for the offsets.
    unsigned bits = 16 / axes.size();
    // One corner must give every run its number of pixels.
    auto [least, most] = axis.overshoot;
    return axis.stride <= kMaxStride && llvm::isUIntN(bits, axis.maxOffset) &&
           llvm::isIntN(bits, axis.origin) && llvm::isIntN(bits, most) &&
           most - least < axis.stride;
  });
}

ContractionOpInterface wf::findContraction(FusionOp fusion) {
  for (auto op : fusion.getOps<ContractionOpInterface>())
    if (usesTensorCores(op) && !Chain::get(fusion))
      return op;
  return nullptr;
}

bool wf::hasFewChannels(ContractionOpInterface op) {
  return isa<ConvOp>(op) && getShape(op->getOperand(0)).back() *
                                    getElementBytes(op.getFactorType()) <
                                kVectorBytes;
}

MomentsOp wf::findRowMoments(Operation *product) {
  Value result = product->getResult(0);
  for (MomentsOp op : product->getBlock()->getOps<MomentsOp>())
    if (getExtents(op.getInput()) == getExtents(result) &&
        op.getAxes() == ArrayRef{getRank(result) - 1})
      return op;
  return {};
}

bool wf::isEpiloguePool(Operation *op) {
  auto fusion = dyn_cast<FusionOp>(op->getParentOp());
  return isa<PoolOp>(op) && fusion &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<YieldOp>) &&
         findContraction(fusion);
}
