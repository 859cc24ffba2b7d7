//===- ChooseSchedules.cpp - Gives each fusion a schedule -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Passes/Graphs.h"
#include "Schedules/Schedules.h"
#include "Tuning/Search.h"

#include "llvm/Support/Format.h"

namespace mlir::wf {
#define GEN_PASS_DEF_CHOOSESCHEDULESPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

static double countBytes(const FusionAnalysis &analysis, ValueRange tensors) {
  double bytes = 0;
  for (Value tensor : tensors)
    bytes += double(llvm::product_of(analysis.getShape(tensor)) *
                    getElementBytes(tensor));
  return bytes;
}

/// Returns the band whose results are the cheapest to pass through memory, if
/// two kernels that meet there could beat `time`.
static BandOp findSplit(const FusionAnalysis &analysis, double time) {
  FusionOp fusion = analysis.getFusion();
  auto bands = llvm::to_vector(fusion.getOps<BandOp>());
  if (bands.size() < 2)
    return {};
  auto getBytes = [&](BandOp op) {
    return countBytes(analysis, op.getResults());
  };
  BandOp split =
      *llvm::min_element(llvm::drop_end(bands), [&](BandOp lhs, BandOp rhs) {
        return getBytes(lhs) < getBytes(rhs);
      });
  double ideal =
      estimateCopyTime(countBytes(analysis, fusion.getBody()->getArguments()) +
                       getBytes(split)) +
      estimateCopyTime(getBytes(split) +
                       countBytes(analysis, fusion.getYielded()));
  return 1.2 * ideal < time ? split : BandOp();
}

/// Makes two fusions before `fusion` that together compute the same.
static std::array<FusionOp, 2> splitAfter(FusionOp fusion, BandOp band) {
  OpBuilder builder(fusion);
  auto getOuter = [&](Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument ? fusion.getOperand(argument.getArgNumber()) : Value();
  };
  FusionOp first =
      outlineFusion(builder, band.getLoc(), band.getResults(), getOuter);
  FusionOp second = outlineFusion(
      builder, fusion.getLoc(), fusion.getYielded(), [&](Value value) {
        return value.getDefiningOp() == band
                   ? first.getResult(cast<OpResult>(value).getResultNumber())
                   : getOuter(value);
      });
  return {first, second};
}

namespace {
struct ChooseSchedulesPass
    : wf::impl::ChooseSchedulesPassBase<ChooseSchedulesPass> {
  using Base::Base;

  void runOnOperation() override {
    for (FusionOp fusion : llvm::to_vector(getOperation().getOps<FusionOp>()))
      if (!isEmpty(fusion.getResult(0)) && failed(schedule(fusion)))
        return signalPassFailure();
  }

  /// Returns the time expected of `fusion`, or of what replaces it.
  FailureOr<double> schedule(FusionOp fusion);
  FailureOr<double> trySplit(FusionOp fusion, BandOp band, double time);
  void report(const FusionAnalysis &analysis, const Plan &plan);
};
} // namespace

void ChooseSchedulesPass::report(const FusionAnalysis &analysis,
                                 const Plan &plan) {
  if (!explain || !isRegular(analysis))
    return;
  Work work = estimateWork(analysis, plan);
  std::string text;
  llvm::raw_string_ostream(text)
      << plan.getAttribute(&getContext())
      << llvm::format(" takes %.1f us:", estimateTime(work)) << work;
  emitRemark(analysis.getFusion().getLoc(), text);
}

FailureOr<double> ChooseSchedulesPass::schedule(FusionOp fusion) {
  constexpr int64_t kMaxScratchBytes = 128 << 20;
  FailureOr<FusionAnalysis> analysis = FusionAnalysis::create(fusion);
  if (failed(analysis))
    return failure();

  if (Attribute given = fusion.getScheduleAttr()) {
    if (failed(verifySchedule(*analysis)))
      return failure();
    if (std::optional<Plan> plan = Plan::get(given))
      report(*analysis, *plan);
    return 0;
  }
  if (!fusion.getOps<InvertIndicesOp>().empty()) {
    fusion.setScheduleAttr(ScatterAttr::get(&getContext(), Plan().threads));
    return 0;
  }
  if (BlasAttr blas = planBlas(*analysis, kMaxScratchBytes)) {
    fusion.setScheduleAttr(blas);
    return 0;
  }

  std::vector<Candidate> ranking = rankPlans(*analysis);
  for (const Candidate &each : ranking)
    report(*analysis, each.plan);
  fusion.setScheduleAttr(
      ranking[candidate % ranking.size()].plan.getAttribute(&getContext()));
  double time = ranking.front().time;
  if (BandOp band = findSplit(*analysis, time))
    return trySplit(fusion, band, time);
  return time;
}

FailureOr<double> ChooseSchedulesPass::trySplit(FusionOp fusion, BandOp band,
                                                double time) {
  Operation *before = fusion->getPrevNode();
  auto [first, second] = splitAfter(fusion, band);
  FailureOr<double> firstTime = schedule(first);
  FailureOr<double> secondTime = schedule(second);
  if (failed(firstTime) || failed(secondTime))
    return failure();
  // Either half may have been split in turn, but the last piece is last.
  if (double both = firstTime.value_or(0) + secondTime.value_or(0);
      both < time) {
    fusion.replaceAllUsesWith(fusion->getPrevNode());
    fusion.erase();
    return both;
  }
  while (fusion->getPrevNode() != before)
    fusion->getPrevNode()->erase();
  return time;
}
