//===- Variants.cpp - Schedules for a range of sizes ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Small images want small tiles and split sums, and large ones want neither. So
// a symbolic contraction gets a few kernels, of which each run launches one.

#include "Contraction/Contraction.h"
#include "Contraction/Estimate.h"

#include <cmath>

using namespace mlir;
using namespace mlir::wf;

Index Variant::serves(Index pixels) const {
  auto reaches = [&](int64_t least) {
    return least == 0 ? 1 : minimum(floorDiv(pixels, least), 1);
  };
  return reaches(leastPixels) - reaches(mostPixels + 1);
}

SmallVector<Variant> wf::listVariants(ContractionAttr schedule) {
  SmallVector<Variant> variants;
  for (int64_t most = kMaxElements; schedule;) {
    int64_t least = schedule.getLeastPixels();
    if (least < 0 || least > most)
      return {};
    variants.push_back({schedule, least, std::exchange(most, least - 1)});
    if (least == 0 && !schedule.getSmaller())
      return variants;
    schedule = dyn_cast_if_present<ContractionAttr>(schedule.getSmaller());
  }
  return {};
}

namespace {
/// A way to serve the sizes so far.
struct Ladder {
  double cost = 0;
  /// Each plan, and the first size that it serves.
  SmallVector<std::pair<size_t, size_t>, 4> links = {};
};
} // namespace

/// Cuts the sizes into runs with one plan each. `losses` has, for each size and
/// plan, by how much it is slower than the best.
static Ladder findLadder(ArrayRef<SmallVector<double>> losses) {
  // What another kernel must gain on average to be worth compiling.
  constexpr double kLeastGain = 0.012;
  double price = kLeastGain * double(losses.size());
  SmallVector<Ladder> endingIn(losses.front().size(), Ladder{INFINITY});
  Ladder best;
  for (auto [size, row] : llvm::enumerate(losses)) {
    for (auto [plan, ladder] : llvm::enumerate(endingIn)) {
      if (best.cost + price < ladder.cost) {
        ladder = {best.cost + price, best.links};
        ladder.links.emplace_back(plan, size);
      }
      ladder.cost += row[plan];
    }
    best = *llvm::min_element(endingIn, [](const Ladder &a, const Ladder &b) {
      return a.cost < b.cost;
    });
  }
  return best;
}

ContractionAttr wf::chooseVariants(const FusionAnalysis &analysis) {
  constexpr int kNumSteps = 48, kStepsPerSearch = 6;
  constexpr size_t kPlansPerSearch = 3;
  ContractionOpInterface op = findContraction(analysis.getFusion());
  SmallVector<SymbolAttr> symbols = getSymbols(op);
  std::vector<Geometry> sizes;
  SmallVector<ContractionPlan> plans;
  for (int step = 0; step <= kNumSteps; ++step) {
    auto bounds = getTypicalSymbols(symbols, double(step) / kNumSteps);
    Geometry geometry(op, bounds);
    if (sizes.empty() || sizes.back().getNumPixels() < geometry.getNumPixels())
      sizes.push_back(geometry);
    if (step % kStepsPerSearch != 0 || geometry.getNumPixels() == 0)
      continue;
    auto ranking = rankContractions(analysis, bounds);
    for (const auto &each : ArrayRef(ranking).take_front(kPlansPerSearch))
      if (auto plan = ContractionPlan::get(each.schedule);
          plan && !llvm::is_contained(plans, *plan))
        plans.push_back(*plan);
  }

  EpilogueWork epilogue(analysis);
  Machine machine = Machine::get(op);
  auto losses = llvm::map_to_vector(sizes, [&](const Geometry &geometry) {
    SmallVector<double> times;
    for (const ContractionPlan &plan : plans)
      times.push_back(estimateTime(Tiling(geometry, plan), epilogue, machine));
    double least = *llvm::min_element(times);
    for (double &time : times)
      time /= least;
    return times;
  });
  ContractionAttr schedule;
  for (auto [plan, first] : findLadder(losses).links) {
    int64_t least = 0;
    if (first != 0)
      least = int64_t(std::sqrt(double(sizes[first - 1].getNumPixels()) *
                                double(sizes[first].getNumPixels()))) +
              1;
    schedule = plans[plan].getAttribute(op->getContext(), least, schedule);
  }
  return schedule;
}
