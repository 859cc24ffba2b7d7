//===- Walker.cpp - The warps that walk along a chain's scores ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A step multiplies the first factors into scores, maps them in registers, and
// packs them as the left factors of the second products. Those run in the next
// step, where they can overlap its maps.

#include "Chain/Walker.h"

#include "Chain/Head.h"
#include "Chain/Projection.h"
#include "Ops/Scalars.h"
#include "Ops/Views.h"
#include "TensorCores/RowMoments.h"
#include "TensorCores/Split.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::wf;

Walker::Walker(FusionKernel &emitter, const ChainTiling &tiling,
               const Streams &streams, ArrayRef<Buffer *> outputs,
               const Ring *turns, Index warp, const ChainTile &tile,
               Counts counts)
    : emitter(emitter), kernel(emitter.kernel), tiling(tiling),
      chain(tiling.shape.chain), streams(streams), outputs(outputs),
      turns(turns), warp(warp), lane(mod(kernel.getThreadId(), kWarpThreads)),
      tile(tile), products(kernel, tiling, streams, warp),
      counts(std::move(counts)), sums(chain.seconds.size()),
      packed(chain.seconds.size()) {
  if (!chain.softmax)
    return;
  unscaled = chain.softmax->getOperand(0);
  double scale = getScale(unscaled.getDefiningOp()).value_or(0);
  if (scale > 0)
    unscaled = unscaled.getDefiningOp()->getOperand(0);
  softmax.emplace(kernel, scale > 0 ? scale : 1);
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

/// A cell is one of the thread's two rows, and a column.
Walker::Fragments
Walker::locate(Value product, ArrayRef<std::pair<size_t, Index>> cells) const {
  Point extents = kernel.getExtents(product);
  Fragments fragments;
  for (auto [half, column] : cells) {
    Index row =
        tile.row + warp * kFragmentRows + floorDiv(lane, 4) + int64_t(half) * 8;
    Point point = {tile.matrix, confine(row, extents[1]),
                   confine(column, extents[2])};
    Condition inside =
        Condition::less(row, extents[1]) && Condition::less(column, extents[2]);
    fragments.places.push_back({point, inside});
    if (!inside.never())
      fragments.points.push_back(point);
  }
  return fragments;
}

/// Returns the cells of the fragments that have `columns` from `start` on.
Walker::Cells Walker::listCells(Index start, int64_t columns) const {
  Cells cells;
  for (int64_t i = 0; i < columns / 2; ++i)
    cells.emplace_back(
        getFragmentRow(i),
        start + findColumn(chain.hasBytes() ? Order::Sums : Order::Plain,
                           i / kFragmentSums * kFragmentColumns +
                               mod(lane, 4) * 2 + i % 2));
  return cells;
}

/// Returns a thread's elements of an addend's piece, in the order of its cells.
Values Walker::loadAddend(size_t stream, Index turn) const {
  if (!chain.hasBytes())
    return unpack(kernel, products.loadRows(stream, turn, tiling.span));
  SharedFactor piece = streams.getPiece(stream, turn, 0, /*isDepthMajor=*/true);
  Values elements;
  for (int64_t first = 0; first < tiling.span; first += kByteChainUnit) {
    std::array<Values, 2> runs;
    for (auto [half, run] : llvm::enumerate(runs))
      run = piece.loadVector(
          kernel, warp * kFragmentRows + floorDiv(lane, 4) + int64_t(half) * 8,
          first + mod(lane, 4) * kVectorBytes);
    for (int64_t i = 0; i < 2 * kVectorBytes; ++i)
      elements.push_back(
          runs[getFragmentRow(i)][i / kFragmentSums * 2 + i % 2]);
  }
  return elements;
}

/// Has the threads of each row trade their 16-bit `values`, so that each has 8
/// or 16 bytes of it in a run. Returns the cells that they are then for.
Walker::Cells Walker::tradeFragments(Values &values, Index start) const {
  Type i32 = kernel.getI32Type(),
       pair = VectorType::get(2, values.front().getType());
  auto words =
      llvm::map_to_vector(packParts(kernel, values).front(), [&](Value v) {
        return Value(LLVM::BitcastOp::create(kernel, i32, v));
      });
  Cells cells;
  // A group is a square matrix of threads by fragments, which is transposed.
  for (int64_t first = 0, size; first < std::ssize(words) / 2; first += size) {
    size = std::min<int64_t>(std::ssize(words) / 2 - first, 4);
    for (int64_t bit = 1; bit < size; bit *= 2) {
      Condition isLow = Condition::less(mod(floorDiv(lane, bit), 2), 1);
      for (int64_t i = 0; i < 2 * size; ++i) {
        if (i / 2 & bit)
          continue;
        Value &low = words[2 * first + i], &high = words[2 * (first + bit) + i];
        Value received =
            gpu::ShuffleOp::create(kernel, kernel.select(isLow, high, low),
                                   int32_t(bit), int32_t(kWarpThreads),
                                   gpu::ShuffleMode::XOR)
                .getShuffleResult();
        low = kernel.select(isLow, low, received);
        high = kernel.select(isLow, received, high);
      }
    }
    Index run = start + (first + mod(lane, size)) * kFragmentColumns +
                floorDiv(mod(lane, 4), size) * 2 * size;
    for (int64_t i = 0; i < size * kFragmentSums; ++i)
      cells.emplace_back(getFragmentRow(i),
                         run + i / kFragmentSums * 2 + i % 2);
  }
  values = unpack(kernel, llvm::map_to_vector(words, [&](Value word) {
                    return Value(LLVM::BitcastOp::create(kernel, pair, word));
                  }));
  return cells;
}

/// Only zero may be asked of a type that is no float.
static Value getNumber(KernelBuilder &kernel, Type type, double number) {
  return number == 0 ? kernel.zero(type) : kernel.real(type, number);
}

static void provide(Evaluator &evaluator, Value tensor, ArrayRef<Place> places,
                    ArrayRef<Value> values) {
  for (auto [place, value] : llvm::zip_equal(places, values))
    if (!place.inside.never())
      evaluator.provide(tensor, place.point, value);
}

/// An element that cannot exist gets the value `outside`.
Values Walker::evaluate(Evaluator &evaluator, Value tensor,
                        const Fragments &fragments, double outside) const {
  Values computed = evaluator.evaluate(tensor, fragments.points);
  const Value *next = computed.begin();
  Type type = getScalarType(getElementTypeOrSelf(tensor));
  return llvm::map_to_vector(fragments.places, [&](const Place &place) {
    return place.inside.never() ? getNumber(kernel, type, outside) : *next++;
  });
}

/// `points` and `values` are those of the `places` that may be inside. The
/// elements of one row share their condition, and so their stores.
static void storeByRows(KernelBuilder &kernel, Buffer &output,
                        ArrayRef<Place> places, ArrayRef<Point> points,
                        ArrayRef<Value> values, const Condition &condition) {
  SmallVector<ContractedElement> upper, lower;
  for (const Place &place : places)
    if (size_t i = upper.size() + lower.size(); !place.inside.never())
      (place.point[1] == places.front().point[1] ? upper : lower)
          .push_back({{points[i], place.inside && condition}, values[i]});
  storeElements(kernel, output, upper);
  storeElements(kernel, output, lower);
}

/// Stores the results that follow from `origin`. Null stands for any scores,
/// and the product that has a head for that.
void Walker::store(Evaluator &evaluator, Operation *origin,
                   const Fragments &fragments, const Condition &condition,
                   std::optional<Index> start) {
  for (auto [result, output] : llvm::zip_equal(chain.results, outputs)) {
    Operation *own = result.source == Chain::Source::Scores ? nullptr
                     : result.source == Chain::Source::Head ? chain.headed
                                                            : result.origin;
    if (own != origin)
      continue;
    Fragments stored = fragments;
    Values values = evaluate(evaluator, result.value, fragments, 0);
    if (start && !chain.hasBytes() && !output->getLayout().isCheck &&
        isa<Float16Type, BFloat16Type>(values.front().getType()))
      stored = locate(result.value, tradeFragments(values, *start));
    Values inside;
    for (auto [place, value] : llvm::zip_equal(stored.places, values))
      if (!place.inside.never())
        inside.push_back(value);
    for (Value view : result.views)
      followView(kernel.getSizes(), view, stored.points);
    storeByRows(kernel, *output, stored.places, stored.points, inside,
                condition);
  }
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

void Walker::computeHead() {
  int64_t width = getShape(chain.headInput).back();
  Fragments fragments = locate(chain.headInput, listCells(0, width));
  Evaluator evaluator = emitter.evaluator;
  provide(evaluator, chain.headInput, fragments.places,
          getHeadInput(kernel, tiling, streams, warp, tile));
  if (MomentsOp op = chain.moments) {
    std::array<Values, 2> rows;
    for (auto [i, element] :
         llvm::enumerate(evaluate(evaluator, op.getInput(), fragments, 0)))
      rows[getFragmentRow(i)].push_back(element);
    for (auto [half, row] : llvm::enumerate(rows))
      for (auto [result, value] :
           llvm::zip_equal(op.getResults(),
                           computeRowMoments(kernel, row, width, /*lanes=*/4)))
        provide(evaluator, result, locate(result, {{half, 0}}).places, value);
  }
  head = packParts(
      kernel, evaluate(evaluator, chain.getFactor(chain.headed->getOperand(0)),
                       fragments, 0));
  store(evaluator, chain.headed, fragments, Condition::less(tile.column, 1), 0);
}

SmallVector<Sums, 2> Walker::startFirsts() {
  counts.steps = streams.advance(counts.steps, tiling.stages);
  // ptxas may not let a product run on through the wait for the next.
  bool waitsOnce = tiling.hasWholeDepths();
  for (size_t i = 0; waitsOnce && i < chain.firsts.size(); ++i)
    products.awaitChunk(i, counts.steps, 0);
  SmallVector<Sums, 2> started;
  for (size_t i = 0; i < chain.firsts.size(); ++i) {
    if (!waitsOnce)
      products.awaitChunk(i, counts.steps, 0);
    started.push_back(products.startFirst(i, counts.tiles, counts.steps, head));
  }
  return started;
}

SmallVector<Values, 2> Walker::finishFirsts(ArrayRef<Sums> started,
                                            int64_t pending) {
  SmallVector<Values, 2> scores;
  for (auto [i, each] : llvm::enumerate(started))
    scores.push_back(products.finishFirst(i, each, counts.steps, pending));
  return scores;
}

/// Returns the elements of each second product's left factor.
SmallVector<Values, 2> Walker::mapScores(ArrayRef<Values> scores, Index start) {
  Cells cells = listCells(start, tiling.span);
  Fragments fragments = locate(chain.firsts.front()->getResult(0), cells);
  // Of the further steps, even a symbolic one is whole.
  bool mayBeShort = start == streams.getFirstStart();
  auto mask = [&](Values values, double outside) {
    for (auto [value, cell] : llvm::zip_equal(values, cells))
      if (mayBeShort)
        value = kernel.select(Condition::less(cell.second, streams.span), value,
                              getNumber(kernel, value.getType(), outside));
    return values;
  };

  Evaluator evaluator = emitter.evaluator;
  for (auto [op, values] : llvm::zip_equal(chain.firsts, scores))
    provide(evaluator, op->getResult(0), fragments.places, values);
  for (size_t stream : tiling.addends) {
    Index turn = streams.getTurn(stream, counts.steps);
    streams.getRing(stream).await(turn);
    provide(evaluator, tiling.streams[stream].tensor, fragments.places,
            loadAddend(stream, turn));
    streams.getRing(stream).release(turn);
  }
  if (softmax) {
    Values powers =
        mask(evaluate(evaluator, unscaled, fragments, -INFINITY), -INFINITY);
    softmax->update(powers);
    provide(evaluator, chain.softmax->getResult(0), fragments.places, powers);
  }
  SmallVector<Values, 2> mapped;
  for (MatmulOp op : chain.seconds) {
    Values values =
        evaluate(evaluator, chain.getFactor(op.getLhs()), fragments, 0);
    mapped.push_back(softmax ? values : mask(values, 0));
  }
  store(evaluator, nullptr, fragments, Condition::less(tile.column, 1), start);
  for (auto [result, output] : llvm::zip_equal(chain.results, outputs))
    if (result.source == Chain::Source::Total)
      addToTotal(evaluator, fragments, *output);
  return mapped;
}

/// Each element of a share has one thread, which takes its tiles in order.
void Walker::addToTotal(Evaluator &evaluator, const Fragments &fragments,
                        Buffer &output) {
  Value scores = chain.total->getOperand(0).getDefiningOp()->getOperand(0);
  Values values = evaluator.evaluate(scores, fragments.points);
  SmallVector<Point> points;
  for (const Point &point : fragments.points)
    points.push_back({streams.getShare(),
                      mod(point[0], maximum(output.getLayout().extents[1], 1)),
                      point[1], point[2]});
  Condition stores = Condition::less(tile.column, 1);
  if (counts.total.empty()) {
    Values zeros(values.size(), kernel.real(kernel.getF32Type(), 0));
    Values earlier = kernel.choose(
        tile.isFirst, [&] { return zeros; },
        [&] { return Buffer(output).load(points); });
    for (auto [value, before] : llvm::zip_equal(values, earlier))
      value = add(kernel, before, value);
  } else {
    for (auto [value, before] : llvm::zip(values, counts.total))
      before = value = add(kernel, before, value);
    stores = stores && tile.isLast;
  }
  storeByRows(kernel, output, fragments.places, points, values, stores);
}

void Walker::pack(ArrayRef<Values> mapped) {
  for (auto [registers, elements] : llvm::zip_equal(packed, mapped))
    registers = packParts(kernel, elements);
}

SmallVector<Sums, 2> Walker::startSeconds(Value count, bool awaits) {
  SmallVector<Sums, 2> started;
  for (size_t i = 0; i < sums.size(); ++i) {
    if (awaits)
      products.awaitSecond(i, count);
    started.push_back(products.startSecond(i, sums[i], packed[i], count));
    // Short sums are apart from the others, and need the registers.
    if (tiling.shape.getLongestSum())
      sums[i] = products.finishSecond(i, started.pop_back_val(), count);
  }
  return started;
}

void Walker::finishSeconds(ArrayRef<Sums> started, Value count) {
  for (auto [i, each] : llvm::enumerate(started))
    sums[i] = products.finishSecond(i, each, count);
}

/// Multiplies the scores of the step before, and makes those at `start`.
void Walker::takeStep(Index start) {
  Value before = counts.steps;
  SmallVector<Values, 2> mapped;
  if (tiling.overlaps) {
    int64_t warpgroups = tiling.rows / kWarpgroupRows;
    Index own = floorDiv(warp, kWarpgroupWarps),
          lap = kernel.wrap(counts.lap, 0, 1);
    if (turns)
      turns->await(lap * warpgroups + own);
    SmallVector<Sums, 2> firsts = startFirsts(), seconds = startSeconds(before);
    if (turns) {
      kernel.when(Condition::less(lane, 1), [&] { turns->commit(own + 1); });
      counts.lap = kernel.emit(1 - lap, kernel.getI32Type());
    }
    mapped = mapScores(finishFirsts(firsts, std::ssize(seconds)), start);
    finishSeconds(seconds, before);
  } else if (tiling.waitsOnce()) {
    for (size_t i = 0; i < sums.size(); ++i)
      products.awaitSecond(i, before);
    SmallVector<Sums, 2> firsts = startFirsts();
    finishSeconds(startSeconds(before, /*awaits=*/false), before);
    mapped = mapScores(finishFirsts(firsts, /*pending=*/0), start);
  } else {
    finishSeconds(startSeconds(before), before);
    mapped = mapScores(finishFirsts(startFirsts(), /*pending=*/0), start);
  }
  if (softmax)
    softmax->rescale(sums.front());
  pack(mapped);
}

Values Walker::save() const {
  Values state = softmax ? softmax->save() : Values();
  for (const Values &each : sums)
    state.append(each);
  for (const Registers &registers : packed)
    for (const Values &part : registers)
      state.append(part);
  state.append({counts.steps, counts.lap});
  return state;
}

void Walker::restore(ArrayRef<Value> state) {
  auto take = [&](MutableArrayRef<Value> values) {
    llvm::copy(state.take_front(values.size()), values.begin());
    state = state.drop_front(values.size());
  };
  if (softmax) {
    Values own = softmax->save();
    take(own);
    softmax->restore(own);
  }
  for (Values &each : sums)
    take(each);
  for (Registers &registers : packed)
    for (Values &part : registers)
      take(part);
  take(counts.steps);
  take(counts.lap);
}

Walker::Counts Walker::walk() {
  counts.tiles = streams.advance(counts.tiles, tiling.held);
  auto forHeldRows = [&](auto action) {
    for (auto [lhs, rhs] : tiling.firsts)
      if (tiling.streams[lhs].kind == Stream::Kind::HeldRows)
        (streams.getRing(lhs).*action)(streams.getTurn(lhs, counts.tiles));
  };
  if (chain.projection)
    head = project(emitter, tiling, streams, warp, tile,
                   streams.advance(counts.steps, tiling.stages));
  else if (chain.headed)
    computeHead();
  forHeldRows(&Ring::await);
  pack(mapScores(finishFirsts(startFirsts(), /*pending=*/0),
                 streams.getFirstStart()));

  if (Index steps = streams.getNumFurtherSteps(); steps.getMax() > 0) {
    for (auto [i, each] : llvm::enumerate(sums))
      each.assign(tiling.getColumns(i) / 2, kernel.zero(chain.getSumType()));
    restore(kernel.loop(steps, save(), [&](Index step, const Values &state) {
      restore(state);
      takeStep(step * tiling.span);
      return save();
    }));
  }
  forHeldRows(&Ring::release);
  finishSeconds(startSeconds(counts.steps), counts.steps);
  finish();
  return counts;
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

void Walker::storeSums(size_t second) {
  constexpr size_t kPair = 2 * kFragmentSums, kBatch = 4 * kPair;
  Operation *op = chain.seconds[second];
  Index quad = mod(lane, 4);
  Condition isEven = Condition::less(mod(lane, 2), 1);
  for (size_t first = 0; first < sums[second].size(); first += kBatch) {
    Values values(ArrayRef(sums[second]).drop_front(first).take_front(kBatch));
    Cells cells =
        listCells(tile.column + int64_t(2 * first), 2 * std::ssize(values));
    for (size_t i = 0; i < values.size(); ++i) {
      // Two threads trade halves of two fragments. Each then has four columns
      // in a row, and four threads store a whole sector of 16-bit floats.
      if (isa<Float16Type, BFloat16Type>(chain.elementType) &&
          i / kPair * kPair + kPair <= values.size()) {
        cells[i].second =
            tile.column + int64_t((first + i) / kPair) * 2 * kFragmentColumns +
            mod(quad, 2) * kFragmentColumns + floorDiv(quad, 2) * 4 +
            int64_t(i % kPair / kFragmentSums * 2 + i % 2);
        if (i % kPair < kFragmentSums) {
          Value &low = values[i], &high = values[i + kFragmentSums];
          Value received = gpu::ShuffleOp::create(
                               kernel, kernel.select(isEven, high, low), 1,
                               int32_t(kWarpThreads), gpu::ShuffleMode::XOR)
                               .getShuffleResult();
          low = kernel.select(isEven, low, received);
          high = kernel.select(isEven, received, high);
        }
      }
    }
    Fragments fragments = locate(op->getResult(0), cells);
    Evaluator evaluator = emitter.evaluator;
    provide(evaluator, op->getResult(0), fragments.places, values);
    store(evaluator, op, fragments, {});
  }
}

void Walker::finish() {
  if (softmax) {
    std::array<Value, 2> shares =
        softmax->getShares(SoftmaxOp(chain.softmax).getZeroMasked());
    for (auto [i, sum] : llvm::enumerate(sums.front()))
      sum = multiply(kernel, sum, shares[getFragmentRow(i)]);
    for (ReduceOp op : chain.maxima) {
      Fragments fragments = locate(op, {{0, 0}, {1, 0}});
      Evaluator evaluator = emitter.evaluator;
      provide(evaluator, op, fragments.places,
              op.getInput().getDefiningOp<SoftmaxOp>()
                  ? shares
                  : softmax->getLargestScores());
      store(evaluator, op, fragments,
            Condition::less(mod(lane, 4), 1) &&
                Condition::less(tile.column, 1));
    }
  }
  for (size_t i = 0; i < sums.size(); ++i)
    storeSums(i);
}
