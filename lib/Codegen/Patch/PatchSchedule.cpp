//===- PatchSchedule.cpp - The kernel of a chain of convolutions ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A block copies the halo of its patch to shared memory once. For each chunk of
// the hidden channels it then runs three stages, with barriers between them:
//
//   first    image * first filter -> maps -> staged
//   middle   staged -> depthwise -> maps -> mapped
//   last     sums += mapped * last filter
//
// The filters are copied during the middle stage, which reads neither.

#include "Contraction/Pipelines.h"
#include "Ops/Scalars.h"
#include "Patch/Ranking.h"
#include "Patch/WarpProduct.h"

using namespace mlir;
using namespace mlir::wf;
using Stage = PatchChain::Stage;

static Values widenEach(KernelBuilder &kernel, ArrayRef<Value> values) {
  return llvm::map_to_vector(values,
                             [&](Value value) { return widen(kernel, value); });
}

namespace {
class PatchKernel {
public:
  PatchKernel(const PlacedFusion &placed, const PatchTiling &tiling);
  void emit();

private:
  Buffer &addShared(int64_t rows, int64_t length);
  /// These give the pixel that a row stands for, and whether it exists.
  Place locate(Index row, ArrayRef<int64_t> box, const Point &corner,
               Value tensor) const;
  Place locateInHalo(Index row) const;

  void copy(Value tensor, Buffer &target, Index firstRow, int64_t rows,
            Index firstChannel, function_ref<Place(Index)> locateRow);
  void copyFilter(ConvOp op, Buffer &target, Index firstOutput,
                  Index firstInput, int64_t columns);
  void copyForChunk(Index turn);
  void awaitCopies();

  void preload(Stage stage, ArrayRef<Point> points);
  void storeResults(Stage stage, Evaluator &own, ArrayRef<Point> points,
                    const Condition &inside);
  void provide(Evaluator &own, Value convolution, ArrayRef<Point> points,
               Values sums);
  SmallVector<Point> listRow(Value tensor, const Point &pixel,
                             ArrayRef<Index> channels) const;

  void runFirst(Index turn);
  SmallVector<Point> listFilter(Index channel) const;
  Values filterTile(Index firstRow, Index channel);
  void runMiddle(Index turn, ArrayRef<Point> points);
  void reduceTile(ArrayRef<Point> points);
  void reducePatch(Index turn);
  SmallVector<Point> listTile(Index turn) const;
  void preloadChunk(Index turn);
  void preloadLast(const WarpProduct &product, ArrayRef<Index> rows);
  void finishLast(const WarpProduct &product, ArrayRef<Value> sums,
                  ArrayRef<Index> rows, const Condition &isBusy);

  Index getFirstChannel(Index turn) const {
    return (split * tiling.getChunksPerBlock() + turn) * tiling.chunk;
  }

  const PlacedFusion &placed;
  const PatchTiling &tiling;
  const PatchGeometry &geometry;
  PatchChain chain;
  FusionKernel emitter;
  KernelBuilder &kernel;
  Evaluator &evaluator;
  Type element;
  PatchTiling::SharedRows rows;
  Buffer &image, &firstFilter, &staged, &mapped, &lastFilter;
  SmallVector<Buffer *> outputs;
  /// For a reduction: each number of each tile's partial, for each channel.
  Buffer *tilePartials = nullptr;
  std::optional<PartialStorage> partials;
  std::optional<PartialWriter> writer;
  Index warp, split, patchNumber;
  /// The first pixel of the patch, and this thread's place within a chunk.
  Point origin, corner;
};
} // namespace

PatchKernel::PatchKernel(const PlacedFusion &placed, const PatchTiling &tiling)
    : placed(placed), tiling(tiling), geometry(tiling.geometry),
      chain(geometry.chain), emitter(placed, tiling.getWarps() * kWarpThreads),
      kernel(emitter.kernel), evaluator(emitter.evaluator),
      element(getElementTypeOrSelf(chain.getHidden())),
      rows(tiling.getSharedRows()),
      image(addShared(rows.image, tiling.getDepth())),
      firstFilter(addShared(rows.firstFilter, tiling.getDepth())),
      staged(addShared(rows.staged, tiling.chunk)),
      mapped(addShared(rows.mapped, tiling.chunk)),
      lastFilter(addShared(rows.lastFilter, tiling.chunk)),
      warp(floorDiv(kernel.getThreadId(), kWarpThreads)) {
  kernel.setBlocksPerSm(tiling.resident);
  // Or ptxas would move the early loads down to their uses.
  kernel.keepLoadsInPlace();
  for (auto [i, result] : llvm::enumerate(chain.fusion.getYielded()))
    outputs.push_back(
        chain.getStage(result) == Stage::Merged
            ? nullptr
            : &emitter.addOutput(i, skipReshapes(result).getType()));

  Point grid = kernel.getExtents(chain.getHidden());
  for (auto [count, extent] : llvm::zip(grid, tiling.patch))
    count = ceilDiv(count, extent);
  grid.back() = tiling.splits;
  Index block = kernel.spreadOverBlocks(product(grid));
  patchNumber = floorDiv(block, tiling.splits);
  origin = delinearize(block, grid);
  split = origin.pop_back_val();
  for (auto [place, extent] : llvm::zip_equal(origin, tiling.patch))
    place = place * extent;

  Point tiles = toPoint(tiling.countTiles());
  corner =
      delinearize(minimum(kernel.getThreadId(), product(tiles) - 1), tiles);
  for (auto [place, extent] : llvm::zip_equal(corner, tiling.tile))
    place = place * extent;

  if (chain.reduction.ops.empty())
    return;
  Layout layout = Layout::rowMajor(
      {tiling.getPartialSize(), tiling.countPixelTiles(), tiling.chunk});
  tilePartials = &kernel.addShared(kernel.getF32Type(), layout,
                                   product(layout.extents).getOffset());
  Extents counts;
  for (auto [extent, size] :
       llvm::zip(getExtents(chain.getHidden()), tiling.patch))
    counts.push_back(extent.ceilDiv(size));
  AffineExpr count = multiplyExtents(
      kernel.getContext(),
      ArrayRef(counts).drop_front(chain.reduction.results != 1));
  partials.emplace(placed.program, chain.reduction, count, /*isNeeded=*/1);
  writer.emplace(kernel, *partials);
}

Buffer &PatchKernel::addShared(int64_t rows, int64_t length) {
  int64_t pitch = PatchTiling::getPitch(length);
  return kernel.addShared(element, {Point(2), {rows, length}, {pitch, 1}},
                          rows * pitch);
}

Place PatchKernel::locate(Index row, ArrayRef<int64_t> box, const Point &corner,
                          Value tensor) const {
  Point pixel = delinearize(row, toPoint(box)),
        extents = kernel.getExtents(tensor);
  for (auto [place, first] : llvm::zip_equal(pixel, corner))
    place = first + place;
  return {pixel, Condition::less(row, llvm::product_of(box)) &&
                     Condition::within(pixel, ArrayRef(extents).drop_back())};
}

Place PatchKernel::locateInHalo(Index row) const {
  Point first = origin;
  for (auto [place, along] : llvm::zip_equal(first, geometry.windows))
    place = place * along.stride - along.padBegin;
  return locate(row, tiling.getHalo(tiling.patch), first, chain.getStaged());
}

//===----------------------------------------------------------------------===//
// Copies
//===----------------------------------------------------------------------===//

/// Fills rows of `target`, with zeros for what lies outside `tensor`.
void PatchKernel::copy(Value tensor, Buffer &target, Index firstRow,
                       int64_t rows, Index firstChannel,
                       function_ref<Place(Index)> locateRow) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  Buffer *source = argument ? emitter.inputs[argument.getArgNumber()] : nullptr;
  bool isAsync = source && source->isRowMajor() &&
                 source->getVectorWidth() == kPatchVector;
  int64_t vectors =
      target.getLayout().extents.back().getOffset() / kPatchVector;
  kernel.distribute(rows * vectors, [&](Index item) {
    Index row = floorDiv(item, vectors),
          column = mod(item, vectors) * kPatchVector;
    auto [point, inside] = locateRow(row);
    point.push_back(firstChannel + column);
    inside = inside && Condition::less(point.back(), getShape(tensor).back());
    Index to = target.getAddress({firstRow + row, column});
    if (isAsync) {
      Value from = kernel.emitAddress(source->skew(source->getAddress(point)));
      Value read = kernel.select(inside, kernel.emitAddress(kPatchVector),
                                 kernel.emitAddress(0));
      tile::CopyOp::create(kernel, source->getMemref(), from,
                           target.getMemref(), kernel.emitAddress(to),
                           kernel.getIndexAttr(kPatchVector), read);
      return;
    }
    Shape run(point.size(), 1);
    run.back() = kPatchVector;
    Values values = evaluator.evaluate(tensor, listPoints(point, run));
    SmallVector<Index> addresses;
    for (Value &value : values) {
      value = kernel.select(inside, value, kernel.zero(element));
      addresses.push_back(to + std::ssize(addresses));
    }
    target.storeAt(addresses, values);
  });
}

/// Each warp has `columns` of the rows of `target`.
void PatchKernel::copyFilter(ConvOp op, Buffer &target, Index firstOutput,
                             Index firstInput, int64_t columns) {
  int64_t count = target.getLayout().extents.front().getOffset();
  copy(op.getFilter(), target, 0, count / columns * columns, firstInput,
       [&](Index row) {
         Point point(getRank(op) - 1);
         point.front() = firstOutput + WarpProduct::getChannel(row, columns);
         return Place{point,
                      Condition::less(point.front(), getShape(op).back())};
       });
}

/// Starts to copy what a chunk's middle stage depends on.
void PatchKernel::copyForChunk(Index turn) {
  if (chain.first)
    return copyFilter(chain.first, firstFilter, getFirstChannel(turn), 0,
                      tiling.chunk);
  copy(chain.getStaged(), staged, mod(turn, 2) * tiling.getHaloRows(),
       llvm::product_of(tiling.getHalo(tiling.patch)), getFirstChannel(turn),
       [&](Index row) { return locateInHalo(row); });
}

void PatchKernel::awaitCopies() {
  tile::CommitCopiesOp::create(kernel);
  tile::AwaitCopiesOp::create(kernel, 0);
  kernel.barrier();
}

//===----------------------------------------------------------------------===//
// Stages
//===----------------------------------------------------------------------===//

/// Loads the other operands of a stage's maps, long before they are needed.
void PatchKernel::preload(Stage stage, ArrayRef<Point> points) {
  for (Operation *map : chain.listMaps(stage))
    for (Value operand : map->getOperands()) {
      ArrayRef<int64_t> shape = getShape(operand);
      bool isForAllPixels =
          shape.empty() ||
          llvm::all_of(shape.drop_back(), [](int64_t n) { return n == 1; });
      if (chain.getStage(operand) == Stage::None &&
          (stage != Stage::First || isForAllPixels))
        evaluator.evaluateBroadcast(operand, points);
    }
}

void PatchKernel::storeResults(Stage stage, Evaluator &own,
                               ArrayRef<Point> points,
                               const Condition &inside) {
  for (auto [result, target] :
       llvm::zip_equal(chain.fusion.getYielded(), outputs)) {
    if (chain.getStage(result) != stage)
      continue;
    Values values = own.evaluate(skipReshapes(result), points);
    kernel.when(inside, [&] { emitter.storeInside(*target, points, values); });
  }
}

/// Sums that would only be widened again are not rounded.
void PatchKernel::provide(Evaluator &own, Value convolution,
                          ArrayRef<Point> points, Values sums) {
  Value tensor = convolution;
  if (auto cast = dyn_cast<CastOp>(*convolution.user_begin());
      cast && convolution.hasOneUse() && getElementTypeOrSelf(cast).isF32() &&
      (chain.depthwise || convolution != chain.first))
    tensor = cast;
  else
    sums = roundInPairs(kernel, sums, element);
  for (auto [point, sum] : llvm::zip_equal(points, sums))
    own.provide(tensor, point, sum);
}

/// As a map would, this takes an axis of one element to be broadcast.
SmallVector<Point> PatchKernel::listRow(Value tensor, const Point &pixel,
                                        ArrayRef<Index> channels) const {
  return llvm::map_to_vector(channels, [&](Index channel) {
    Point point = pixel;
    point.push_back(channel);
    return getBroadcastPoint(point, kernel.getExtents(tensor));
  });
}

/// The padding of `staged` is never written, and so stays zero.
void PatchKernel::runFirst(Index turn) {
  WarpProduct product(kernel, image, firstFilter, tiling.getDepth(),
                      tiling.chunk);
  if (tiling.holdsFirstFilter())
    product.holdFilter();
  SmallVector<Index> columns = product.listChannels();
  auto channels = llvm::map_to_vector(
      columns, [&](Index column) { return getFirstChannel(turn) + column; });
  preload(Stage::First, listRow(chain.first, origin, channels));

  auto finishRow = [&](Index row, ArrayRef<Value> sums) {
    auto [pixel, inside] = locateInHalo(row);
    SmallVector<Point> points = listRow(chain.first, pixel, channels);
    Evaluator own = evaluator;
    provide(own, chain.first, points, Values(sums));
    Values values = own.evaluate(chain.getStaged(), points);
    storeResults(Stage::First, own, points, inside);
    kernel.when(chain.depthwise ? inside : Condition(), [&] {
      staged.storeAt(
          llvm::map_to_vector(
              columns,
              [&](Index column) { return staged.getAddress({row, column}); }),
          values);
    });
  };
  int64_t fragments = rows.image / kFragmentRows, warps = tiling.getWarps();
  Index turns = floorDiv(fragments - 1 + warps - warp, warps);
  kernel.when(Condition::less(warp, fragments), [&] {
    kernel.loop(maximum(turns, 1), {}, [&](Index count, const Values &) {
      Index row =
          kernel.assume(count * warps + warp, 0, fragments - 1) * kFragmentRows;
      product.forEachRow(product.multiply(product.getZeros(), row), row,
                         finishRow);
      return Values();
    });
  });
}

/// Returns the weights of this thread's channels, tap by tap.
SmallVector<Point> PatchKernel::listFilter(Index channel) const {
  Value filter = DepthwiseOp(chain.depthwise).getFilter();
  Point first(getRank(filter));
  first.back() = channel;
  Shape extents(getShape(filter));
  extents.back() = tiling.tile.back();
  return listPoints(first, extents);
}

/// Each input is loaded and widened once, and each sum takes its taps in order.
Values PatchKernel::filterTile(Index firstRow, Index channel) {
  Type f32 = kernel.getF32Type();
  int64_t lanes = tiling.tile.back();
  ArrayRef<int64_t> tile = ArrayRef(tiling.tile).drop_back();
  Point zero(tile.size()),
      strides = getRowMajorStrides(toPoint(tiling.getHalo(tiling.patch)));
  Shape sizes =
      llvm::map_to_vector<6>(geometry.windows, std::mem_fn(&AxisWindow::size));
  // For each row of `staged`, the pixels and the taps that read it.
  std::map<Index, SmallVector<std::pair<size_t, size_t>>> readers;
  for (auto [pixel, place] : llvm::enumerate(listPoints(zero, tile)))
    for (auto [tap, offset] : llvm::enumerate(listPoints(zero, sizes))) {
      Point source;
      for (auto [axis, along] : llvm::enumerate(geometry.windows))
        source.push_back((corner[axis] + place[axis]) * along.stride +
                         offset[axis] * along.dilation);
      readers[firstRow + linearize(source, strides)].emplace_back(pixel, tap);
    }

  Values weights, sums(llvm::product_of(tiling.tile), kernel.zero(f32));
  if (chain.depthwise)
    weights = widenEach(kernel,
                        evaluator.evaluateBroadcast(chain.depthwise.getFilter(),
                                                    listFilter(channel)));
  for (const auto &[row, uses] : readers) {
    Values values =
        staged.loadAt(llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
          return staged.getAddress({row, corner.back() + i});
        }));
    if (!chain.depthwise) {
      llvm::copy(values, sums.begin() + uses.front().first * lanes);
      continue;
    }
    values = widenEach(kernel, values);
    for (auto [pixel, tap] : uses)
      for (auto [i, value] : llvm::enumerate(values))
        sums[pixel * lanes + i] = multiplyAdd(
            kernel, value, weights[tap * lanes + i], sums[pixel * lanes + i]);
  }
  return sums;
}

void PatchKernel::runMiddle(Index turn, ArrayRef<Point> points) {
  Index channel = points.front().back();
  Index firstRow = chain.first ? 0 : mod(turn, 2) * tiling.getHaloRows();
  Values values = filterTile(firstRow, channel);
  if (chain.depthwise)
    provide(evaluator, chain.depthwise, points, values);
  else
    for (auto [point, value] : llvm::zip_equal(points, values))
      evaluator.provide(chain.first, point, value);
  storeResults(Stage::Middle, evaluator, points, {});
  if (tilePartials)
    reduceTile(points);
  if (!chain.last)
    return;
  values = evaluator.evaluate(chain.last->getOperand(0), points);
  Point strides = getRowMajorStrides(toPoint(tiling.patch));
  SmallVector<Index> addresses;
  for (auto [place, value] :
       llvm::zip_equal(listPoints(corner, tiling.tile), values)) {
    Index row = linearize(ArrayRef(place).drop_back(), strides);
    addresses.push_back(mapped.getAddress({row, place.back()}));
    // A weight of zero would not cancel an infinity.
    value = kernel.select(Condition::less(channel, geometry.hidden), value,
                          kernel.zero(element));
  }
  mapped.storeAt(addresses, values);
}

void PatchKernel::reduceTile(ArrayRef<Point> points) {
  int64_t lanes = tiling.tile.back();
  Partial partial = Partial::getEmpty(kernel, chain.reduction, lanes);
  for (; !points.empty(); points = points.drop_front(lanes)) {
    Values terms;
    for (Operation *op : chain.reduction.ops)
      terms.append(evaluator.evaluate(skipReshapes(op->getOperand(0)),
                                      points.take_front(lanes)));
    partial.add(kernel, terms,
                Condition::within(points.front(),
                                  kernel.getExtents(chain.getHidden())));
  }
  Values numbers = partial.pack();
  numbers.resize(tiling.getPartialSize() * lanes, partial.count);
  Point first = {0, floorDiv(kernel.getThreadId(), tiling.chunk / lanes),
                 corner.back()};
  tilePartials->storeAt(
      llvm::map_to_vector(
          listPoints(first, {tiling.getPartialSize(), 1, lanes}),
          [&](const Point &point) { return tilePartials->getAddress(point); }),
      numbers);
}

/// A thread merges the tiles of each channel.
void PatchKernel::reducePatch(Index turn) {
  constexpr int64_t kLoadsInFlight = 8;
  int64_t tiles = tiling.countPixelTiles(),
          run = std::min(tiles, kLoadsInFlight);
  Partial empty = Partial::getEmpty(kernel, chain.reduction, 1);
  kernel.distribute(tiling.chunk, [&](Index column) {
    auto mergeRun = [&](Index count, const Values &carried) {
      SmallVector<Partial> parts;
      for (int64_t i = 0; i < run; ++i) {
        Index tile = count * run + i;
        Values numbers = tilePartials->load(
            listPoints({0, tile, column}, {tiling.getPartialSize(), 1, 1}));
        for (Value &number : numbers)
          number = kernel.select(Condition::less(tile, tiles), number,
                                 empty.firsts.front());
        parts.push_back(empty.unpack(numbers));
      }
      Partial sofar = empty.unpack(carried);
      sofar.merge(kernel, mergeInPairs(kernel, parts));
      return sofar.pack();
    };
    Partial whole =
        empty.unpack(kernel.loop(ceilDiv(tiles, run), empty.pack(), mergeRun));
    Index channel = getFirstChannel(turn) + column;
    kernel.when(Condition::less(channel, geometry.hidden),
                [&] { writer->store(whole, patchNumber, channel); });
  });
}

SmallVector<Point> PatchKernel::listTile(Index turn) const {
  Point first = origin;
  first.push_back(getFirstChannel(turn));
  for (auto [place, offset] : llvm::zip_equal(first, corner))
    place = place + offset;
  return listPoints(first, tiling.tile);
}

void PatchKernel::preloadChunk(Index turn) {
  SmallVector<Point> points = listTile(turn);
  preload(Stage::Middle, points);
  if (chain.depthwise)
    evaluator.evaluateBroadcast(chain.depthwise.getFilter(),
                                listFilter(points.front().back()));
}

/// Or each row's loads would wait for the stores of the row before.
void PatchKernel::preloadLast(const WarpProduct &product,
                              ArrayRef<Index> rows) {
  for (Index first : rows)
    product.forEachRow(
        product.getZeros(), first, [&](Index row, ArrayRef<Value>) {
          preload(Stage::Last,
                  listRow(chain.last,
                          locate(row, tiling.patch, origin, chain.last).point,
                          product.listChannels()));
        });
}

void PatchKernel::finishLast(const WarpProduct &product, ArrayRef<Value> sums,
                             ArrayRef<Index> rows, const Condition &isBusy) {
  preloadLast(product, rows);
  SmallVector<Index> channels = product.listChannels();
  size_t count = sums.size() / rows.size();
  for (auto [i, first] : llvm::enumerate(rows))
    product.forEachRow(
        sums.slice(i * count, count), first,
        [&](Index row, ArrayRef<Value> own) {
          auto [pixel, inside] = locate(row, tiling.patch, origin, chain.last);
          SmallVector<Point> points = listRow(chain.last, pixel, channels);
          Evaluator known = evaluator;
          provide(known, chain.last, points, Values(own));
          storeResults(Stage::Last, known, points, isBusy && inside);
        });
}

void PatchKernel::emit() {
  // Longer kernels gain nothing from an early start.
  constexpr double kMaxMicroseconds = 35;
  if (chain.first && chain.depthwise)
    kernel.distribute(
        rows.staged * PatchTiling::getPitch(tiling.chunk) / kPatchVector,
        [&](Index item) {
          staged.storeAt(llvm::map_to_vector(llvm::seq(kPatchVector),
                                             [&](int64_t i) {
                                               return item * kPatchVector + i;
                                             }),
                         Values(kPatchVector, kernel.zero(element)));
        });
  if (geometry.device.overlapsLaunches() &&
      estimateTime(tiling, Machine::get(chain.fusion)) < kMaxMicroseconds)
    awaitEarlierKernels(kernel);
  if (chain.first)
    copy(chain.first->getOperand(0), image, 0, rows.image, 0,
         [&](Index row) { return locateInHalo(row); });
  copyForChunk(0);
  int64_t chunks = tiling.getChunksPerBlock();
  if (chunks == 1)
    preloadChunk(0);
  awaitCopies();

  PatchTiling::LastProduct part = tiling.getLastProduct();
  Index across = floorDiv(warp, part.rowWarps);
  Condition isBusy = Condition::less(across, part.columnWarps);
  WarpProduct last(kernel, mapped, lastFilter, tiling.chunk, part.columns,
                   minimum(across, part.columnWarps - 1) * part.columns);
  SmallVector<Index> lastRows;
  Values sums;
  for (int64_t i = 0; chain.last && i < part.fragments; ++i) {
    lastRows.push_back((i * part.rowWarps + mod(warp, part.rowWarps)) *
                       kFragmentRows);
    sums.append(last.getZeros());
  }

  sums = kernel.loop(chunks, sums, [&](Index turn, Values carried) {
    preloadChunk(turn);
    if (chain.first)
      runFirst(turn);
    if (chain.first || chunks > 1)
      kernel.barrier();

    kernel.when(Condition::less(turn + 1, chunks),
                [&] { copyForChunk(turn + 1); });
    if (chain.last)
      copyFilter(chain.last, lastFilter, 0, getFirstChannel(turn),
                 part.columns);
    kernel.when(Condition::less(kernel.getThreadId(),
                                llvm::product_of(tiling.countTiles())),
                [&] { runMiddle(turn, listTile(turn)); });
    awaitCopies();
    if (tilePartials)
      reducePatch(turn);
    if (!chain.last)
      return carried;
    auto existing = llvm::map_to_vector(lastRows, [&](Index row) {
      return minimum(row, rows.mapped - kFragmentRows);
    });
    return kernel.choose(
        isBusy, [&] { return last.multiply(carried, existing); },
        [&] { return carried; });
  });
  if (chain.last)
    finishLast(last, sums, lastRows, isBusy);
  emitter.launch();
  if (partials)
    emitMerges(placed, chain.reduction, *partials, [](Index) { return 1; });
}

StringRef wf::findFault(const FusionAnalysis &analysis, PatchAttr schedule) {
  if (!PatchChain::get(analysis.getFusion()))
    return "patches need a chain of pointwise and depthwise convolutions";
  PatchGeometry geometry(analysis);
  return PatchTiling::get(geometry, schedule).findFault();
}

Estimator wf::getEstimator(const FusionAnalysis &analysis, PatchAttr schedule) {
  return
      [geometry = PatchGeometry(analysis), schedule](const Machine &machine) {
        return estimateTime(PatchTiling::get(geometry, schedule), machine);
      };
}

LogicalResult wf::emitSchedule(const PlacedFusion &placed, PatchAttr schedule) {
  PatchGeometry geometry(placed.analysis);
  PatchKernel(placed, PatchTiling::get(geometry, schedule)).emit();
  return success();
}
