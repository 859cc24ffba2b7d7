//===- Blas.cpp - Hands a matmul to cuBLAS --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// An operand that the fusion computes, such as the columns of a convolution,
// is made one chunk at a time by a kernel, so the workspace stays bounded.

#include "Schedules/Schedules.h"
#include "Tuning/Plan.h"

using namespace mlir;
using namespace mlir::wf;

namespace {

/// An operand or the result of a matmul.
struct Matrices {
  Value tensor;
  /// For each of its axes, the axis of the product that it follows: one of the
  /// result's, or after those the contracted one. Broadcast axes follow none.
  SmallVector<std::optional<size_t>> follows;
};

/// Matrices in memory, by the axes of the product.
struct PlacedMatrices {
  Value memref;
  int64_t offset;
  Index rowStride;
  Point strides;
  bool isChunk;
};

/// Some batch axes of the result that act as one.
struct BatchAxis {
  Index extent;
  size_t innermost;
};

} // namespace

static MatmulOp getMatmul(const FusionAnalysis &analysis) {
  return analysis.getFusion().getYielded().front().getDefiningOp<MatmulOp>();
}

static bool hasAddend(MatmulOp op) {
  return op.getAddend() && !op.getBeta().isZero();
}

static std::array<Matrices, 3> getMatrices(MatmulOp op) {
  size_t rank = op.getType().getRank();
  auto describe = [&](Value tensor, size_t rows, size_t columns,
                      bool transposed) {
    Matrices matrices = {tensor, {}};
    Extents extents = getExtents(tensor);
    for (auto [axis, extent] : llvm::enumerate(llvm::drop_end(extents, 2)))
      matrices.follows.push_back(
          extent == 1 ? std::nullopt
                      : std::optional(axis + rank - extents.size()));
    matrices.follows.append(
        {transposed ? columns : rows, transposed ? rows : columns});
    return matrices;
  };
  return {describe(op.getLhs(), rank - 2, rank, op.getTransposeLhs()),
          describe(op.getRhs(), rank, rank - 1, op.getTransposeRhs()),
          describe(op.getResult(), rank - 2, rank - 1, false)};
}

static std::optional<Matrices> getComputedOperand(MatmulOp op) {
  std::array<Matrices, 3> all = getMatrices(op);
  for (const Matrices &operand : ArrayRef(all).drop_back())
    if (operand.tensor.getDefiningOp())
      return operand;
  return std::nullopt;
}

/// Returns the largest extents of the product's axes.
static Shape getProductShape(const FusionAnalysis &analysis) {
  MatmulOp op = getMatmul(analysis);
  Shape shape = analysis.getResultShape();
  shape.push_back(
      analysis.getShape(op.getLhs()).end()[op.getTransposeLhs() ? -2 : -1]);
  return shape;
}

/// Returns the extents of one chunk along the product's axes.
static Shape getChunk(const FusionAnalysis &analysis, BlasAttr schedule) {
  Shape chunk(schedule.getChunk().asArrayRef());
  chunk.push_back(schedule.getDepth() ? schedule.getDepth()
                                      : getProductShape(analysis).back());
  return chunk;
}

/// Between parts of the contracted axis, the sum rests in the result.
static bool canCutDepth(MatmulOp op) {
  Type element = op.getType().getElementType();
  return getAccumulatorType(element) == element;
}

/// Returns the type of one chunk of the operand that the fusion computes, or
/// null if it computes none.
static RankedTensorType getScratchType(const FusionAnalysis &analysis,
                                       BlasAttr schedule) {
  MatmulOp op = getMatmul(analysis);
  std::optional<Matrices> computed = getComputedOperand(op);
  if (!computed)
    return {};
  Shape shape = analysis.getShape(computed->tensor);
  for (auto [extent, axis] : llvm::zip_equal(shape, computed->follows))
    if (axis)
      extent = getChunk(analysis, schedule)[*axis];
  return RankedTensorType::get(shape, op.getType().getElementType());
}

BlasAttr wf::planBlas(const FusionAnalysis &analysis, int64_t maxScratchBytes) {
  // Rows of a chunk stay aligned for tensor cores.
  constexpr int64_t kRowMultiple = 64;
  // Past this, a call for each entry of a second batch axis is not worth it.
  constexpr int64_t kMaxCalls = 4096;

  MatmulOp op = getMatmul(analysis);
  if (!op || analysis.getFusion().getNumResults() != 1 ||
      (op.getLhs().getDefiningOp() && op.getRhs().getDefiningOp()) ||
      op.getType().getElementType().isInteger() ||
      llvm::is_contained(analysis.getShape(op.getLhs()), 0))
    return {};
  Shape chunk = getProductShape(analysis);
  ArrayRef<int64_t> batch = ArrayRef(chunk).drop_back(3);
  if (!batch.empty() &&
      llvm::product_of(batch) / *llvm::max_element(batch) > kMaxCalls)
    return {};

  if (std::optional<Matrices> computed = getComputedOperand(op)) {
    int64_t bytes = llvm::product_of(analysis.getShape(computed->tensor)) *
                    getElementBytes(op.getType().getElementType());
    // The longer side of a matrix is cut first.
    Shape shape = analysis.getShape(computed->tensor);
    if (shape.back() > shape.end()[-2])
      std::swap(computed->follows.back(), computed->follows.end()[-2]);
    for (std::optional<size_t> axis : computed->follows) {
      if (!axis || bytes <= maxScratchBytes ||
          (axis == chunk.size() - 1 && !canCutDepth(op)))
        continue;
      int64_t extent = chunk[*axis];
      bytes /= extent;
      int64_t most = std::max(maxScratchBytes / bytes, 1L);
      int64_t even =
          llvm::divideCeilSigned(extent, llvm::divideCeilSigned(extent, most));
      chunk[*axis] = std::min<int64_t>(most, llvm::alignTo(even, kRowMultiple));
      if (*axis < batch.size())
        chunk[*axis] = even;
      bytes *= chunk[*axis];
    }
  }
  int64_t depth = chunk.pop_back_val();
  return BlasAttr::get(op.getContext(),
                       DenseI64ArrayAttr::get(op.getContext(), chunk),
                       depth == getProductShape(analysis).back() ? 0 : depth);
}

static Point countChunks(const FusionAnalysis &analysis, BlasAttr schedule) {
  Point counts;
  for (auto [extent, size] :
       llvm::zip_equal(getProductShape(analysis), getChunk(analysis, schedule)))
    counts.push_back(ceilDiv(extent, size));
  return counts;
}

StringRef wf::findFault(const FusionAnalysis &analysis, BlasAttr schedule) {
  bool fits = planBlas(analysis, INT64_MAX) && schedule.getChunk() &&
              fitsShape(schedule.getChunk(), analysis.getResultShape());
  return fits ? "" : "cuBLAS cannot take this fusion in such chunks";
}

/// Checks that cuBLAS can follow the strides of a fusion's matrices, in a
/// bounded number of chunks.
static LogicalResult verifyCalls(const PlacedFusion &placed,
                                 BlasAttr schedule) {
  constexpr int64_t kMaxChunks = 1 << 16;
  FusionOp fusion = placed.analysis.getFusion();
  MatmulOp op = getMatmul(placed.analysis);
  if (int64_t depth = schedule.getDepth();
      depth != 0 &&
      (depth < 0 || depth > getProductShape(placed.analysis).back() ||
       !canCutDepth(op)))
    return fusion.emitOpError("cannot cut its contracted axis into parts of ")
           << depth;
  bool hasStrides = placed.outputs.front().rows.giveStridesTo(op.getType());
  for (Value operand : {op.getLhs(), op.getRhs()})
    if (auto argument = dyn_cast<BlockArgument>(operand)) {
      unsigned position = argument.getArgNumber();
      hasStrides &=
          hasDenseRows(fusion.getOperand(position)) &&
          placed.inputs[position].rows.giveStridesTo(operand.getType());
    }
  if (!hasStrides)
    return fusion.emitOpError(
        "has a matrix whose strides cuBLAS cannot follow");
  if (product(countChunks(placed.analysis, schedule)).getOffset() > kMaxChunks)
    return fusion.emitOpError("is past the limit of ")
           << kMaxChunks << " chunks";
  return success();
}

/// A chunk is stored no larger than this run's whole operand.
static Point getChunkExtents(Point operand, RankedTensorType scratchType) {
  for (auto [extent, most] : llvm::zip_equal(operand, scratchType.getShape()))
    extent = minimum(extent, most);
  return operand;
}

static PlacedMatrices place(const PlacedFusion &placed,
                            const Matrices &matrices, const Storage &scratch,
                            RankedTensorType scratchType) {
  Value tensor = matrices.tensor;
  auto argument = dyn_cast<BlockArgument>(tensor);
  bool isChunk = !argument && tensor != getMatmul(placed.analysis);
  const Storage &storage = argument  ? placed.inputs[argument.getArgNumber()]
                           : isChunk ? scratch
                                     : placed.outputs.front();
  Point extents = placed.program.getExtents(tensor.getType());
  if (isChunk)
    extents = getChunkExtents(extents, scratchType);
  Point strides = storage.strides ? toPoint(storage.strides.asArrayRef())
                                  : getRowMajorStrides(extents);
  if (const Rows &rows = storage.rows; rows.hasGaps())
    for (Index &stride : strides)
      if (stride.getMax() >= rows.length && &stride != &strides.back())
        stride = floorDiv(stride, rows.length) * rows.pitch;
  PlacedMatrices result = {storage.memref, storage.rows.offset,
                           maximum(strides[strides.size() - 2], 1),
                           Point(placed.analysis.getResultShape().size() + 1),
                           isChunk};
  for (auto [stride, axis] : llvm::zip_equal(strides, matrices.follows))
    if (axis)
      result.strides[*axis] = stride;
  return result;
}

/// Merges the batch axes that all matrices cross evenly, and puts the longest
/// of what remains last.
static SmallVector<BatchAxis> getBatchAxes(ArrayRef<Index> extents,
                                           ArrayRef<PlacedMatrices> all) {
  SmallVector<BatchAxis> axes;
  for (auto [axis, extent] : llvm::enumerate(extents.drop_back(3))) {
    if (extent == 1)
      continue;
    if (!axes.empty() && llvm::all_of(all, [&](const PlacedMatrices &each) {
          return each.strides[axes.back().innermost] ==
                 each.strides[axis] * extent;
        }))
      axes.back() = {axes.back().extent * extent, axis};
    else
      axes.push_back({extent, axis});
  }
  llvm::sort(axes, [](const BatchAxis &lhs, const BatchAxis &rhs) {
    return lhs.extent.getMax() < rhs.extent.getMax();
  });
  return axes;
}

/// Computes the part of the product at `origin`, which may be empty.
static void emitGemms(Program &program, MatmulOp op,
                      ArrayRef<PlacedMatrices> all, ArrayRef<Index> origin,
                      ArrayRef<Index> extents) {
  ArrayRef<Index> sizes = extents.take_back(3);
  // A later part of the contracted axis adds to the first.
  bool adds = origin.back().getOffset() != 0;

  // cuBLAS takes one batch axis. Any others need a call for each entry.
  SmallVector<BatchAxis> outer = getBatchAxes(extents, all);
  BatchAxis batch = outer.empty() ? BatchAxis{1, 0} : outer.pop_back_val();
  auto bounds = llvm::map_to_vector(
      outer, [](const BatchAxis &axis) { return Index(axis.extent.getMax()); });
  for (int64_t call = 0; call < product(bounds).getOffset(); ++call) {
    Index count = batch.extent * (adds ? minimum(sizes.back(), 1) : 1);
    Point local(extents.size());
    for (auto [axis, entry] :
         llvm::zip_equal(outer, delinearize(call, bounds))) {
      local[axis.innermost] = entry;
      count = count * maximum(minimum(axis.extent - entry, 1), 0);
    }
    Index present = minimum(count * product(sizes.drop_back()), 1);

    Values operands;
    for (const PlacedMatrices &each : all) {
      Index offset = each.offset + linearize(local, each.strides) +
                     (each.isChunk ? 0 : linearize(origin, each.strides));
      operands.append(
          {each.memref, program.emit(offset * present),
           program.emit(each.rowStride),
           program.emit(batch.extent == 1 ? 0
                                          : each.strides[batch.innermost])});
    }
    for (Index size : {count, sizes[0], sizes[1], sizes[2]})
      operands.push_back(program.emit(size));
    auto gemm = GemmOp::create(program.getBuilder(), op.getLoc(), TypeRange(),
                               operands);
    gemm.setTransposeA(op.getTransposeLhs());
    gemm.setTransposeB(op.getTransposeRhs());
    gemm.setAllowTf32(op.getAllowTf32());
    if (!op.getAlpha().isExactlyValue(1))
      gemm.setAlpha(op.getAlpha());
    if (adds)
      gemm.setBeta(APFloat(1.0));
    else if (hasAddend(op))
      gemm.setBeta(op.getBeta());
  }
}

/// Builds and launches the kernel for the first chunk. Its parameters say which
/// chunk it makes.
static void emitProducer(FusionKernel &producer, const Storage &storage,
                         const Matrices &operand, RankedTensorType scratchType,
                         ArrayRef<Index> numChunks) {
  auto which = llvm::map_to_vector(numChunks, [&](Index count) {
    return producer.kernel.addParameter(count.getOffset() - 1);
  });
  // A run with less than the largest extents makes only the rows that it has.
  std::optional<Index> needed;
  Point extents = producer.kernel.getExtents(operand.tensor);
  Point stored = getChunkExtents(extents, scratchType);
  if (!cast<ShapedType>(operand.tensor.getType()).hasStaticShape()) {
    for (auto [extent, axis, most] :
         llvm::zip_equal(extents, operand.follows, scratchType.getShape()))
      extent =
          maximum(minimum(extent - (axis ? which[*axis] * most : 0), most), 0);
    needed = extents.front() *
             minimum(product(ArrayRef(extents).drop_front()), 1) *
             product(ArrayRef(stored).drop_front());
  }
  Buffer *scratch =
      &producer.kernel.addOutput(storage, scratchType.getElementType(), stored);
  producer.fillByVectors(
      scratch,
      [&](size_t, ArrayRef<Point> local) {
        SmallVector<Point> points(local);
        for (Point &point : points)
          for (auto [coordinate, axis, extent] :
               llvm::zip_equal(point, operand.follows, scratchType.getShape()))
            if (axis)
              coordinate = coordinate + which[*axis] * extent;
        return producer.evaluator.evaluate(operand.tensor, points);
      },
      needed);
  producer.launch("operand", scratchType);
}

LogicalResult wf::emitSchedule(const PlacedFusion &placed, BlasAttr schedule) {
  constexpr int64_t kThreads = 256;
  if (failed(verifyCalls(placed, schedule)))
    return failure();
  Program &program = placed.program;
  MatmulOp op = getMatmul(placed.analysis);
  RankedTensorType scratchType = getScratchType(placed.analysis, schedule);
  Storage scratch = scratchType ? program.allocate(scratchType) : Storage();
  auto all = llvm::map_to_vector(getMatrices(op), [&](const Matrices &each) {
    return place(placed, each, scratch, scratchType);
  });

  // cuBLAS adds to what the result already holds.
  if (hasAddend(op)) {
    FusionKernel filler(placed, kThreads);
    filler.fillByVectors(
        filler.addOutputs(), [&](size_t, ArrayRef<Point> points) {
          return filler.evaluator.evaluateBroadcast(op.getAddend(), points);
        });
    filler.launch("addend", op.getType());
  }

  Shape chunk = getChunk(placed.analysis, schedule);
  Point numChunks = countChunks(placed.analysis, schedule);

  std::optional<FusionKernel> producer;
  for (int64_t i = 0; i < product(numChunks).getOffset(); ++i) {
    Point origin = delinearize(i, numChunks);
    if (producer)
      producer->kernel.launchAgain(llvm::map_to_vector(origin, [&](Index at) {
        return program.getBuilder().emit(at, program.getBuilder().getI64Type());
      }));
    else if (std::optional<Matrices> computed = getComputedOperand(op))
      emitProducer(producer.emplace(placed, kThreads), scratch, *computed,
                   scratchType, numChunks);

    Point extents = program.getExtents(op.getType());
    extents.push_back(program.getExtent(op.getProductShape().depth));
    for (auto [first, extent, size] : llvm::zip_equal(origin, extents, chunk)) {
      first = first * size;
      extent = maximum(minimum(extent - first, size), 0);
    }
    emitGemms(program, op, all, origin, extents);
  }
  return success();
}
