//===- Buffer.h - Tensors in global and shared memory ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_KERNEL_BUFFER_H
#define WARPFOLD_LIB_CODEGEN_KERNEL_BUFFER_H

#include "Kernel/IndexBuilder.h"

#include "warpfold/Dialect/Graph.h"

namespace mlir::wf {

using Values = SmallVector<Value>;

/// Where a tensor, or a box of one, lies in a flat memref.
struct Layout {
  /// The tensor's coordinates of the first element.
  Point origin;
  Point extents;
  Point strides;
  Index offset = 0;
  /// Addresses then pass through these. Gaps between rows leave room for the
  /// other parts of a concat, or spread a column over the banks of shared
  /// memory.
  Rows rows = {};
  /// No element is kept. To store one that fails a `wf.check` sets the memref's
  /// only word.
  bool isCheck = false;
  /// Unless it is 1, only the first of so many elements is kept.
  Index repeats = 1;

  static Layout rowMajor(ArrayRef<Index> extents) {
    return {Point(extents.size()), Point(extents), getRowMajorStrides(extents)};
  }
};

/// Loads and stores single elements, and joins those that it can prove adjacent
/// and aligned into vectors. Nothing may be stored after it has been loaded.
class Buffer {
public:
  /// `alignment` is that of the memref, in bytes. Without a memref it is only a
  /// layout.
  Buffer(IndexBuilder &builder, Value memref, Type elementType, Layout layout,
         int64_t alignment);

  Value getMemref() const { return memref; }
  const Layout &getLayout() const { return layout; }
  Type getElementType() const { return elementType; }
  bool isRowMajor() const;

  /// Returns the number of elements in the widest access.
  int64_t getVectorWidth() const { return width; }

  /// Returns the address of a point inside the layout, before any skew.
  Index getAddress(ArrayRef<Index> point) const;
  Index skew(Index address) const;

  /// A point outside the layout gives some element from inside it, so callers
  /// mask values and never branch around a load.
  Values load(ArrayRef<Point> points);
  Value load(const Point &point) {
    return load(ArrayRef<Point>(point)).front();
  }

  /// Asks for the line of a point inside the layout to be in the L2 cache.
  void prefetch(const Point &point);

  /// These take addresses before the skew, which must be in bounds.
  Values loadAt(ArrayRef<Index> addresses);
  void storeAt(ArrayRef<Index> addresses, ArrayRef<Value> values);

private:
  void loadGroup(ArrayRef<Index> addresses);
  void storeGroup(ArrayRef<std::pair<Index, Value>> stores);
  void storeFirsts(ArrayRef<Index> addresses, ArrayRef<Value> values);
  void check(ArrayRef<Value> values);
  bool fitsOneVector(Index first, Index last, int64_t count) const;

  IndexBuilder &builder;
  Value memref;
  Type elementType;
  Layout layout;
  int64_t width;
  /// An aligned vector up to this wide is in bounds if any of its elements is.
  int64_t safeWidth;
  DenseMap<Index, Value> loaded;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_KERNEL_BUFFER_H
