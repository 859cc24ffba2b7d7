//===- FusionKernel.cpp - What the schedules have in common ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Schedules/Schedules.h"

using namespace mlir;
using namespace mlir::wf;

int64_t wf::getCommonVectorWidth(ArrayRef<Buffer *> buffers) {
  int64_t width = kVectorBytes;
  for (Buffer *buffer : buffers)
    width = std::min(width, buffer->getVectorWidth());
  return width;
}

FusionKernel::FusionKernel(const PlacedFusion &placed, int64_t threads)
    : fusion(placed.analysis.getFusion()),
      kernel(placed.program, fusion.getLoc(), threads),
      evaluator(kernel, placed.analysis), placed(placed) {
  kernel.setBackwards(placed.isBackwards);
  for (auto [argument, storage] :
       llvm::zip_equal(fusion.getBody()->getArguments(), placed.inputs)) {
    inputs.push_back(&kernel.addInput(storage, argument.getType()));
    evaluator.bind(argument, *inputs.back());
  }
}

Buffer &FusionKernel::addOutput(size_t number, Type type) {
  return kernel.addOutput(placed.outputs[number], type);
}

SmallVector<Buffer *> FusionKernel::addOutputs() {
  SmallVector<Buffer *> outputs;
  for (auto [number, type] : llvm::enumerate(fusion.getResultTypes()))
    outputs.push_back(&addOutput(number, type));
  return outputs;
}

void FusionKernel::storeInside(Buffer &target, ArrayRef<Point> points,
                               ArrayRef<Value> values) {
  struct Group {
    Condition inside;
    SmallVector<Index> addresses = {};
    Values values = {};
  };
  SmallVector<Group> groups;
  const Layout &layout = target.getLayout();
  for (auto [point, value] : llvm::zip_equal(points, values)) {
    Condition inside;
    for (auto [coordinate, origin, extent] :
         llvm::zip_equal(point, layout.origin, layout.extents))
      inside = inside && Condition::within(coordinate - origin, extent);
    auto *group = llvm::find_if(
        groups, [&](const Group &other) { return other.inside == inside; });
    if (group == groups.end())
      group = &groups.emplace_back(Group{inside});
    group->addresses.push_back(target.getAddress(point));
    group->values.push_back(value);
  }
  for (Group &group : groups)
    kernel.when(group.inside,
                [&] { target.storeAt(group.addresses, group.values); });
}

void FusionKernel::computeTile(ValueRange tensors, ArrayRef<Buffer *> targets,
                               ArrayRef<Index> corner, ArrayRef<int64_t> tile) {
  SmallVector<Point> points = listPoints(corner, tile);

  // A window marches along its outer axis, one slice at a time. The evaluator
  // remembers what slices share, and the rest need not stay in registers. A
  // depthwise op orders its own work.
  size_t slice = points.size();
  ArrayRef<int64_t> inner = tile.drop_while([](int64_t n) { return n == 1; });
  if (!placed.analysis.getDepthwise() &&
      evaluator.countTaps(tensors.front()) > 1 && inner.size() > 1 &&
      (inner.size() > 2 ||
       targets.front()->getLayout().extents.back() != inner.back()))
    slice /= inner.front();

  for (ArrayRef<Point> rest = points; !rest.empty();
       rest = rest.drop_front(slice))
    for (auto [tensor, target] : llvm::zip_equal(tensors, targets))
      storeInside(*target, rest.take_front(slice),
                  evaluator.evaluate(tensor, rest.take_front(slice)));
}

void FusionKernel::forEachTile(const Buffer &target, ArrayRef<int64_t> tile,
                               function_ref<void(Point)> body) {
  Point tiles = target.getLayout().extents;
  for (auto [count, extent] : llvm::zip_equal(tiles, tile))
    count = ceilDiv(count, extent);
  kernel.spreadOverThreads(product(tiles), [&](Index id) {
    Point corner = delinearize(id, tiles);
    for (auto [place, extent] : llvm::zip_equal(corner, tile))
      place = place * extent;
    body(corner);
  });
}

void FusionKernel::computeByVectors() {
  fillByVectors(addOutputs(), [&](size_t i, ArrayRef<Point> points) {
    return evaluator.evaluate(fusion.getYielded()[i], points);
  });
}

void FusionKernel::fillByVectors(
    ArrayRef<Buffer *> targets,
    function_ref<Values(size_t, ArrayRef<Point>)> compute,
    std::optional<Index> elements) {
  Point extents = targets.front()->getLayout().extents;
  auto fill = [&](Index first, int64_t count) {
    auto addresses = llvm::map_to_vector(llvm::seq(count),
                                         [&](int64_t i) { return first + i; });
    auto points = llvm::map_to_vector(
        addresses, [&](Index at) { return delinearize(at, extents); });
    for (auto [i, target] : llvm::enumerate(targets))
      target->storeAt(addresses, compute(i, points));
  };

  int64_t width = getCommonVectorWidth(targets);
  Index total = elements.value_or(product(extents));
  Index vectors = floorDiv(total, width);
  Index left = mod(total, width);
  kernel.spreadOverThreads(maximum(vectors, left), [&](Index id) {
    kernel.when(Condition::less(id, vectors),
                [&] { fill(kernel.assumeBelow(id, vectors) * width, width); });
    kernel.when(Condition::less(id, left), [&] {
      fill(vectors * width + kernel.assume(id, 0, left.getMax() - 1), 1);
    });
  });
}

void FusionKernel::launch() {
  launch("", ValueRange(getStoredResults(fusion)).getTypes());
}

void FusionKernel::launch(StringRef part, TypeRange written) {
  launch(part, fusion.getInputs().getTypes(), written);
}

void FusionKernel::launch(StringRef part, TypeRange read, TypeRange written) {
  AffineExpr bytes = kernel.getAffineConstantExpr(0);
  for (TypeRange types : {read, written})
    for (Type type : types)
      bytes = bytes + multiplyExtents(type.getContext(), getExtents(type)) *
                          getElementBytes(getElementTypeOrSelf(type));
  kernel.launch(nameFusion(fusion) + (part.empty() ? "" : "_") + part, bytes);
}

LogicalResult wf::emitSchedule(const PlacedFusion &placed, LoopAttr schedule) {
  FusionKernel emitter(placed, schedule.getThreads());
  if (DenseI64ArrayAttr tile = schedule.getTile()) {
    SmallVector<Buffer *> outputs = emitter.addOutputs();
    emitter.forEachTile(*outputs.front(), tile, [&](const Point &corner) {
      emitter.computeTile(emitter.fusion.getYielded(), outputs, corner, tile);
    });
  } else {
    emitter.computeByVectors();
  }
  emitter.launch();
  return success();
}
