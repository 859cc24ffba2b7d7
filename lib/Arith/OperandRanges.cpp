//===- OperandRanges.cpp - Integer ranges of a few ops' operands ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Division.h"

#include "mlir/Analysis/DataFlow/ConstantPropagationAnalysis.h"
#include "mlir/Analysis/DataFlow/DeadCodeAnalysis.h"
#include "mlir/Analysis/DataFlow/IntegerRangeAnalysis.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::dataflow;
using namespace mlir::wf;

static unsigned getWidth(Value value) {
  return ConstantIntRanges::getStorageBitwidth(value.getType());
}

static bool isControlFlow(Operation *op) {
  return op->getNumRegions() != 0 || op->hasTrait<OpTrait::IsTerminator>();
}

using Slice = SetVector<Operation *>;

/// Returns `ops`, what holds them and what can affect their integer operands.
static Slice getSlice(Operation *scope, ArrayRef<Operation *> ops) {
  Slice slice(ops.begin(), ops.end());
  for (size_t i = 0; i < slice.size(); ++i) {
    Operation *op = slice[i];
    if (op != scope) {
      slice.insert(op->getParentOp());
      for (Value operand : op->getOperands())
        if (Operation *producer = operand.getDefiningOp();
            producer && (!isControlFlow(op) || getWidth(operand) != 0))
          slice.insert(producer);
    }
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (block.mightHaveTerminator())
          slice.insert(block.getTerminator());
  }
  return slice;
}

static bool mayBeNegative(const IntegerValueRangeLattice &lattice) {
  return !lattice.getValue().isUninitialized() &&
         lattice.getValue().getValue().smin().isNegative();
}

namespace {
/// Keeps an analysis from spreading past a slice.
template <typename Analysis>
class OnSlice : public Analysis {
public:
  OnSlice(DataFlowSolver &solver, Slice slice)
      : Analysis(solver), slice(std::move(slice)) {}

  LogicalResult visit(ProgramPoint *point) override {
    if (!slice.contains(point->isBlockStart() ? point->getBlock()->getParentOp()
                                              : point->getPrevOp()))
      return success();
    return Analysis::visit(point);
  }

protected:
  Slice slice;
};

/// Upstream's analysis, less two answers that can be too narrow.
class RangeAnalysis : public OnSlice<IntegerRangeAnalysis> {
public:
  using OnSlice::OnSlice;

  LogicalResult initialize(Operation *scope) override {
    WalkResult walk = scope->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!slice.contains(op))
        return WalkResult::advance();
      return WalkResult(visitFirst(op, op == scope));
    });
    return failure(walk.wasInterrupted());
  }

  /// Upstream negates the ceiling quotient of the lowest integer.
  LogicalResult
  visitOperation(Operation *op,
                 ArrayRef<const IntegerValueRangeLattice *> operands,
                 ArrayRef<IntegerValueRangeLattice *> results) override {
    if (!isa<arith::CeilDivSIOp>(op) || !mayBeNegative(*operands[0]) ||
        !operands[0]->getValue().getValue().smin().isMinSignedValue())
      return IntegerRangeAnalysis::visitOperation(op, operands, results);
    setAllToEntryStates(results);
    return success();
  }

  /// Upstream reads the bounds of an unsigned loop as signed.
  void
  visitNonControlFlowArguments(Operation *op, const RegionSuccessor &successor,
                               ArrayRef<IntegerValueRangeLattice *> lattices,
                               unsigned firstIndex) override {
    auto loop = dyn_cast<scf::ForOp>(op);
    auto boundMayBeNegative = [&](Value bound) {
      return mayBeNegative(
          *getLatticeElementFor(getProgramPointBefore(loop.getBody()), bound));
    };
    if (loop && loop.getUnsignedCmp() &&
        llvm::any_of(op->getOperands().take_front(loop.getNumControlOperands()),
                     boundMayBeNegative))
      return setToEntryState(getLatticeElement(loop.getInductionVar()));
    IntegerRangeAnalysis::visitNonControlFlowArguments(op, successor, lattices,
                                                       firstIndex);
  }

private:
  /// Visits `op` and its blocks now, and again when they become live.
  LogicalResult visitFirst(Operation *op, bool isScope) {
    auto visitIn = [&](Block *block, ProgramPoint *point) {
      addDependency(getOrCreate<Executable>(getProgramPointBefore(block)),
                    point);
      return visit(point);
    };
    if (!isScope && failed(visitIn(op->getBlock(), getProgramPointAfter(op))))
      return failure();
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (failed(visitIn(&block, getProgramPointBefore(&block))))
          return failure();
    return success();
  }
};
} // namespace

LogicalResult OperandRanges::analyze(Operation *scope,
                                     ArrayRef<Operation *> ops) {
  Slice slice = getSlice(scope, ops);
  solver.load<OnSlice<DeadCodeAnalysis>>(slice);
  solver.load<RangeAnalysis>(slice);
  // Calling every branch undecided saves running constant propagation.
  for (Operation *op : llvm::make_filter_range(slice, isControlFlow))
    for (Value operand : op->getOperands())
      (void)solver.getOrCreateState<Lattice<ConstantValue>>(operand)->join(
          ConstantValue::getUnknownConstant());
  return solver.initializeAndRun(scope);
}

ConstantIntRanges OperandRanges::lookup(Value operand) const {
  // The analysis says nothing of unreachable code.
  if (APInt constant; matchPattern(operand, m_ConstantInt(&constant)))
    return ConstantIntRanges::constant(constant);
  const auto *lattice = solver.lookupState<IntegerValueRangeLattice>(operand);
  if (!lattice || lattice->getValue().isUninitialized())
    return ConstantIntRanges::maxRange(getWidth(operand));
  return lattice->getValue().getValue();
}
