//===- Canonicalize.cpp - Drops what windows and samplings leave alone ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/Graph.h"
#include "warpfold/Dialect/WfOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::wf;

template <typename Op>
static RankedTensorType getImageType(Op op) {
  if constexpr (llvm::is_one_of<Op, Im2colOp, PoolOp, ResampleOp>::value)
    return op.getInput().getType();
  else
    return op.getType();
}

static LogicalResult replaceByReshape(Operation *op,
                                      PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<ReshapeOp>(op, op->getResult(0).getType(),
                                         op->getOperand(0));
  return success();
}

/// Returns the windows that change their axes of `image`, as sliding ones if
/// all of them can be.
static SmallVector<AxisWindow> getActiveWindows(WindowAttr window,
                                                RankedTensorType image) {
  SmallVector<AxisWindow> active;
  for (const AxisWindow &along : window.getAxisWindows())
    if (along.adaptive ? along.adaptive != image.getDimSize(along.axis)
                       : !along.isPointwise())
      active.push_back(along);

  SmallVector<AxisWindow> sliding;
  for (const AxisWindow &along : active) {
    int64_t inputs = image.getDimSize(along.axis);
    int64_t outputs = along.adaptive.value_or(0);
    if (outputs == 0 || ShapedType::isDynamic(inputs) || inputs % outputs != 0)
      return active;
    int64_t size = inputs / outputs;
    sliding.push_back({along.axis, size, outputs == 1 ? 1 : size});
  }
  return sliding;
}

template <typename Op>
static LogicalResult simplifyWindow(Op op, PatternRewriter &rewriter) {
  SmallVector<AxisWindow> windows =
      getActiveWindows(op.getWindow(), getImageType(op));
  if (windows.empty()) {
    bool computes = false;
    if constexpr (llvm::is_one_of<Op, PoolOp, PoolGradOp>::value)
      computes =
          op.getKind() == PoolKind::Lp || op.getDivisor() || op.getIndices();
    if (!computes)
      return replaceByReshape(op, rewriter);
    // It keeps one axis to compute on.
    if (ArrayRef<int64_t> axes = op.getWindow().getAxes(); !axes.empty())
      windows.push_back({axes.back()});
  }
  auto window = WindowAttr::get(op.getContext(), windows);
  if (window == op.getWindow())
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.setWindowAttr(window); });
  return success();
}

/// Whether entry `i` of `sampling` gives each of `extent` inputs back.
static bool isIdentity(SamplingAttr sampling, unsigned i, AffineExpr extent) {
  // An f32 holds half-integers only up to here.
  constexpr int64_t kMaxExactExtent = 1 << 23;
  auto known = dyn_cast<AffineConstantExpr>(extent);
  if (sampling.getOutputExtent(i, extent) != extent ||
      (sampling.getScales() && sampling.getScales()[i] != 1) ||
      ((sampling.getF32Coordinates() || sampling.getF32Scales()) && known &&
       known.getValue() > kMaxExactExtent))
    return false;
  if (DenseF64ArrayAttr roi = sampling.getRoi())
    return roi[i] == 0 && roi[i + sampling.getAxes().size()] == 1;
  if (sampling.getCoordinates() != Coordinates::TfHalfPixelForNn)
    return true;
  return sampling.getMode() == SamplingMode::Nearest &&
         (sampling.getRounding() == Rounding::Floor ||
          sampling.getRounding() == Rounding::RoundPreferFloor);
}

template <typename Op>
static LogicalResult simplifySampling(Op op, PatternRewriter &rewriter) {
  SamplingAttr sampling = op.getSampling();
  SmallVector<unsigned> entries;
  SmallVector<int64_t> axes;
  for (auto [i, axis] : llvm::enumerate(sampling.getAxes().asArrayRef())) {
    if (isIdentity(sampling, i, getExtent(getImageType(op), axis)))
      continue;
    entries.push_back(i);
    axes.push_back(axis);
  }
  if (axes.empty())
    return replaceByReshape(op, rewriter);
  if (std::ssize(axes) == sampling.getAxes().size())
    return failure();
  rewriter.modifyOpInPlace(
      op, [&] { op.setSamplingAttr(sampling.select(entries, axes)); });
  return success();
}

static LogicalResult simplifyEmptyTranspose(TransposeOp op,
                                            PatternRewriter &rewriter) {
  if (!llvm::is_contained(op.getType().getShape(), 0))
    return failure();
  return replaceByReshape(op, rewriter);
}

/// A transpose that moves only new axes of a broadcast moves no data.
static LogicalResult transposeBroadcast(TransposeOp op,
                                        PatternRewriter &rewriter) {
  auto copies = op.getInput().getDefiningOp<BroadcastOp>();
  if (!copies || getRank(copies.getInput()) != getRank(copies))
    return failure();
  Extents extents = getExtents(copies.getInput());
  if (!llvm::is_sorted(
          llvm::filter_to_vector(op.getPermutation(), [&](int64_t axis) {
            return extents[axis] != 1;
          })))
    return failure();
  Type type = getTensorType(applyPermutation(extents, op.getPermutation()),
                            getElementTypeOrSelf(op));
  rewriter.replaceOpWithNewOp<BroadcastOp>(
      op, op.getType(),
      ReshapeOp::create(rewriter, op.getLoc(), type, copies.getInput()));
  return success();
}

/// One matrix that is broadcast along the batch is a layer's weights.
static LogicalResult shareWeights(MatmulOp op, PatternRewriter &rewriter) {
  auto copies = skipReshapes(op.getRhs()).getDefiningOp<BroadcastOp>();
  if (!copies || getRank(op) != 3 || getRank(op.getLhs()) != 3 ||
      getExtent(op.getLhs(), 0) != getExtent(op, 0))
    return failure();
  Value source = skipReshapes(copies.getInput());
  Extents matrix(ArrayRef(getExtents(op.getRhs())).take_back(2));
  auto isMatrix = [&](Value tensor) {
    return ArrayRef(getExtents(tensor)).take_back(2) == ArrayRef(matrix);
  };
  if ((getRank(source) != 2 && !source.getDefiningOp<ConstantOp>()) ||
      !isMatrix(copies) || !isMatrix(copies.getInput()) ||
      multiplyExtents(op.getContext(), getExtents(source)) !=
          multiplyExtents(op.getContext(), matrix))
    return failure();
  Value weights = ReshapeOp::create(
      rewriter, op.getLoc(),
      getTensorType(matrix, getElementTypeOrSelf(source)), source);
  rewriter.modifyOpInPlace(op, [&] { op.getRhsMutable().assign(weights); });
  return success();
}

/// Returns the slice that is `first` and then `second` along `axis`, if any.
static Value joinSlices(PatternRewriter &rewriter, Value first, Value second,
                        uint64_t axis) {
  auto lhs = first.getDefiningOp<SliceOp>(),
       rhs = second.getDefiningOp<SliceOp>();
  if (!lhs || !rhs || lhs.getInput() != rhs.getInput() ||
      lhs.getSteps() != rhs.getSteps() || lhs.cutsSymbolicAxis() ||
      rhs.cutsSymbolicAxis() || lhs.getType().isDynamicDim(axis) ||
      isEmpty(first) || isEmpty(second))
    return {};
  SmallVector<int64_t> next(lhs.getStarts());
  next[axis] += getShape(first)[axis] * lhs.getSteps()[axis];
  if (ArrayRef(next) != rhs.getStarts())
    return {};
  Extents extents = getExtents(first);
  extents[axis] = extents[axis] + getShape(second)[axis];
  return SliceOp::create(rewriter, lhs.getLoc(),
                         getTensorType(extents, getElementTypeOrSelf(first)),
                         lhs.getInput(), lhs.getStarts(), lhs.getSteps());
}

/// A tensor that is split and concatenated again can then be written in place.
static LogicalResult joinNeighbours(ConcatOp op, PatternRewriter &rewriter) {
  SmallVector<Value> parts;
  for (Value part : op.getInputs())
    if (Value both = parts.empty() ? Value()
                                   : joinSlices(rewriter, parts.back(), part,
                                                op.getAxis()))
      parts.back() = both;
    else
      parts.push_back(part);
  if (parts.size() == op.getInputs().size())
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op->setOperands(parts); });
  return success();
}

/// A transpose that moves only the axis of a stack is a stack along another
/// axis, whose parts can then be written in place.
static LogicalResult restack(TransposeOp op, PatternRewriter &rewriter) {
  Value stacked = op.getInput();
  while (stacked.hasOneUse() && stacked.getDefiningOp<ReshapeOp>())
    stacked = stacked.getDefiningOp()->getOperand(0);
  auto concat = stacked.getDefiningOp<ConcatOp>();
  if (!concat || !stacked.hasOneUse() ||
      !llvm::all_equal(concat.getInputs().getTypes()))
    return failure();
  auto countFrom = [&](Value tensor, size_t axis) {
    return multiplyExtents(op.getContext(),
                           ArrayRef(getExtents(tensor)).drop_front(axis));
  };
  Extents extents = getExtents(op);
  for (auto [to, from] : llvm::enumerate(op.getPermutation())) {
    if (extents[to] != concat.getNumOperands() ||
        countFrom(op.getInput(), from) != countFrom(concat, concat.getAxis()) ||
        !countFrom(op, to + 1).isMultipleOf(kSectorBytes) ||
        !llvm::is_sorted(
            llvm::filter_to_vector(op.getPermutation(), [&](int64_t axis) {
              return axis != from && getExtent(op.getInput(), axis) != 1;
            })))
      continue;
    extents[to] = rewriter.getAffineConstantExpr(1);
    Type type = getTensorType(extents, getElementTypeOrSelf(op));
    auto parts =
        llvm::map_to_vector(concat.getInputs(), [&](Value part) -> Value {
          return ReshapeOp::create(rewriter, op.getLoc(), type, part);
        });
    rewriter.replaceOpWithNewOp<ConcatOp>(op, parts, to);
    return success();
  }
  return failure();
}

void WfDialect::getCanonicalizationPatterns(RewritePatternSet &patterns) const {
  patterns.add(simplifyWindow<Col2imOp>)
      .add(simplifyWindow<Im2colOp>)
      .add(simplifyWindow<PoolGradOp>)
      .add(simplifyWindow<PoolOp>)
      .add(simplifySampling<ResampleGradOp>)
      .add(simplifySampling<ResampleOp>)
      .add(simplifyEmptyTranspose)
      .add(transposeBroadcast)
      .add(shareWeights)
      .add(joinNeighbours)
      .add(restack);
}
