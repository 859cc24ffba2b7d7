//===- Windows.h - Which inputs a window covers ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_REFERENCE_WINDOWS_H
#define WARPFOLD_LIB_REFERENCE_WINDOWS_H

#include "Array.h"

#include "warpfold/Dialect/WfAttrs.h"

namespace mlir::wf::reference {

/// The windows of a `#wf.window` over an image. An `output` is a point of the
/// pooled image.
class Windows {
public:
  struct Tap {
    Point input;
    /// Row-major over the whole window, padding included.
    int64_t number;
  };

  Windows(WindowAttr window, ArrayRef<int64_t> imageShape)
      : axes(window.getAxisWindows()), imageShape(imageShape) {}

  /// Visits the taps that lie inside the image, in order.
  void forEachTap(const Point &output,
                  function_ref<void(const Tap &)> visit) const;

  /// Counts the taps inside the image, or with `padded` inside its padding too.
  int64_t countTaps(const Point &output, bool padded) const;

private:
  SmallVector<AxisWindow> axes;
  Point imageShape;
};

} // namespace mlir::wf::reference

#endif // WARPFOLD_LIB_REFERENCE_WINDOWS_H
