//===- Prologue.cpp - Maps on the image of a contraction ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Prologue.h"

#include "Ops/Scalars.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::wf;

std::optional<Prologue> Prologue::get(Value image) {
  Prologue prologue;
  SetVector<Value> tensors;
  tensors.insert(image);
  for (size_t i = 0; i < tensors.size(); ++i) {
    Operation *op = tensors[i].getDefiningOp();
    if (isa_and_present<BroadcastOp, ConstantOp>(
            skipReshapes(tensors[i]).getDefiningOp()))
      continue;
    if (!isElementwise(op)) {
      if (std::exchange(prologue.source, tensors[i]))
        return std::nullopt;
      continue;
    }
    prologue.ops.insert(op);
    for (Value operand : op->getOperands())
      if (getExtents(operand) == getExtents(image))
        tensors.insert(operand);
  }
  if (!prologue.source || prologue.source.getType() != image.getType())
    return std::nullopt;
  return prologue;
}

bool wf::isReadByFactor(Operation *product, Value tensor) {
  SetVector<Value> tensors;
  tensors.insert(tensor);
  for (size_t i = 0; i < tensors.size(); ++i)
    for (Operation *user : tensors[i].getUsers()) {
      if (isa<YieldOp>(user))
        return false;
      if (user != product)
        tensors.insert_range(user->getResults());
    }
  return true;
}

SetVector<Operation *> wf::listSourceOps(Value tensor) {
  SetVector<Operation *> ops;
  if (Operation *last = tensor.getDefiningOp())
    ops.insert(last);
  for (size_t i = 0; i < ops.size(); ++i)
    for (Value operand : ops[i]->getOperands())
      if (Operation *op = operand.getDefiningOp())
        ops.insert(op);
  return ops;
}

bool wf::isPrologueCheck(FusionOp fusion, size_t result) {
  Operation *product = findContraction(fusion);
  Value tested = fusion.getYielded()[result];
  if (!isCheck(fusion.getResult(result)) ||
      getExtents(tested) != getExtents(product->getOperand(0)))
    return false;
  SetVector<Operation *> sources = listSourceOps(tested),
                         prologue = listSourceOps(product->getOperand(0));
  return !sources.contains(product) &&
         llvm::any_of(sources, [&](Operation *op) {
           return prologue.contains(op) && !isa<ConstantOp>(op);
         });
}

PrologueEmitter::PrologueEmitter(FusionKernel &emitter, const Factor &image)
    : emitter(emitter), image(image) {
  for (auto [i, tested] : llvm::enumerate(emitter.fusion.getYielded()))
    if (isPrologueCheck(emitter.fusion, i))
      checks.emplace_back(tested, &emitter.addOutput(i, tested.getType()));
}

void PrologueEmitter::check(Evaluator &evaluator, ArrayRef<Point> points,
                            ArrayRef<Condition> inside) const {
  KernelBuilder &kernel = emitter.kernel;
  for (auto [tested, flag] : checks) {
    Values values = evaluator.evaluate(tested, points);
    for (auto [value, condition] : llvm::zip_equal(values, inside))
      value = kernel.select(condition, value, kernel.zero(value.getType()));
    flag->storeAt({}, values);
  }
}

/// Returns the element of the image at `point` of its view, or any other if
/// that lies outside.
static Point locateInImage(const Factor &image, Point point) {
  const Point &extents = image.buffer.getLayout().extents;
  for (auto [coordinate, extent] : llvm::zip_equal(point, image.view.extents))
    coordinate = confine(coordinate, extent);
  Index last = point.pop_back_val();
  if (image.tiling.hasPackedRows()) {
    point.append(delinearize(last, ArrayRef(extents).take_back(2)));
    return point;
  }
  if (point.size() + 1 != extents.size())
    point = delinearize(
        linearize(point,
                  getRowMajorStrides(ArrayRef(image.view.extents).drop_back())),
        ArrayRef(extents).drop_back());
  point.push_back(last);
  return point;
}

/// The same for the whole vector at `start`.
static SmallVector<Point> listVector(const Factor &image, Point start) {
  start = locateInImage(image, start);
  Shape vector(start.size(), 1);
  vector.back() = image.panel.getVector();
  return llvm::map_to_vector(
      listPoints(start, vector), [&](const Point &point) {
        return getBroadcastPoint(point, image.buffer.getLayout().extents);
      });
}

void PrologueEmitter::mapBox(const FactorBox &box, Index base,
                             Team team) const {
  Evaluator evaluator = emitter.evaluator;
  constexpr int64_t kVectorsInFlight = 3;
  KernelBuilder &kernel = evaluator.getKernel();
  const Panel &panel = image.panel;
  Value mapped = image.geometry.op->getOperand(0);
  Prologue prologue = Prologue::get(mapped).value_or(Prologue());
  Type element = image.geometry.elementType;
  int64_t length = panel.getVector(), across = panel.rowLength / length;
  auto type = VectorType::get(length, element);
  Index column = mod(team.member, across) * length;
  auto locate = [&](Index row) {
    Place place = image.locateRow(box, row);
    place.point.back() = place.point.back() + column;
    place.inside = place.inside && Condition::less(row, panel.rows) &&
                   Condition::less(place.point.back(), box.end);
    return place;
  };
  auto map = [&](const Place &place, Value vector) {
    // Rows outside the image share the coordinates of one inside it.
    Evaluator own = evaluator;
    SmallVector<Point> points = listVector(image, place.point);
    for (auto [point, value] : llvm::zip_equal(points, unpack(kernel, vector)))
      own.provide(prologue.source, point, value);
    Values elements = own.evaluate(mapped, points);
    check(own, points, SmallVector<Condition>(points.size(), place.inside));
    return vector::FromElementsOp::create(kernel, type, elements);
  };
  // A thread keeps its channels. So the other operands of one row, such as
  // scales, may serve all of its rows.
  for (Operation *op : prologue.ops)
    for (Value operand : op->getOperands())
      if (operand != prologue.source &&
          !prologue.ops.contains(operand.getDefiningOp()))
        evaluator.evaluateBroadcast(operand,
                                    listVector(image, locate(0).point));

  int64_t down = team.size / across;
  int64_t turns = llvm::divideCeilSigned(panel.rows, down);
  int64_t batches = llvm::divideCeilSigned(turns, kVectorsInFlight);
  int64_t turnsPerBatch = llvm::divideCeilSigned(turns, batches);
  kernel.loop(batches, {}, [&](Index batch, const Values &) {
    SmallVector<std::tuple<Condition, Value, Value>> stores;
    for (int64_t turn = 0; turn < turnsPerBatch; ++turn) {
      Index row =
          (batch * turnsPerBatch + turn) * down + floorDiv(team.member, across);
      Place place = locate(row);
      Value address = kernel.emitAddress(
          image.swizzle(base + row * panel.rowLength + column));
      auto load = [&] {
        auto vector =
            vector::LoadOp::create(kernel, type, image.shared, address);
        vector.setAlignment(kVectorBytes);
        return Values{vector};
      };
      Value loaded = kernel.choose(Condition::less(row, panel.rows), load, [&] {
        return Values{kernel.zero(type)};
      })[0];
      stores.emplace_back(place.inside, address, map(place, loaded));
    }
    for (auto [inside, address, vector] : stores)
      kernel.when(inside, [&] {
        vector::StoreOp::create(kernel, vector, image.shared, address)
            .setAlignment(kVectorBytes);
      });
    return Values();
  });
}

void PrologueEmitter::mapPanel(const Tile &tile, Index step, Index base,
                               Team team) const {
  forEachBox(image, tile, step,
             [&](const FactorBox &box, size_t, Index offset) {
               mapBox(box, base + offset, team);
             });
}

/// A thread keeps its place in the row, where it has a pair of elements.
void PrologueEmitter::computeBox(const FactorBox &box, Index base,
                                 Team team) const {
  constexpr int64_t kLength = 2;
  KernelBuilder &kernel = emitter.kernel;
  const Panel &panel = image.panel;
  int64_t pairs = panel.rowLength / kLength;
  int64_t across = std::min(pairs, team.size), down = team.size / across;
  int64_t parts = llvm::divideCeilSigned(pairs, across);
  int64_t turns = llvm::divideCeilSigned(panel.rows, down);
  int64_t turnsPerBatch = llvm::divideCeilSigned(
      turns,
      llvm::divideCeilSigned(turns * parts * kLength, kComputedInFlight));
  auto computeBatch = [&](Index batch, const Values &) {
    SmallVector<std::pair<Condition, Index>> targets;
    SmallVector<Point> points;
    SmallVector<Condition> inside;
    for (int64_t i = 0; i < turnsPerBatch * parts; ++i) {
      Index row = (batch * turnsPerBatch + i / parts) * down +
                  floorDiv(team.member, across);
      Index column = (i % parts * across + mod(team.member, across)) * kLength;
      Condition exists = Condition::less(team.member, across * down) &&
                         Condition::less(row, panel.rows) &&
                         Condition::less(column, panel.rowLength);
      targets.emplace_back(
          exists, image.swizzle(base + row * panel.rowLength + column));
      for (int64_t j = 0; j < kLength; ++j) {
        Place place = image.locateRow(box, row);
        place.point.back() = place.point.back() + column + j;
        inside.push_back(place.inside &&
                         Condition::within(place.point.back(), box.end));
        points.push_back(getBroadcastPoint(locateInImage(image, place.point),
                                           image.buffer.getLayout().extents));
      }
    }
    Evaluator evaluator = emitter.evaluator;
    Values elements =
        evaluator.evaluate(image.geometry.op->getOperand(0), points);
    for (auto [element, condition] : llvm::zip_equal(elements, inside))
      element =
          kernel.select(condition, element, kernel.zero(element.getType()));
    auto type = VectorType::get(kLength, elements.front().getType());
    for (auto [i, target] : llvm::enumerate(targets)) {
      Value pair = vector::FromElementsOp::create(
          kernel, type, ArrayRef(elements).slice(i * kLength, kLength));
      kernel.when(target.first, [&] {
        vector::StoreOp::create(kernel, pair, image.shared,
                                kernel.emitAddress(target.second))
            .setAlignment(kLength * panel.elementBytes);
      });
    }
    check(evaluator, points, inside);
    return Values();
  };
  kernel.loop(ceilDiv(turns, turnsPerBatch), {}, computeBatch);
}

void PrologueEmitter::computePanel(const Tile &tile, Index step, Index base,
                                   Team team) const {
  forEachBox(image, tile, step,
             [&](const FactorBox &box, size_t, Index offset) {
               computeBox(box, base + offset, team);
             });
}
