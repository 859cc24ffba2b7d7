//===- PatchTiling.h - The sizes of a kernel of patches -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_PATCH_PATCHTILING_H
#define WARPFOLD_LIB_CODEGEN_PATCH_PATCHTILING_H

#include "Ops/FusionAnalysis.h"
#include "Patch/PatchChain.h"
#include "TensorCores/Panel.h"

namespace mlir::wf {

/// Elements of 16 bits in a vector, and in the depth of an `mma.sync`.
inline constexpr int64_t kPatchVector = 8, kPatchDepth = 16;

/// What a chain asks of a kernel, whatever its schedule.
struct PatchGeometry {
  /// The fusion must be a `PatchChain`.
  explicit PatchGeometry(const FusionAnalysis &analysis);

  /// What the maps of one stage do for each element.
  struct Work {
    double instructions = 0;
    /// Operands with a number for each channel, and with one for each element.
    int64_t vectors = 0, tensors = 0;
  };

  PatchChain chain;
  const DeviceDescription &device;
  /// The extents of the hidden tensor's pixels, and the window along each.
  Shape pixels;
  SmallVector<AxisWindow, 4> windows;
  int64_t taps = 0;
  /// The channels before the first product, between, and after the last.
  int64_t inputs = 0, hidden, outputs = 0;
  Work first, middle, last;
  /// Of the fusion's inputs and results.
  double bytes;
};

/// The fields of a `#wf.patch`, and all the constants that follow from them.
struct PatchTiling {
  static PatchTiling get(const PatchGeometry &geometry, PatchAttr schedule);
  PatchAttr getAttribute(MLIRContext *context) const;

  StringRef findFault() const;

  /// Returns the extents of the inputs that `extents` of the pixels read.
  Shape getHalo(ArrayRef<int64_t> extents) const;
  /// Returns how many tiles a chunk has along each axis.
  Shape countTiles() const;
  int64_t getWarps() const;
  int64_t getChunksPerBlock() const;
  int64_t countPixelTiles() const {
    return llvm::product_of(ArrayRef<int64_t>(countTiles()).drop_back());
  }

  /// Rows in shared memory: of the halo and of the patch, in whole fragments.
  int64_t getHaloRows() const;
  int64_t getPatchRows() const;
  int64_t getDepth() const { return roundUp(geometry.inputs, kPatchDepth); }
  /// Rows are a vector longer than their elements, to spread over the banks.
  static int64_t getPitch(int64_t length) { return length + kPatchVector; }
  /// Whether a warp keeps the first filter in registers for all its rows.
  bool holdsFirstFilter() const { return getDepth() * chunk <= 2048; }

  /// How the warps share the last product, and the part of each.
  struct LastProduct {
    int64_t rowWarps, columnWarps, fragments, columns;
  };
  LastProduct getLastProduct() const;

  /// The rows of each array in shared memory, which may have none.
  struct SharedRows {
    int64_t image, firstFilter, staged, mapped, lastFilter;
  };
  SharedRows getSharedRows() const;
  /// Returns how many numbers one channel's partial has, if there is a
  /// reduction.
  int64_t getPartialSize() const;
  int64_t getSharedBytes() const;
  int64_t estimateRegisters() const;

  const PatchGeometry &geometry;
  Shape patch = {}, tile = {};
  int64_t chunk = 0, splits = 1, resident = 1;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_PATCH_PATCHTILING_H
