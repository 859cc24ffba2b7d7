//===- PeriodicFilter.cpp - Sampling at a fixed ratio ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bands/Filter.h"
#include "Bands/Sampler.h"
#include "Kernel/KernelBuilder.h"

#include <cmath>

using namespace mlir;
using namespace mlir::wf;

namespace {
class PeriodicFilter : public Filter {
public:
  explicit PeriodicFilter(Type type) : type(type) {}

  bool findRatio(const BandSource &source, SamplingAttr sampling);
  bool findWeights(const Sampler &sampler);

  Sample getSample(KernelBuilder &kernel, Index number) const override {
    return {floorDiv(number * advance + lead, period),
            [this, &kernel, phase = mod(number, period)](Index tap) {
              return getWeight(kernel, phase, tap);
            }};
  }

  Index getFirstReader(KernelBuilder &, Index element) const override {
    return ceilDiv((element - taps + 1) * period - lead, advance);
  }

private:
  Value getWeight(KernelBuilder &kernel, Index phase, Index tap) const;

  Type type;
  /// By phase and tap.
  SmallVector<double> weights;
};
} // namespace

bool PeriodicFilter::findRatio(const BandSource &source,
                               SamplingAttr sampling) {
  constexpr int64_t kMaxTerm = 16;
  DenseF64ArrayAttr scales = sampling.getScales();
  for (period = 1; period <= kMaxTerm; ++period)
    for (advance = 1; advance <= kMaxTerm; ++advance)
      if (scales ? scales[0] * double(advance) == double(period)
                 : simplifyExtent(source.pooled * advance -
                                  source.image * period) == 0)
        return true;
  return false;
}

/// Positions are rounded, so each sample is checked against the first period.
bool PeriodicFilter::findWeights(const Sampler &sampler) {
  // Far below one rounding of the type: only the noise of computing weights.
  double tolerance = type.isF64() ? 1e-14 : 1e-9;
  lead = INT64_MIN;
  for (int64_t phase = 0; phase < period; ++phase) {
    SampleRow row = sampler.getEndlessRow(phase);
    taps = std::ssize(row.weights);
    weights.append(row.weights);
    lead = std::max(lead, row.start * period - phase * advance);
  }
  readers = llvm::divideCeilSigned(taps * period, advance);
  hasZeros = llvm::is_contained(weights, 0);
  for (int64_t number = 0; number < sampler.getNumOutputs(); ++number) {
    SampleRow row = sampler.getEndlessRow(number);
    if (row.start != llvm::divideFloorSigned(number * advance + lead, period))
      return false;
    for (auto [weight, usual] : llvm::zip(
             row.weights, ArrayRef(weights).drop_front(number % period * taps)))
      if ((weight == 0) != (usual == 0) || std::abs(weight - usual) > tolerance)
        return false;
  }
  // The first and the last sample must each have a tap inside the image.
  return lead >= (1 - taps) * period && lead < advance;
}

Value PeriodicFilter::getWeight(KernelBuilder &kernel, Index phase,
                                Index tap) const {
  if (taps == 1)
    return {};
  if (phase.isConstant() && tap.isConstant())
    return kernel.real(type,
                       weights[phase.getOffset() * taps + tap.getOffset()]);
  auto table = DenseElementsAttr::get(
      RankedTensorType::get({period, taps}, type),
      llvm::map_to_vector(weights, [&](double weight) -> Attribute {
        return FloatAttr::get(type, weight);
      }));
  return kernel.getTable(table).load(Point{phase, tap});
}

std::unique_ptr<Filter> wf::createPeriodicFilter(const BandSource &source,
                                                 SamplingAttr sampling) {
  // In these, positions depend on more than the ratio of the extents.
  Coordinates coordinates = sampling.getCoordinates();
  auto [fewest, most] = source.getRange(source.pooled);
  if (coordinates == Coordinates::AlignCorners ||
      coordinates == Coordinates::HalfPixelSymmetric ||
      (coordinates == Coordinates::PytorchHalfPixel && fewest == 1))
    return nullptr;
  auto filter = std::make_unique<PeriodicFilter>(source.type);
  if (!filter->findRatio(source, sampling) ||
      !filter->findWeights(
          Sampler(sampling, source.getRange(source.image).max, most)))
    return nullptr;
  return filter;
}
