//===- CheckOverflow.cpp - Testing f16 tensors as they are made -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A test becomes a result of the kernel that makes the tensor. Only a result is
// sure to be stored for just those elements that exist.

#include "warpfold/Codegen/Passes.h"

#include "Chain/Ranking.h"
#include "Patch/PatchChain.h"
#include "Schedules/Schedules.h"
#include "warpfold/Dialect/Chain.h"
#include "warpfold/Dialect/Graph.h"
#include "warpfold/Dialect/MapBuilder.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::wf {
#define GEN_PASS_DEF_CHECKOVERFLOWPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

using Path = SmallVector<OpOperand *>;

static bool mayOverflow(Operation *op) {
  if (!getElementTypeOrSelf(op->getResult(0)).isF16() ||
      isEmpty(op->getResult(0)))
    return false;
  return isProduct(op) ||
         (isa<CastOp>(op) && getElementTypeOrSelf(op->getOperand(0)).isF32());
}

/// Says whether `tensor` follows from an `f32` that reaches its fusion at run
/// time, and so may be infinite with no fault of a rounding.
static bool readsWideData(Value tensor, FusionOp fusion) {
  SetVector<Value> sources;
  sources.insert(tensor);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!getElementTypeOrSelf(sources[i]).isF32())
      continue;
    if (Operation *op = sources[i].getDefiningOp())
      sources.insert_range(op->getOperands());
    else if (!skipReshapes(fusion.getOperand(
                               cast<BlockArgument>(sources[i]).getArgNumber()))
                  .getDefiningOp<ConstantOp>())
      return true;
  }
  return false;
}

/// Returns a tensor that is infinite wherever `op` overflows.
static Value findOverflows(MapBuilder &b, Operation *op) {
  auto cast = dyn_cast<CastOp>(op);
  if (!cast || !readsWideData(cast.getInput(), op->getParentOfType<FusionOp>()))
    return op->getResult(0);
  return b.map({cast, cast.getInput()}, [&](ValueRange x) {
    Value wasFinite = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT,
                                            math::AbsFOp::create(b, x[1]),
                                            b.real(x[1], INFINITY));
    return arith::SelectOp::create(b, wasFinite, x[0], b.real(x[0], 0));
  });
}

/// Finds uses that take every element of `tensor` to a result of its fusion, or
/// to the image of its product.
static bool findPath(Value tensor, Path &path, DenseSet<Value> &visited) {
  if (!visited.insert(tensor).second)
    return false;
  for (OpOperand &use : tensor.getUses()) {
    Operation *user = use.getOwner();
    if (isa<YieldOp>(user) ||
        (usesTensorCores(user) && use.getOperandNumber() == 0))
      return true;
    if (!isElementwise(user) && !user->hasTrait<ReadsAll>())
      continue;
    path.push_back(&use);
    if (findPath(user->getResult(0), path, visited))
      return true;
    path.pop_back();
  }
  return false;
}

/// Moves `tensor` as the op of `use` moves that operand, with zeros around it.
static Value follow(MapBuilder &b, OpOperand &use, Value tensor) {
  Operation *op = use.getOwner();
  Type f16 = b.getF16Type(), type = withElements(op->getResult(0), f16);
  if (isElementwise(op))
    return type == tensor.getType() ? tensor
                                    : BroadcastOp::create(b, type, tensor);
  auto operands =
      llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &each) {
        return &each == &use ? tensor : b.zeros(withElements(each.get(), f16));
      });
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  if (auto pad = dyn_cast<PadOp>(copy))
    pad.removeValueAttr();
  return copy->getResult(0);
}

static void returnCheck(Value tensor, Location origin) {
  auto graph = tensor.getParentRegion()->getParentOfType<func::FuncOp>();
  auto name = origin->findInstanceOf<NameLoc>();
  std::string place = name ? " at '" + name.getName().str() + "'" : "";
  Builder builder(graph);
  NamedAttribute message(
      kCheckAttr,
      builder.getStringAttr("a value overflows f16" + place +
                            "; use bf16, or keep that node in f32"));
  Operation &end = graph.front().back();
  end.insertOperands(end.getNumOperands(), tensor);
  (void)graph.insertResult(graph.getNumResults(), tensor.getType(),
                           builder.getDictionaryAttr(message));
}

/// Tests `op` in a kernel of its own, which reads it if it is a result of its
/// fusion and otherwise computes it again. That kernel has no schedule yet.
static Value testApart(FusionOp fusion, Operation *op) {
  MapBuilder inside(&fusion.getBody()->back());
  Value tested = findOverflows(inside, op);
  OpBuilder builder(fusion->getNextNode());
  FusionOp own =
      outlineFusion(builder, op->getLoc(), tested, [&](Value value) -> Value {
        if (auto argument = dyn_cast<BlockArgument>(value))
          return fusion.getOperand(argument.getArgNumber());
        for (auto [yielded, result] :
             llvm::zip_equal(fusion.getYielded(), fusion.getResults()))
          if (yielded == value)
            return result;
        return {};
      });
  if (tested.use_empty())
    tested.getDefiningOp()->erase();
  return own.getResult(0);
}

/// Makes `tensors`, which have the shape of its results, further ones.
static ValueRange appendResults(FusionOp fusion, ValueRange tensors) {
  Operation &end = fusion.getBody()->back();
  end.insertOperands(end.getNumOperands(), tensors);
  OpBuilder builder(fusion);
  auto extended =
      FusionOp::create(builder, fusion.getLoc(), end.getOperandTypes(),
                       fusion.getOperands(), fusion.getProperties());
  extended.getRegion().takeBody(fusion.getRegion());
  fusion.replaceAllUsesWith(extended.getResults().drop_back(tensors.size()));
  fusion.erase();
  return extended.getResults().take_back(tensors.size());
}

/// A test takes registers, and makes a chain pack its factor early.
static void refitSchedule(FusionOp chain) {
  FailureOr<FusionAnalysis> analysis = FusionAnalysis::create(chain);
  auto given =
      dyn_cast_if_present<ScheduleAttrInterface>(chain.getScheduleAttr());
  if (failed(analysis) || !given || given.findFault(*analysis).empty())
    return;
  if (auto ranking = rankChains(*analysis, /*isExhaustive=*/false);
      !ranking.empty())
    chain.setScheduleAttr(ranking.front().first);
}

static void check(FusionOp fusion) {
  // In a graph that is checked, a chain gives means of its last factor's rows.
  std::optional<Chain> chain = Chain::get(fusion);
  if (chain && chain->softmax)
    return;
  auto ops = llvm::filter_to_vector(
      llvm::make_pointer_range(fusion.getBody()->without_terminator()),
      mayOverflow);
  // A check for each op, or null where the fusion will give it.
  SmallVector<Value> checks, inner;
  std::optional<PatchChain> patches = PatchChain::get(fusion);
  for (Operation *op : ops) {
    Path path;
    DenseSet<Value> visited;
    // Each stage of a chain has results of its own.
    if (chain && op == chain->convolution) {
      inner.push_back(chain->headInput);
      checks.emplace_back();
      continue;
    }
    bool isStaged = chain ? chain->storable.contains(op->getResult(0))
                          : patches && patches->getStage(op->getResult(0)) !=
                                           PatchChain::Stage::None;
    if (!isStaged && (chain || isPlainMatmul(op) ||
                      !findPath(op->getResult(0), path, visited))) {
      checks.push_back(testApart(fusion, op));
      continue;
    }
    MapBuilder inside(&fusion.getBody()->back());
    Value tested = findOverflows(inside, op);
    for (OpOperand *use : path)
      tested = follow(inside, *use, tested);
    inner.push_back(tested);
    checks.emplace_back();
  }
  ValueRange added =
      inner.empty() ? ValueRange() : appendResults(fusion, inner);
  auto next = added.begin();
  for (auto [op, tensor] : llvm::zip_equal(ops, checks))
    returnCheck(tensor ? tensor : *next++, op->getLoc());
  if (chain && !added.empty())
    refitSchedule(added.front().getDefiningOp<FusionOp>());
}

namespace {
struct CheckOverflowPass : wf::impl::CheckOverflowPassBase<CheckOverflowPass> {
  void runOnOperation() override {
    func::FuncOp graph = getOperation();
    if (!graph->removeAttr(kCheckOverflowAttr))
      return;
    llvm::for_each(llvm::to_vector(graph.getOps<FusionOp>()), check);
    if (llvm::all_of(graph.getOps<FusionOp>(),
                     std::mem_fn(&FusionOp::getScheduleAttr)))
      return;
    OpPassManager scheduling(graph->getName());
    scheduling.addPass(createChooseSchedulesPass());
    if (failed(runPipeline(scheduling, graph)))
      signalPassFailure();
  }
};
} // namespace
