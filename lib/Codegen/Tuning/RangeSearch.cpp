//===- RangeSearch.cpp - Plans for a range of shapes ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The best plan for one shape owes much to how its tiles happen to divide that
// shape. So the best few at some shapes are judged again at many.

#include "Tuning/Search.h"

using namespace mlir;
using namespace mlir::wf;

/// Returns the fusion as it is at shapes that lie `shares` of the way up the
/// range of the symbols.
static SmallVector<FusionAnalysis, 0> sample(FusionOp fusion,
                                             ArrayRef<double> shares) {
  SmallVector<FusionAnalysis, 0> samples;
  for (double share : shares)
    if (FailureOr<FusionAnalysis> analysis = FusionAnalysis::create(
            fusion, getTypicalSymbols(getSymbols(fusion), share));
        succeeded(analysis) && isRegular(*analysis))
      samples.push_back(std::move(*analysis));
  return samples;
}

static std::vector<Candidate> listCandidates(const FusionAnalysis &largest) {
  constexpr size_t kKeptOfEach = 32;
  std::vector<Candidate> candidates = {{Plan(), 0}};
  for (const FusionAnalysis &analysis :
       sample(largest.getFusion(), {0.55, 0.8})) {
    size_t most = candidates.size() + kKeptOfEach;
    for (const Candidate &each : rankPlans(analysis))
      if (candidates.size() < most && findFault(largest, each.plan).empty() &&
          llvm::none_of(candidates, [&](const Candidate &known) {
            return known.plan == each.plan;
          }))
        candidates.push_back({each.plan, 0});
  }
  return candidates;
}

std::vector<Candidate> wf::rankPlansOverRange(const FusionAnalysis &largest,
                                              const FusionAnalysis &typical) {
  if (!isRegular(largest) || !isRegular(typical))
    return {{Plan(), 0}};
  std::vector<Candidate> candidates = listCandidates(largest);
  // A plan that does not suit a shape is priced there from the default one.
  Machine machine = Machine::get(largest.getFusion());
  auto estimate = [&](const FusionAnalysis &analysis, const Plan &plan) {
    constexpr double kMisfit = 1.5;
    if (findFault(analysis, plan).empty())
      return estimateTime(estimateWork(analysis, plan), machine);
    return kMisfit * estimateTime(estimateWork(analysis, Plan()), machine);
  };
  for (const FusionAnalysis &analysis :
       sample(largest.getFusion(), {0.41, 0.5, 0.61, 0.7, 0.77, 0.85, 0.94})) {
    auto times = llvm::map_to_vector(candidates, [&](const Candidate &each) {
      return estimate(analysis, each.plan);
    });
    double least = *llvm::min_element(times);
    for (auto [each, time] : llvm::zip_equal(candidates, times))
      each.time += time / least;
  }

  // Ties keep their order, so that the choice is the same everywhere.
  auto order = llvm::to_vector(llvm::seq(candidates.size()));
  llvm::sort(order, [&](size_t lhs, size_t rhs) {
    return std::pair(candidates[lhs].time, lhs) <
           std::pair(candidates[rhs].time, rhs);
  });
  std::vector<Candidate> ranked;
  for (size_t index : order)
    ranked.push_back(
        {candidates[index].plan, estimate(typical, candidates[index].plan)});
  return ranked;
}
