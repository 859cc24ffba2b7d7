//===- CheckOverflow.cpp - Testing f16 tensors as they are made -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A test becomes a result of the kernel that makes the tensor. Only a result is
// sure to be stored for just those elements that exist.

#include "warpfold/Transforms/Passes.h"

#include "FusionGroup.h"
#include "Utils.h"

#include "warpfold/Dialect/Graph.h"
#include "warpfold/Dialect/MapBuilder.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::wf {
#define GEN_PASS_DEF_CHECKOVERFLOWPASS
#include "warpfold/Transforms/Passes.h.inc"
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

/// Gives true for each element of `tensor` that has overflowed.
static Value findOverflows(MapBuilder &b, Value tensor) {
  auto isInfinite = [&](Value x) {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ,
                                 math::AbsFOp::create(b, x),
                                 b.real(x, INFINITY));
  };
  auto cast = tensor.getDefiningOp<CastOp>();
  if (!cast)
    return b.map(
        tensor, [&](ValueRange x) { return isInfinite(x[0]); }, b.getI1Type());
  return b.map(
      cast.getInput(),
      [&](ValueRange x) {
        constexpr double kLeastThatOverflows = 65520;
        Value size = math::AbsFOp::create(b, x[0]);
        Value isLarge =
            arith::CmpFOp::create(b, arith::CmpFPredicate::OGE, size,
                                  b.real(size, kLeastThatOverflows));
        Value isFinite = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT,
                                               size, b.real(size, INFINITY));
        return arith::AndIOp::create(b, isLarge, isFinite);
      },
      b.getI1Type());
}

/// Finds uses that take every element of `tensor` to a result of its fusion.
static bool findPath(Value tensor, Path &path, DenseSet<Value> &visited) {
  if (!visited.insert(tensor).second)
    return false;
  for (OpOperand &use : tensor.getUses()) {
    Operation *user = use.getOwner();
    if (isa<YieldOp>(user))
      return true;
    if (!isa<CastOp, MapOp>(user) &&
        (!movesElements(user) || isa<SliceOp>(user)))
      continue;
    path.push_back(&use);
    if (findPath(user->getResult(0), path, visited))
      return true;
    path.pop_back();
  }
  return false;
}

/// Moves `flags` as the op of `use` moves that operand.
static Value follow(MapBuilder &b, OpOperand &use, Value flags) {
  Operation *op = use.getOwner();
  Type type = withElements(op->getResult(0), b.getI1Type());
  if (isa<CastOp, MapOp>(op))
    return type == flags.getType() ? flags
                                   : BroadcastOp::create(b, type, flags);
  auto operands =
      llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &each) -> Value {
        if (&each == &use)
          return flags;
        Value no = ConstantOp::create(
            b, DenseElementsAttr::get(RankedTensorType::get({}, b.getI1Type()),
                                      false));
        return BroadcastOp::create(b, withElements(each.get(), b.getI1Type()),
                                   no);
      });
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  if (auto pad = dyn_cast<PadOp>(copy))
    pad.removeValueAttr();
  return copy->getResult(0);
}

static Value negate(MapBuilder &b, ValueRange flags) {
  return b.map(flags, [&](ValueRange x) {
    Value any = x.front();
    for (Value flag : x.drop_front())
      any = arith::OrIOp::create(b, any, flag);
    return arith::XOrIOp::create(b, any, b.integer(any.getType(), 1));
  });
}

namespace {
class OverflowChecker {
public:
  explicit OverflowChecker(func::FuncOp graph) : graph(graph) {}

  void check(FusionOp fusion);

private:
  void checkApart(FusionOp fusion, Value tensor, Location origin);
  void addCheck(Value holds, ArrayRef<Location> origins);

  func::FuncOp graph;
};
} // namespace

void OverflowChecker::addCheck(Value holds, ArrayRef<Location> origins) {
  SetVector<StringRef> names;
  for (Location origin : origins)
    if (auto name = origin->findInstanceOf<NameLoc>())
      names.insert(name.getName());
  std::string place =
      names.empty() ? "" : " at '" + llvm::join(names, "' or '") + "'";
  Builder builder(graph);
  NamedAttribute message(
      kCheckAttr,
      builder.getStringAttr("a value overflows f16" + place +
                            "; use bf16, or keep that node in f32"));
  Operation &end = graph.front().back();
  end.insertOperands(end.getNumOperands(), holds);
  (void)graph.insertResult(graph.getNumResults(), holds.getType(),
                           builder.getDictionaryAttr(message));
}

/// Tests a tensor of `fusion` in a kernel of its own, which reads it if it is a
/// result and otherwise computes it again.
void OverflowChecker::checkApart(FusionOp fusion, Value tensor,
                                 Location origin) {
  MapBuilder inside(&fusion.getBody()->back());
  inside.setLoc(origin);
  Value flags = findOverflows(inside, tensor);
  Value holds = negate(inside, flags);
  OpBuilder builder(fusion->getNextNode());
  FusionOp own =
      outlineFusion(builder, origin, holds, [&](Value value) -> Value {
        if (auto argument = dyn_cast<BlockArgument>(value))
          return fusion.getOperand(argument.getArgNumber());
        for (auto [yielded, result] :
             llvm::zip_equal(fusion.getYielded(), fusion.getResults()))
          if (yielded == value)
            return result;
        return {};
      });
  holds.getDefiningOp()->erase();
  flags.getDefiningOp()->erase();
  addCheck(own.getResult(0), origin);
}

void OverflowChecker::check(FusionOp fusion) {
  Block &body = *fusion.getBody();
  SmallVector<std::pair<Value, Path>> tested;
  SmallVector<Location> origins;
  for (Operation *op : llvm::filter_to_vector(
           llvm::make_pointer_range(body.without_terminator()), mayOverflow)) {
    Path path;
    DenseSet<Value> visited;
    if (isa<MatmulOp>(op) || !findPath(op->getResult(0), path, visited)) {
      checkApart(fusion, op->getResult(0), op->getLoc());
      continue;
    }
    tested.emplace_back(op->getResult(0), path);
    origins.push_back(op->getLoc());
  }
  if (tested.empty())
    return;

  MapBuilder inside(&body.back());
  SmallVector<Value> flags;
  for (auto &[tensor, path] : tested) {
    Value own = findOverflows(inside, tensor);
    for (OpOperand *use : path)
      own = follow(inside, *use, own);
    flags.push_back(own);
  }
  Value holds = negate(inside, flags);
  body.back().insertOperands(body.back().getNumOperands(), holds);

  OpBuilder builder(fusion);
  auto extended =
      FusionOp::create(builder, fusion.getLoc(), body.back().getOperandTypes(),
                       fusion.getOperands(), fusion.getProperties());
  extended.getRegion().takeBody(fusion.getRegion());
  fusion.replaceAllUsesWith(extended.getResults().drop_back());
  fusion.erase();
  unifyShapes(extended);
  addCheck(extended.getResults().back(), origins);
}

namespace {
struct CheckOverflowPass : wf::impl::CheckOverflowPassBase<CheckOverflowPass> {
  void runOnOperation() override {
    func::FuncOp graph = getOperation();
    if (!graph->removeAttr(kCheckOverflowAttr))
      return;
    for (FusionOp fusion : llvm::to_vector(graph.getOps<FusionOp>()))
      OverflowChecker(graph).check(fusion);
  }
};
} // namespace
