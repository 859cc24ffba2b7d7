//===- Runs.cpp - Moves a box as aligned vectors --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Schedules/Runs.h"

#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;

size_t Runs::findAxis(ArrayRef<Index> extents, ArrayRef<Interval> box) {
  size_t axis = box.size() - 1;
  while (axis > 0 && box[axis].origin == 0 && extents[axis] == box[axis].extent)
    --axis;
  return axis;
}

Runs::Runs(KernelBuilder &kernel, const Layout &tensor, ArrayRef<Interval> box,
           int64_t width)
    : kernel(kernel), tensor(tensor), box(box), width(width),
      axis(findAxis(tensor.extents, box)) {
  int64_t inner = tensor.strides[axis].getOffset();
  length = box[axis].extent * inner;
  start = box[axis].origin * inner;
  rowLength = tensor.extents[axis] * inner;
}

static Point getOrigin(ArrayRef<Interval> box) {
  return llvm::map_to_vector<6>(box,
                                [](Interval along) { return along.origin; });
}

static Point getBoxExtents(ArrayRef<Interval> box) {
  return llvm::map_to_vector<6>(
      box, [](Interval along) { return Index(along.extent); });
}

Index Runs::getMisalignment(ArrayRef<Index> corner, int64_t alignment) const {
  return mod(linearize(corner, tensor.strides), alignment);
}

/// Returns how many aligned vectors a run can touch.
int64_t Runs::countVectors() const {
  if (shift != 0)
    return length / width;
  Index address = linearize(getOrigin(box), tensor.strides);
  int64_t step = std::gcd(address.getStep(), width);
  for (size_t outer = 0; outer < axis; ++outer)
    if (box[outer].extent > 1)
      step = std::gcd(step, tensor.strides[outer].getDivisor());
  int64_t worst = width - step + mod(address.getOffset(), step).getOffset();
  return llvm::divideCeilSigned(worst + length, width);
}

Buffer &Runs::addShared(Type elementType,
                        std::optional<size_t> columnAxis) const {
  Layout layout = {getOrigin(box), getBoxExtents(box), tensor.strides};
  layout.offset = getMisalignment(layout.origin, width);
  int64_t size = countVectors() * width;
  for (size_t outer = axis; outer-- > 0;) {
    layout.strides[outer] = size + mod(tensor.strides[outer], width);
    size += int64_t(llvm::alignTo(
        (box[outer].extent - 1) * layout.strides[outer].getMax(), width));
  }

  // Vectors an odd number of vectors apart already fall in different banks.
  int64_t vector = kVectorBytes / getElementBytes(elementType);
  if (Index stride = columnAxis ? layout.strides[*columnAxis] : 1;
      stride.isConstant() && stride.getOffset() % 2 == 0 &&
      box[*columnAxis].extent > vector) {
    int64_t period = stride.getOffset() * vector;
    layout.rows = {0, period, period + vector};
    size += size / stride.getOffset() + vector;
  }
  return kernel.addShared(elementType, layout, size);
}

/// Shares `count` items of each run in the tensor among the block's threads.
void Runs::forEachInRuns(int64_t count,
                         function_ref<void(const Point &, Index)> visit) const {
  Point grid = getBoxExtents(ArrayRef(box).take_front(axis));
  grid.push_back(count);
  kernel.distribute(product(grid).getOffset(), [&](Index item) {
    Point local = delinearize(item, grid);
    Point corner = getOrigin(box);
    for (size_t outer = 0; outer < axis; ++outer)
      corner[outer] = corner[outer] + local[outer];
    kernel.when(Condition::within(ArrayRef(corner).take_front(axis),
                                  ArrayRef(tensor.extents).take_front(axis)),
                [&] { visit(corner, local.back()); });
  });
}

SmallVector<Index> Runs::getAddresses(const Piece &piece,
                                      const Buffer &buffer) const {
  Index first = buffer.getAddress(piece.corner);
  // The same address either way, but this form shows that it is aligned.
  int64_t alignment = std::max(shift, width);
  first = piece.vector
              ? floorDiv(first, alignment) * alignment + *piece.vector * width
              : first + piece.offset;
  return llvm::map_to_vector(llvm::seq(piece.count),
                             [&](int64_t i) { return first + i; });
}

SmallVector<Point> Runs::getPoints(const Piece &piece) const {
  Point extents(ArrayRef(tensor.extents).drop_front(axis));
  // The first coordinate goes unwrapped, below zero too after a shift.
  extents.front() = 2;
  return llvm::map_to_vector(llvm::seq(piece.count), [&](int64_t i) {
    Point point = piece.corner;
    for (auto [coordinate, local] :
         llvm::zip_equal(llvm::drop_begin(point, axis),
                         delinearize(piece.offset + i, extents)))
      coordinate = coordinate + local;
    return point;
  });
}

void Runs::copyIn(Buffer &from, Buffer &shared) const {
  constexpr int64_t kMinAsyncBytes = 4;
  int64_t bytes = width * getElementBytes(from.getElementType());
  Index elements = product(tensor.extents);

  forEachInRuns(countVectors(), [&](const Point &corner, Index vector) {
    Index offset = vector * width - getMisalignment(corner, width);
    Condition needed = Condition::less(offset, length) &&
                       Condition::less(0, start + offset + width) &&
                       Condition::less(start + offset, rowLength);
    kernel.when(needed, [&] {
      Piece piece = {corner, offset, width, vector};
      SmallVector<Index> source = getAddresses(piece, from);
      SmallVector<Index> target = getAddresses(piece, shared);

      // Only the tensor's last vector can be cut short.
      bool mayBeShort = elements.getDivisor() % width != 0;
      kernel.when(
          mayBeShort ? Condition::less(source.back(), elements) : Condition(),
          [&] {
            if (bytes < kMinAsyncBytes)
              return shared.storeAt(target, from.loadAt(source));
            nvgpu::DeviceAsyncCopyOp::create(
                kernel, kernel.getType<nvgpu::DeviceAsyncTokenType>(),
                shared.getMemref(), kernel.emitAddress(shared.skew(target[0])),
                from.getMemref(), kernel.emitAddress(from.skew(source[0])),
                kernel.getIndexAttr(width), /*srcElements=*/nullptr,
                /*bypassL1=*/bytes == kVectorBytes ? kernel.getUnitAttr()
                                                   : nullptr);
          });
      if (mayBeShort)
        kernel.when(Condition::less(elements, source.back() + 1), [&] {
          kernel.loop(mod(elements, width), {}, [&](Index i, const Values &) {
            shared.storeAt(target[0] + i, from.loadAt(source[0] + i));
            return Values();
          });
        });
    });
  });
}

void Runs::awaitCopies(KernelBuilder &kernel) {
  Value group = nvgpu::DeviceAsyncCreateGroupOp::create(
      kernel, kernel.getType<nvgpu::DeviceAsyncTokenType>(), ValueRange());
  nvgpu::DeviceAsyncWaitOp::create(kernel, group, /*numGroups=*/nullptr);
}

void Runs::forEachPiece(function_ref<void(const Piece &)> visit) const {
  bool aligned = true;
  forEachInRuns(countVectors(), [&](const Point &corner, Index vector) {
    Index misalignment = getMisalignment(corner, std::max(shift, width));
    aligned = misalignment.getDivisor() % width == 0;
    Index offset = vector * width - misalignment;
    Condition whole = Condition::within(start + offset, rowLength - width + 1);
    if (shift == 0)
      whole = whole && Condition::within(offset, length - width + 1);
    kernel.when(whole, [&] {
      if (shift == 0)
        offset = kernel.assume(offset, 0, length - width);
      visit({corner, offset, width, vector});
    });
  });
  if (!aligned || length % width != 0 || rowLength.getDivisor() % width != 0)
    forEachLooseEnd(visit);
}

/// Visits what lies before the first whole vector of each run and after the
/// last, a thread for each element.
void Runs::forEachLooseEnd(function_ref<void(const Piece &)> visit) const {
  auto visitEnds = [&] {
    forEachInRuns(2 * width, [&](const Point &corner, Index item) {
      Index misalignment = getMisalignment(corner, std::max(shift, width));
      Index back = shift == 0 ? 0 : misalignment;
      Index begin = maximum(0 - back, 0 - start);
      Index end = minimum(length - back, rowLength - start);
      Index headEnd =
          ceilDiv(begin + misalignment, width) * width - misalignment;
      Index tail = floorDiv(end + misalignment, width) * width - misalignment;
      Index isTail = floorDiv(item, width);
      Index from = begin + isTail * (maximum(tail, headEnd) - begin);
      Index to = minimum(headEnd + isTail * (end - headEnd), end);
      Index offset = from + mod(item, width);
      kernel.when(Condition::less(offset, to), [&] {
        visit({corner, kernel.assume(offset, 0 - back.getMax(), length - 1), 1,
               std::nullopt});
      });
    });
  };
  if (shift == 0)
    return visitEnds();
  // Shifted runs meet at vector boundaries, so only rows have loose ends.
  Index fromEnds = minimum(start, rowLength - start - length);
  kernel.when(Condition::less(fromEnds, 1), visitEnds);
}
