//===- SymbolicSamplingBand.cpp - A filter between two edges --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bands/Filter.h"
#include "Kernel/KernelBuilder.h"
#include "Ops/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::wf;

namespace {
class SymbolicSamplingBand : public Band {
public:
  SymbolicSamplingBand(const BandSource &source, SamplingAttr sampling);

  Index countTaps(KernelBuilder &kernel) const override {
    return source.transposed ? filter->countReaders(kernel)
                             : filter->countTaps(kernel);
  }
  bool isTabulated() const override { return true; }
  bool hasDenseRows() const override { return false; }
  int64_t getSpan(int64_t count) const override;
  Index getOrigin(KernelBuilder &kernel, Index box,
                  int64_t count) const override {
    return period == 0 ? 0 : getStart(kernel, box * count);
  }
  Index getStart(KernelBuilder &kernel, Index output) const override {
    return source.transposed ? filter->getFirstReader(kernel, output)
                             : filter->getSample(kernel, output).first;
  }
  Tap getTap(KernelBuilder &kernel, Index output, Index start,
             Index tap) const override;
  Value getScale(KernelBuilder &kernel, Index output) const override {
    if (source.transposed)
      return {};
    return normalize(kernel, filter->getSample(kernel, output));
  }

private:
  Value sumWeights(KernelBuilder &kernel, const Filter::Sample &sample,
                   function_ref<Condition(Index)> counts) const;
  Value weigh(KernelBuilder &kernel, const Filter::Sample &sample, Index tap,
              Index element) const;
  Value normalize(KernelBuilder &kernel, const Filter::Sample &sample) const;

  std::unique_ptr<Filter> filter;
  bool excludesOutside;
};
} // namespace

SymbolicSamplingBand::SymbolicSamplingBand(const BandSource &source,
                                           SamplingAttr sampling)
    : Band(source), filter(createPeriodicFilter(source, sampling)),
      excludesOutside(sampling.getExcludeOutside()) {
  if (!filter)
    filter = createComputedFilter(source, sampling);
  taps = source.transposed ? filter->readers : filter->taps;
  period = filter->period;
  advance = filter->advance;
  if (source.transposed)
    std::swap(period, advance);
}

int64_t SymbolicSamplingBand::getSpan(int64_t count) const {
  if (period == 0)
    return inputs;
  // Output `o` starts at `(o * advance + lead) / period`, either way round.
  int64_t lead = source.transposed
                     ? (1 - filter->taps) * advance - filter->lead + period - 1
                     : filter->lead;
  int64_t worst = count % period == 0 ? llvm::mod(lead, period) : period - 1;
  return ((count - 1) * advance + worst) / period + taps;
}

/// Adds up the weights of the taps that count.
Value SymbolicSamplingBand::sumWeights(
    KernelBuilder &kernel, const Filter::Sample &sample,
    function_ref<Condition(Index)> counts) const {
  constexpr int64_t kMaxUnrolled = 16;
  Value zero = kernel.real(source.type, 0);
  auto addTap = [&](Index tap, Values sum) {
    if (Condition condition = counts(tap); !condition.never())
      sum[0] = add(kernel, sum[0],
                   kernel.select(condition, sample.getWeight(tap), zero));
    return sum;
  };
  Values sum = {zero};
  if (filter->taps > kMaxUnrolled)
    return kernel.loop(filter->countTaps(kernel), sum, addTap).front();
  for (int64_t tap = 0; tap < filter->taps; ++tap)
    sum = addTap(tap, sum);
  return sum.front();
}

/// An element at an edge also gets the weights of the taps beyond it.
Value SymbolicSamplingBand::weigh(KernelBuilder &kernel,
                                  const Filter::Sample &sample, Index tap,
                                  Index element) const {
  Value weight = sample.getWeight(tap);
  if (!weight || excludesOutside)
    return weight;
  auto fold = [&](const Condition &isEdge,
                  function_ref<Condition(Index)> isBeyond) {
    auto addBeyond = [&] {
      return Values{add(kernel, weight, sumWeights(kernel, sample, isBeyond))};
    };
    weight =
        kernel.choose(isEdge, addBeyond, [&] { return Values{weight}; })[0];
  };
  fold(Condition::less(0, tap) && Condition::within(element, 1),
       [&](Index other) { return Condition::less(other, tap); });
  fold(Condition::less(tap, filter->taps - 1) &&
           Condition::less(kernel.getExtent(source.image) - 2, element),
       [&](Index other) { return Condition::less(tap, other); });
  return weight;
}

/// Returns what makes the weights of `sample` sum to one, or null if they do.
Value SymbolicSamplingBand::normalize(KernelBuilder &kernel,
                                      const Filter::Sample &sample) const {
  if (filter->taps == 1 || (filter->sumsToOne && !excludesOutside))
    return {};
  Index image = kernel.getExtent(source.image);
  Value total = sumWeights(kernel, sample, [&](Index tap) {
    return excludesOutside ? Condition::within(sample.first + tap, image)
                           : Condition();
  });
  Value one = kernel.real(source.type, 1);
  Value isZero = arith::CmpFOp::create(kernel, arith::CmpFPredicate::OEQ, total,
                                       kernel.real(source.type, 0));
  return arith::DivFOp::create(
      kernel, one, arith::SelectOp::create(kernel, isZero, one, total));
}

Tap SymbolicSamplingBand::getTap(KernelBuilder &kernel, Index output,
                                 Index start, Index tap) const {
  Tap result = {start + tap, {}, tap};
  // A lone tap is never outside, and may be of a type that cannot be masked.
  if (!source.transposed && filter->taps == 1)
    return result;
  Index element = source.transposed ? output : result.position;
  Filter::Sample sample =
      filter->getSample(kernel, source.transposed ? result.position : output);
  if (source.transposed)
    tap = element - sample.first;
  result.valid = Condition::within(result.position,
                                   kernel.getExtent(source.getInputs())) &&
                 Condition::within(tap, filter->taps);
  if (result.valid.never())
    return result;
  result.weight = weigh(kernel, sample, tap, element);
  result.weightMayBeZero = result.weight && filter->hasZeros;
  if (Value scale = source.transposed ? normalize(kernel, sample) : Value())
    result.weight = multiply(kernel, result.weight, scale);
  return result;
}

std::unique_ptr<Band> wf::createSymbolicSamplingBand(const BandSource &source,
                                                     SamplingAttr sampling) {
  return std::make_unique<SymbolicSamplingBand>(source, sampling);
}
