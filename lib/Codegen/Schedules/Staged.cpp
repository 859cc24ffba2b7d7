//===- Staged.cpp - The schedule that works through shared memory ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A block owns a box of the results. Its operands, the outcome of each band and
// its results may each rest in shared memory, and threads are dealt out afresh
// between them. That serves transposes, wide or irregular windows, and rows
// that are not aligned.

#include "Scatter/PoolScatter.h"
#include "Schedules/Runs.h"
#include "Schedules/Schedules.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;

namespace {
class StagedEmitter : FusionKernel {
public:
  StagedEmitter(const PlacedFusion &placed, StagedAttr schedule);
  void emit();

private:
  void placeBlock();
  Interval getInterval(const Band &band, unsigned axis);
  Box getBox(Value tensor);
  std::optional<size_t> getColumnAxis(Value tensor) const;

  void stageInputs();
  void computePass(BandOp op, ArrayRef<int64_t> tile);
  void computeTiles(ValueRange tensors, ArrayRef<Buffer *> targets,
                    ArrayRef<Interval> box, ArrayRef<int64_t> tile);
  void storeByVectors();
  void storeThroughShared();

  const FusionAnalysis &analysis;
  StagedAttr schedule;
  SmallVector<Buffer *> outputs;
  SmallVector<std::pair<BandOp, ArrayRef<int64_t>>> passes;
  /// What a shifted run is aligned to, in elements.
  int64_t shift = 0;

  /// What the block stores, and what it may read to do so.
  Box owned, reach;
  Point place;
  DenseMap<const Band *, Interval> intervals;
};
} // namespace

StagedEmitter::StagedEmitter(const PlacedFusion &placed, StagedAttr schedule)
    : FusionKernel(placed, schedule.getThreads()), analysis(placed.analysis),
      schedule(schedule), outputs(addOutputs()) {
  if (schedule.getResident())
    kernel.setBlocksPerSm(schedule.getResident());
  if (ArrayAttr tiles = schedule.getPasses())
    for (auto [op, tile] : llvm::zip(fusion.getOps<BandOp>(),
                                     tiles.getAsRange<DenseI64ArrayAttr>()))
      if (!tile.empty())
        passes.emplace_back(op, tile);
  shift =
      schedule.getShift() / getElementBytes(outputs.front()->getElementType());
}

void StagedEmitter::placeBlock() {
  const Layout &result = outputs.front()->getLayout();
  ArrayRef<int64_t> box = schedule.getBox();
  for (int64_t extent : box)
    owned.push_back({0, extent});

  // A shifted run ends early, so a row may need one more.
  size_t runAxis = Runs::findAxis(result.extents, owned);
  int64_t back = 0;
  if (shift != 0)
    back = ceilDiv(shift - 1, result.strides[runAxis]).getOffset();
  Point grid;
  for (auto [axis, extent] : llvm::enumerate(result.extents))
    grid.push_back(ceilDiv(extent + (axis == runAxis ? back : 0), box[axis]));

  // Blocks that run together then continue each other's runs in every tensor.
  Point group(grid.size(), 1);
  if (DenseI64ArrayAttr given = schedule.getGroup())
    group = toPoint(given.asArrayRef());
  for (auto [count, size] : llvm::zip_equal(grid, group))
    count = ceilDiv(count, size);
  grid.append(group);
  Point digits = delinearize(kernel.spreadOverBlocks(product(grid)), grid);
  for (auto [axis, size] : llvm::enumerate(group))
    place.push_back(digits[axis] * size + digits[group.size() + axis]);
  for (auto [along, which] : llvm::zip_equal(owned, place))
    along.origin = which * along.extent;
  reach = owned;
  reach[runAxis] = {owned[runAxis].origin - back, box[runAxis] + back};
}

/// Returns the inputs of `band` that the block reads.
Interval StagedEmitter::getInterval(const Band &band, unsigned axis) {
  auto [entry, isNew] = intervals.try_emplace(&band);
  Interval &inputs = entry->second;
  if (!isNew)
    return inputs;
  int64_t count = owned[axis].extent;
  inputs = {band.getOrigin(kernel, place[axis], count), band.getSpan(count)};

  // Passes that run across the band want their tiles aligned in the tensor.
  int64_t multiple = 1;
  for (auto [op, tile] : passes)
    for (auto [map, extent] :
         llvm::zip_equal(*analysis.getProjection(op.getResult()), tile))
      if (map.band == &band && map.step == 1 && map.offset == 0)
        multiple = std::lcm(multiple, extent);
  inputs.extent = int64_t(llvm::alignTo(
      inputs.extent + mod(inputs.origin, multiple).getMax(), multiple));
  inputs.origin = floorDiv(inputs.origin, multiple) * multiple;

  if (inputs.extent >= band.getNumInputs())
    inputs = {0, band.getNumInputs()};
  else
    evaluator.promise(band, owned[axis], inputs);
  return inputs;
}

Box StagedEmitter::getBox(Value tensor) {
  Box box;
  for (auto [map, extent] : llvm::zip_equal(*analysis.getProjection(tensor),
                                            analysis.getShape(tensor))) {
    if (!map.followsBox()) {
      box.push_back({0, extent});
      continue;
    }
    Interval along =
        map.band ? getInterval(*map.band, *map.source) : reach[*map.source];
    Index first = along.origin + (map.step < 0 ? along.extent - 1 : 0);
    along = {first * map.step + map.offset,
             (along.extent - 1) * std::abs(map.step) + 1};
    bool isMoved = map.step != 1 || map.offset != 0;
    box.push_back(along.extent > extent || (isMoved && along.extent == extent)
                      ? Interval{0, extent}
                      : along);
  }
  return box;
}

/// Returns the axis of an operand that vectors of the results run along.
std::optional<size_t> StagedEmitter::getColumnAxis(Value tensor) const {
  if (schedule.getTile())
    return std::nullopt;
  const Projection &projection = *analysis.getProjection(tensor);
  const auto *column = llvm::find_if(projection, [&](const AxisReach &along) {
    return along.source == owned.size() - 1 && !along.band;
  });
  if (column == projection.end())
    return std::nullopt;
  return column - projection.begin();
}

void StagedEmitter::stageInputs() {
  for (auto [tensor, input] :
       llvm::zip_equal(fusion.getBody()->getArguments(), inputs)) {
    if (!input->isRowMajor() || !isWorthStaging(analysis, tensor))
      continue;
    Runs runs(kernel, input->getLayout(), getBox(tensor),
              input->getVectorWidth());
    Buffer &shared =
        runs.addShared(input->getElementType(), getColumnAxis(tensor));
    runs.copyIn(*input, shared);
    evaluator.bind(tensor, shared);
  }
  Runs::awaitCopies(kernel);
  kernel.barrier();
}

void StagedEmitter::computeTiles(ValueRange tensors, ArrayRef<Buffer *> targets,
                                 ArrayRef<Interval> box,
                                 ArrayRef<int64_t> tile) {
  Point grid;
  for (auto [along, extent] : llvm::zip_equal(box, tile))
    grid.push_back(ceilDiv(along.extent, extent));
  Point extents = kernel.getExtents(tensors.front());
  kernel.distribute(product(grid).getOffset(), [&](Index item) {
    Point corner = delinearize(item, grid);
    Condition touchesTensor;
    for (auto [first, along, extent, bound] :
         llvm::zip_equal(corner, box, tile, extents)) {
      first = along.origin + first * extent;
      touchesTensor = touchesTensor && Condition::less(0, first + extent) &&
                      Condition::less(first, bound);
    }
    kernel.when(touchesTensor,
                [&] { computeTile(tensors, targets, corner, tile); });
  });
}

void StagedEmitter::computePass(BandOp op, ArrayRef<int64_t> tile) {
  Box box = getBox(op.getResult());
  Layout layout;
  for (Interval along : box) {
    layout.origin.push_back(along.origin);
    layout.extents.push_back(along.extent);
  }
  layout.extents.back() = padRowOfPass(box.back().extent);
  layout.strides = getRowMajorStrides(layout.extents);
  auto buffers = llvm::map_to_vector(op.getResults(), [&](Value result) {
    return &kernel.addShared(getElementTypeOrSelf(result), layout,
                             product(layout.extents).getOffset());
  });
  computeTiles(op.getResults(), buffers, box, tile);
  kernel.barrier();
  for (auto [result, buffer] : llvm::zip_equal(op.getResults(), buffers))
    evaluator.bind(result, *buffer);
}

void StagedEmitter::storeByVectors() {
  Runs runs(kernel, outputs.front()->getLayout(), owned,
            getCommonVectorWidth(outputs));
  runs.shiftTo(shift);
  runs.forEachPiece([&](const Runs::Piece &piece) {
    SmallVector<Point> points = runs.getPoints(piece);
    for (auto [result, output] : llvm::zip_equal(fusion.getYielded(), outputs))
      output->storeAt(runs.getAddresses(piece, *output),
                      evaluator.evaluate(result, points));
  });
}

void StagedEmitter::storeThroughShared() {
  // A check or a row summary has nothing to gather, and is stored at once.
  SmallVector<Buffer *> targets = outputs;
  SmallVector<std::tuple<Runs, Buffer *, Buffer *>> copies;
  for (Buffer *&target : targets) {
    Buffer *output = target;
    if (output->getLayout().isCheck || output->getLayout().repeats != 1)
      continue;
    Runs runs(kernel, output->getLayout(), owned, output->getVectorWidth());
    target = &runs.addShared(output->getElementType());
    copies.emplace_back(std::move(runs), target, output);
  }
  computeTiles(fusion.getYielded(), targets, owned, schedule.getTile());
  kernel.barrier();
  for (auto &[runs, from, to] : copies)
    runs.forEachPiece([&](const Runs::Piece &piece) {
      to->storeAt(runs.getAddresses(piece, *to),
                  from->loadAt(runs.getAddresses(piece, *from)));
    });
}

void StagedEmitter::emit() {
  placeBlock();
  if (schedule.getInputs())
    stageInputs();
  if (schedule.getScatters()) {
    PoolGradOp op = findScatteredPool(analysis);
    Box results = getBox(op), windows = getBox(op.getGradient());
    evaluator.bind(op, scatterPool(evaluator, op, schedule.getThreads(),
                                   results, windows));
  }
  for (auto [op, tile] : passes)
    computePass(op, tile);
  if (!schedule.getTile())
    storeByVectors();
  else if (schedule.getOutputs())
    storeThroughShared();
  else
    computeTiles(fusion.getYielded(), outputs, owned, schedule.getTile());
  launch();
}

LogicalResult wf::emitSchedule(const PlacedFusion &placed,
                               StagedAttr schedule) {
  StagedEmitter(placed, schedule).emit();
  return success();
}
