//===- Fuse.cpp - Decides which ops share a kernel ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Passes/Graphs.h"

#include "mlir/IR/TypeUtilities.h"

#include <set>

namespace mlir::wf {
#define GEN_PASS_DEF_FUSEPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

static bool isStridedArgument(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  return argument && cast<func::FuncOp>(argument.getOwner()->getParentOp())
                         .getArgAttr(argument.getArgNumber(), kStridesAttr);
}

/// Says whether `op` only gives the same memory another shape.
static bool isAlias(Operation *op) {
  return isa_and_present<ReshapeOp>(op) &&
         !isStridedArgument(op->getOperand(0));
}

static bool isSplat(Value tensor) {
  auto constant = tensor.getDefiningOp<ConstantOp>();
  return constant && constant.getValue().isSplat();
}

/// Says whether `op` moves data in a way that others can be fused around.
static bool isMovement(Operation *op) {
  return isa<BandOp, Col2imOp, Im2colOp, PoolGradOp, TransposeOp, UnpoolGradOp>(
      op);
}

static bool haveOneShape(Value lhs, Value rhs) {
  return getExtents(lhs.getType()) == getExtents(rhs.getType());
}

/// Says whether an elementwise op is best left to the movement before it, as it
/// makes what that stores no larger.
static bool isEpilogue(Operation *op) {
  Value result = op->getResult(0);
  int64_t bytes = getElementBytes(getElementTypeOrSelf(result));
  for (Operation *at = op; isa<CastOp, MapOp>(at);) {
    auto operands = at->getOperands();
    auto next = llvm::find_if(operands, [&](Value operand) {
      Operation *producer = operand.getDefiningOp();
      return producer && !isa<ConstantOp>(producer) && operand.hasOneUse() &&
             haveOneShape(operand, result);
    });
    if (next == operands.end() ||
        bytes > getElementBytes(getElementTypeOrSelf(*next)))
      return false;
    at = (*next).getDefiningOp();
    if (isMovement(at))
      return true;
  }
  return false;
}

namespace {
/// The ops of one kernel, grown backwards from the one that gives its results.
class Group {
public:
  explicit Group(Operation *root);

  bool contains(Operation *op) const { return members.contains(op); }

private:
  bool accepts(Operation *op) const;
  void addColumns(MatmulOp matmul);

  /// Bounds the code of a kernel.
  static constexpr size_t kMaxOps = 32;

  SmallPtrSet<Operation *, 8> members;
  SmallVector<Operation *> movements;
  /// Tensors whose elements are each used for many results.
  SmallPtrSet<Value, 4> broadcast;
};
} // namespace

Group::Group(Operation *root) {
  if (auto matmul = dyn_cast<MatmulOp>(root)) {
    addColumns(matmul);
    return;
  }

  // Later ops first, so that an op's users are settled when it is considered.
  auto isLater = [](Operation *lhs, Operation *rhs) {
    return rhs->isBeforeInBlock(lhs);
  };
  std::set<Operation *, decltype(isLater)> pending = {root};
  while (!pending.empty() && members.size() < kMaxOps) {
    Operation *op = pending.extract(pending.begin()).value();
    if (op != root && !accepts(op))
      continue;
    members.insert(op);
    if (isMovement(op) || isa<InvertIndicesOp>(op))
      movements.push_back(op);
    for (Value operand : op->getOperands()) {
      if (broadcast.contains(op->getResult(0)) ||
          (isa<MapOp>(op) && !haveOneShape(operand, op->getResult(0))))
        broadcast.insert(operand);
      if (Operation *producer = operand.getDefiningOp())
        pending.insert(producer);
    }
  }
}

void Group::addColumns(MatmulOp matmul) {
  members.insert(matmul);
  for (Value operand : matmul->getOperands()) {
    SmallVector<Operation *> chain;
    while (operand.hasOneUse() && operand.getDefiningOp<ReshapeOp>())
      operand = chain.emplace_back(operand.getDefiningOp())->getOperand(0);
    if (operand.hasOneUse() && operand.getDefiningOp<Im2colOp>()) {
      members.insert(operand.getDefiningOp());
      members.insert_range(chain);
      return;
    }
  }
}

bool Group::accepts(Operation *op) const {
  if (!llvm::all_of(op->getUsers(),
                    [&](Operation *user) { return contains(user); }))
    return false;
  if (isa<CastOp, MapOp>(op))
    return movements.empty() || !isEpilogue(op);
  if (isa<ReshapeOp>(op))
    return !isAlias(op) && movements.empty();
  if (!isMovement(op) || broadcast.contains(op->getResult(0)))
    return false;
  auto band = dyn_cast<BandOp>(op);
  return llvm::all_of(movements, [&](Operation *other) {
    auto later = dyn_cast<BandOp>(other);
    return band && later &&
           (band.getAxis() != later.getAxis() || band.getLanes() > 1);
  });
}

/// Makes `use` read a row-major copy of its tensor.
static void insertCopy(OpOperand &use) {
  OpBuilder builder(use.getOwner());
  use.set(outlineFusion(
              builder, use.getOwner()->getLoc(), use.get(),
              [](Value value) { return isSplat(value) ? Value() : value; })
              .getResult(0));
}

/// Replaces `root` and what joins it by a fusion.
static void fuse(Operation *root) {
  // cuBLAS reads dense memory.
  bool isMatmul = isa<MatmulOp>(root);
  for (OpOperand &operand : root->getOpOperands())
    if (isMatmul && isStridedArgument(operand.get()))
      insertCopy(operand);

  Group group(root);
  auto used = llvm::filter_to_vector(ValueRange(root->getResults()),
                                     [](Value v) { return !v.use_empty(); });
  OpBuilder builder(root);
  FusionOp fusion =
      outlineFusion(builder, root->getLoc(), used, [&](Value value) {
        bool inside = group.contains(value.getDefiningOp()) ||
                      (isSplat(value) && !isMatmul);
        return inside ? Value() : value;
      });
  for (auto [old, result] : llvm::zip_equal(used, fusion.getResults()))
    old.replaceAllUsesWith(result);
}

namespace {
struct FusePass : wf::impl::FusePassBase<FusePass> {
  void runOnOperation() override {
    if (failed(verifyGraph(getOperation())))
      return signalPassFailure();
    Block &body = getOperation().front();

    DenseSet<Value> written;
    for (OpOperand &result : body.back().getOpOperands()) {
      Value source = result.get();
      while (isAlias(source.getDefiningOp()))
        source = source.getDefiningOp()->getOperand(0);
      if (isa<BlockArgument>(source) || source.getDefiningOp<ConstantOp>() ||
          !written.insert(source).second)
        insertCopy(result);
    }

    // What a fusion has taken in is dead by the time the walk reaches it.
    for (Operation *op = body.back().getPrevNode(); op;) {
      if (!op->use_empty() && !isa<ConstantOp, FusionOp>(op) && !isAlias(op))
        fuse(op);
      Operation *done = std::exchange(op, op->getPrevNode());
      if (done->use_empty())
        done->erase();
    }
  }
};
} // namespace
