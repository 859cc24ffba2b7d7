//===- Resampling.cpp - Resampling and its gradient -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops.h"

#include <cmath>
#include <map>

// A fused multiply-add would move a position off a tie.
#pragma STDC FP_CONTRACT OFF

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::reference;

namespace {
/// The inputs that one output reads, each with its weight.
using Weights = std::map<int64_t, double>;

/// One entry of a `#wf.sampling`, in the letters of its description.
class SampledAxis {
public:
  SampledAxis(SamplingAttr sampling, unsigned entry, int64_t inputs,
              int64_t outputs);

  bool isExtrapolated(int64_t output) const;
  int64_t getNearest(int64_t output) const;
  /// Is empty for an extrapolated output.
  Weights getWeights(int64_t output) const;

  int64_t axis;
  int64_t inputs;
  int64_t outputs;

private:
  double unscale(double x) const {
    double quotient = s ? x / *s : x * n / m;
    return sampling.getF32Scales() ? static_cast<float>(quotient) : quotient;
  }
  float getF32Step() const;
  float getF32Position(float o) const;
  double getF64Position(double o) const;
  double getPosition(int64_t output) const;
  int64_t clampToInput(double position) const {
    return static_cast<int64_t>(std::clamp(position, 0.0, n - 1));
  }

  SamplingAttr sampling;
  double n;
  double m;
  double w;
  std::optional<double> s;
  double a = 0;
  double b = 1;
};
} // namespace

SampledAxis::SampledAxis(SamplingAttr sampling, unsigned entry, int64_t inputs,
                         int64_t outputs)
    : axis(sampling.getAxes()[entry]), inputs(inputs), outputs(outputs),
      sampling(sampling), n(static_cast<double>(inputs)),
      m(static_cast<double>(outputs)), w(m) {
  if (DenseF64ArrayAttr scales = sampling.getScales()) {
    s = scales[entry];
    w = n * scales[entry];
  }
  if (DenseF64ArrayAttr roi = sampling.getRoi()) {
    a = roi[entry];
    b = roi[entry + sampling.getAxes().size()];
  }
}

//===----------------------------------------------------------------------===//
// Positions
//===----------------------------------------------------------------------===//

double SampledAxis::getF64Position(double o) const {
  switch (sampling.getCoordinates()) {
  case Coordinates::HalfPixel:
    return unscale(o + 0.5) - 0.5;
  case Coordinates::HalfPixelSymmetric:
    return n / 2 * (1 - m / w) + unscale(o + 0.5) - 0.5;
  case Coordinates::PytorchHalfPixel:
    return m == 1 ? 0 : unscale(o + 0.5) - 0.5;
  case Coordinates::AlignCorners:
    return m == 1 ? 0 : o * (n - 1) / (m - 1);
  case Coordinates::Asymmetric:
    return unscale(o);
  case Coordinates::TfHalfPixelForNn:
    return unscale(o + 0.5);
  case Coordinates::TfCropAndResize:
    return m == 1 ? (a + b) / 2 * (n - 1)
                  : a * (n - 1) + o * (b - a) * (n - 1) / (m - 1);
  }
  llvm_unreachable("unknown coordinates");
}

float SampledAxis::getF32Step() const {
  if (sampling.getCoordinates() == Coordinates::AlignCorners)
    return m == 1 ? 0 : static_cast<float>((n - 1) / (m - 1));
  return static_cast<float>(unscale(1));
}

float SampledAxis::getF32Position(float o) const {
  float step = getF32Step();
  switch (sampling.getCoordinates()) {
  case Coordinates::HalfPixel:
    return (o + 0.5F) * step - 0.5F;
  case Coordinates::PytorchHalfPixel:
    return m == 1 ? 0 : (o + 0.5F) * step - 0.5F;
  case Coordinates::AlignCorners:
  case Coordinates::Asymmetric:
    return o * step;
  case Coordinates::TfHalfPixelForNn:
    return (o + 0.5F) * step;
  case Coordinates::HalfPixelSymmetric:
  case Coordinates::TfCropAndResize:
    break;
  }
  llvm_unreachable("the verifier refuses these coordinates in f32");
}

double SampledAxis::getPosition(int64_t output) const {
  return sampling.getF32Coordinates()
             ? getF32Position(static_cast<float>(output))
             : getF64Position(static_cast<double>(output));
}

bool SampledAxis::isExtrapolated(int64_t output) const {
  return sampling.getRoi() &&
         (getPosition(output) < 0 || getPosition(output) > n - 1);
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

int64_t SampledAxis::getNearest(int64_t output) const {
  double position = getPosition(output);
  double below = std::floor(position);
  switch (sampling.getRounding()) {
  case Rounding::RoundPreferFloor:
    return clampToInput(position - below <= 0.5 ? below : below + 1);
  case Rounding::RoundPreferCeil:
    return clampToInput(position - below < 0.5 ? below : below + 1);
  case Rounding::Floor:
    return clampToInput(below);
  case Rounding::Ceil:
    return clampToInput(std::ceil(position));
  }
  llvm_unreachable("unknown rounding");
}

/// Returns the filter's value at distance `x` from its centre.
static double getFilter(SamplingAttr sampling, double x) {
  if (sampling.getMode() == SamplingMode::Linear)
    return x < 1 ? 1 - x : 0;
  // Keys' kernel. Its zeros are spelled out, since rounding could miss them.
  if (x == 1 || x >= 2)
    return 0;
  double a = sampling.getCubicCoefficientOrDefault();
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1
               : a * (x - 1) * (x - 2) * (x - 2);
}

Weights SampledAxis::getWeights(int64_t output) const {
  if (isExtrapolated(output))
    return {};
  if (sampling.getMode() == SamplingMode::Nearest)
    return {{getNearest(output), 1}};

  double step = sampling.getF32Coordinates() ? getF32Step() : unscale(1);
  double widening = sampling.getAntialias() ? std::max(step, 1.0) : 1;
  double radius =
      widening * (sampling.getMode() == SamplingMode::Cubic ? 2 : 1);
  // Past these bounds the weights no longer change.
  double position = std::clamp(getPosition(output), -radius - 1, n + radius);

  Weights weights;
  double total = 0;
  auto first = static_cast<int64_t>(std::floor(position - radius));
  auto last = static_cast<int64_t>(std::ceil(position + radius));
  for (int64_t tap = first; tap <= last; ++tap) {
    if (sampling.getExcludeOutside() && (tap < 0 || tap >= inputs))
      continue;
    auto at = static_cast<double>(tap);
    double weight = getFilter(sampling, std::abs(at - position) / widening);
    weights[clampToInput(at)] += weight;
    total += weight;
  }
  std::erase_if(weights, [](const auto &entry) { return entry.second == 0; });
  if (total != 0)
    for (auto &[input, weight] : weights)
      weight /= total;
  return weights;
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// Lists the axes that shrink first, so that no tensor between two axes is
/// larger than both the image and the result.
static SmallVector<SampledAxis, 3> getAxes(SamplingAttr sampling,
                                           ArrayRef<int64_t> imageShape,
                                           ArrayRef<int64_t> sampledShape) {
  SmallVector<SampledAxis, 3> axes;
  for (auto [entry, axis] : llvm::enumerate(sampling.getAxes().asArrayRef()))
    axes.emplace_back(sampling, entry, imageShape[axis], sampledShape[axis]);
  llvm::partition(axes, [](const SampledAxis &along) {
    return along.outputs < along.inputs;
  });
  return axes;
}

/// Multiplies one axis of `source` by its matrix of weights, or the transpose.
static Array<double> applyWeights(const Array<double> &source,
                                  const SampledAxis &along, bool transposed) {
  Point shape = source.shape;
  shape[along.axis] = transposed ? along.inputs : along.outputs;
  Array<double> result(shape);
  shape[along.axis] = 1;
  for (int64_t output = 0; output < along.outputs; ++output) {
    Weights weights = along.getWeights(output);
    forEachPoint(shape, [&](const Point &line) {
      Point from = line;
      Point to = line;
      for (auto [input, weight] : weights) {
        from[along.axis] = transposed ? output : input;
        to[along.axis] = transposed ? input : output;
        result[to] += weight * source[from];
      }
    });
  }
  return result;
}

static bool isExtrapolated(ArrayRef<SampledAxis> axes, const Point &output) {
  return llvm::any_of(axes, [&](const SampledAxis &along) {
    return along.isExtrapolated(output[along.axis]);
  });
}

template <>
Results reference::compute(ResampleOp op, const Frame &frame) {
  SamplingAttr sampling = op.getSampling();
  Type element = frame.result.getElementType();
  double outside = sampling.getExtrapolationValueOrDefault();
  SmallVector<SampledAxis, 3> axes =
      getAxes(sampling, frame.getShape(op.getInput()), frame.result.getShape());
  auto findNearest = [&](Point point) -> std::optional<Point> {
    if (isExtrapolated(axes, point))
      return std::nullopt;
    for (const SampledAxis &along : axes)
      point[along.axis] = along.getNearest(point[along.axis]);
    return point;
  };
  if (sampling.getMode() == SamplingMode::Nearest)
    return frame.copy(op.getInput(), findNearest,
                      fromReal(outside, element).getSExtValue());

  auto values = load<double>(frame[op.getInput()]);
  for (const SampledAxis &along : axes)
    values = applyWeights(values, along, /*transposed=*/false);
  return frame.tabulate([&](const Point &output) {
    double value = isExtrapolated(axes, output) ? outside : values[output];
    return element.isInteger() ? std::nearbyint(float(value)) : value;
  });
}

template <>
Results reference::compute(ResampleGradOp op, const Frame &frame) {
  auto values = load<double>(frame[op.getGradient()]);
  SmallVector<SampledAxis, 3> axes =
      getAxes(op.getSampling(), frame.result.getShape(), values.shape);
  for (const SampledAxis &along : llvm::reverse(axes))
    values = applyWeights(values, along, /*transposed=*/true);
  return store(values, frame.result.getElementType());
}
