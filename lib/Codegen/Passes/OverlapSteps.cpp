//===- OverlapSteps.cpp - Runs steps beside the longest path --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Kernel/Program.h"
#include "Tuning/Machine.h"

#include "warpfold/Dialect/Extents.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <deque>
#include <numeric>

namespace mlir::wf {
#define GEN_PASS_DEF_OVERLAPSTEPSPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {
struct Step {
  /// Gives nothing unless it is known what `op` writes.
  static std::optional<Step> get(Operation *op, const Machine &machine,
                                 ArrayRef<SymbolAttr> symbols);

  void add(Value operand, bool isWritten);
  auto getBuffers() const { return llvm::concat<const Value>(reads, writes); }
  /// Whether the two must keep their order.
  bool conflictsWith(const Step &other) const;

  Operation *op;
  /// Whole arguments and temporaries.
  SmallVector<Value> reads = {}, writes = {};
  double microseconds = 0;
  bool isProduct = false, isAside = false;
  size_t overlaps = 0;
};
} // namespace

void Step::add(Value operand, bool isWritten) {
  if (auto map = operand.getDefiningOp<TensorMapOp>())
    operand = map.getBuffer();
  if (isa<MemRefType>(operand.getType()))
    (isWritten ? writes : reads)
        .push_back(memref::skipViewLikeOps(cast<MemrefValue>(operand)));
}

std::optional<Step> Step::get(Operation *op, const Machine &machine,
                              ArrayRef<SymbolAttr> symbols) {
  Step step = {op};
  double bytes = 0, flops = 0;
  if (auto gemm = dyn_cast<GemmOp>(op)) {
    for (auto matrix : {gemm.getA(), gemm.getB(), gemm.getC()}) {
      step.add(matrix, matrix == gemm.getC());
      bytes += double(countBytes(matrix.getType()));
    }
    flops = 2;
    for (Value size : {gemm.getBatch(), gemm.getM(), gemm.getN(), gemm.getK()})
      flops *= double(getConstantIntValue(size).value_or(1));
  } else if (auto written =
                 op->getAttrOfType<DenseI32ArrayAttr>(kWrittenAttr)) {
    for (auto [i, operand] :
         llvm::enumerate(cast<gpu::LaunchFuncOp>(op).getKernelOperands()))
      step.add(operand, llvm::is_contained(written.asArrayRef(), int32_t(i)));
    auto getCount = [&](StringRef name) {
      auto map = op->getAttrOfType<AffineMapAttr>(name);
      return map ? double(getRange(map.getValue().getResult(0), symbols).max)
                 : 0;
    };
    bytes = getCount(kBytesMovedAttr);
    flops = getCount(kFlopsAttr);
  } else {
    return std::nullopt;
  }
  step.isProduct = flops != 0;
  step.microseconds =
      machine.weights.launch +
      machine.toMicroseconds(machine.toCycles(bytes) +
                             flops / machine.getMultiprocessors() /
                                 double(machine.device.flopsPerCycle));
  return step;
}

bool Step::conflictsWith(const Step &other) const {
  auto disturbs = [](const Step &writer, const Step &user) {
    return llvm::any_of(user.getBuffers(), [&](Value buffer) {
      return llvm::is_contained(writer.writes, buffer);
    });
  };
  // All calls of cuBLAS use one workspace.
  return (isa<GemmOp>(op) && isa<GemmOp>(other.op)) || disturbs(*this, other) ||
         disturbs(other, *this);
}

/// Puts aside all but the steps of the longest path, along which each reads
/// what the one before it wrote.
static void putAside(MutableArrayRef<Step> steps) {
  // From these microseconds on, a product leaves no multiprocessor to share.
  constexpr double kLongProduct = 30;
  struct Path {
    double microseconds = 0;
    Step *last = nullptr;
  };
  auto keepLonger = [](Path &path, const Path &other) {
    if (other.microseconds > path.microseconds)
      path = other;
  };
  DenseMap<Value, Path> paths;
  DenseMap<Step *, Step *> previous;
  Path longest;
  for (Step &step : steps) {
    Path path;
    for (Value buffer : step.reads)
      keepLonger(path, paths.lookup(buffer));
    previous[&step] = std::exchange(path.last, &step);
    path.microseconds += step.microseconds;
    for (Value buffer : step.writes)
      keepLonger(paths[buffer], path);
    keepLonger(longest, path);
    step.isAside = !step.isProduct || step.microseconds < kLongProduct;
  }
  for (Step *step = longest.last; step; step = previous[step])
    step->isAside = false;
}

/// A step that takes no temporary and waits for no other may as well come
/// first.
static void hoistIndependent(SmallVectorImpl<Step> &steps) {
  DenseSet<Value> read, written;
  SmallVector<Step, 0> first, rest;
  for (const Step &step : steps) {
    bool moves =
        step.isAside && llvm::none_of(step.getBuffers(), [&](Value buffer) {
          return buffer.getDefiningOp<memref::AllocOp>() ||
                 written.contains(buffer) ||
                 (read.contains(buffer) &&
                  llvm::is_contained(step.writes, buffer));
        });
    (moves ? first : rest).push_back(step);
    if (!moves) {
      read.insert_range(step.reads);
      written.insert_range(step.writes);
    }
  }
  llvm::copy(rest, llvm::copy(first, steps.begin()));
}

namespace {
/// Follows the steps as they would run, to find where the main lane waits.
class Timeline {
public:
  explicit Timeline(MutableArrayRef<Step> steps);

  /// Gives each step aside its overlaps. One that overlaps no main step becomes
  /// a main step; if there was any such, it returns false and must run again.
  bool run();

private:
  /// Returns the bytes of the temporaries that are alive at a step, with those
  /// that only the steps in `pending` still hold.
  int64_t countLiveBytes(size_t position) const;
  void awaitOldest(size_t position);

  MutableArrayRef<Step> steps;
  DenseMap<Value, size_t> lastUses;
  SmallVector<int64_t> liveBytes;
  int64_t budget;
  /// The steps aside that have not been waited for, and when each should end.
  std::deque<std::pair<size_t, double>> pending;
  std::optional<size_t> lastMain;
  bool isSettled = true;
};
} // namespace

static int64_t countTemporaryBytes(Value buffer) {
  auto alloc = buffer.getDefiningOp<memref::AllocOp>();
  auto view = alloc ? dyn_cast<memref::ViewOp>(*alloc->user_begin()) : nullptr;
  return view ? countBytes(view.getType()) : 0;
}

Timeline::Timeline(MutableArrayRef<Step> steps)
    : steps(steps), liveBytes(steps.size() + 1) {
  for (auto [position, step] : llvm::enumerate(steps))
    for (Value buffer : step.getBuffers())
      if (lastUses.insert_or_assign(buffer, position).second)
        liveBytes[position] += countTemporaryBytes(buffer);
  for (auto [buffer, position] : lastUses)
    liveBytes[position + 1] -= countTemporaryBytes(buffer);
  std::partial_sum(liveBytes.begin(), liveBytes.end(), liveBytes.begin());
  int64_t peak = *llvm::max_element(liveBytes);
  budget = peak + peak / 16;
}

int64_t Timeline::countLiveBytes(size_t position) const {
  DenseSet<Value> held;
  int64_t bytes = liveBytes[position];
  for (size_t aside : llvm::make_first_range(pending))
    for (Value buffer : steps[aside].getBuffers())
      if (lastUses.at(buffer) < position && held.insert(buffer).second)
        bytes += countTemporaryBytes(buffer);
  return bytes;
}

void Timeline::awaitOldest(size_t position) {
  size_t oldest = pending.front().first;
  pending.pop_front();
  steps[oldest].overlaps = position - oldest - 1;
  if (lastMain < oldest)
    isSettled = steps[oldest].isAside = false;
}

bool Timeline::run() {
  // A step aside gets about half of the GPU.
  constexpr double kSlowdown = 2;
  lastMain.reset();
  isSettled = true;
  double now = 0;
  for (auto [position, step] : llvm::enumerate(steps)) {
    if (step.isAside) {
      double start = std::max(now, pending.empty() ? 0 : pending.back().second);
      pending.emplace_back(position, start + kSlowdown * step.microseconds);
      continue;
    }
    // Only a main step waits, so it makes room for those aside that follow it.
    auto lacksRoom = [&] {
      for (size_t i = position;
           i == position || (i < steps.size() && steps[i].isAside); ++i)
        if (countLiveBytes(i) > budget)
          return true;
      return false;
    };
    size_t needed = 0, before = pending.size();
    for (auto [i, aside] : llvm::enumerate(pending))
      if (steps[aside.first].conflictsWith(step))
        needed = i + 1;
    // Each wait delays the main lane, so it takes in all that has ended by
    // then.
    while (!pending.empty() &&
           (before - pending.size() < needed || lacksRoom() ||
            (pending.size() < before && pending.front().second <= now)))
      awaitOldest(position);
    lastMain = position;
    now += step.microseconds;
  }
  while (!pending.empty())
    awaitOldest(steps.size());
  return isSettled;
}

namespace {
struct OverlapStepsPass : wf::impl::OverlapStepsPassBase<OverlapStepsPass> {
  void runOnOperation() override;
};
} // namespace

void OverlapStepsPass::runOnOperation() {
  func::FuncOp host = getOperation();
  if (!host->hasAttr(kSignatureAttr))
    return markAllAnalysesPreserved();
  Machine machine = Machine::get(host);
  SmallVector<SymbolAttr> symbols = getSymbols(host);
  SmallVector<Step, 0> steps;
  for (Operation &op : host.front()) {
    if (!isa<GemmOp, gpu::LaunchFuncOp>(op))
      continue;
    std::optional<Step> step = Step::get(&op, machine, symbols);
    if (!step)
      return markAllAnalysesPreserved();
    steps.push_back(*step);
  }

  putAside(steps);
  hoistIndependent(steps);
  for (Timeline timeline(steps); !timeline.run();)
    continue;
  if (llvm::none_of(steps, std::mem_fn(&Step::isAside)))
    return markAllAnalysesPreserved();

  Builder builder(host);
  for (const Step &step : steps) {
    step.op->moveBefore(host.front().getTerminator());
    if (step.isAside)
      step.op->setAttr(kOverlapsAttr,
                       builder.getI64IntegerAttr(int64_t(step.overlaps)));
  }
}
