//===- Panel.h - A factor in shared memory --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_TENSORCORES_PANEL_H
#define WARPFOLD_LIB_CODEGEN_TENSORCORES_PANEL_H

#include "Kernel/KernelBuilder.h"

namespace mlir::wf {

inline constexpr int64_t kWarpThreads = 32, kWarpgroupWarps = 4;

/// The block of the product that one `mma.sync` gives, and each thread's share.
inline constexpr int64_t kFragmentRows = 16, kFragmentColumns = 8,
                         kFragmentSums = 4;
inline constexpr int64_t kWarpgroupRows = kWarpgroupWarps * kFragmentRows;

/// The longest row that shared memory can swizzle, and the period of that
/// swizzle.
inline constexpr int64_t kMaxRowBytes = 128, kPanelAlignment = 1024;
/// The most that the copy engine moves along one axis.
inline constexpr int64_t kMaxBoxExtent = 256;

/// The barriers of one slot of a ring.
inline constexpr int64_t kRingSlotBytes = 16;

inline int64_t roundUp(int64_t value, int64_t multiple) {
  return llvm::divideCeilSigned(value, multiple) * multiple;
}

/// Returns what the bytes of a product's factor stand for, as tile ops take it.
TypeAttr getFormat(Operation *product, unsigned factor);

/// What a step needs of one factor: some boxes, which are rows of elements that
/// are contiguous in memory.
struct Panel {
  int64_t boxes, rows, rowLength;
  int64_t elementBytes;
  /// Whether the 16-byte pieces of rows are permuted to spread over the banks.
  bool isSwizzled = true;
  /// A factor that is split has such boxes for each of its parts.
  int64_t parts = 1;

  int64_t getVector() const { return kVectorBytes / elementBytes; }
  int64_t getRowBytes() const { return rowLength * elementBytes; }
  /// These return distances in elements.
  int64_t getBoxPitch() const {
    return roundUp(rows, isSwizzled ? 8 : 1) * rowLength;
  }
  int64_t getPartPitch() const { return boxes * getBoxPitch(); }
  int64_t getCopiedBytes() const {
    return parts * boxes * rows * getRowBytes();
  }
  int64_t getSharedBytes() const {
    return roundUp(parts * getPartPitch() * elementBytes, kPanelAlignment);
  }

  /// Returns where an element lies if the boxes continue each other's rows.
  Index locate(Index row, Index column) const;

  /// Applies the swizzle to an address in shared memory.
  Index swizzle(KernelBuilder &kernel, Index address) const;
};

/// A factor of a product, in a panel that starts `base` elements into `shared`.
struct SharedFactor {
  /// Gives the offsets across and along the sum of each of four matrices.
  using Arrangement = function_ref<std::pair<Index, Index>(Index)>;

  /// Has a warp load four matrices, each of 8 rows or columns of the product by
  /// 16 bytes of depth.
  Values loadFragments(KernelBuilder &kernel, Index across, Index depth,
                       Arrangement arrange) const;

  /// Has a thread load 16 bytes of one row of the panel.
  Values loadVector(KernelBuilder &kernel, Index across, Index depth) const;

  /// Returns a `!tile.matrix` of `extent` rows or columns of the product.
  Value describe(KernelBuilder &kernel, Index across, int64_t extent,
                 Index depth) const;

  Value shared;
  Index base;
  const Panel &panel;
  /// Whether the panel's rows run along the sum.
  bool isDepthMajor;
  /// Returns where an element lies in the panel, before the swizzle.
  std::function<Index(Index across, Index depth)> locate;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TENSORCORES_PANEL_H
