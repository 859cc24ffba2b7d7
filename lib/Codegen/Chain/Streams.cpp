//===- Streams.cpp - How a chain's factors reach shared memory ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The copy engine loads the factors if each has evenly spaced rows. Otherwise
// the threads of four warps copy each vector that is one in memory, and compute
// any other.

#include "Chain/Streams.h"

#include "Chain/Projection.h"
#include "Ops/Scalars.h"
#include "Ops/Views.h"
#include "TensorCores/Split.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::wf;

static Index countTilesPerShare(const ChainTiling &tiling, const Point &parts) {
  return parts[1] * ceilDiv(parts[2], tiling.rows) * tiling.getNumColumnTiles();
}

Index Streams::countShares(const ChainTiling &tiling, const Point &parts) {
  Index fitting =
      floorDiv(tiling.blocks, maximum(countTilesPerShare(tiling, parts), 1));
  return minimum(parts[0], maximum(fitting, 1));
}

Streams::Streams(FusionKernel &emitter, const ChainTiling &tiling,
                 bool isBackwards, std::optional<Storage> counters)
    : emitter(emitter), kernel(emitter.kernel), tiling(tiling),
      vector(tiling.shape.getVector()),
      isBackwards(isBackwards && !tiling.shape.chain.total) {
  const Chain &chain = tiling.shape.chain;
  Point scores = kernel.getExtents(chain.firsts.front()->getResult(0));
  std::tie(rows, span) = std::pair(scores[1], scores[2]);
  tileCounts = {scores[0], ceilDiv(rows, tiling.rows),
                tiling.getNumColumnTiles()};
  numBlocks = minimum(product(tileCounts), tiling.blocks);
  if (chain.total) {
    Point parts = kernel.getExtents(chain.total->getOperand(0));
    tilesPerShare = countTilesPerShare(tiling, parts);
    numBlocks = countShares(tiling, parts) * tilesPerShare;
  }
  if (this->isBackwards)
    kernel.setBackwards(false);
  block = kernel.spreadOverBlocks(numBlocks);
  shared = kernel.viewShared(tiling.shape.parts == 1 ? chain.elementType
                                                     : kernel.getBF16Type(),
                             0, tiling.panelsEnd);
  queue = std::make_unique<TileQueue>(
      kernel,
      TileQueue::Work{product(tileCounts), block, getStride(), tiling.tickets},
      counters);
  bool boxes = addMaps();
  int64_t multipliers = tiling.getMultiplyingWarps() * kWarpThreads;
  for (const Stream &stream : tiling.streams)
    rings.emplace_back(kernel, stream.barriers, stream.slots,
                       boxes               ? 1
                       : stream.isComputed ? multipliers
                                           : kWarpgroupWarps * kWarpThreads,
                       multipliers,
                       boxes               ? tile::Writer::Boxes
                       : stream.isComputed ? tile::Writer::Stores
                                           : tile::Writer::Copies,
                       tiling.wgmma && stream.isFactor()
                           ? tile::Reader::Products
                           : tile::Reader::Loads);
}

Index Streams::getStride() const {
  return tiling.shape.chain.total ? maximum(numBlocks, 1) : tiling.blocks;
}

void Streams::initialize(Values others) {
  int64_t loaders = hasBoxes() ? 1 : kWarpgroupWarps * kWarpThreads;
  if (std::optional<Ring> tickets =
          queue->share(tiling.getMultiplyingWarps() * kWarpThreads + loaders))
    others.push_back(*tickets);
  llvm::append_range(others, rings);
  tile::InitRingsOp::create(kernel, others, maps);
}

void Streams::forEachTile(
    std::optional<Team> dealers, const Values &initial,
    function_ref<Values(const ChainTile &, Values)> body) const {
  Index total = product(tileCounts);
  int64_t most =
      tiling.draws ? total.getMax() : ceilDiv(total, getStride()).getMax();
  Type counter = kernel.getIntegerType(most < INT32_MAX ? 32 : 64);
  Values first = initial;
  first.push_back(kernel.integer(counter, 0));
  queue->run(dealers, first, [&](Index number, Values carried) {
    Index turn = kernel.wrap(carried.pop_back_val(), 0, most - 1);
    Point place = delinearize(
        kernel.assumeBelow(isBackwards ? total - 1 - number : number, total),
        tileCounts);
    carried = body({confine(place[0], tileCounts[0]), place[1] * tiling.rows,
                    place[2] * tiling.columns, turn, Condition::less(turn, 1),
                    Condition::less(total - 1, number + getStride())},
                   std::move(carried));
    carried.push_back(kernel.emit(turn + 1, counter));
    return carried;
  });
}

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

Value Streams::getFirstCount(int64_t slots) const {
  return kernel.integer(kernel.getI32Type(), std::max(2 * slots - 1, 0L));
}

Value Streams::advance(Value count, int64_t slots) const {
  if (slots == 0)
    return count;
  Index next = kernel.wrap(count, 0, 2 * slots - 1) + 1;
  Type i32 = kernel.getI32Type();
  return kernel.select(Condition::less(next, 2 * slots), kernel.emit(next, i32),
                       kernel.integer(i32, 0));
}

Index Streams::getTurn(size_t stream, Value count, int64_t chunk) const {
  const Stream &own = tiling.streams[stream];
  return mod(rings[stream].getTurn(count) * own.chunks + chunk, 2 * own.slots);
}

Index Streams::getHeadTurn(size_t stream, const ChainTile &tile, Index outer,
                           int64_t chunk, int64_t inner) const {
  const Stream &own = tiling.streams[stream];
  Index turn = mod(tile.number, 2 * own.slots);
  if (const std::optional<HeadWindow> &window = tiling.shape.window) {
    turn =
        (turn * window->numOuterTaps + outer) * window->getNumChunks() + chunk;
    if (own.kind == Stream::Kind::Filter)
      turn = turn * window->inner.size + inner;
  }
  return mod(turn, 2 * own.slots);
}

Point Streams::getOuterOffsets(Index outer) const {
  const HeadWindow &window = tiling.shape.getWindow();
  Point offsets(window.outer.size());
  for (auto [offset, along] :
       llvm::reverse(llvm::zip_equal(offsets, window.outer))) {
    offset = mod(outer, along.size) * along.dilation - along.padBegin;
    outer = floorDiv(outer, along.size);
  }
  return offsets;
}

Index Streams::getBase(size_t stream, Index turn) const {
  const Stream &own = tiling.streams[stream];
  return own.offset / own.panel.elementBytes +
         rings[stream].getSlot(turn) *
             (own.panel.getSharedBytes() / own.panel.elementBytes);
}

SharedFactor Streams::getPiece(size_t stream, Index turn, int64_t part,
                               bool isDepthMajor) const {
  const Panel &panel = tiling.streams[stream].panel;
  return {shared, getBase(stream, turn) + part * panel.getPartPitch(), panel,
          isDepthMajor, [&panel, isDepthMajor](Index across, Index depth) {
            return isDepthMajor ? panel.locate(across, depth)
                                : panel.locate(depth, across);
          }};
}

//===----------------------------------------------------------------------===//
// Copies
//===----------------------------------------------------------------------===//

/// Turns points of a stream's matrices into those of its tensor.
SmallVector<Point> Streams::toTensor(const Stream &stream,
                                     ArrayRef<Point> points) const {
  if (!stream.attended) {
    auto ordered = llvm::map_to_vector(points, [&](const Point &point) {
      return Point{point[0], findColumn(stream.rowOrder, point[1]),
                   findColumn(stream.columnOrder, point[2])};
    });
    return reshapePoints(kernel.getSizes(), ordered, stream.matrices,
                         stream.tensor.getType());
  }
  const Chain &chain = tiling.shape.chain;
  return llvm::map_to_vector(points, [&](const Point &point) -> Point {
    auto trace = [&](Index row) {
      return traceToProjection(kernel.getSizes(), chain, stream.attended,
                               {point[0], row, 0});
    };
    if (stream.kind == Stream::Kind::Tokens)
      return {trace(point[1])[0], point[2]};
    if (MatmulOp(chain.projection).getTransposeRhs())
      return {trace(0)[1] + point[1], point[2]};
    return {point[1], trace(0)[1] + point[2]};
  });
}

/// Gives nothing unless the tensor is a view of an input that holds whole
/// vectors.
std::optional<Streams::Addresses>
Streams::locate(const Stream &stream, SmallVector<Point> points) const {
  Value tensor = stream.tensor;
  points = toTensor(stream, points);
  if (tiling.shape.parts != 1 || getShape(tensor).back() % vector != 0)
    return std::nullopt;
  while (tensor && !isa<BlockArgument>(tensor))
    tensor = traceView(kernel.getSizes(), tensor, points);
  if (!tensor)
    return std::nullopt;
  Buffer *buffer = emitter.inputs[cast<BlockArgument>(tensor).getArgNumber()];
  if (buffer->getVectorWidth() != vector)
    return std::nullopt;
  return Addresses{buffer, llvm::map_to_vector(points, [&](const Point &point) {
                     return buffer->skew(buffer->getAddress(point));
                   })};
}

/// A map has a matrix's columns and rows, and then an axis that takes one
/// vector a step. So a matrix may start anywhere, however many axes its batch
/// has.
bool Streams::addMaps() {
  if (!tiling.shape.device.hasWarpgroups() || tiling.shape.chain.projection)
    return false;
  std::vector<std::pair<Buffer *, TensorMap>> found;
  for (const Stream &stream : tiling.streams) {
    Point extents = kernel.getExtents(stream.matrices), any;
    for (auto [axis, extent] : llvm::enumerate(extents)) {
      Value unknown = kernel.integer(kernel.getI64Type(), int64_t(axis));
      any.push_back(
          extent == 1
              ? 0
              : kernel.assumeBelow(kernel.wrap(unknown, 0, extent.getMax() - 1),
                                   extent));
    }
    std::optional<Addresses> probes =
        locate(stream, {any, {any[0], 0, 0}, {any[0], 1, 0}});
    if (!probes)
      return false;
    Index start = probes->addresses[1];
    Index pitch = extents[1] == 1 ? extents[2] : probes->addresses[2] - start;
    int64_t vectors = cast<MemRefType>(probes->buffer->getMemref().getType())
                          .getNumElements() /
                      vector;
    if (probes->addresses[0] != start + any[1] * pitch + any[2] ||
        !(pitch.isConstant() || pitch.isSymbolic()) || pitch.getMin() <= 0 ||
        std::gcd(start.getDivisor(), pitch.getDivisor()) % vector != 0 ||
        std::max(vectors, extents[1].getMax() + kMaxBoxExtent) > INT32_MAX)
      return false;
    found.push_back({probes->buffer,
                     {0,
                      {vectors, extents[1], extents[2]},
                      {vector, pitch, 1},
                      {1, stream.panel.rows, stream.panel.rowLength}}});
  }
  for (auto &[buffer, map] : found)
    maps.push_back(kernel.addTensorMap(*buffer, map));
  return true;
}

void Streams::requestBoxes(size_t stream, const Point &corner, Index turn) {
  const Stream &own = tiling.streams[stream];
  Index start =
      locate(own, {{corner[0], 0, 0}}).value_or(Addresses()).addresses.front();
  auto emit = [&](Index index) {
    return kernel.emit(index, kernel.getI32Type());
  };
  for (int64_t box = 0; box < own.panel.boxes; ++box) {
    Value to = emit(getBase(stream, turn) + box * own.panel.getBoxPitch());
    Values from = {emit(corner[2] + box * own.panel.rowLength), emit(corner[1]),
                   emit(floorDiv(start, vector))};
    tile::CopyBoxOp::create(kernel, maps[stream], from, ValueRange(), shared,
                            to, rings[stream], rings[stream].emitSlot(turn));
  }
}

/// Starts to copy the vector at `first`, if it is one in memory too.
bool Streams::copyVector(const Stream &stream, const Point &first,
                         const Condition &exists, Index target) {
  Point extents = kernel.getExtents(stream.matrices);
  Point inside = {first[0], confine(first[1], extents[1]),
                  confine(first[2], extents[2])};
  std::optional<Addresses> found =
      locate(stream, listPoints(inside, {1, 1, vector}));
  if (!found || found->addresses.front().getDivisor() % vector != 0 ||
      llvm::any_of(llvm::enumerate(found->addresses), [&](auto each) {
        return each.value() != found->addresses.front() + int64_t(each.index());
      }))
    return false;
  Condition isInside = Condition::within(first[1], extents[1]) &&
                       Condition::less(first[2], extents[2]);
  kernel.when(exists, [&] {
    Value read = isInside.always()
                     ? Value()
                     : kernel.select(isInside, kernel.emitAddress(vector),
                                     kernel.emitAddress(0));
    Value from = kernel.emitAddress(found->addresses.front());
    tile::CopyOp::create(kernel, found->buffer->getMemref(), from, shared,
                         kernel.emitAddress(target),
                         kernel.getIndexAttr(vector), read);
  });
  return true;
}

/// What lies outside the factor must be zeros, as far as any product reads.
void Streams::gather(size_t stream, const Point &corner, Index turn,
                     Team team) {
  constexpr int64_t kVectorsInFlight = 4;
  const Stream &own = tiling.streams[stream];
  Point extents = kernel.getExtents(own.matrices);
  int64_t across = roundUp(own.width, tiling.shape.getDepthUnit()) / vector;
  int64_t total = own.panel.rows * across;
  int64_t turns = llvm::divideCeilSigned(total, team.size);
  int64_t batches = llvm::divideCeilSigned(turns, kVectorsInFlight);
  int64_t perBatch = llvm::divideCeilSigned(turns, batches);

  kernel.loop(batches, {}, [&](Index batch, const Values &) {
    SmallVector<std::pair<Condition, Index>> targets;
    SmallVector<Point> points;
    for (int64_t i = 0; i < perBatch; ++i) {
      Index item = (batch * perBatch + i) * team.size + team.member;
      Index row = floorDiv(item, across), column = mod(item, across) * vector;
      Condition exists = Condition::less(item, total);
      Index target = own.panel.swizzle(
          kernel, getBase(stream, turn) + own.panel.locate(row, column));
      Point first = {corner[0], corner[1] + row, corner[2] + column};
      if (copyVector(own, first, exists, target))
        continue;
      targets.emplace_back(exists, target);
      points.append(listPoints(first, {1, 1, vector}));
    }

    // Any other factor is computed, and may then be split.
    Values elements =
        Evaluator(emitter.evaluator)
            .evaluate(
                own.tensor,
                toTensor(own,
                         llvm::map_to_vector(points, [&](const Point &point) {
                           return Point{point[0], confine(point[1], extents[1]),
                                        confine(point[2], extents[2])};
                         })));
    SmallVector<Values, kSplitParts> parts(own.panel.parts);
    for (auto [point, element] : llvm::zip_equal(points, elements)) {
      element = kernel.select(Condition::less(point[1], extents[1]) &&
                                  Condition::less(point[2], extents[2]),
                              element, kernel.zero(element.getType()));
      if (own.panel.parts == 1)
        parts.front().push_back(element);
      else
        for (auto [part, value] :
             llvm::zip_equal(parts, splitFloat(kernel, element)))
          part.push_back(value);
    }
    auto type = VectorType::get(vector, getElementTypeOrSelf(shared));
    for (auto [i, target] : llvm::enumerate(targets))
      kernel.when(target.first, [&] {
        for (auto [number, part] : llvm::enumerate(parts)) {
          Value joined = vector::FromElementsOp::create(
              kernel, type, ArrayRef(part).slice(i * vector, vector));
          Value address = kernel.emitAddress(
              target.second + int64_t(number) * own.panel.getPartPitch());
          vector::StoreOp::create(kernel, joined, shared, address)
              .setAlignment(kVectorBytes);
        }
      });
    return Values();
  });
}

void Streams::loadPiece(size_t stream, const Point &corner, Index turn,
                        Team team) {
  if (tiling.streams[stream].isComputed)
    return;
  rings[stream].acquire(turn);
  if (hasBoxes())
    requestBoxes(stream, corner, turn);
  else
    gather(stream, corner, turn, team);
  rings[stream].commit(turn, tiling.streams[stream].panel.getCopiedBytes());
}

/// The image is taken as one run of pixels. What a tap then reads across an
/// edge is masked later.
void Streams::loadTaps(size_t image, const ChainTile &tile, Team team) {
  const HeadWindow &window = tiling.shape.getWindow();
  Point extents = kernel.getExtents(tiling.streams[image].tensor);
  Point strides =
      getRowMajorStrides(ArrayRef(extents).drop_front().drop_back());
  kernel.loop(window.numOuterTaps, {}, [&](Index outer, const Values &) {
    Index row = tile.row - window.inner.padBegin;
    for (auto [offset, stride] : llvm::zip(getOuterOffsets(outer), strides))
      row = row + offset * stride;
    for (int64_t chunk = 0; chunk < window.getNumChunks(); ++chunk) {
      int64_t channel = chunk * window.chunk;
      loadPiece(image, {0, row, channel},
                getHeadTurn(image, tile, outer, chunk), team);
      for (int64_t inner = 0; inner < window.inner.size; ++inner) {
        Index tap = outer * window.inner.size + inner;
        loadPiece(image + 1, {0, 0, tap * window.channels + channel},
                  getHeadTurn(image + 1, tile, outer, chunk, inner), team);
      }
    }
    return Values();
  });
}

void Streams::loadTiles(Team team) {
  using enum Stream::Kind;
  Values first = {getFirstCount(tiling.held), getFirstCount(tiling.stages)};
  forEachTile(team, first, [&](const ChainTile &tile, Values counts) {
    counts[0] = advance(counts[0], tiling.held);
    for (auto [i, stream] : llvm::enumerate(tiling.streams))
      if (stream.kind == HeldRows)
        loadPiece(i, {tile.matrix, tile.row, 0}, getTurn(i, counts[0]), team);
      else if (stream.kind == Weights)
        kernel.when(tile.isFirst,
                    [&] { loadPiece(i, {tile.matrix, 0, 0}, 0, team); });
      else if (stream.kind == HeadRows || stream.kind == Tokens)
        loadPiece(i, {tile.matrix, tile.row, 0}, getHeadTurn(i, tile), team);
      else if (stream.kind == Image)
        loadTaps(i, tile, team);

    Index steps = getNumFurtherSteps() + 1;
    auto loadStep = [&](Index step, const Values &carried) {
      Value count = advance(carried.front(), tiling.stages);
      // The last scores come first.
      Index start = (step - 1 + (1 - minimum(step, 1)) * steps);
      start = kernel.assume(start, 0, steps.getMax() - 1) * tiling.span;
      for (auto [lhs, rhs] : tiling.firsts)
        for (int64_t chunk = 0; chunk < tiling.streams[rhs].chunks; ++chunk) {
          Index depth = chunk * tiling.depth;
          if (!tiling.held)
            loadPiece(lhs, {tile.matrix, tile.row, depth},
                      getTurn(lhs, count, chunk), team);
          loadPiece(rhs, {tile.matrix, start, depth},
                    getTurn(rhs, count, chunk), team);
        }
      for (auto [i, stream] : llvm::enumerate(tiling.streams))
        if (stream.kind == Addend)
          loadPiece(i, {tile.matrix, tile.row, start}, getTurn(i, count), team);
        else if (stream.kind == Columns)
          loadPiece(i, {tile.matrix, start, tile.column}, getTurn(i, count),
                    team);
        else if (stream.kind == TransposedColumns)
          loadPiece(i, {tile.matrix, tile.column, start}, getTurn(i, count),
                    team);
      return Values{count};
    };
    counts[1] = kernel.loop(steps, {counts[1]}, loadStep).front();
    return counts;
  });
}

void Streams::load(Index warp, Team team) {
  if (hasBoxes())
    return emitOnOneThread(kernel, warp, [&] { loadTiles({0, 1}); });
  loadTiles(team);
  // A thread may not exit while a ring still counts on its copies.
  tile::CommitCopiesOp::create(kernel);
  tile::AwaitCopiesOp::create(kernel, 0);
}
