//===- Pooling.cpp - Pools, unpools and their gradients -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops.h"

#include <cmath>

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::reference;

using Tap = Windows::Tap;

/// Returns the row-major position of `point` over `axes` of `shape`.
static int64_t getPositionOver(ArrayRef<int64_t> axes, const Point &point,
                               const Point &shape) {
  return getPosition(pick(point, axes), pick(shape, axes));
}

/// Returns the index by which a pool, or its gradient, knows a tap.
template <typename Op>
static int64_t getIndex(Op op, const Tap &tap, const Point &imageShape) {
  std::optional<ArrayRef<int64_t>> axes = op.getIndexAxes();
  return axes ? getPositionOver(*axes, tap.input, imageShape) : tap.number;
}

/// Finds the first of equal maxima, or the last NaN.
template <typename T>
static std::optional<Tap> findMax(const Array<T> &image, const Windows &windows,
                                  const Point &output) {
  std::optional<Tap> best;
  windows.forEachTap(output, [&](const Tap &tap) {
    T value = image[tap.input];
    if (!best || value > image[best->input] || std::isnan(value))
      best = tap;
  });
  return best;
}

template <typename Op>
static double getDivisor(Op op, const Windows &windows, const Point &output) {
  if (IntegerAttr divisor = op.getDivisorAttr())
    return static_cast<double>(divisor.getInt());
  // A window with no tap has a sum of 0, and so an average of 0.
  return static_cast<double>(
      std::max<int64_t>(windows.countTaps(output, op.getCountIncludePad()), 1));
}

static double getNorm(const Array<double> &image, const Windows &windows,
                      const Point &output, double p) {
  double sum = 0;
  windows.forEachTap(output, [&](const Tap &tap) {
    sum += std::pow(std::abs(image[tap.input]), p);
  });
  return std::pow(sum, 1 / p);
}

//===----------------------------------------------------------------------===//
// Pools
//===----------------------------------------------------------------------===//

template <typename T>
static std::vector<HostTensor> poolMax(PoolOp op, const Frame &frame,
                                       T lowest) {
  auto image = load<T>(frame[op.getInput()]);
  Windows windows(op.getWindow(), image.shape);
  Array<T> maxima(frame.result.getShape(), lowest);
  Array<int64_t> indices(maxima.shape, -1);
  forEachPoint(maxima.shape, [&](const Point &output) {
    if (std::optional<Tap> best = findMax(image, windows, output)) {
      maxima[output] = image[best->input];
      indices[output] = getIndex(op, *best, image.shape);
    }
  });

  std::vector<HostTensor> results;
  results.push_back(store(maxima, frame.result.getElementType()));
  if (op.getIndices())
    results.push_back(store(indices, getElementTypeOrSelf(op.getIndices())));
  return results;
}

template <>
Results reference::compute(PoolOp op, const Frame &frame) {
  Type element = frame.result.getElementType();
  if (element.isUnsignedInteger())
    return poolMax<int64_t>(op, frame, 0);
  if (element.isInteger())
    return poolMax(op, frame, llvm::minIntN(element.getIntOrFloatBitWidth()));
  if (op.getKind() == PoolKind::Max)
    return poolMax(op, frame, -std::numeric_limits<double>::infinity());

  auto image = load<double>(frame[op.getInput()]);
  Windows windows(op.getWindow(), image.shape);
  return frame.tabulate([&](const Point &output) {
    if (FloatAttr p = op.getPAttr())
      return getNorm(image, windows, output, p.getValueAsDouble());
    double sum = 0;
    windows.forEachTap(output,
                       [&](const Tap &tap) { sum += image[tap.input]; });
    return sum / getDivisor(op, windows, output);
  });
}

template <>
Results reference::compute(PoolGradOp op, const Frame &frame) {
  auto gradient = load<double>(frame[op.getGradient()]);
  Array<double> result(frame.result.getShape());
  Windows windows(op.getWindow(), result.shape);

  if (op.getKind() == PoolKind::Average) {
    forEachPoint(gradient.shape, [&](const Point &output) {
      double share = gradient[output] / getDivisor(op, windows, output);
      windows.forEachTap(output,
                         [&](const Tap &tap) { result[tap.input] += share; });
    });
  } else if (op.getKind() == PoolKind::Lp) {
    auto image = load<double>(frame[op.getInput()]);
    double p = op.getPAttr().getValueAsDouble();
    forEachPoint(gradient.shape, [&](const Point &output) {
      double norm = getNorm(image, windows, output, p);
      windows.forEachTap(output, [&](const Tap &tap) {
        if (double x = image[tap.input]; x != 0 && norm != 0)
          result[tap.input] +=
              gradient[output] *
              std::copysign(std::pow(std::abs(x) / norm, p - 1), x);
      });
    });
  } else if (op.getInput()) {
    auto image = load<double>(frame[op.getInput()]);
    forEachPoint(gradient.shape, [&](const Point &output) {
      if (std::optional<Tap> best = findMax(image, windows, output))
        result[best->input] += gradient[output];
    });
  } else {
    auto indices = load<int64_t>(frame[op.getIndices()]);
    forEachPoint(gradient.shape, [&](const Point &output) {
      windows.forEachTap(output, [&](const Tap &tap) {
        if (getIndex(op, tap, result.shape) == indices[output])
          result[tap.input] += gradient[output];
      });
    });
  }
  return store(result, frame.result.getElementType());
}

//===----------------------------------------------------------------------===//
// Unpools
//===----------------------------------------------------------------------===//

/// Moves `point` along `axes` to position `index` of `shape`, if there is one.
static std::optional<Point> followIndex(Point point, int64_t index,
                                        ArrayRef<int64_t> axes,
                                        ArrayRef<int64_t> shape) {
  if (index < 0 || index >= llvm::product_of(pick(shape, axes)))
    return std::nullopt;
  for (int64_t axis : llvm::reverse(axes)) {
    point[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return point;
}

template <>
Results reference::compute(UnpoolOp op, const Frame &frame) {
  auto input = load<int64_t>(frame[op.getInput()]);
  auto indices = load<int64_t>(frame[op.getIndices()]);
  ArrayRef<int64_t> axes = op.getIndexAxes();
  Array<int64_t> result(frame.result.getShape());
  Array<int64_t> winners(result.shape, -1);
  forEachPoint(input.shape, [&](const Point &source) {
    std::optional<Point> target =
        followIndex(source, indices[source], axes, result.shape);
    int64_t position = getPositionOver(axes, source, input.shape);
    if (target && position > winners[*target]) {
      winners[*target] = position;
      result[*target] = input[source];
    }
  });
  return store(result, frame.result.getElementType());
}

template <>
Results reference::compute(UnpoolGradOp op, const Frame &frame) {
  auto indices = load<int64_t>(frame[op.getIndices()]);
  return frame.copy(op.getInput(), [&](const Point &point) {
    return followIndex(point, indices[point], op.getIndexAxes(),
                       frame.getShape(op.getInput()));
  });
}
