//===- CommuteRowMoves.cpp - Moves permutations of rows to attention ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "LinearLayer.h"
#include "Utils.h"

#include "warpfold/Dialect/Chain.h"
#include "warpfold/Dialect/Graph.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::wf {
#define GEN_PASS_DEF_COMMUTEROWMOVESPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {
/// Ops that together permute whole rows. Nothing else reads what lies between
/// them.
struct RowMoves {
  Value input, result;
  /// Each comes after those that it reads.
  SmallVector<Operation *> ops;

  bool movesData() const {
    return llvm::any_of(ops, llvm::IsaPred<ConcatOp, TransposeOp>);
  }
  bool areOnlyReaders() const {
    return llvm::all_of(input.getUsers(), [&](Operation *user) {
      return llvm::is_contained(ops, user);
    });
  }
  void erase() {
    for (Operation *op : llvm::reverse(ops))
      op->erase();
  }
};
} // namespace

/// Matches a roll: the two parts of a tensor along one axis, swapped.
static std::optional<RowMoves> matchRoll(ConcatOp op) {
  std::optional<Roll> roll = Roll::get(op);
  if (!roll || roll->axis == getRank(op) - 1 ||
      !llvm::all_of(op.getInputs(), std::mem_fn(&Value::hasOneUse)))
    return std::nullopt;
  return RowMoves{roll->input,
                  op,
                  {op.getInputs()[0].getDefiningOp(),
                   op.getInputs()[1].getDefiningOp(), op}};
}

/// Matches one move that ends in `op`, which may be null. A cast counts as one,
/// since it may stand anywhere among them.
static std::optional<RowMoves> matchMove(Operation *op) {
  if (auto concat = dyn_cast_if_present<ConcatOp>(op))
    return matchRoll(concat);
  if (!isa_and_present<CastOp, ReshapeOp, TransposeOp>(op))
    return std::nullopt;
  Value input = op->getOperand(0), result = op->getResult(0);
  auto transpose = dyn_cast<TransposeOp>(op);
  if (getRank(input) == 0 || getRank(result) == 0 ||
      getShape(input).back() != getShape(result).back() ||
      (transpose && transpose.getPermutation().back() != getRank(input) - 1))
    return std::nullopt;
  return RowMoves{input, result, {op}};
}

/// Returns the moves whose only purpose is to give `result` to its one user.
static RowMoves findMovesBefore(Value result) {
  RowMoves all{result, result, {}};
  for (bool isPrivate = result.hasOneUse(); isPrivate;) {
    std::optional<RowMoves> move = matchMove(all.input.getDefiningOp());
    if (!move)
      break;
    all.input = move->input;
    all.ops.insert(all.ops.begin(), move->ops.begin(), move->ops.end());
    isPrivate = move->areOnlyReaders();
  }
  return all;
}

/// Returns the moves that are the only readers of `input`, up to any cast.
static RowMoves findMovesAfter(Value input) {
  RowMoves all{input, input, {}};
  while (!all.result.use_empty()) {
    Operation *last = *all.result.user_begin();
    if (isa<SliceOp>(last) && last->hasOneUse())
      last = *last->user_begin();
    std::optional<RowMoves> move = matchMove(last);
    if (!move || isa<CastOp>(last) || move->input != all.result ||
        !move->areOnlyReaders())
      break;
    all.result = move->result;
    llvm::append_range(all.ops, move->ops);
  }
  return all;
}

/// Returns the type of `rows`, but with rows like those of `other`.
static RankedTensorType withRowsOf(Value rows, Value other) {
  Extents extents = getExtents(rows);
  extents.back() = getExtents(other).back();
  return getTensorType(extents, getElementTypeOrSelf(other));
}

/// Permutes other rows as `moves` do. It leaves out their casts.
static Value replay(ImplicitLocOpBuilder &builder, const RowMoves &moves,
                    Value rows) {
  IRMapping mapping;
  mapping.map(moves.input, reshape(builder, rows,
                                   getExtents(withRowsOf(moves.input, rows))));
  for (Operation *op : moves.ops) {
    Value result = op->getResult(0);
    if (isa<CastOp>(op))
      mapping.map(result, mapping.lookup(op->getOperand(0)));
    else
      builder.clone(*op, mapping)
          ->getResult(0)
          .setType(withRowsOf(result, rows));
  }
  return mapping.lookup(moves.result);
}

static void sinkMoves(LinearLayer &layer) {
  RowMoves moves = findMovesBefore(layer.getInput());
  if (!moves.movesData())
    return;
  Value old = layer.getResult();
  ImplicitLocOpBuilder builder(old.getLoc(), old.getDefiningOp());
  Value input = moves.input;
  for (Operation *op : moves.ops)
    if (auto cast = dyn_cast<CastOp>(op))
      input = CastOp::create(builder, input, cast.getType().getElementType());
  Value result = replay(builder, moves,
                        layer.apply(builder, input, layer.getParameters()));
  old.replaceAllUsesWith(reshape(builder, result, getExtents(old)));
  layer.erase();
  moves.erase();
}

static void hoistMoves(LinearLayer &layer) {
  RowMoves moves = findMovesAfter(layer.getResult());
  if (!moves.movesData())
    return;
  Value old = moves.result;
  ImplicitLocOpBuilder builder(old.getLoc(), old.getDefiningOp());
  Value result = layer.apply(builder, replay(builder, moves, layer.getInput()),
                             layer.getParameters());
  old.replaceAllUsesWith(reshape(builder, result, getExtents(old)));
  moves.erase();
  layer.erase();
}

static bool comesFromBatchedProduct(Value tensor) {
  while (
      isa_and_present<CastOp, ReshapeOp, TransposeOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return isBatchedProduct(tensor.getDefiningOp());
}

namespace {
struct CommuteRowMovesPass
    : wf::impl::CommuteRowMovesPassBase<CommuteRowMovesPass> {
  void runOnOperation() override {
    for (MatmulOp op : llvm::to_vector(getOperation().getOps<MatmulOp>())) {
      std::optional<LinearLayer> layer = LinearLayer::match(op);
      if (!layer)
        continue;
      bool follows = comesFromBatchedProduct(layer->getInput());
      bool precedes = feedsBatchedProducts(layer->getResult());
      // Between two such products, the moves already touch one.
      if (precedes && !follows)
        sinkMoves(*layer);
      else if (follows && !precedes)
        hoistMoves(*layer);
    }
  }
};
} // namespace
