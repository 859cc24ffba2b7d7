//===- Sampler.cpp - The weights of a resampling --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bands/Sampler.h"

#include <cmath>

// A fused multiply-add would move ties.
#pragma STDC FP_CONTRACT OFF

using namespace mlir;
using namespace mlir::wf;

Sampler::Sampler(SamplingAttr sampling, int64_t inputs, int64_t outputs)
    : sampling(sampling), inputs(inputs), outputs(outputs) {
  DenseF64ArrayAttr scales = sampling.getScales();
  numerator = scales ? scales[0] : double(outputs);
  denominator = scales ? 1 : double(inputs);
  width = scales ? scales[0] * double(inputs) : double(outputs);
  if (sampling.getCoordinates() == Coordinates::AlignCorners)
    f32Step = outputs == 1 ? 0 : float(inputs - 1) / float(outputs - 1);
  else
    f32Step = scales ? float(1 / scales[0]) : float(inputs) / float(outputs);
  if (sampling.getAntialias() && outputs != 0)
    stretch = std::max(
        1.0, sampling.getF32Coordinates() ? f32Step : denominator / numerator);
}

float Sampler::getF32Position(int64_t output) const {
  auto index = float(output);
  switch (sampling.getCoordinates()) {
  case Coordinates::AlignCorners:
  case Coordinates::Asymmetric:
    return index * f32Step;
  case Coordinates::TfHalfPixelForNn:
    return (index + 0.5F) * f32Step;
  case Coordinates::PytorchHalfPixel:
    if (outputs == 1)
      return 0;
    [[fallthrough]];
  default:
    return (index + 0.5F) * f32Step - 0.5F;
  }
}

double Sampler::getPosition(int64_t output) const {
  if (sampling.getF32Coordinates())
    return getF32Position(output);
  auto index = double(output);
  auto last = double(inputs - 1);
  auto unscale = [&](double place) {
    double quotient = place * denominator / numerator;
    return sampling.getF32Scales() ? float(quotient) : quotient;
  };
  double centre = unscale(index + 0.5);
  switch (sampling.getCoordinates()) {
  case Coordinates::HalfPixel:
    return centre - 0.5;
  case Coordinates::HalfPixelSymmetric:
    return double(inputs) / 2 * (1 - double(outputs) / width) + centre - 0.5;
  case Coordinates::PytorchHalfPixel:
    return outputs == 1 ? 0 : centre - 0.5;
  case Coordinates::AlignCorners:
    return outputs == 1 ? 0 : index * last / double(outputs - 1);
  case Coordinates::Asymmetric:
    return unscale(index);
  case Coordinates::TfHalfPixelForNn:
    return centre;
  case Coordinates::TfCropAndResize: {
    double begin = sampling.getRoi()[0];
    double end = sampling.getRoi()[1];
    return outputs == 1 ? (begin + end) / 2 * last
                        : begin * last + index * (end - begin) * last /
                                             double(outputs - 1);
  }
  }
  llvm_unreachable("unknown coordinates");
}

bool Sampler::isExtrapolated(int64_t output) const {
  if (!sampling.getRoi())
    return false;
  double position = getPosition(output);
  return position < 0 || position > double(inputs - 1);
}

double Sampler::getFilterWidth() const {
  return (sampling.getMode() == SamplingMode::Cubic ? 4 : 2) * stretch;
}

double Sampler::getFilterWeight(double distance) const {
  double x = std::abs(distance) / stretch;
  if (sampling.getMode() == SamplingMode::Linear)
    return std::max(1 - x, 0.0);
  // In factors, so that the zeros at 1 and 2 are exact.
  double a = sampling.getCubicCoefficientOrDefault();
  if (x < 1)
    return (x - 1) * ((a + 2) * x * x - x - 1);
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

static double roundPosition(double position, Rounding rounding) {
  double below = std::floor(position);
  double fraction = position - below;
  switch (rounding) {
  case Rounding::RoundPreferFloor:
    return below + double(fraction > 0.5);
  case Rounding::RoundPreferCeil:
    return below + double(fraction >= 0.5);
  case Rounding::Floor:
    return below;
  case Rounding::Ceil:
    return std::ceil(position);
  }
  llvm_unreachable("unknown rounding");
}

SampleRow Sampler::getRow(int64_t output) const {
  // Further out than the filter reaches, every position has the same row.
  double reach = getFilterWidth() / 2;
  double position =
      std::clamp(getPosition(output), -reach - 1, double(inputs) + reach + 1);
  auto toInput = [&](double at) {
    return std::clamp<int64_t>(int64_t(at), 0, inputs - 1);
  };
  if (sampling.getMode() == SamplingMode::Nearest)
    return {toInput(roundPosition(position, sampling.getRounding())), {1}};

  auto first = int64_t(std::ceil(position - reach));
  auto last = int64_t(std::floor(position + reach));
  SampleRow row = {toInput(double(first)), {}};
  row.weights.resize(toInput(double(last)) - row.start + 1);
  double total = 0;
  for (int64_t tap = first; tap <= last; ++tap) {
    int64_t input = toInput(double(tap));
    if (input != tap && sampling.getExcludeOutside())
      continue;
    double weight = getFilterWeight(double(tap) - position);
    row.weights[input - row.start] += weight;
    total += weight;
  }
  if (total != 0)
    for (double &weight : row.weights)
      weight /= total;

  while (!row.weights.empty() && row.weights.back() == 0)
    row.weights.pop_back();
  auto *nonZero = llvm::find_if(row.weights, [](double w) { return w != 0; });
  row.start += nonZero - row.weights.begin();
  row.weights.erase(row.weights.begin(), nonZero);
  return row;
}

SampleRow Sampler::getEndlessRow(int64_t output) const {
  double position = getPosition(output);
  if (sampling.getMode() == SamplingMode::Nearest)
    return {int64_t(roundPosition(position, sampling.getRounding())), {1}};
  SampleRow row = {int64_t(std::floor(position - getFilterWidth() / 2)) + 1};
  for (int64_t tap : llvm::seq(int64_t(std::ceil(getFilterWidth()))))
    row.weights.push_back(getFilterWeight(double(row.start + tap) - position));
  if (double total = llvm::sum_of(row.weights); total != 0)
    for (double &weight : row.weights)
      weight /= total;
  return row;
}
