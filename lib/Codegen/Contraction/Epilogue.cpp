//===- Epilogue.cpp - From a contraction's sums to the results ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Epilogue.h"

#include "Contraction/Prologue.h"
#include "Ops/Scalars.h"
#include "Ops/Views.h"
#include "TensorCores/RowMoments.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>
#include <set>

using namespace mlir;
using namespace mlir::wf;

/// Returns the tensor that the epilogue computes for a result of its fusion.
static Value findComputed(Value yielded) {
  yielded = skipReshapes(yielded);
  Operation *op = yielded.getDefiningOp();
  if (op && isEpiloguePool(op))
    return op->getOperand(0);
  return isa_and_present<ReductionOpInterface>(op)
             ? skipReshapes(op->getOperand(0))
             : yielded;
}

/// The same, in the shape of the first result if a reshape gives it that. What
/// does not depend on the product may have been gathered in any shape.
static Value findComputed(Value yielded, FusionOp fusion) {
  Extents wanted = getExtents(findComputed(fusion.getYielded().front()));
  Value computed = findComputed(yielded);
  if (getExtents(computed) == wanted)
    return computed;
  while (getExtents(yielded) != wanted && yielded.getDefiningOp<ReshapeOp>())
    yielded = yielded.getDefiningOp()->getOperand(0);
  return yielded;
}

std::optional<Shape> wf::findResultOrder(FusionOp fusion) {
  Value result = findContraction(fusion)->getResult(0);
  MomentsOp rowMoments = findRowMoments(result.getDefiningOp());
  // The tensors with one element for each row.
  DenseSet<Value> perRow;
  DenseMap<Value, Shape> orders;
  orders[result] = llvm::to_vector<6>(
      llvm::seq(cast<ShapedType>(result.getType()).getRank()));
  DenseSet<Value> reshaped;
  for (Operation &op : fusion.getBody()->without_terminator()) {
    for (Value operand : op.getOperands()) {
      if (!orders.contains(operand) && !reshaped.contains(operand))
        continue;
      Value own = op.getResult(0);
      if (&op == rowMoments && orders.contains(operand)) {
        for (Value moment : op.getResults()) {
          orders[moment] = orders.lookup(operand);
          perRow.insert(moment);
        }
        continue;
      }
      if (isa<PoolOp, ReductionOpInterface, ReshapeOp>(op)) {
        reshaped.insert_range(op.getResults());
        continue;
      }
      Shape order = orders.lookup(operand);
      if (reshaped.contains(operand))
        return std::nullopt;
      if (auto transpose = dyn_cast<TransposeOp>(op); transpose && !rowMoments)
        order = Shape(
            applyPermutation(ArrayRef(order), transpose.getPermutation()));
      else if (!isElementwise(&op) || (getExtents(own) != getExtents(operand) &&
                                       (!perRow.contains(operand) ||
                                        getExtents(own) != getExtents(result))))
        return std::nullopt;
      if (perRow.contains(operand) && getExtents(own) != getExtents(result))
        perRow.insert(own);
      if (orders.try_emplace(own, order).first->second != order)
        return std::nullopt;
    }
  }

  // Results that do not depend on the product need only the same shape.
  std::optional<Shape> found;
  Value first = findComputed(fusion.getYielded().front());
  for (auto [i, each] : llvm::enumerate(fusion.getYielded())) {
    if (isPrologueCheck(fusion, i))
      continue;
    if (rowMoments && skipReshapes(each).getDefiningOp<ReductionOpInterface>())
      return std::nullopt;
    Value yielded = findComputed(each, fusion);
    auto order = orders.find(yielded);
    if (getExtents(yielded.getType()) != getExtents(first.getType()) ||
        reshaped.contains(yielded) || perRow.contains(yielded) ||
        (order != orders.end() && found && *found != order->second))
      return std::nullopt;
    if (order != orders.end())
      found = order->second;
  }
  return found;
}

Epilogue::Epilogue(FusionKernel &emitter)
    : emitter(emitter), product(findContraction(emitter.fusion)),
      order(findResultOrder(emitter.fusion).value_or(Shape())),
      rowMoments(findRowMoments(product)) {
  for (auto [i, yielded] : llvm::enumerate(emitter.fusion.getYielded())) {
    if (Operation *op = yielded.getDefiningOp(); op && isEpiloguePool(op)) {
      pooled = &emitter.addOutput(i, yielded.getType());
      reduced.push_back(op->getOperand(0));
      continue;
    }
    if (skipReshapes(yielded).getDefiningOp<ReductionOpInterface>() ||
        isPrologueCheck(emitter.fusion, i))
      continue;
    Value result = findComputed(yielded, emitter.fusion);
    results.emplace_back(result, &emitter.addOutput(i, result.getType()));
  }
  for (Operation *op : emitter.fusion.getOps<ReductionOpInterface>())
    if (!rowMoments)
      reduced.push_back(findComputed(op->getResult(0)));
}

void Epilogue::prefetch(const Tiles &tiles, const Tile &tile, Team team) const {
  constexpr int64_t kLineBytes = 128;
  Value result = product->getResult(0);

  KernelBuilder &kernel = emitter.kernel;
  if (!emitter.fusion.getOps<TransposeOp>().empty())
    return;
  for (auto [input, buffer] : llvm::zip_equal(
           emitter.fusion.getBody()->getArguments(), emitter.inputs)) {
    int64_t bytes = getElementBytes(buffer->getElementType());
    if (countElements(input) != countElements(result) ||
        bytes >= tiles.geometry.resultBytes || isReadByFactor(product, input) ||
        !buffer->isRowMajor())
      continue;
    int64_t width = kLineBytes / bytes;
    int64_t lines = llvm::divideCeilSigned(tiles.tiling.columns, width);
    int64_t count = tiles.tiling.rows * lines;
    for (int64_t first = 0; first < count; first += team.size) {
      Index line = team.member + first;
      Place place =
          tiles.locateResult(tile, floorDiv(confine(line, count), lines),
                             mod(line, lines) * width);
      kernel.when(place.inside && Condition::less(line, count), [&] {
        buffer->prefetch(reshapePoints(kernel.getSizes(), place.point,
                                       result.getType(), input.getType())
                             .front());
      });
    }
  }
}

void Epilogue::provideMoments(Evaluator &evaluator,
                              ArrayRef<ContractedElement> elements,
                              int64_t lanes) const {
  Value input = rowMoments->getOperand(0);
  int64_t width = kVectorBytes /
                  getElementBytes(getElementTypeOrSelf(product->getResult(0)));
  for (; !elements.empty(); elements = elements.drop_front(width)) {
    auto points = llvm::map_to_vector(
        elements.take_front(width),
        [](const ContractedElement &element) { return element.place.point; });
    std::array moments = computeRowMoments(
        emitter.kernel, evaluator.evaluate(input, points),
        getShape(input).back(), lanes, elements.front().place.inside);
    points.front().back() = 0;
    for (auto [result, value] :
         llvm::zip_equal(rowMoments->getResults(), moments))
      evaluator.provide(result, points.front(), value);
  }
}

static Value pool(KernelBuilder &kernel, PoolOp op, ArrayRef<Value> taps) {
  Type type = getElementTypeOrSelf(op.getResult());
  Value result = taps.front();
  if (op.getKind() == PoolKind::Max) {
    for (Value tap : taps.drop_front())
      result = isa<FloatType>(type)
                   ? Value(arith::MaximumFOp::create(kernel, result, tap))
               : type.isUnsignedInteger()
                   ? Value(arith::MaxUIOp::create(kernel, result, tap))
                   : Value(arith::MaxSIOp::create(kernel, result, tap));
    return result;
  }
  result = widen(kernel, result);
  for (Value tap : taps.drop_front())
    result = add(kernel, result, widen(kernel, tap));
  result = multiply(kernel, result,
                    kernel.real(result.getType(), 1 / double(taps.size())));
  return convert(kernel, result, result.getType(), type);
}

void Epilogue::finishPool(const Geometry &geometry,
                          ArrayRef<ContractedElement> elements,
                          ArrayRef<Value> window) {
  size_t width = elements.size() / llvm::product_of(geometry.poolSizes);
  SmallVector<ContractedElement> results;
  for (size_t i = 0; i < width; ++i) {
    // A window counts only if its last tap does.
    Place place = {elements[i].place.point,
                   elements.take_back(width)[i].place.inside};
    if (place.inside.never())
      continue;
    for (auto [coordinate, size] :
         llvm::zip(llvm::drop_begin(place.point), geometry.poolSizes))
      coordinate = floorDiv(coordinate, size);
    Values taps;
    for (size_t at = i; at < window.size(); at += width)
      taps.push_back(window[at]);
    results.push_back({place, pool(emitter.kernel, geometry.pool, taps)});
  }
  storeElements(emitter.kernel, *pooled, results);
}

SmallVector<Values> Epilogue::finish(ArrayRef<ContractedElement> elements,
                                     int64_t lanes) {
  KernelBuilder &kernel = emitter.kernel;
  auto type = cast<ShapedType>(product->getResult(0).getType());
  Point extents = kernel.getExtents(type);
  size_t count = elements.size();
  SmallVector<Values> taken(reduced.size(), Values(count));
  // A place outside the result may have the coordinates of one inside it, so
  // such twins must not meet in an evaluator.
  while (!elements.empty()) {
    Evaluator evaluator = emitter.evaluator;
    std::set<Point> seen;
    SmallVector<ContractedElement> batch;
    SmallVector<Point> points;
    SmallVector<size_t> positions;
    for (; !elements.empty(); elements = elements.drop_front()) {
      auto [place, value] = elements.front();
      Point point = getBroadcastPoint(place.point, extents);
      if (place.inside.never())
        continue;
      if (!seen.insert(point).second)
        break;
      evaluator.provide(
          product->getResult(0), point,
          convert(kernel, value, value.getType(), type.getElementType()));
      points.emplace_back(applyPermutation(ArrayRef(point), order));
      batch.push_back({{points.back(), place.inside}, Value()});
      positions.push_back(count - elements.size());
    }
    if (rowMoments)
      provideMoments(evaluator, batch, lanes);
    auto computed = llvm::map_to_vector(results, [&](auto result) {
      return evaluator.evaluate(result.first, points);
    });
    for (auto [result, values] : llvm::zip_equal(results, computed)) {
      for (auto [element, value] : llvm::zip_equal(batch, values))
        element.value = value;
      storeElements(kernel, *result.second, batch);
    }
    for (auto [input, terms] : llvm::zip_equal(reduced, taken))
      for (auto [position, value] :
           llvm::zip_equal(positions, evaluator.evaluate(input, points)))
        terms[position] = value;
  }
  return taken;
}

void wf::forEachAccumulated(
    const Tiles &tiles, const Tile &tile, const Multiplier &multiplier,
    ArrayRef<Value> sums,
    function_ref<void(ArrayRef<ContractedElement>)> visit) {
  constexpr int64_t kBatch = 32;
  for (int64_t first = 0; first < std::ssize(sums); first += kBatch) {
    // Each fragment has two rows. Those of one row share their condition.
    SmallVector<ContractedElement> elements;
    for (int64_t half : {0, 1})
      for (int64_t i = first; i < std::min(first + kBatch, std::ssize(sums));
           ++i) {
        if (i / 2 % 2 != half)
          continue;
        auto [row, column] = multiplier.locate(i);
        elements.push_back({tiles.locateResult(tile, row, column), sums[i]});
      }
    visit(elements);
  }
}

//===----------------------------------------------------------------------===//
// SharedSums
//===----------------------------------------------------------------------===//

SharedSums::SharedSums(const Tiles &tiles)
    : tiles(tiles),
      memref(tiles.kernel.viewShared(
          tiles.geometry.resultType, tiles.tiling.getSharedLayout().sums,
          tiles.tiling.rows * tiles.tiling.getSumsPitch() *
              tiles.geometry.resultBytes)) {}

Buffer SharedSums::open() const {
  return {tiles.kernel, memref, tiles.geometry.resultType,
          Layout::rowMajor({tiles.tiling.rows, tiles.tiling.getSumsPitch()}),
          kVectorBytes};
}

void SharedSums::put(const Multiplier &multiplier, ArrayRef<Value> sums) const {
  Buffer buffer = open();
  SmallVector<Index> addresses;
  Values values;
  for (auto [i, sum] : llvm::enumerate(sums)) {
    auto [row, column] = multiplier.locate(int64_t(i));
    addresses.push_back(buffer.getAddress({row, column}));
    values.push_back(
        convert(tiles.kernel, sum, sum.getType(), buffer.getElementType()));
  }
  buffer.storeAt(addresses, values);
}

Partial SharedSums::drain(const Tile &tile, Index slice, Team team,
                          Epilogue &epilogue,
                          const std::optional<TileReducer> &reducer,
                          const Partial &partial) const {
  const Tiling &tiling = tiles.tiling;
  // Neighbouring threads take what are neighbours in the results.
  bool byRows = epilogue.keepsLastAxis();
  int64_t width = kVectorBytes / tiles.geometry.resultBytes;
  if (byRows)
    width = std::gcd(width,
                     tiles.geometry.extents.columns.getLargestKnownDivisor());
  // An item is a vector of one row, or of each row of a pool's window.
  const Geometry &geometry = tiles.geometry;
  int64_t taps = llvm::product_of(geometry.poolSizes);
  int64_t rows = tiling.rows / tiling.getNumSlices() / taps;
  int64_t vectors = tiling.columns / width;
  if (geometry.rowMoments)
    vectors = int64_t(std::bit_ceil(uint64_t(vectors)));
  // A thread that stays in its columns loads their scales and biases only once,
  // which is worth a few idle threads.
  int64_t idle = byRows ? team.size % vectors : 0;
  int64_t active = team.size - (idle * 4 <= team.size || reducer ? idle : 0);
  int64_t most = byRows ? tiling.getVectorsInFlight() : Tiling::kLeastInFlight;
  int64_t turns = llvm::divideCeilSigned(rows * vectors, active);
  int64_t batches = llvm::divideCeilSigned(turns, std::max(most / taps, 1L));
  int64_t turnsPerBatch = llvm::divideCeilSigned(turns, batches);

  auto takeBatch = [&](Index batch, const Values &packed) {
    SmallVector<ContractedElement> elements;
    SmallVector<Point> sources;
    for (int64_t turn = 0; turn < turnsPerBatch; ++turn) {
      Index item = (batch * turnsPerBatch + turn) * active + team.member;
      Index own = byRows ? floorDiv(item, vectors) : mod(item, rows);
      Index column =
          (byRows ? mod(item, vectors) : floorDiv(item, rows)) * width;
      Condition exists = Condition::less(team.member, active) &&
                         Condition::less(item, rows * vectors);
      if (geometry.rowMoments) {
        exists = exists && Condition::less(column, tiling.columns);
        column = confine(column, tiling.columns);
      }
      SmallVector<Index> stored =
          tiles.listWindow(slice * rows + confine(own, rows));
      for (auto [row, source] :
           llvm::zip_equal(tiles.listWindow(slice * rows + own), stored))
        for (int64_t i = 0; i < width; ++i) {
          Place place = tiles.locateResult(tile, row, column + i);
          place.inside = place.inside && exists;
          elements.push_back({place, Value()});
          sources.push_back({source, column + i});
        }
    }
    for (auto [element, value] :
         llvm::zip_equal(elements, open().load(sources)))
      element.value = value;
    SmallVector<Values> reduced = epilogue.finish(elements, vectors);
    for (size_t i = 0; geometry.pool && i < elements.size(); i += taps * width)
      epilogue.finishPool(geometry, ArrayRef(elements).slice(i, taps * width),
                          ArrayRef(reduced.front()).slice(i, taps * width));
    Partial sofar = partial.unpack(packed);
    for (size_t i = 0; reducer && i < elements.size(); i += width) {
      Values row;
      for (ArrayRef<Value> terms : reduced)
        llvm::append_range(row, terms.slice(i, width));
      if (!elements[i].place.inside.never())
        sofar.add(tiles.kernel, row, elements[i].place.inside);
    }
    return sofar.pack();
  };
  return partial.unpack(tiles.kernel.loop(batches, partial.pack(), takeBatch));
}
