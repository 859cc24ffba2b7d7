//===- ChooseSchedules.cpp - Gives each fusion a schedule -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Chain/Ranking.h"
#include "Contraction/Contraction.h"
#include "Patch/Ranking.h"
#include "Schedules/Schedules.h"
#include "Tuning/Search.h"

#include "mlir/IR/Threading.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/Format.h"

namespace mlir::wf {
#define GEN_PASS_DEF_CHOOSESCHEDULESPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

/// Returns a few ops after a band whose results are cheap to pass through
/// memory, and at which two kernels could meet to beat `time`.
static SmallVector<Operation *> findSplits(const FusionAnalysis &analysis,
                                           double time) {
  FusionOp fusion = analysis.getFusion();
  Block *body = fusion.getBody();
  // Each half might have a copy of it, and sum in another order.
  if (findScatteredPool(analysis))
    return {};

  // A split must leave work on each side that is more than elementwise.
  SmallPtrSet<Operation *, 16> followsBand, leadsToMove;
  for (Operation &op : body->without_terminator())
    if (!analysis.getBands(&op).empty() ||
        llvm::any_of(op.getOperands(), [&](Value operand) {
          return followsBand.contains(operand.getDefiningOp());
        }))
      followsBand.insert(&op);
  SmallVector<std::pair<Operation *, double>> places;
  for (Operation &op : llvm::reverse(body->without_terminator())) {
    if (llvm::none_of(op.getUsers(), [&](Operation *user) {
          return leadsToMove.contains(user) ||
                 (!isa<YieldOp>(user) &&
                  ((!isElementwise(user) && !isa<ReshapeOp>(user)) ||
                   llvm::product_of(analysis.getShape(user->getResult(0))) >
                       llvm::product_of(analysis.getShape(op.getResult(0)))));
        }))
      continue;
    leadsToMove.insert(&op);
    if (followsBand.contains(&op))
      places.emplace_back(&op, countBytes(analysis, getUsedResults(&op)));
  }
  if (places.empty())
    return {};

  // The earliest that is small enough leaves the least to the first kernel.
  double least = llvm::min_element(places, llvm::less_second())->second;
  double read = countBytes(analysis, body->getArguments());
  double written = countBytes(analysis, fusion.getYielded());
  Machine machine = Machine::get(fusion);
  SmallVector<Operation *> splits;
  for (double share : {1.0 / 64, 1.0 / 1024}) {
    auto [op, bytes] = *llvm::find_if(llvm::reverse(places), [&](auto place) {
      return place.second <= std::max(least, share * read);
    });
    double ideal = estimateCopyTime(read + bytes, machine) +
                   estimateCopyTime(bytes + written, machine);
    if (1.15 * ideal < time && !llvm::is_contained(splits, op))
      splits.push_back(op);
  }
  return splits;
}

static bool areTwins(Operation *first, Operation *second) {
  auto lhs = dyn_cast<BandOp>(first), rhs = dyn_cast<BandOp>(second);
  return lhs && rhs && lhs.getKind() == rhs.getKind() &&
         lhs.getTaps() == rhs.getTaps() &&
         lhs.getTransposed() == rhs.getTransposed() &&
         lhs.getResultTypes() == rhs.getResultTypes();
}

/// Returns the results of `op`, and those of later bands that do the same
/// beside it. They share its pass over the inputs.
static SmallVector<Value> getResultsWithTwins(Operation *op) {
  SmallVector<Value> results = getUsedResults(op);
  SmallPtrSet<Operation *, 16> followers = {op};
  for (Operation *later = op->getNextNode(); later;
       later = later->getNextNode()) {
    if (llvm::any_of(later->getOperands(), [&](Value operand) {
          return followers.contains(operand.getDefiningOp());
        })) {
      followers.insert(later);
    } else if (areTwins(op, later)) {
      followers.insert(later);
      llvm::append_range(results, getUsedResults(later));
    }
  }
  return results;
}

/// Adds the results of bands that `passed` is computed from, if they have its
/// shape and others need them too. The mean beside a variance is one.
static void addSharedBands(SmallVector<Value> &passed) {
  SetVector<Operation *> first;
  for (Value tensor : passed)
    first.insert(tensor.getDefiningOp());
  for (size_t i = 0; i < first.size(); ++i)
    for (Value operand : first[i]->getOperands())
      if (Operation *producer = operand.getDefiningOp())
        first.insert(producer);
  Extents shape = getExtents(passed.front());
  for (Operation *band : llvm::make_filter_range(first, llvm::IsaPred<BandOp>))
    for (Value result : band->getResults())
      if (getExtents(result) == shape && !llvm::is_contained(passed, result) &&
          llvm::any_of(result.getUsers(),
                       [&](Operation *user) { return !first.contains(user); }))
        passed.push_back(result);
}

/// Makes two fusions before `fusion` that together compute the same.
static std::array<FusionOp, 2> splitAfter(FusionOp fusion, Operation *op) {
  OpBuilder builder(fusion);
  auto getOuter = [&](Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument ? fusion.getOperand(argument.getArgNumber()) : Value();
  };
  SmallVector<Value> passed = getResultsWithTwins(op);
  addSharedBands(passed);
  FusionOp first = outlineFusion(builder, op->getLoc(), passed, getOuter);
  first.setNotesAttr(fusion.getNotesAttr());
  FusionOp second = outlineFusion(
      builder, fusion.getLoc(), fusion.getYielded(), [&](Value value) {
        const Value *place = llvm::find(passed, value);
        return place == passed.end() ? getOuter(value)
                                     : first.getResult(place - passed.begin());
      });
  second.setNotesAttr(builder.getStrArrayAttr(
      {"two kernels are expected to be faster than one"}));
  return {first, second};
}

namespace {
/// A fusion's schedule, the time expected of it, and the positions of the ops
/// after which splitting it might save some.
struct Verdict {
  Attribute schedule;
  double time = 0;
  SmallVector<size_t> splits = {};
};

struct ChooseSchedulesPass
    : wf::impl::ChooseSchedulesPassBase<ChooseSchedulesPass> {
  using Base::Base;

  void runOnOperation() override;

  FailureOr<Verdict> choose(FusionOp fusion);
  template <typename Ranking>
  FailureOr<Verdict> pick(const FusionAnalysis &analysis,
                          const Ranking &ranking);
  FailureOr<Verdict> chooseContraction(const FusionAnalysis &analysis);
  /// Schedules or splits `fusion`, and returns the time expected of the
  /// outcome.
  FailureOr<double> apply(FusionOp fusion, const FailureOr<Verdict> &verdict);
  void report(const FusionAnalysis &analysis, Attribute schedule) const;
};
} // namespace

void ChooseSchedulesPass::report(const FusionAnalysis &analysis,
                                 Attribute schedule) const {
  auto model = cast<ScheduleAttrInterface>(schedule);
  if (!explain || !model.findFault(analysis).empty())
    return;
  Estimator estimate = model.getEstimator(analysis);
  if (!estimate)
    return;
  std::string text;
  llvm::raw_string_ostream os(text);
  os << schedule
     << llvm::format(" takes %.1f us",
                     estimate(Machine::get(analysis.getFusion())));
  if (std::optional<Plan> plan = Plan::get(schedule))
    os << ':' << estimateWork(analysis, *plan);
  emitRemark(analysis.getFusion().getLoc(), text);
}

void ChooseSchedulesPass::runOnOperation() {
  auto fusions = llvm::filter_to_vector(
      getOperation().getOps<FusionOp>(),
      [](FusionOp op) { return !isEmpty(op.getResult(0)); });
  // Networks repeat themselves, so only the first of equal fusions is ranked.
  DenseMap<llvm::hash_code, size_t> firsts;
  auto models = llvm::map_to_vector(llvm::seq(fusions.size()), [&](size_t i) {
    Region &region = fusions[i].getRegion();
    if (fusions[i].getScheduleAttr() ||
        llvm::any_of(fusions[i].getResults(), isCheck))
      return i;
    size_t first = firsts.try_emplace(hashRegion(region), i).first->second;
    return OperationEquivalence::isRegionEquivalentTo(
               &fusions[first].getRegion(), &region,
               OperationEquivalence::IgnoreLocations)
               ? first
               : i;
  });
  std::vector<FailureOr<Verdict>> verdicts(fusions.size());
  parallelFor(&getContext(), 0, fusions.size(), [&](size_t i) {
    if (models[i] == i)
      verdicts[i] = choose(fusions[i]);
  });
  for (auto [fusion, model] : llvm::zip_equal(fusions, models))
    if (failed(apply(fusion, verdicts[model])))
      return signalPassFailure();
}

template <typename Ranking>
FailureOr<Verdict> ChooseSchedulesPass::pick(const FusionAnalysis &analysis,
                                             const Ranking &ranking) {
  if (ranking.empty())
    return analysis.getFusion().emitOpError(
        "cannot be scheduled: no part of its chain fits a block");
  for (auto [schedule, time] : ranking)
    report(analysis, schedule);
  auto [schedule, time] = ranking[candidate % ranking.size()];
  return Verdict{schedule, time};
}

FailureOr<Verdict>
ChooseSchedulesPass::chooseContraction(const FusionAnalysis &analysis) {
  FusionOp fusion = analysis.getFusion();
  if (StringRef fault = findContractionFault(fusion); !fault.empty())
    return fusion.emitOpError("cannot be scheduled: ") << fault;
  std::vector<ContractionCandidate> ranking =
      rankContractions(analysis, getTypicalSymbols(getSymbols(fusion)),
                       /*isExhaustive=*/explain);
  if (ranking.empty())
    return fusion.emitOpError(
        "cannot be scheduled: no tile suits its prologue and its reduction");
  for (const ContractionCandidate &each : ranking)
    report(analysis, each.schedule);
  const ContractionCandidate &chosen = ranking[candidate % ranking.size()];
  bool varies =
      candidate == 0 &&
      !isa<AffineConstantExpr>(Geometry(findContraction(fusion)).countPixels());
  return Verdict{varies ? chooseVariants(analysis) : chosen.schedule,
                 chosen.time};
}

FailureOr<Verdict> ChooseSchedulesPass::choose(FusionOp fusion) {
  FailureOr<FusionAnalysis> analysis = FusionAnalysis::create(fusion);
  if (failed(analysis))
    return failure();

  if (Attribute given = fusion.getScheduleAttr()) {
    if (failed(getSchedule(*analysis)))
      return failure();
    report(*analysis, given);
    return Verdict{given};
  }
  if (analysis->getChain())
    return pick(*analysis, rankChains(*analysis, /*isExhaustive=*/explain));
  if (PatchChain::get(fusion)) {
    analysis =
        FusionAnalysis::create(fusion, getTypicalSymbols(getSymbols(fusion)));
    return pick(*analysis, rankPatches(*analysis, /*isExhaustive=*/explain));
  }
  if (findContraction(fusion))
    return chooseContraction(*analysis);
  if (isScatter(fusion)) {
    SmallVector<ScatterAttr, 2> ranking = rankScatters(*analysis);
    return Verdict{ranking[candidate % ranking.size()]};
  }
  if (BlasAttr blas = planBlas(*analysis, kMaxColumnBytes))
    return Verdict{blas};

  std::vector<Candidate> ranking;
  if (isStatic(fusion)) {
    ranking = rankPlans(*analysis);
  } else {
    FailureOr<FusionAnalysis> largest = std::exchange(
        analysis,
        FusionAnalysis::create(fusion, getTypicalSymbols(getSymbols(fusion))));
    ranking = rankPlansOverRange(*largest, *analysis);
  }
  if (explain)
    for (const Candidate &each : ranking)
      report(*analysis, each.plan.getAttribute(&getContext()));
  double time = ranking.front().time;
  return Verdict{
      ranking[candidate % ranking.size()].plan.getAttribute(&getContext()),
      time,
      llvm::map_to_vector(findSplits(*analysis, time), [&](Operation *op) {
        return size_t(std::distance(fusion.begin(), op->getIterator()));
      })};
}

FailureOr<double>
ChooseSchedulesPass::apply(FusionOp fusion, const FailureOr<Verdict> &verdict) {
  if (failed(verdict))
    return failure();
  auto [schedule, time, splits] = verdict.value_or(Verdict());
  fusion.setScheduleAttr(schedule);
  SmallVector<Operation *> best;
  for (size_t after : splits) {
    Operation *before = fusion->getPrevNode();
    double both = 0;
    for (FusionOp half :
         splitAfter(fusion, &*std::next(fusion.begin(), ptrdiff_t(after)))) {
      FailureOr<double> own = apply(half, choose(half));
      if (failed(own))
        return failure();
      both += own.value_or(0);
    }
    // Either half may have been split in turn. The last piece gives the
    // results.
    SmallVector<Operation *> pieces;
    for (Operation *op = fusion->getPrevNode(); op != before;
         op = op->getPrevNode())
      pieces.push_back(op);
    if (both < time) {
      time = both;
      std::swap(pieces, best);
    }
    for (Operation *op : pieces)
      op->erase();
  }
  if (!best.empty()) {
    fusion.replaceAllUsesWith(best.front());
    fusion.erase();
  }
  return time;
}
