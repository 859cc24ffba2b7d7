//===- Sampler.h - The weights of a resampling ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_BANDS_SAMPLER_H
#define WARPFOLD_LIB_CODEGEN_BANDS_SAMPLER_H

#include "warpfold/Dialect/WfAttrs.h"

namespace mlir::wf {

/// The weights of consecutive inputs, without zeros at either end.
struct SampleRow {
  int64_t start = 0;
  SmallVector<double, 4> weights = {};

  double getWeight(int64_t position) const {
    position -= start;
    return position >= 0 && position < std::ssize(weights) ? weights[position]
                                                           : 0;
  }
};

/// Evaluates a `#wf.sampling` of one axis at compile time.
class Sampler {
public:
  Sampler(SamplingAttr sampling, int64_t inputs, int64_t outputs);

  int64_t getNumOutputs() const { return outputs; }

  /// Returns an upper bound on the taps that `getRow` visits.
  double getFilterWidth() const;

  /// Says whether `output` takes the extrapolation value.
  bool isExtrapolated(int64_t output) const;

  /// Taps outside the input are folded into the edge, or dropped.
  SampleRow getRow(int64_t output) const;

  /// Returns the row as if the input had no edges, with its zeros.
  SampleRow getEndlessRow(int64_t output) const;

private:
  double getPosition(int64_t output) const;
  float getF32Position(int64_t output) const;
  double getFilterWeight(double distance) const;

  SamplingAttr sampling;
  int64_t inputs;
  int64_t outputs;
  /// The scale, as a fraction so that the division can come last.
  double numerator, denominator;
  /// The output extent before it is rounded.
  double width;
  float f32Step;
  /// By how much antialiasing widens the filter.
  double stretch = 1;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_BANDS_SAMPLER_H
