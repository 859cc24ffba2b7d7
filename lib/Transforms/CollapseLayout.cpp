//===- CollapseLayout.cpp - Gives each kernel the fewest axes -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "AxisGroups.h"
#include "Utils.h"

#include "warpfold/Dialect/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::wf {
#define GEN_PASS_DEF_COLLAPSELAYOUTPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

// The ops to collapse are first fenced in by reshapes, whose two sides change
// independently. Those that turn out to do nothing are removed afterwards.

/// Returns the type that `use` has once it is padded to the rank of its user.
static Type getAlignedType(OpOperand &use) {
  Operation *user = use.getOwner();
  Extents extents = getExtents(use.get());
  if (std::optional<OpAxes> axes = describeAxes(user); axes && axes->broadcasts)
    extents.insert(extents.begin(),
                   getRank(user->getResult(0)) - extents.size(),
                   getAffineConstantExpr(1, user->getContext()));
  return getTensorType(extents, getElementTypeOrSelf(use.get()));
}

static Operation *fenceOperand(OpOperand &use) {
  OpBuilder builder(use.getOwner());
  auto fence = ReshapeOp::create(builder, use.getOwner()->getLoc(),
                                 getAlignedType(use), use.get());
  use.set(fence);
  return fence;
}

static SmallVector<Operation *> fenceResults(Operation *op) {
  OpBuilder builder(op->getContext());
  builder.setInsertionPointAfter(op);
  return llvm::map_to_vector(op->getResults(), [&](Value result) {
    Operation *fence =
        ReshapeOp::create(builder, op->getLoc(), result.getType(), result);
    result.replaceAllUsesExcept(fence->getResult(0), fence);
    return fence;
  });
}

static void eraseIfIdle(Operation *op) {
  auto transpose = dyn_cast<TransposeOp>(op);
  if (transpose ? isIdentityPermutation(transpose.getPermutation())
                : isa<BroadcastOp, ReshapeOp>(op) &&
                      op->getOperand(0).getType() == op->getResult(0).getType())
    op->replaceAllUsesWith(op->getOperands());
  else if (!isa<ReshapeOp>(op) || !op->use_empty())
    return;
  op->erase();
}

static Type collapseType(Type type, const AxisMap &map) {
  MLIRContext *context = type.getContext();
  Extents extents;
  for (auto [extent, axis] : llvm::zip_equal(getExtents(type), map)) {
    if (axis == std::ssize(extents))
      extents.push_back(extent);
    else if (axis != kDroppedAxis)
      extents.back() = multiplyExtents(context, {extents.back(), extent});
  }
  return getTensorType(extents, getElementTypeOrSelf(type));
}

static void collapseFenced(ArrayRef<Operation *> ops) {
  AxisGroups groups(ops);
  DenseMap<Value, AxisMap> maps;
  for (Value value : groups.getValues())
    value.setType(
        collapseType(value.getType(), maps[value] = groups.getMap(value)));
  for (Operation *op : ops)
    if (auto described = dyn_cast<TensorOpInterface>(op))
      described.renumberAxes(llvm::map_to_vector(
          OpAxes(op).values, [&](Value value) { return maps.at(value); }));
}

static void collapseAlone(Operation *op) {
  SmallVector<Operation *> changed = fenceResults(op);
  for (OpOperand &operand : op->getOpOperands())
    changed.push_back(fenceOperand(operand));
  collapseFenced(op);
  changed.push_back(op);
  llvm::for_each(changed, eraseIfIdle);
}

//===----------------------------------------------------------------------===//
// Fusions
//===----------------------------------------------------------------------===//

/// Yields what the last reshapes read, if that has one shape.
static void skipLastReshapes(FusionOp fusion) {
  SmallVector<Value> sources;
  for (Value yielded : fusion.getYielded()) {
    auto reshape = yielded.getDefiningOp<ReshapeOp>();
    if (!reshape)
      return;
    sources.push_back(reshape.getInput());
    if (getExtents(sources.back()) != getExtents(sources.front()))
      return;
  }
  fusion.getBody()->back().setOperands(sources);
}

/// Fences each use of an argument or a constant by itself, so that ops which
/// only share an operand do not constrain each other. Returns the other ops.
static SmallVector<Operation *> fenceBody(Block &body) {
  SmallVector<Operation *> ops;
  for (Operation &op : body) {
    if (isa<ConstantOp>(op))
      continue;
    if (auto reshape = dyn_cast<ReshapeOp>(op)) {
      if (auto producer = reshape.getInput().getDefiningOp<ReshapeOp>())
        op.setOperand(0, producer.getInput());
      // Between two ops, axes pass through a reshape that keeps them.
      Operation *source = reshape.getInput().getDefiningOp();
      if (source && !isa<ConstantOp>(source) && !op.use_empty() &&
          keepsAxes(reshape))
        ops.push_back(&op);
      continue;
    }
    ops.push_back(&op);
    for (OpOperand &use : op.getOpOperands())
      if (isa<BlockArgument>(use.get()) ||
          use.get().getDefiningOp<ConstantOp>())
        fenceOperand(use);
  }
  return ops;
}

/// Turns reshapes of arguments into reshapes of operands, and those of
/// constants into constants. Each distinct view is made once.
static void hoistReshapes(FusionOp fusion) {
  Block &body = *fusion.getBody();
  DenseMap<std::pair<Value, Type>, Value> views;
  SmallVector<Value> inputs(fusion.getInputs());
  for (auto op : llvm::make_early_inc_range(body.getOps<ReshapeOp>())) {
    auto argument = dyn_cast<BlockArgument>(op.getInput());
    auto constant = op.getInput().getDefiningOp<ConstantOp>();
    if (!argument && !constant)
      continue;
    auto [view, isNew] = views.try_emplace({op.getInput(), op.getType()}, op);
    if (isNew && constant) {
      OpBuilder builder(op);
      view->second = ConstantOp::create(
          builder, constant.getLoc(),
          reshapeElements(constant.getValue(), op.getType()));
    } else if (isNew) {
      Value input = inputs[argument.getArgNumber()];
      if (getArgumentStrides(input))
        continue;
      ImplicitLocOpBuilder builder(op.getLoc(), fusion);
      inputs.push_back(reshape(builder, input, getExtents(op.getType())));
      view->second = body.addArgument(op.getType(), argument.getLoc());
    }
    op.replaceAllUsesWith(view->second);
    op.erase();
    if (constant && constant->use_empty())
      constant.erase();
  }

  fusion.getInputsMutable().clear();
  for (auto [input, argument] : llvm::zip_equal(inputs, body.getArguments()))
    if (!argument.use_empty())
      fusion.getInputsMutable().append(input);
  body.eraseArguments([](BlockArgument arg) { return arg.use_empty(); });
}

static void collapseFusion(FusionOp fusion) {
  Block &body = *fusion.getBody();
  if (fusion.getScheduleAttr() || !body.getOps<BandOp>().empty() ||
      llvm::any_of(llvm::make_pointer_range(body), usesTensorCores))
    return;
  SmallVector<Operation *> fences = fenceResults(fusion);
  skipLastReshapes(fusion);
  collapseFenced(fenceBody(body));

  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isa<ReshapeOp>(op) && op.use_empty())
      op.erase();
  hoistReshapes(fusion);
  for (Operation &op : llvm::make_early_inc_range(body))
    eraseIfIdle(&op);

  for (auto [result, yielded] :
       llvm::zip_equal(fusion.getResults(), fusion.getYielded()))
    result.setType(yielded.getType());
  llvm::for_each(fences, eraseIfIdle);
}

namespace {
struct CollapseLayoutPass
    : wf::impl::CollapseLayoutPassBase<CollapseLayoutPass> {
  void runOnOperation() override {
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps())) {
      if (auto fusion = dyn_cast<FusionOp>(op))
        collapseFusion(fusion);
      else if (!isa<ConstantOp, ReshapeOp>(op) && describeAxes(&op))
        collapseAlone(&op);
    }
  }
};
} // namespace
