//===- WindowBand.cpp - Sliding and adaptive windows as bands -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// These have closed forms, so neither compile time nor the module grows with
// the axis or the window.

#include "Bands/Band.h"
#include "Kernel/KernelBuilder.h"
#include "Ops/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;
using llvm::divideCeilSigned;
using llvm::divideFloorSigned;

/// Returns 1 / count, or 1 for a count that is not positive.
static Value getReciprocal(KernelBuilder &kernel, Index count, Type type) {
  constexpr int64_t kMaxSelects = 3;
  count = maximum(count, 1);
  if (count.getMax() - count.getMin() > kMaxSelects) {
    Type integer = kernel.getIntegerType(count.getMax() > INT32_MAX ? 64 : 32);
    return invertCount(kernel, arith::SIToFPOp::create(
                                   kernel, type, kernel.emit(count, integer)));
  }
  Value result = kernel.real(type, 1 / double(count.getMax()));
  for (int64_t n = count.getMax() - 1; n >= count.getMin(); --n)
    result = kernel.select(Condition::less(count, n + 1),
                           kernel.real(type, 1 / double(n)), result);
  return result;
}

/// Returns the length of row `which` when `rows` rows cover `columns` inputs.
static Index getLength(Index which, Index columns, Index rows) {
  return ceilDiv(mod(which * columns, rows) + columns, rows);
}

namespace {

class WindowBand : public Band {
public:
  WindowBand(const BandSource &source, const AxisWindow &window, BandKind kind)
      : Band(source), window(window), kind(kind) {}

  bool dividesInputs() const override {
    return isMean() && source.transposed && !hasUniformCount();
  }

  Value getScale(KernelBuilder &kernel, Index output) const override {
    if (!isMean() || dividesInputs())
      return {};
    return getReciprocal(
        kernel, getCount(kernel, source.transposed ? 0 : output), source.type);
  }

protected:
  /// Returns the divisor of window number `which`.
  virtual Index getCount(KernelBuilder &kernel, Index which) const = 0;
  virtual bool hasUniformCount() const = 0;

  Tap weigh(KernelBuilder &kernel, Tap tap) const {
    if (dividesInputs() && !tap.valid.never())
      tap.weight =
          getReciprocal(kernel, getCount(kernel, tap.position), source.type);
    return tap;
  }

  AxisWindow window;
  BandKind kind;

private:
  bool isMean() const {
    return kind == BandKind::Mean || kind == BandKind::PaddedMean;
  }
};

class SlidingBand : public WindowBand {
public:
  SlidingBand(const BandSource &source, const AxisWindow &window, BandKind kind)
      : WindowBand(source, window, kind) {
    taps = window.size;
    period = 1;
    advance = window.stride;
    lastStart = source
                    .getRange((source.pooled - 1) * window.stride -
                              window.padBegin - source.image)
                    .max;
  }

  bool hasDenseRows() const override { return false; }

  bool coversEveryOutput() const override {
    return window.dilation <= source.getRange(source.image).min &&
           window.padBegin < window.getSpan() && lastStart < 0;
  }

  int64_t getSpan(int64_t count) const override {
    return (count - 1) * window.stride + window.getSpan();
  }

  Index getOrigin(KernelBuilder &kernel, Index box,
                  int64_t count) const override {
    return getFirst(box * count);
  }

  Index getStart(KernelBuilder &, Index output) const override {
    return getFirst(output);
  }

  Tap getTap(KernelBuilder &kernel, Index, Index start,
             Index tap) const override {
    Index position = start + tap * window.dilation;
    return {position,
            Condition::within(position, kernel.getExtent(source.image)), tap};
  }

protected:
  Index getCount(KernelBuilder &kernel, Index which) const override {
    bool padded = kind == BandKind::PaddedMean;
    Index before = (padded ? -window.padBegin : 0) - getFirst(which);
    Index room = kernel.getExtent(source.image) + (padded ? window.padEnd : 0) -
                 getFirst(which);
    Index count = minimum(ceilDiv(room, window.dilation), window.size) -
                  maximum(ceilDiv(before, window.dilation), 0);
    return hasUniformCount() ? window.size : count;
  }

  bool hasUniformCount() const override {
    bool padded = kind == BandKind::PaddedMean;
    return (padded || window.padBegin == 0) &&
           lastStart + window.getSpan() <= (padded ? window.padEnd : 0);
  }

private:
  Index getFirst(Index which) const {
    return which * window.stride - window.padBegin;
  }

  /// The latest that the last window starts, counted from the image's end.
  int64_t lastStart;
};

/// The taps of an image element are the windows that hold it.
class TransposedSlidingBand : public SlidingBand {
public:
  TransposedSlidingBand(const BandSource &source, const AxisWindow &window,
                        BandKind kind)
      : SlidingBand(source, window, kind) {
    std::swap(period, advance);
    if (source.pooled == 1) {
      // The stride of a lone window is free, and a long one leaves one tap.
      this->window.stride =
          std::max(outputs + window.padBegin, window.getSpan());
      period = 1;
      advance = 0;
    }
    if (window.dilation == 1)
      taps = divideCeilSigned(window.size, this->window.stride);
  }

  int64_t getSpan(int64_t count) const override {
    if (count % window.stride != 0)
      return (count + window.getSpan() - 2) / window.stride + 1;
    return divideFloorSigned(count - 1 + window.padBegin, window.stride) -
           getFirstWindow(0).getOffset() + 1;
  }

  Index getOrigin(KernelBuilder &, Index box, int64_t count) const override {
    return getFirstWindow(box * count);
  }

  Index getStart(KernelBuilder &, Index output) const override {
    return output + window.padBegin;
  }

  Tap getTap(KernelBuilder &kernel, Index, Index start,
             Index tap) const override {
    Tap result;
    Index back = taps - 1 - tap;
    if (window.dilation == 1) {
      result.position = floorDiv(start, window.stride) - back;
      result.number = mod(start, window.stride) + back * window.stride;
      result.valid = Condition::less(result.number, window.size);
    } else {
      Index first = start - back * window.dilation;
      result.position = floorDiv(first, window.stride);
      result.number = back;
      result.valid = Condition::less(mod(first, window.stride), 1);
    }
    result.valid =
        result.valid &&
        Condition::within(result.position, kernel.getExtent(source.pooled));
    return weigh(kernel, result);
  }

private:
  Index getFirstWindow(Index output) const {
    return ceilDiv(output + window.padBegin - window.getSpan() + 1,
                   window.stride);
  }
};

/// Transposing an adaptive window swaps its two extents and nothing else.
class AdaptiveBand : public WindowBand {
public:
  AdaptiveBand(const BandSource &source, const AxisWindow &window,
               BandKind kind)
      : WindowBand(source, window, kind) {
    if (inputs == 0 || outputs == 0)
      return;
    int64_t common = std::gcd(inputs, outputs);
    taps = divideCeilSigned(inputs + outputs - common, outputs);
    period = outputs / common;
    advance = inputs / common;
  }

  int64_t getSpan(int64_t count) const override {
    return ceilDiv((count - 1) * inputs, outputs).getOffset() + taps;
  }

  Index getOrigin(KernelBuilder &kernel, Index box,
                  int64_t count) const override {
    return getStart(kernel, box * count);
  }

  Index getStart(KernelBuilder &, Index output) const override {
    return floorDiv(output * advance, period);
  }

  Tap getTap(KernelBuilder &kernel, Index output, Index start,
             Index tap) const override {
    Condition valid;
    if (tap.getMax() >= inputs / outputs)
      valid = Condition::less(tap, getLength(output, advance, period));
    return weigh(kernel, {start + tap, valid, tap});
  }

protected:
  Index getCount(KernelBuilder &, Index which) const override {
    return getLength(which, source.transposed ? period : advance,
                     source.transposed ? advance : period);
  }

  bool hasUniformCount() const override {
    return (source.transposed ? advance : period) <= 1;
  }
};

/// Only a global window is known to repeat along a symbolic axis.
class SymbolicAdaptiveBand : public WindowBand {
public:
  SymbolicAdaptiveBand(const BandSource &source, const AxisWindow &window,
                       BandKind kind)
      : WindowBand(source, window, kind) {
    taps = inputs;
    if (source.pooled != 1) {
      int64_t fewest = source.getRange(source.getOutputs()).min;
      taps = std::min(taps, divideCeilSigned(inputs, fewest) + 1);
      return;
    }
    period = 1;
    advance = source.transposed ? 0 : inputs;
  }

  Index countTaps(KernelBuilder &kernel) const override {
    auto [columns, rows] = getExtents(kernel);
    return rows == 1 ? columns : minimum(ceilDiv(columns, rows) + 1, taps);
  }

  bool hasDenseRows() const override { return false; }

  Index getStart(KernelBuilder &kernel, Index output) const override {
    auto [columns, rows] = getExtents(kernel);
    return source.pooled == 1 ? 0 : floorDiv(output * columns, rows);
  }

  Tap getTap(KernelBuilder &kernel, Index output, Index start,
             Index tap) const override {
    auto [columns, rows] = getExtents(kernel);
    Index length = columns == 1 ? 1 : getLength(output, columns, rows);
    return weigh(kernel, {start + tap, Condition::less(tap, length), tap});
  }

protected:
  Index getCount(KernelBuilder &kernel, Index which) const override {
    return getLength(which, kernel.getExtent(source.image),
                     kernel.getExtent(source.pooled));
  }

  bool hasUniformCount() const override { return source.pooled == 1; }

private:
  std::pair<Index, Index> getExtents(KernelBuilder &kernel) const {
    Index columns = kernel.getExtent(source.getInputs());
    return {columns, kernel.getExtent(source.getOutputs())};
  }
};

} // namespace

std::unique_ptr<Band> wf::createWindowBand(const BandSource &source,
                                           const AxisWindow &window,
                                           BandKind kind) {
  if (window.adaptive && !source.isStatic())
    return std::make_unique<SymbolicAdaptiveBand>(source, window, kind);
  if (window.adaptive)
    return std::make_unique<AdaptiveBand>(source, window, kind);
  if (source.transposed)
    return std::make_unique<TransposedSlidingBand>(source, window, kind);
  return std::make_unique<SlidingBand>(source, window, kind);
}
