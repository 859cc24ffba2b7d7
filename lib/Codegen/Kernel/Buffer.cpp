//===- Buffer.cpp - Tensors in global and shared memory -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernel/Buffer.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;

Buffer::Buffer(IndexBuilder &builder, Value memref, Type elementType,
               Layout layout, int64_t alignment)
    : builder(builder), memref(memref), elementType(elementType),
      layout(std::move(layout)),
      width(std::min(alignment, kVectorBytes) / getElementBytes(elementType)) {
  const Rows &rows = this->layout.rows;
  width = std::gcd(width, rows.offset);
  if (rows.hasGaps())
    width = std::gcd(width, std::gcd(rows.length, rows.pitch));
  // A vector may not take in another part of a concat, which may be unwritten.
  Index elements = product(this->layout.extents);
  bool fillsMemref = memref && elements.isConstant() && rows.length == 0;
  safeWidth = std::gcd(
      width, fillsMemref ? cast<MemRefType>(memref.getType()).getNumElements()
                         : elements.getDivisor());
}

bool Buffer::isRowMajor() const {
  return layout.strides == getRowMajorStrides(layout.extents);
}

Index Buffer::getAddress(ArrayRef<Index> point) const {
  Point local(point);
  for (auto [coordinate, origin] : llvm::zip_equal(local, layout.origin))
    coordinate = coordinate - origin;
  return layout.offset + linearize(local, layout.strides);
}

Index Buffer::skew(Index address) const {
  const Rows &rows = layout.rows;
  if (rows.hasGaps())
    address =
        address + floorDiv(address, rows.length) * (rows.pitch - rows.length);
  return address + rows.offset;
}

/// Says whether an aligned vector of `count` elements holds both addresses.
bool Buffer::fitsOneVector(Index first, Index last, int64_t count) const {
  return first.getSum() == last.getSum() && first.getStep() % count == 0 &&
         llvm::divideFloorSigned(first.getOffset(), count) ==
             llvm::divideFloorSigned(last.getOffset(), count);
}

Values Buffer::load(ArrayRef<Point> points) {
  if (llvm::is_contained(layout.extents, 0))
    return Values(points.size(), builder.zero(getScalarType(elementType)));
  return loadAt(llvm::map_to_vector(points, [&](Point point) {
    for (auto [coordinate, origin, extent] :
         llvm::zip_equal(point, layout.origin, layout.extents))
      coordinate = confine(coordinate - origin, extent);
    return layout.offset + linearize(point, layout.strides);
  }));
}

void Buffer::prefetch(const Point &point) {
  memref::PrefetchOp::create(builder, memref,
                             builder.emitAddress(skew(getAddress(point))),
                             /*isWrite=*/false, /*localityHint=*/2,
                             /*isDataCache=*/true);
}

Values Buffer::loadAt(ArrayRef<Index> addresses) {
  auto skewed =
      llvm::map_to_vector(addresses, [&](Index at) { return skew(at); });
  auto missing = llvm::filter_to_vector(
      skewed, [&](Index at) { return !builder.isVisible(loaded.lookup(at)); });
  llvm::sort(missing);
  missing.erase(llvm::unique(missing), missing.end());
  for (ArrayRef<Index> rest = missing; !rest.empty();) {
    int64_t widest = std::gcd(width, rest.front().getStep());
    ArrayRef<Index> group = rest.take_while(
        [&](Index at) { return fitsOneVector(rest.front(), at, widest); });
    loadGroup(group);
    rest = rest.drop_front(group.size());
  }
  return llvm::map_to_vector(skewed, [&](Index at) { return loaded[at]; });
}

void Buffer::loadGroup(ArrayRef<Index> addresses) {
  Index first = addresses.front();
  int64_t count = 1;
  while (!fitsOneVector(first, addresses.back(), count))
    count *= 2;
  if (count > safeWidth && count > std::ssize(addresses)) {
    ArrayRef<Index> half = addresses.take_while(
        [&](Index at) { return fitsOneVector(first, at, count / 2); });
    loadGroup(half);
    loadGroup(addresses.drop_front(half.size()));
    return;
  }

  first = first - mod(first.getOffset(), count);
  Value address = builder.emitAddress(first);
  Type storage = getStorageType(elementType);
  Values elements;
  if (count == 1) {
    elements = {memref::LoadOp::create(builder, memref, address)};
  } else {
    auto vector = vector::LoadOp::create(
        builder, VectorType::get(count, storage), memref, address);
    vector.setAlignment(count * getElementBytes(storage));
    elements =
        Values(vector::ToElementsOp::create(builder, vector).getResults());
  }
  for (auto [lane, element] : llvm::enumerate(elements)) {
    if (elementType.isInteger(1))
      element = arith::CmpIOp::create(builder, arith::CmpIPredicate::ne,
                                      element, builder.integer(storage, 0));
    loaded[first + int64_t(lane)] = element;
  }
}

/// Takes two elements an instruction, and passes over NaN.
static Value isAnyInfinite(IndexBuilder &builder, ArrayRef<Value> values) {
  Type element = values.front().getType();
  Value largest;
  for (size_t i = 0; i < values.size(); i += 2) {
    Value sizes = math::AbsFOp::create(
        builder,
        vector::FromElementsOp::create(
            builder, VectorType::get(2, element),
            ValueRange{values[i], values[std::min(i + 1, values.size() - 1)]}));
    largest =
        largest ? arith::MaxNumFOp::create(builder, largest, sizes) : sizes;
  }
  auto halves = vector::ToElementsOp::create(builder, largest).getResults();
  return arith::CmpFOp::create(
      builder, arith::CmpFPredicate::OEQ,
      arith::MaxNumFOp::create(builder, halves[0], halves[1]),
      builder.real(element, INFINITY));
}

static Value isAnyFalse(IndexBuilder &builder, ArrayRef<Value> values) {
  Value yes = builder.integer(values.front().getType(), 1), all = yes;
  for (Value value : values)
    all = builder.createOrFold<arith::AndIOp>(all, value);
  return arith::XOrIOp::create(builder, all, yes);
}

void Buffer::check(ArrayRef<Value> values) {
  Value fails = elementType.isInteger() ? isAnyFalse(builder, values)
                                        : isAnyInfinite(builder, values);
  Value word = builder.integer(builder.getI32Type(), 1);
  Value address = builder.emitAddress(0);
  scf::IfOp::create(builder, fails, [&](OpBuilder &inner, Location loc) {
    memref::StoreOp::create(inner, loc, word, memref, address);
    scf::YieldOp::create(inner, loc);
  });
}

void Buffer::storeFirsts(ArrayRef<Index> addresses, ArrayRef<Value> values) {
  for (auto [address, value] : llvm::zip_equal(addresses, values)) {
    Condition isFirst = Condition::less(mod(address, layout.repeats), 1);
    if (isFirst.never())
      continue;
    Index row = skew(floorDiv(address, layout.repeats));
    auto branch = scf::IfOp::create(builder, builder.emit(isFirst));
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(branch.thenYield());
    storeGroup({{row, value}});
  }
}

void Buffer::storeAt(ArrayRef<Index> addresses, ArrayRef<Value> values) {
  if (layout.isCheck)
    return check(values);
  if (layout.repeats != 1)
    return storeFirsts(addresses, values);
  SmallVector<std::pair<Index, Value>> stores;
  for (auto [address, value] : llvm::zip_equal(addresses, values))
    stores.emplace_back(skew(address), value);
  llvm::sort(stores, llvm::less_first());
  for (ArrayRef rest = stores; !rest.empty();) {
    int64_t count = width;
    while (count > std::ssize(rest) ||
           !fitsOneVector(rest.front().first, rest[count - 1].first, count))
      count /= 2;
    storeGroup(rest.take_front(count));
    rest = rest.drop_front(count);
  }
}

void Buffer::storeGroup(ArrayRef<std::pair<Index, Value>> stores) {
  Type storage = getStorageType(elementType);
  Values elements(llvm::make_second_range(stores));
  if (elementType.isInteger(1))
    for (Value &element : elements)
      element = arith::ExtUIOp::create(builder, storage, element);
  Value address = builder.emitAddress(stores.front().first);
  int64_t count = std::ssize(stores);
  if (count == 1) {
    memref::StoreOp::create(builder, elements.front(), memref, address);
    return;
  }
  Value vector = vector::FromElementsOp::create(
      builder, VectorType::get(count, storage), elements);
  vector::StoreOp::create(builder, vector, memref, address)
      .setAlignment(count * getElementBytes(storage));
}
