//===- Depthwise.cpp - Elements of weighted windows -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Depthwise.h"

#include "Ops/Scalars.h"
#include "Ops/Taps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::wf;

//===----------------------------------------------------------------------===//
// Sums of products
//===----------------------------------------------------------------------===//

namespace {
/// An element of the image times one of the op's second operand.
struct Product {
  Point image;
  /// Otherwise the image's element is zero.
  Condition inside;
  Point weight;
  /// Otherwise the product is left out.
  Condition counts;
  /// The position of the sum that it belongs to.
  size_t sum;
};

class Accumulator {
public:
  Accumulator(Evaluator &evaluator, Operation *op)
      : evaluator(evaluator), kernel(evaluator.getKernel()), op(op),
        element(getElementTypeOrSelf(op->getOperand(0))),
        wide(getAccumulatorType(element)) {}

  Values getZeros(size_t count) { return Values(count, kernel.real(wide, 0)); }

  /// Adds to `sums` in the order of the image, so that each of its elements is
  /// converted once and soon forgotten.
  void add(std::vector<Product> products, Values &sums);

  /// Masks and converts elements of the image, which `add` then need not read.
  void supply(ArrayRef<Point> points, Values values);

  /// Puts the weights of `points` in registers.
  void loadFilter(ArrayRef<Point> points);

  Values round(ArrayRef<Value> sums) {
    return roundInPairs(kernel, sums, element);
  }

  /// Joins the 16-bit neighbours among the `values` of sorted `points`, as
  /// registers hold them.
  Values pack(ArrayRef<Point> points, ArrayRef<Value> values);

private:
  Values mask(ArrayRef<Point> points, ArrayRef<Condition> masks, Values values);
  Values readRow(ArrayRef<Product> row);
  Value widen(Value value);

  Evaluator &evaluator;
  KernelBuilder &kernel;
  Operation *op;
  Type element, wide;
  DenseMap<Value, Value> widened;
  std::map<Point, std::pair<Condition, Value>> supplied;
};
} // namespace

Value Accumulator::widen(Value value) {
  Value &known = widened[value];
  return kernel.isVisible(known) ? known : known = wf::widen(kernel, value);
}

Values Accumulator::pack(ArrayRef<Point> points, ArrayRef<Value> values) {
  Values packed;
  for (size_t i = 0; i < points.size(); ++i) {
    Point next = points[i];
    next.back() = next.back() + 1;
    if (element != wide && points[i].back().getDivisor() % 2 == 0 &&
        i + 1 < points.size() && points[i + 1] == next)
      packed.push_back(vector::FromElementsOp::create(
          kernel, VectorType::get(2, element), values.slice(i++, 2)));
    else
      packed.push_back(values[i]);
  }
  return packed;
}

Values Accumulator::mask(ArrayRef<Point> points, ArrayRef<Condition> masks,
                         Values values) {
  for (size_t begin = 0, end = 0; begin < points.size(); begin = end) {
    while (end < points.size() && masks[end] == masks[begin])
      ++end;
    if (masks[begin].always())
      continue;
    Values packed = pack(points.slice(begin, end - begin),
                         ArrayRef(values).slice(begin, end - begin));
    Value inside = kernel.emit(masks[begin]);
    for (Value &value : packed)
      value = arith::SelectOp::create(kernel, inside, value,
                                      kernel.zero(value.getType()));
    llvm::copy(unpack(kernel, packed), values.begin() + begin);
  }
  return values;
}

void Accumulator::supply(ArrayRef<Point> points, Values values) {
  auto masks = llvm::map_to_vector(points, [&](const Point &point) {
    Condition inside;
    for (const auto &[axis, band] : evaluator.getAnalysis().getBands(op))
      inside = inside && Condition::within(
                             point[axis],
                             kernel.getExtent(band->getSource().getInputs()));
    return inside;
  });
  values = mask(points, masks, std::move(values));
  for (auto [point, inside, value] : llvm::zip_equal(points, masks, values)) {
    supplied[point] = {inside, value};
    widen(value);
  }
}

/// Returns the image's element for each product, which are sorted by it.
Values Accumulator::readRow(ArrayRef<Product> row) {
  SmallVector<Point> points;
  SmallVector<Condition> masks;
  auto places = llvm::map_to_vector(row, [&](const Product &product) {
    if (points.empty() || points.back() != product.image ||
        masks.back() != product.inside) {
      points.push_back(product.image);
      masks.push_back(product.inside);
    }
    return points.size() - 1;
  });
  Values values;
  for (auto [point, inside] : llvm::zip_equal(points, masks))
    if (auto entry = supplied.find(point);
        entry != supplied.end() && entry->second.first == inside)
      values.push_back(entry->second.second);
  if (values.size() < points.size())
    values = mask(points, masks, evaluator.evaluate(op->getOperand(0), points));
  return llvm::map_to_vector(places, [&](size_t i) { return values[i]; });
}

void Accumulator::add(std::vector<Product> products, Values &sums) {
  ArrayRef<AxisBand> bands = evaluator.getAnalysis().getBands(op);
  auto getRow = [&](const Product &product) {
    return bands.size() > 1 ? product.image[bands.front().axis] : 0;
  };
  llvm::sort(products, [&](const Product &lhs, const Product &rhs) {
    if (getRow(lhs) != getRow(rhs))
      return getRow(lhs) < getRow(rhs);
    return std::tie(lhs.image, lhs.sum) < std::tie(rhs.image, rhs.sum);
  });
  Values weights = evaluator.evaluate(
      op->getOperand(1),
      llvm::map_to_vector(products, std::mem_fn(&Product::weight)));

  const Value *weight = weights.begin();
  for (ArrayRef<Product> rest = products; !rest.empty();) {
    ArrayRef<Product> row = rest.take_while(
        [&](const Product &each) { return getRow(each) == getRow(rest[0]); });
    rest = rest.drop_front(row.size());
    for (auto [product, value] : llvm::zip_equal(row, readRow(row))) {
      Value &sum = sums[product.sum];
      Value factor = widen(value);
      Value next = math::FmaOp::create(kernel, factor, widen(*weight++), sum);
      sum = kernel.select(product.counts, next, sum);
    }
  }
}

//===----------------------------------------------------------------------===//
// DepthwiseOp
//===----------------------------------------------------------------------===//

static std::vector<Product> listProducts(Evaluator &evaluator, Operation *op,
                                         Reads &reads) {
  Point filter = evaluator.getKernel().getExtents(op->getOperand(1));
  ArrayRef<AxisBand> bands = evaluator.getAnalysis().getBands(op);
  std::vector<Product> products;
  for (auto [sum, taps] : llvm::enumerate(reads))
    for (const Read &read : taps) {
      Point weight = getBroadcastPoint(read.source, filter);
      for (auto [along, tap] : llvm::zip_equal(bands, read.taps))
        weight[along.axis] = tap.number;
      products.push_back({read.source, read.valid, weight, {}, sum});
    }
  return products;
}

template <>
Values wf::emitElements(Evaluator &evaluator, DepthwiseOp op,
                        ArrayRef<Point> points) {
  Accumulator accumulator(evaluator, op);
  return accumulator.round(
      foldTaps(evaluator, op, points, accumulator.getZeros(points.size()),
               [&](Reads &reads, Values sums) {
                 accumulator.add(listProducts(evaluator, op, reads), sums);
                 return sums;
               }));
}

template <>
FailureOr<Bands> wf::createBands(DepthwiseOp op, ArrayRef<SymbolAttr> symbols) {
  Value image = op.getInput(), pooled = op;
  if (op.getTransposed())
    std::swap(image, pooled);
  return createWindowBands(op.getWindow(), image, pooled, symbols,
                           op.getTransposed());
}

AffineExpr wf::getLastCorner(const FusionAnalysis &analysis, int64_t axis,
                             int64_t tile) {
  auto op = dyn_cast_if_present<DepthwiseOp>(analysis.getDepthwise());
  // Both tiles must store the same bits, but other bands add in an order that
  // depends on the place in the tile.
  if (!op || !keepsPlace(analysis, op) ||
      llvm::any_of(*op->getBlock(), [&](Operation &other) {
        return &other != op && !analysis.getBands(&other).empty();
      }))
    return {};
  for (const AxisBand &along : analysis.getBands(op)) {
    const BandSource &source = along.band->getSource();
    int64_t period = along.band->getPeriod();
    if (along.axis == axis && tile % period == 0 &&
        source.getRange(source.getOutputs()).min >= tile)
      return (source.getOutputs() - tile).ceilDiv(period) * period;
  }
  return {};
}

void Accumulator::loadFilter(ArrayRef<Point> points) {
  const FusionAnalysis &analysis = evaluator.getAnalysis();
  const Shape &filter = analysis.getShape(op->getOperand(1));
  Point corner = getBroadcastPoint(points.front(), toPoint(filter));
  Point last = getBroadcastPoint(points.back(), toPoint(filter));
  Shape extents;
  for (auto [from, to] : llvm::zip_equal(corner, last))
    extents.push_back((to - from).getOffset() + 1);
  for (const AxisBand &along : analysis.getBands(op)) {
    corner[along.axis] = 0;
    extents[along.axis] = filter[along.axis];
  }
  for (Value weight :
       evaluator.evaluate(op->getOperand(1), listPoints(corner, extents)))
    widen(weight);
}

//===----------------------------------------------------------------------===//
// Marching
//===----------------------------------------------------------------------===//

static const AxisBand *findCutBand(const FusionAnalysis &analysis,
                                   ArrayRef<int64_t> tile,
                                   ArrayRef<int64_t> step) {
  for (const AxisBand &along : analysis.getBands(analysis.getDepthwise()))
    if (step[along.axis] != tile[along.axis])
      return &along;
  return nullptr;
}

bool March::isPossible(const FusionAnalysis &analysis, ArrayRef<int64_t> tile,
                       ArrayRef<int64_t> step) {
  // These bound the code and the registers of one turn.
  constexpr int64_t kMaxTaps = 128;
  constexpr int64_t kMaxDepth = 32;
  auto op = dyn_cast_if_present<DepthwiseOp>(analysis.getDepthwise());
  if (!op || !keepsPlace(analysis, op) ||
      llvm::product_of(op.getWindow().getSize().asArrayRef()) > kMaxTaps)
    return false;
  const AxisBand *cut = findCutBand(analysis, tile, step);
  if (!cut || cut->band->getAdvance() == 0 ||
      cut->band->getAdvance() > kMaxDepth)
    return false;
  Shape whole(step);
  whole[cut->axis] = tile[cut->axis];
  return ArrayRef(whole) == tile && tile[cut->axis] % step[cut->axis] == 0 &&
         step[cut->axis] % cut->band->getPeriod() == 0 &&
         get(analysis, tile, step).depth <= kMaxDepth;
}

March March::get(const FusionAnalysis &analysis, ArrayRef<int64_t> tile,
                 ArrayRef<int64_t> step) {
  const auto &[axis, band] = *findCutBand(analysis, tile, step);
  int64_t inputs = step[axis] / band->getPeriod() * band->getAdvance();
  return {unsigned(axis),
          band.get(),
          tile[axis] / step[axis],
          step[axis],
          inputs,
          llvm::divideCeilSigned(band->getSpan(step[axis]), inputs)};
}

/// Returns `count` copies of `points`, each `distance` further along `axis`
/// than the last. The first is `shift` from them.
static SmallVector<Point> repeat(ArrayRef<Point> points, unsigned axis,
                                 Index shift, int64_t count = 1,
                                 int64_t distance = 0) {
  SmallVector<Point> copies;
  for (int64_t i = 0; i < count; ++i)
    for (Point point : points) {
      point[axis] = point[axis] + shift + i * distance;
      copies.push_back(std::move(point));
    }
  return copies;
}

/// Returns the row of the image at `position` that the taps of `points` span.
static SmallVector<Point> listRow(Evaluator &evaluator, DepthwiseOp op,
                                  ArrayRef<Point> points, unsigned axis,
                                  Index position) {
  SmallVector<Point> row;
  for (ArrayRef<Read> taps : listTaps(evaluator, op, points))
    for (const Read &read : taps)
      row.emplace_back(read.source)[axis] = position;
  llvm::sort(row);
  row.erase(llvm::unique(row), row.end());
  return row;
}

void wf::emitMarch(Evaluator &evaluator, DepthwiseOp op, const March &march,
                   ArrayRef<Point> first,
                   function_ref<void(ArrayRef<Point>)> finish) {
  KernelBuilder &kernel = evaluator.getKernel();
  Accumulator accumulator(evaluator, op);
  unsigned axis = march.axis;
  // Turn `t` reads the rows from `start + t * inputs` on, and finishes slice
  // `t - lag`.
  int64_t lag = march.depth - 1;
  int64_t period = march.band->getPeriod();
  Index start = march.band->getOrigin(
                    kernel, floorDiv(first.front()[axis], period), period) +
                march.band->getSpan(march.outputs) - march.depth * march.inputs;
  auto isPadding = [&](int64_t turn) {
    Index row = start + turn * march.inputs;
    return row.getMax() + march.inputs <= 0 ||
           row.getMin() >= march.band->getNumInputs();
  };
  int64_t begin = 0, end = march.slices + lag;
  while (end > march.slices && isPadding(end - 1))
    --end;
  while (begin < std::min(lag, end) && isPadding(begin))
    ++begin;

  // Rows are loaded one turn ahead, as few warps are left to hide the wait.
  SmallVector<Point> rows = repeat(listRow(evaluator, op, first, axis, start),
                                   axis, 0, march.inputs, 1);
  auto fetch = [&](Index turn) {
    return accumulator.pack(
        rows, evaluator.evaluate(op.getInput(),
                                 repeat(rows, axis, turn * march.inputs)));
  };
  auto finishOldest = [&](Index slice, Values &sums) {
    // The first turns have no slice to finish. Storing their sums in the place
    // of the first slice, which overwrites them, keeps the loop free of
    // branches.
    SmallVector<Point> points =
        repeat(first, axis, maximum(slice, 0) * march.outputs);
    auto *next = sums.begin() + points.size();
    for (auto [point, value] :
         llvm::zip_equal(points, accumulator.round(Values(sums.begin(), next))))
      evaluator.provide(op->getResult(0), point, value);
    sums.erase(sums.begin(), next);
    finish(points);
  };

  size_t pending = lag * first.size();
  Values state = accumulator.getZeros(pending);
  state.append(fetch(begin));
  accumulator.loadFilter(first);
  state = kernel.loop(end - begin, state, [&](Index count, Values sums) {
    Index turn = count + begin;
    accumulator.supply(repeat(rows, axis, turn * march.inputs),
                       unpack(kernel, ArrayRef(sums).drop_front(pending)));
    Values upcoming = fetch(turn + 1);
    sums.truncate(pending);
    sums.append(accumulator.getZeros(first.size()));

    Reads reads = listTaps(evaluator, op,
                           repeat(first, axis, (turn - lag) * march.outputs,
                                  march.depth, march.outputs));
    std::vector<Product> products = listProducts(evaluator, op, reads);
    std::erase_if(products, [&](const Product &product) {
      Index row = product.image[axis] - start - turn * march.inputs;
      return !Condition::within(row, march.inputs).always();
    });
    accumulator.add(std::move(products), sums);
    finishOldest(turn - lag, sums);
    sums.append(upcoming);
    return sums;
  });
  for (int64_t slice = end - lag; slice < march.slices; ++slice)
    finishOldest(slice, state);
}

//===----------------------------------------------------------------------===//
// DepthwiseFilterGradOp
//===----------------------------------------------------------------------===//

/// Returns the products of the patch at `corner` for each of `weights`.
static std::vector<Product> listProducts(Evaluator &evaluator,
                                         DepthwiseFilterGradOp op,
                                         ArrayRef<Point> weights, Point corner,
                                         ArrayRef<int64_t> patch) {
  KernelBuilder &kernel = evaluator.getKernel();
  Point extents = kernel.getExtents(op.getGradient());
  auto kept =
      llvm::filter_to_vector(llvm::seq(std::ssize(extents)),
                             [&](int64_t axis) { return !op.sumsAlong(axis); });
  std::vector<Product> products;
  for (Point place : listPoints(corner, patch)) {
    // Only a patch that does not divide its axis can overhang it.
    Condition counts;
    for (auto [at, size, extent] : llvm::zip_equal(place, patch, extents))
      if (extent.getDivisor() % size != 0)
        counts = counts && Condition::less(at, extent);
    for (auto [sum, weight] : llvm::enumerate(weights)) {
      for (int64_t axis : kept)
        place[axis] = weight[axis];
      Product product = {place, {}, place, counts, sum};
      for (const auto &[axis, band] : evaluator.getAnalysis().getBands(op)) {
        Tap tap =
            band->getTap(kernel, place[axis],
                         evaluator.getStart(*band, place[axis]), weight[axis]);
        product.image[axis] = tap.position;
        product.inside = product.inside && tap.valid;
      }
      if (!product.inside.never())
        products.push_back(std::move(product));
    }
  }
  return products;
}

/// The patches of the gradient are dealt among the parts in turn, so that the
/// whole grid moves through memory together.
template <>
Values wf::emitElements(Evaluator &evaluator, DepthwiseFilterGradOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Accumulator accumulator(evaluator, op);
  Point grid = kernel.getExtents(op.getGradient());
  Shape patch(evaluator.getPatch());
  patch.resize(grid.size(), 1);
  for (auto [axis, count] : llvm::enumerate(grid))
    count = op.sumsAlong(int64_t(axis)) ? ceilDiv(count, patch[axis]) : 1;
  Index patches = product(grid);
  int64_t numParts = op.getType().getDimSize(op.getPartAxis());

  llvm::MapVector<Index, SmallVector<size_t>> parts;
  for (auto [i, point] : llvm::enumerate(points))
    parts[confine(point[op.getPartAxis()], numParts)].push_back(i);
  Values results(points.size());
  for (const auto &[part, members] : parts) {
    auto weights = llvm::map_to_vector(members, [&](size_t i) {
      Point weight = points[i];
      weight.erase(weight.begin() + op.getPartAxis());
      return weight;
    });
    auto addPatch = [&](Index turn, Values partial) {
      Point corner = delinearize(
          kernel.assume(turn * numParts + part, 0, patches.getMax() - 1), grid);
      for (auto [place, extent] : llvm::zip_equal(corner, patch))
        place = place * extent;
      accumulator.add(listProducts(evaluator, op, weights, corner, patch),
                      partial);
      return partial;
    };
    // LLVM would hoist every load out of a loop of at most one turn.
    Values zeros = accumulator.getZeros(weights.size());
    Values sums =
        patches.getMax() > numParts
            ? kernel.loop(ceilDiv(patches - part, numParts), zeros, addPatch)
            : kernel.choose(
                  Condition::less(part, patches),
                  [&] { return addPatch(0, zeros); }, [&] { return zeros; });
    for (auto [i, sum] : llvm::zip_equal(members, sums))
      results[i] = sum;
  }
  return results;
}

template <>
FailureOr<Bands> wf::createBands(DepthwiseFilterGradOp op,
                                 ArrayRef<SymbolAttr> symbols) {
  return createWindowBands(op.getWindow(), op.getInput(), op.getGradient(),
                           symbols, /*transposed=*/false);
}
