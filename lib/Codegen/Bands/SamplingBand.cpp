//===- SamplingBand.cpp - Resampling as a band ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The weights are computed at compile time. Where they repeat they become
// constants in the code, and otherwise a table.

#include "Bands/Band.h"
#include "Bands/Sampler.h"
#include "Kernel/KernelBuilder.h"

#include <cmath>

using namespace mlir;
using namespace mlir::wf;

namespace {

/// One tap of one row of the period.
struct PeriodicWeight {
  double usual;
  /// The periods near the edges in which the weight differs.
  SmallVector<std::pair<int64_t, double>, 2> exceptions = {};
};

struct PeriodicRow {
  int64_t offset;
  SmallVector<PeriodicWeight> weights;
};

class SamplingBand : public Band {
public:
  SamplingBand(const BandSource &source, std::vector<SampleRow> sampled);

  bool isTabulated() const override { return true; }
  bool loadsAllWeights() const override { return weightsDrift; }
  int64_t getSpan(int64_t count) const override;
  Index getOrigin(KernelBuilder &kernel, Index box,
                  int64_t count) const override;
  Index getStart(KernelBuilder &kernel, Index output) const override;
  Tap getTap(KernelBuilder &kernel, Index output, Index start,
             Index tap) const override;

private:
  bool findPattern(int64_t length);
  const PeriodicRow *getPeriodicRow(Index output) const;
  int64_t getRowStart(int64_t output) const;
  std::pair<int64_t, int64_t> getBounds(int64_t box, int64_t count) const;
  ElementsAttr getWeightTable() const;

  std::vector<SampleRow> rows;
  Type type;
  SmallVector<PeriodicRow> pattern;
  /// Every row is a single one, so the band only moves elements.
  bool copies;
  /// The taps repeat but their weights do not, as when positions are rounded.
  bool weightsDrift = false;
  /// For each tap, whether any row has a zero there.
  BitVector hasZero;

  mutable DenseMap<int64_t, int64_t> spans;
  mutable ElementsAttr startTable, weightTable;
  mutable std::pair<int64_t, int64_t> startRange;
};

} // namespace

SamplingBand::SamplingBand(const BandSource &source,
                           std::vector<SampleRow> sampled)
    : Band(source), rows(std::move(sampled)), type(source.type) {
  constexpr int64_t kMaxPeriod = 16;
  copies = llvm::all_of(rows, [](const SampleRow &row) {
    return row.weights.size() == 1 && row.weights.front() == 1;
  });
  for (const SampleRow &row : rows)
    taps = std::max(taps, std::ssize(row.weights));
  auto findPeriod = [&] {
    return llvm::any_of(
        llvm::seq_inclusive(1L, std::clamp(outputs / 2, 1L, kMaxPeriod)),
        [&](int64_t length) {
          return 2 * length <= outputs && findPattern(length);
        });
  };
  if (!findPeriod() && !copies) {
    weightsDrift = true;
    weightsDrift = findPeriod();
  }

  hasZero.resize(taps);
  for (int64_t output = 0; output < outputs; ++output)
    for (int64_t tap = 0; tap < taps; ++tap)
      if (rows[output].getWeight(getRowStart(output) + tap) == 0)
        hasZero.set(tap);
}

/// Tries the `length` rows in the middle as a pattern for all the others.
bool SamplingBand::findPattern(int64_t length) {
  constexpr size_t kMaxExceptions = 3;
  // Far below one rounding of the type: only the noise of computing weights.
  auto isNoise = [&](double actual, double usual) {
    return (actual == 0) == (usual == 0) &&
           std::abs(actual - usual) <= (type.isF64() ? 0 : 1e-9);
  };

  int64_t middle = (outputs / length - 1) / 2;
  ArrayRef<SampleRow> model = ArrayRef(rows).slice(middle * length, length);
  const SampleRow *anchor =
      llvm::find_if(model, [](auto &row) { return !row.weights.empty(); });
  if (anchor == model.end())
    return false;
  int64_t step = anchor[length].start - anchor->start;
  if (step <= 0)
    return false;

  SmallVector<PeriodicRow> candidate;
  for (const SampleRow &row : model)
    candidate.push_back(
        {(row.weights.empty() ? anchor : &row)->start - middle * step,
         llvm::map_to_vector(row.weights,
                             [](double w) { return PeriodicWeight{w}; })});
  for (auto [output, row] : llvm::enumerate(rows)) {
    int64_t turn = int64_t(output) / length;
    PeriodicRow &periodic = candidate[output % length];
    int64_t start = turn * step + periodic.offset;
    if (!row.weights.empty() &&
        (row.start < start || row.start + std::ssize(row.weights) >
                                  start + std::ssize(periodic.weights)))
      return false;
    for (auto [tap, weight] : llvm::enumerate(periodic.weights)) {
      int64_t position = start + int64_t(tap);
      double actual = row.getWeight(position);
      if (weightsDrift || position < 0 || position >= inputs ||
          isNoise(actual, weight.usual))
        continue;
      if (weight.exceptions.size() == kMaxExceptions)
        return false;
      weight.exceptions.emplace_back(turn, actual);
    }
  }
  // An output may get its weights from the code in one place and from the table
  // in another, so the rows lose their noise too.
  for (auto [output, row] : llvm::enumerate(rows)) {
    const PeriodicRow &periodic = candidate[output % length];
    int64_t first =
        row.start - int64_t(output) / length * step - periodic.offset;
    for (auto [tap, actual] : llvm::enumerate(row.weights))
      if (double usual = periodic.weights[first + tap].usual;
          isNoise(actual, usual))
        actual = usual;
  }
  pattern = std::move(candidate);
  period = length;
  advance = step;
  return true;
}

/// Returns the row of the period, if it is known at compile time.
const PeriodicRow *SamplingBand::getPeriodicRow(Index output) const {
  if (period == 0 || output.getStep() % period != 0)
    return nullptr;
  return &pattern[mod(output, period).getOffset()];
}

/// Rows of the table are all `taps` long, padded with zeros.
int64_t SamplingBand::getRowStart(int64_t output) const {
  if (period != 0)
    return output / period * advance + pattern[output % period].offset;
  return std::min(rows[std::min(output, outputs - 1)].start, inputs - taps);
}

std::pair<int64_t, int64_t> SamplingBand::getBounds(int64_t box,
                                                    int64_t count) const {
  auto starts = llvm::map_range(llvm::seq(box * count, (box + 1) * count),
                                [&](int64_t at) { return getRowStart(at); });
  std::pair<int64_t, int64_t> bounds = {INT64_MAX, INT64_MIN};
  for (int64_t start : starts)
    bounds = {std::min(bounds.first, start), std::max(bounds.second, start)};
  return bounds;
}

int64_t SamplingBand::getSpan(int64_t count) const {
  auto [entry, isNew] = spans.try_emplace(count, 1);
  if (!isNew)
    return entry->second;
  int64_t boxes = period != 0 ? period : llvm::divideCeilSigned(outputs, count);
  for (int64_t box = 0; box < boxes; ++box) {
    auto [first, last] = getBounds(box, count);
    entry->second = std::max(entry->second, last - first + taps);
  }
  return entry->second;
}

static ElementsAttr getIndexTable(MLIRContext *context,
                                  ArrayRef<int32_t> entries) {
  return DenseElementsAttr::get(
      RankedTensorType::get(std::ssize(entries), IntegerType::get(context, 32)),
      entries);
}

Index SamplingBand::getOrigin(KernelBuilder &kernel, Index box,
                              int64_t count) const {
  if (period != 0 && count % period == 0)
    return box * (count / period * advance) + getBounds(0, count).first;
  SmallVector<int32_t> origins;
  for (int64_t each = 0; each * count < outputs; ++each)
    origins.push_back(int32_t(getBounds(each, count).first));
  Buffer &table = kernel.getTable(getIndexTable(kernel.getContext(), origins));
  return kernel.wrap(table.load(Point{box}), *llvm::min_element(origins),
                     *llvm::max_element(origins));
}

Index SamplingBand::getStart(KernelBuilder &kernel, Index output) const {
  if (const PeriodicRow *row = getPeriodicRow(output))
    return floorDiv(output, period) * advance + row->offset;
  if (output.isConstant())
    return getRowStart(std::max<int64_t>(output.getOffset(), 0));
  if (!startTable) {
    auto starts = llvm::map_to_vector(llvm::seq(outputs), [&](int64_t at) {
      return int32_t(getRowStart(at));
    });
    startTable = getIndexTable(kernel.getContext(), starts);
    startRange = getBounds(0, outputs);
  }
  return kernel.wrap(kernel.getTable(startTable).load(Point{output}),
                     startRange.first, startRange.second);
}

/// Taps are the outer axis, so that neighbouring threads load neighbours.
ElementsAttr SamplingBand::getWeightTable() const {
  if (weightTable)
    return weightTable;
  std::vector<double> weights;
  for (int64_t tap = 0; tap < taps; ++tap)
    for (int64_t output = 0; output < outputs; ++output)
      weights.push_back(rows[output].getWeight(getRowStart(output) + tap));
  auto shape = RankedTensorType::get({taps, outputs}, type);
  if (type.isF64())
    return weightTable = DenseElementsAttr::get(shape, ArrayRef(weights));
  std::vector<float> rounded(weights.begin(), weights.end());
  return weightTable = DenseElementsAttr::get(shape, ArrayRef(rounded));
}

Tap SamplingBand::getTap(KernelBuilder &kernel, Index output, Index start,
                         Index tap) const {
  Tap result = {start + tap, {}, tap};
  if (copies)
    return result;
  const PeriodicRow *row = getPeriodicRow(output);
  if (row && tap.isConstant() && tap.getOffset() >= std::ssize(row->weights))
    return {result.position, Condition::less(0, 0), tap};
  if (!tap.isConstant() || ((!row || weightsDrift) && !output.isConstant())) {
    result.weight = kernel.getTable(getWeightTable()).load(Point{tap, output});
    result.weightMayBeZero =
        tap.isConstant() ? hasZero[tap.getOffset()] : hasZero.any();
    return result;
  }

  PeriodicWeight weight = {0};
  if (output.isConstant())
    weight.usual =
        rows[std::clamp<int64_t>(output.getOffset(), 0, outputs - 1)].getWeight(
            result.position.getOffset());
  else
    weight = row->weights[tap.getOffset()];
  result.valid = Condition::within(result.position, inputs);
  if (weight.exceptions.empty() && weight.usual == 0)
    result.valid = Condition::less(0, 0);
  if (weight.exceptions.empty() && weight.usual == 1)
    return result;

  result.weight = kernel.real(type, weight.usual);
  result.weightMayBeZero = weight.usual == 0;
  for (auto [turn, value] : weight.exceptions) {
    result.weight =
        kernel.select(Condition::within(floorDiv(output, period) - turn, 1),
                      kernel.real(type, value), result.weight);
    result.weightMayBeZero |= value == 0;
  }
  return result;
}

static std::vector<SampleRow> transposeRows(const Sampler &sampler,
                                            int64_t inputs) {
  std::vector<SampleRow> columns(inputs);
  for (int64_t output = 0; output < sampler.getNumOutputs(); ++output) {
    if (sampler.isExtrapolated(output))
      continue;
    SampleRow row = sampler.getRow(output);
    for (auto [tap, weight] : llvm::enumerate(row.weights)) {
      if (weight == 0)
        continue;
      SampleRow &column = columns[row.start + tap];
      if (column.weights.empty())
        column.start = output;
      column.weights.resize(output - column.start);
      column.weights.push_back(weight);
    }
  }
  // Empty rows borrow a neighbour's start, to keep the spans of boxes short.
  for (int64_t input = 1; input < inputs; ++input)
    if (columns[input].weights.empty())
      columns[input].start = columns[input - 1].start;
  return columns;
}

std::unique_ptr<Band> wf::createSamplingBand(Location loc,
                                             const BandSource &source,
                                             SamplingAttr sampling) {
  constexpr double kMaxWeights = 1 << 27;
  auto refuse = [&] {
    emitError(loc) << "resampling axis " << sampling.getAxes()[0]
                   << " is past the limit of 2^27 weights";
    return nullptr;
  };
  int64_t image = source.getRange(source.image).max;
  int64_t outputs = source.getRange(source.pooled).max;
  Sampler sampler(sampling, image, outputs);
  if (double(outputs) * sampler.getFilterWidth() > kMaxWeights)
    return refuse();

  std::vector<SampleRow> rows;
  if (source.transposed)
    rows = transposeRows(sampler, image);
  else
    for (int64_t output = 0; output < outputs; ++output)
      rows.push_back(sampler.getRow(output));
  for (const SampleRow &row : rows)
    if (double(rows.size()) * double(row.weights.size()) > kMaxWeights)
      return refuse();
  return std::make_unique<SamplingBand>(source, std::move(rows));
}
