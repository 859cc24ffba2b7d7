//===- CostModel.cpp - The compiler's cost models, for fitting ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// model.py calls this, to learn what the compiler would expect of schedules if
// it had other weights.

#include "Schedules/Schedules.h"
#include "warpfold/Driver/Registration.h"

#include "mlir/IR/Threading.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::wf;

namespace {
struct Sample {
  OwningOpRef<ModuleOp> module;
  const DeviceDescription &device;
  Estimator estimate;
};

struct Samples {
  MLIRContext context;
  std::vector<Sample> all;
};
} // namespace

extern "C" {

void *createSamples() {
  auto *samples = new Samples();
  DialectRegistry registry;
  registerDialects(registry);
  samples->context.appendDialectRegistry(registry);
  samples->context.getDiagEngine().registerHandler([](Diagnostic &) {});
  return samples;
}

void destroySamples(void *samples) { delete static_cast<Samples *>(samples); }

/// Adds a graph of one fusion, unless its schedule is invalid or has no model.
bool addSample(void *handle, const char *source) {
  auto &samples = *static_cast<Samples *>(handle);
  auto module = parseSourceString<ModuleOp>(source, &samples.context);
  if (!module)
    return false;
  Estimator estimate;
  module->walk([&](FusionOp fusion) {
    FailureOr<FusionAnalysis> analysis = FusionAnalysis::create(fusion);
    if (failed(analysis))
      return;
    if (FailureOr<ScheduleAttrInterface> schedule = getSchedule(*analysis);
        succeeded(schedule))
      estimate = schedule->getEstimator(*analysis);
  });
  if (!estimate)
    return false;
  const DeviceDescription &device = getDevice(*module);
  samples.all.push_back({std::move(module), device, estimate});
  return true;
}

/// Returns the number of weights, and with `names` lists them in order.
size_t listWeights(const char **names) {
  static constexpr const char *kNames[] = {
#define WEIGHT(name, value) #name,
#define REFITTED(target, name, value)
#include "Tuning/Weights.def"
  };
  if (names)
    llvm::copy(kNames, names);
  return std::size(kNames);
}

/// Fills a row of `times`, in microseconds, for each of `count` sets of
/// weights.
void estimateSamples(void *handle, const CostWeights *weights, size_t count,
                     double *times) {
  auto &samples = *static_cast<Samples *>(handle);
  parallelFor(&samples.context, 0, count, [&](size_t row) {
    for (auto [column, sample] : llvm::enumerate(samples.all))
      times[row * samples.all.size() + column] =
          sample.estimate({sample.device, weights[row]});
  });
}
}
