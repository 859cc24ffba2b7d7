//===- TakeReductions.cpp - Moves reductions into epilogues ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Contraction.h"
#include "Passes/Extender.h"
#include "Patch/PatchChain.h"
#include "Tuning/CostModel.h"

#include "warpfold/Dialect/MapBuilder.h"
#include "warpfold/Transforms/UnifyShapes.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::wf;

/// Returns the tensor whose pixels `fusion` could reduce as it computes them.
static Value findReducible(FusionOp fusion) {
  if (!fusion || fusion.getScheduleAttr())
    return {};
  if (std::optional<PatchChain> chain = PatchChain::get(fusion))
    return chain->last ? Value() : chain->getHidden();
  if (isProductFusion(fusion))
    return findContraction(fusion)->getResult(0);
  Operation *link = findLink(fusion);
  return isa_and_present<DepthwiseOp>(link) ? link->getResult(0) : Value();
}

static StringRef findReductionFault(FusionOp extended) {
  if (extended.getOps<DepthwiseOp>().empty())
    return findContractionFault(extended);
  return PatchChain::get(extended)
             ? ""
             : "a depthwise convolution reduces each image or the whole batch, "
               "with only maps between";
}

namespace {
/// A reduction in a later fusion, of a product's result or of maps of that.
struct Reader {
  static std::optional<Reader> match(Operation *op);

  Operation *op;
  FusionOp product = nullptr;
  /// What it reads from memory that is as large as its input.
  SetVector<Value> tensors = {};
  /// The axes of its input that are pixels, and any that are channels.
  SmallVector<int64_t> pixelAxes = {}, groupAxes = {};
};
} // namespace

/// Returns `value` and all that its fusion computes it from.
static SetVector<Value> listSteps(Value value) {
  SetVector<Value> steps;
  steps.insert(value);
  for (size_t i = 0; i < steps.size(); ++i)
    if (Operation *op = steps[i].getDefiningOp())
      steps.insert_range(op->getOperands());
  return steps;
}

/// Returns the axes of a sum, of moments, or of an average that covers them.
static SmallVector<int64_t> getSummedAxes(Operation *op) {
  auto reduce = dyn_cast<ReduceOp>(op);
  if (isa<MomentsOp>(op) || (reduce && reduce.getKind() == ReduceKind::Sum))
    return llvm::to_vector(cast<ReductionOpInterface>(op).getAxes());
  auto pool = dyn_cast<PoolOp>(op);
  if (!pool || pool.getKind() != PoolKind::Average || pool.getDivisor() ||
      llvm::any_of(
          pool.getWindow().getAxisWindows(), [&](const AxisWindow &along) {
            return along.size != getShape(pool.getInput())[along.axis] ||
                   along.adaptive || along.padBegin || along.padEnd ||
                   along.dilation != 1;
          }))
    return {};
  return llvm::to_vector(pool.getWindow().getAxes().asArrayRef());
}

std::optional<Reader> Reader::match(Operation *op) {
  SmallVector<int64_t> axes = getSummedAxes(op);
  if (axes.empty())
    return std::nullopt;
  Reader reader = {op};
  Value input = op->getOperand(0);
  // The product must be the last to give any of the inputs.
  Operation *last = nullptr;
  for (Value step : listSteps(input)) {
    if (Operation *inner = step.getDefiningOp()) {
      bool widens = isa<CastOp>(inner) && getElementTypeOrSelf(step).isF32();
      bool isMap = isElementwise(inner) || isa<BroadcastOp, ConstantOp>(inner);
      if (!widens && !isa<ReshapeOp>(inner) && !(isMap && isa<ReduceOp>(op)))
        return std::nullopt;
      continue;
    }
    Value outer = skipReshapes(getOuter(op->getParentOfType<FusionOp>(), step));
    if (countElements(step) == countElements(input))
      reader.tensors.insert(outer);
    Operation *producer = outer.getDefiningOp();
    if (producer && !isa<ConstantOp>(producer) &&
        (!last || last->isBeforeInBlock(producer)))
      last = producer;
  }
  reader.product = dyn_cast_if_present<FusionOp>(last);
  Value reducible = findReducible(reader.product);
  if (!reducible || !getAccumulatorType(getElementTypeOrSelf(input)).isF32() ||
      llvm::none_of(last->getResults(), [&](Value result) {
        return reader.tensors.contains(result);
      }))
    return std::nullopt;
  AffineExpr channels = getExtents(reducible).back();
  Extents extents = getExtents(op->getOperand(0));
  int64_t first = std::ssize(extents);
  while (first > 0 &&
         multiplyExtents(op->getContext(),
                         ArrayRef(extents).drop_front(first)) != channels)
    --first;
  for (int64_t axis : axes)
    (axis < first ? reader.pixelAxes : reader.groupAxes).push_back(axis);
  if (!llvm::is_contained(axes, first - 1) ||
      (!reader.groupAxes.empty() && !isa<MomentsOp>(op)))
    return std::nullopt;
  return reader;
}

/// Gives `draft`, a copy of `product`, a tensor that it may already have.
static Value bringIn(ImplicitLocOpBuilder &builder, FusionOp draft,
                     FusionOp product, Value outer, const Extents &extents) {
  auto result = dyn_cast<OpResult>(outer);
  if (result && result.getOwner() == product)
    return reshape(builder,
                   skipReshapes(draft.getYielded()[result.getResultNumber()]),
                   extents);
  for (Value argument : draft.getBody()->getArguments())
    if (skipReshapes(getOuter(draft, argument)) == outer &&
        (getExtents(argument) == extents ||
         llvm::none_of(
             argument.getUsers(),
             llvm::IsaPred<ContractionOpInterface, DepthwiseOp, MapOp>)))
      return reshape(builder, argument, extents);
  if (auto constant = outer.getDefiningOp<ConstantOp>();
      constant && draft->isBeforeInBlock(constant))
    constant->moveBefore(draft);
  return reshape(builder, addInput(draft, outer), extents);
}

/// Computes the reader's input in `draft`, with the shape of its results.
static Value copyInput(ImplicitLocOpBuilder &builder, FusionOp draft,
                       const Reader &reader) {
  IRMapping copies;
  auto scratch = cast<FusionOp>(OpBuilder(reader.op->getParentOp())
                                    .clone(*reader.op->getParentOp(), copies));
  ImplicitLocOpBuilder within(reader.op->getLoc(), &scratch.getBody()->back());
  Value input = copies.lookup(reader.op->getOperand(0));
  Extents extents = getExtents(skipReshapes(draft.getYielded().front()));
  if (countElements(input) == multiplyExtents(draft.getContext(), extents))
    input = hoistReshapes(reshape(within, input, extents));

  IRMapping mapping;
  std::function<Value(Value)> copy = [&](Value value) {
    if (Value outer = getOuter(scratch, skipReshapes(value)))
      mapping.map(value, bringIn(builder, draft, reader.product,
                                 skipReshapes(outer), getExtents(value)));
    if (!mapping.contains(value)) {
      llvm::for_each(value.getDefiningOp()->getOperands(), copy);
      builder.clone(*value.getDefiningOp(), mapping);
    }
    return mapping.lookup(value);
  };
  input = copy(input);
  scratch.erase();
  return input;
}

/// Returns a copy of the product's fusion that reduces each channel too.
static FusionOp addReductions(ArrayRef<Reader> readers) {
  FusionOp product = readers.front().product;
  auto draft = cast<FusionOp>(OpBuilder(product).clone(*product));
  MapBuilder builder(&draft.getBody()->back());
  SmallVector<Value> results(draft.getYielded());
  for (const Reader &reader : readers) {
    builder.setLoc(reader.op->getLoc());
    Value input = reshape(
        builder,
        builder.castTo(copyInput(builder, draft, reader), builder.getF32Type()),
        getExtents(reader.op->getOperand(0)));
    if (isa<MomentsOp>(reader.op))
      llvm::append_range(
          results,
          MomentsOp::create(builder, input, reader.pixelAxes).getResults());
    else
      results.push_back(
          ReduceOp::create(builder, ReduceKind::Sum, input, reader.pixelAxes));
  }
  FusionOp extended = prune(draft, results);
  draft.erase();
  return extended;
}

static double countAlong(Value tensor, ArrayRef<int64_t> axes) {
  double count = 1;
  for (int64_t axis : axes)
    count *= double(getShape(tensor)[axis]);
  return count;
}

/// Returns the moments of groups, from those of their channels.
static ValueRange joinChannels(const Reader &reader, ValueRange channels) {
  MapBuilder builder(reader.op->getParentOp());
  builder.setLoc(reader.op->getLoc());
  auto means = MomentsOp::create(builder, channels[0], reader.groupAxes);
  Value within =
      ReduceOp::create(builder, ReduceKind::Sum, channels[1], reader.groupAxes);
  Value variance =
      builder.map({within, means.getVariance()}, [&](ValueRange x) {
        Value share =
            builder.real(x[0], 1 / countAlong(channels[0], reader.groupAxes));
        return math::FmaOp::create(builder, x[0], share, x[1]);
      });
  FusionOp joined = outlineFusion(
      builder, builder.getLoc(), {means.getMean(), variance}, [&](Value value) {
        return llvm::is_contained(channels, value) ? value : Value();
      });
  for (Value dead : {variance, within, Value(means.getMean())})
    dead.getDefiningOp()->erase();
  return joined.getResults();
}

/// Has the reader's fusion take `reduced` in place of its own reduction.
static void useReduction(const Reader &reader, ValueRange reduced) {
  auto fusion = reader.op->getParentOfType<FusionOp>();
  if (!reader.groupAxes.empty())
    reduced = joinChannels(reader, reduced);
  MapBuilder builder(reader.op);
  for (auto [old, outer] : llvm::zip_equal(reader.op->getResults(), reduced)) {
    Value value = addInput(fusion, outer);
    if (isa<PoolOp>(reader.op))
      value = builder.map(value, [&](ValueRange x) {
        double count = countAlong(reader.op->getOperand(0), reader.pixelAxes);
        return arith::MulFOp::create(builder, x[0],
                                     builder.real(x[0], 1 / count));
      });
    old.replaceAllUsesWith(builder.castTo(value, getElementTypeOrSelf(old)));
  }
}

/// Returns what is left of a fusion that has given up reductions, if anything.
static FusionOp dropUnused(FusionOp fusion) {
  if (llvm::all_of(fusion.getYielded(), llvm::IsaPred<BlockArgument>)) {
    replaceFusion(fusion,
                  llvm::map_to_vector(fusion.getYielded(), [&](Value value) {
                    return getOuter(fusion, value);
                  }));
    return {};
  }
  FusionOp rest = prune(fusion, fusion.getYielded());
  replaceFusion(fusion, rest.getResults());
  return rest;
}

void Extender::takeReductions(FusionOp fusion) {
  if (hasOwnTiles(fusion))
    return;
  SmallVector<Reader> all;
  for (Operation &op : fusion.getBody()->without_terminator())
    if (std::optional<Reader> reader = Reader::match(&op))
      all.push_back(*reader);
  // Sums share one pass over their inputs, so it is saved only if all go.
  size_t numSums = llvm::range_size(fusion.getOps<ReduceOp>());
  auto sums = llvm::filter_to_vector(all, [&](const Reader &reader) {
    return isa<ReduceOp>(reader.op) && reader.product == all.front().product;
  });
  SmallVector<ArrayRef<Reader>> groups;
  for (const Reader &reader : all)
    if (!isa<ReduceOp>(reader.op))
      groups.emplace_back(reader);
  if (numSums && sums.size() == numSums)
    groups.emplace_back(sums);

  for (ArrayRef<Reader> readers : groups) {
    SetVector<Value> tensors;
    for (const Reader &reader : readers)
      tensors.insert_range(reader.tensors);
    double saved = readers.front().groupAxes.empty()
                       ? 0
                       : -Machine::get(fusion).weights.mergeLaunch;
    for (Value tensor : tensors)
      saved += estimatePass(tensor);
    FusionOp extended = addReductions(readers);
    ValueRange reduced = extended.getResults().drop_front(
        readers.front().product->getNumResults());
    if (!choose(readers.front().product, extended, saved,
                findReductionFault(extended), "the reduction after it"))
      continue;
    for (const Reader &reader : readers) {
      useReduction(reader, reduced.take_front(reader.op->getNumResults()));
      reduced = reduced.drop_front(reader.op->getNumResults());
    }
    if (FusionOp rest = dropUnused(fusion))
      takeReductions(rest);
    return;
  }
}
