//===- Ops.h - What each op computes --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_REFERENCE_OPS_H
#define WARPFOLD_LIB_REFERENCE_OPS_H

#include "Array.h"

#include "warpfold/Dialect/WfOps.h"

namespace mlir::wf::reference {

/// What an op sees as it runs.
struct Frame {
  const HostTensor &operator[](Value operand) const {
    return tensors.at(operand);
  }

  ArrayRef<int64_t> getShape(Value operand) const {
    return tensors.at(operand).type.getShape();
  }

  bool givesFloats() const { return isa<FloatType>(result.getElementType()); }

  /// Returns a result whose element at each point is `get(point)`, which is
  /// called in row-major order.
  template <typename Get>
  HostTensor tabulate(Get get) const {
    Array<decltype(get(Point()))> values(result.getShape());
    auto next = values.elements.begin();
    forEachPoint(values.shape, [&](const Point &at) { *next++ = get(at); });
    return store(values, result.getElementType());
  }

  /// Returns a result whose element at each point is that of `operand` at
  /// `find(point)`, or the bits `fill` if that gives nothing.
  HostTensor copy(Value operand,
                  function_ref<std::optional<Point>(const Point &)> find,
                  int64_t fill = 0) const {
    auto input = load<int64_t>(tensors.at(operand));
    return tabulate([&](const Point &point) {
      std::optional<Point> source = find(point);
      return source ? input[*source] : fill;
    });
  }

  const DenseMap<Value, HostTensor> &tensors;
  /// The type of the op's first result, with a static shape.
  RankedTensorType result;
};

/// What an op gives: its tensors, or none after an error.
struct Results : std::vector<HostTensor> {
  Results(HostTensor tensor) { push_back(std::move(tensor)); }
  Results(vector tensors) : vector(std::move(tensors)) {}
  Results(const InFlightDiagnostic &) {}
};

/// Defines an op. The interpreter does not link until every op that is not
/// `Internal` specializes this.
template <typename Op>
Results compute(Op op, const Frame &frame);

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

#endif // WARPFOLD_LIB_REFERENCE_OPS_H
