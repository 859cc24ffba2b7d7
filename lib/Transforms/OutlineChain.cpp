//===- OutlineChain.cpp - Makes a fusion of a chain -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ChainMatch.h"
#include "FusionGroup.h"
#include "Utils.h"
#include "warpfold/Dialect/MapBuilder.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::wf;

static bool isHalf(Type type) { return isa<Float16Type, BFloat16Type>(type); }

/// Returns the axis of `operand` that ends in the `width` consecutive elements
/// which `axis` of its view ends in.
static std::optional<int64_t> traceAxis(Value view, Value operand, int64_t axis,
                                        int64_t width) {
  Operation *op = view.getDefiningOp();
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return transpose.getPermutation()[axis];
  Extents from = getExtents(operand), to = getExtents(view);
  if (isa<ReshapeOp>(op)) {
    auto countInner = [&](ArrayRef<AffineExpr> extents, int64_t outer) {
      return multiplyExtents(op->getContext(), extents.drop_front(outer + 1));
    };
    for (int64_t each : llvm::reverse(llvm::seq(std::ssize(from))))
      if (countInner(from, each) == countInner(to, axis) &&
          from[each].isMultipleOf(width))
        return each;
    return std::nullopt;
  }
  int64_t source = axis + std::ssize(from) - std::ssize(to);
  auto slice = dyn_cast<SliceOp>(op);
  std::optional<Roll> roll = Roll::get(op);
  if (source < 0 || (roll && roll->axis == axis) ||
      (slice ? slice.getSteps()[axis] != 1 : from[source] != to[axis]))
    return std::nullopt;
  return source;
}

/// Says whether `tensor` has more elements than a kernel must load to compute
/// it.
static bool isSpread(Value tensor, unsigned reach = 8) {
  Operation *op = tensor.getDefiningOp();
  if (isSplat(tensor) || isa_and_present<BroadcastOp, IotaOp>(op))
    return true;
  return reach != 0 && (isElementwise(op) || isa_and_present<ReshapeOp>(op)) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return (isElementwise(op) &&
                   getExtents(operand) != getExtents(tensor)) ||
                  isSpread(operand, reach - 1);
         });
}

namespace {
/// Builds the chain at the end of the graph, and then outlines it.
class Outliner : public MapBuilder {
public:
  explicit Outliner(const ChainMatch &match);
  LogicalResult run();

private:
  Value copyView(Value view, Value operand);
  Value copySpread(Value tensor);
  Value flatten(Value tensor, ArrayRef<AffineExpr> extents);
  Value copyFactor(Value factor, bool isTransposed,
                   ArrayRef<AffineExpr> product, double *scale);
  Value addBias(MatmulOp op, Value product);
  Value copyFirst(MatmulOp op);
  Value copySecond(MatmulOp op);
  Value copyWidened(MapOp op, ValueRange inputs);
  Value copyScores(Operation *op);
  /// Returns the copy of `tensor`, with the elements that it had.
  Value getRounded(Value tensor) {
    return castTo(copies.lookup(tensor), getElementTypeOrSelf(tensor));
  }
  Value copyMap(Operation *op, Value operand, Value copy,
                function_ref<Value(Value)> copyOther);
  void addResult(Value original);
  void addTotal(ReduceOp op);
  bool dependsOnChain(ValueRange tensors, Operation *first) const;

  const ChainMatch &match;
  /// The ops after this one are new.
  Operation *last;
  /// Scores in the chain's shape, and wider if they were 16-bit floats.
  DenseMap<Value, Value> copies;
  SmallVector<Value> originals, results;
};
} // namespace

Outliner::Outliner(const ChainMatch &match)
    : MapBuilder(match.scores.front()->getBlock()->getTerminator()),
      match(match), last(getInsertionPoint()->getPrevNode()) {}

/// `operand` may have narrower elements than `view`.
Value Outliner::copyView(Value view, Value operand) {
  Operation *op = view.getDefiningOp();
  IRMapping operands;
  for (Value each : op->getOperands())
    operands.map(each, isa<ConcatOp>(op) ? copyView(each, operand) : operand);
  Value copy = clone(*op, operands)->getResult(0);
  copy.setType(withElements(view, getElementTypeOrSelf(operand)));
  return copy;
}

/// Takes in what spreads a mask or a bias, so that only its source is loaded.
Value Outliner::copySpread(Value tensor) {
  if (!isSpread(tensor))
    return tensor;
  Operation *op = tensor.getDefiningOp();
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand, copySpread(operand));
  return clone(*op, operands)->getResult(0);
}

/// Broadcasts `tensor` to `extents`, and gives it one batch axis.
Value Outliner::flatten(Value tensor, ArrayRef<AffineExpr> extents) {
  Type type = getTensorType(extents, getElementTypeOrSelf(tensor));
  if (tensor.getType() != type)
    tensor = BroadcastOp::create(*this, type, tensor);
  // The rows of a layer run on from each matrix into the next.
  size_t batch = match.hasLayers ? 0 : extents.size() - 2;
  return reshape(
      *this, tensor,
      {multiplyExtents(getContext(), extents.take_front(batch)),
       multiplyExtents(getContext(), extents.drop_back().drop_front(batch)),
       extents.back()});
}

/// Copies the views that lead to a factor, from the earliest tensor in which
/// its rows are contiguous. With `scale`, it also passes constant multipliers.
Value Outliner::copyFactor(Value factor, bool isTransposed,
                           ArrayRef<AffineExpr> product, double *scale) {
  int64_t rank = getRank(factor);
  std::optional<int64_t> axis = rank - 1 - int64_t(isTransposed);
  int64_t width = getShape(factor)[*axis];
  SmallVector<Value> way = {factor};
  std::optional<size_t> contiguous;
  // A rounding is left out only if a tensor before it has its type already.
  Type rounded;
  while (axis) {
    Value tensor = way.back();
    Type element = getElementTypeOrSelf(tensor);
    if (*axis == getRank(tensor) - 1 && (!rounded || element == rounded))
      contiguous = way.size();
    Operation *op = tensor.getDefiningOp();
    Type from = isa_and_present<CastOp>(op)
                    ? getElementTypeOrSelf(op->getOperand(0))
                    : Type();
    bool widens = from && element.isF32() && (isHalf(from) || from.isF32());
    bool rounds = from && !rounded && isHalf(element) && from.isF32();
    if (rounds)
      rounded = element;
    Value operand = getRearranged(tensor);
    if (widens || rounds || (scale && getScale(op)) ||
        isa_and_present<BroadcastOp, SliceOp>(op))
      operand = op->getOperand(0);
    if (!operand)
      break;
    axis = traceAxis(tensor, operand, *axis, width);
    way.push_back(operand);
  }
  way.resize(contiguous.value_or(1));

  Value copied = way.pop_back_val();
  for (Value view : llvm::reverse(way)) {
    if (std::optional<double> own = getScale(view.getDefiningOp()))
      *scale *= *own;
    else if (!view.getDefiningOp<CastOp>())
      copied = copyView(view, copied);
  }
  if (isTransposed) {
    // If no tensor has its rows contiguous, another kernel makes one.
    InsertionGuard guard(*this);
    if (!contiguous)
      setInsertionPointAfterValue(copied);
    auto order = llvm::to_vector(llvm::seq(rank));
    std::swap(order[rank - 2], order[rank - 1]);
    copied = TransposeOp::create(*this, copied, order);
    if (!contiguous && last == factor.getDefiningOp())
      last = copied.getDefiningOp();
  }
  Extents extents(match.hasLayers && rank == 2 ? ArrayRef<AffineExpr>()
                                               : product.drop_back(2));
  llvm::append_range(extents, ArrayRef(getExtents(copied)).take_back(2));
  return widen(flatten(copied, extents));
}

Value Outliner::addBias(MatmulOp op, Value product) {
  if (!op.getAddend())
    return product;
  return map(
      {product, widen(flatten(copySpread(op.getAddend()), getExtents(op)))},
      [&](ValueRange x) { return arith::AddFOp::create(*this, x[0], x[1]); });
}

Value Outliner::copyFirst(MatmulOp op) {
  double scale = op.getAlpha().convertToDouble();
  Value lhs =
      copyFactor(op.getLhs(), op.getTransposeLhs(), getExtents(op), &scale);
  Value rhs =
      copyFactor(op.getRhs(), !op.getTransposeRhs(), getExtents(op), &scale);
  Value product = MatmulOp::create(*this, lhs, rhs, /*transpose_lhs=*/false,
                                   /*transpose_rhs=*/true);
  if (scale != 1)
    product = map(product, [&](ValueRange x) {
      return arith::MulFOp::create(*this, x[0], real(x[0], scale));
    });
  return addBias(op, product);
}

Value Outliner::copySecond(MatmulOp op) {
  // The scores keep their last rounding, which lets a 16-bit instruction take
  // them.
  Value rounded = op.getLhs();
  while (!isHalf(getElementTypeOrSelf(rounded)) &&
         isa<CastOp, ReshapeOp>(rounded.getDefiningOp()))
    rounded = rounded.getDefiningOp()->getOperand(0);
  Value lhs = copies.at(op.getLhs());
  if (Type element = getElementTypeOrSelf(rounded); isHalf(element))
    lhs = castTo(lhs, element);
  lhs = widen(lhs);
  // Weights are read as they lie.
  bool staysTransposed = match.hasLayers && op.getTransposeRhs();
  Value rhs = copyFactor(op.getRhs(), op.getTransposeRhs() && !staysTransposed,
                         getExtents(op), /*scale=*/nullptr);
  return addBias(op, MatmulOp::create(*this, lhs, rhs, /*transpose_lhs=*/false,
                                      staysTransposed));
}

/// Computes in `f32` all that `op` computes in 16 bits. Only a rounding that
/// the map itself undoes is kept, as that was asked for.
Value Outliner::copyWidened(MapOp op, ValueRange inputs) {
  Type f32 = getF32Type(), element = getElementTypeOrSelf(op);
  auto copyBody = [&](ValueRange arguments) {
    IRMapping scalars;
    auto widenScalar = [&](Value value) -> Value {
      return isHalf(value.getType()) ? arith::ExtFOp::create(*this, f32, value)
                                     : value;
    };
    for (auto [old, argument] :
         llvm::zip_equal(op.getBody()->getArguments(), arguments))
      scalars.map(old, widenScalar(argument));
    for (Operation &scalar : op.getBody()->without_terminator()) {
      Value result = scalar.getResult(0);
      bool converts = isa<arith::ExtFOp, arith::TruncFOp>(scalar);
      bool isLast = llvm::all_of(result.getUsers(), llvm::IsaPred<YieldOp>);
      if (converts && scalars.lookup(scalar.getOperand(0)).getType() == f32 &&
          (result.getType() == f32 || (isHalf(result.getType()) && isLast))) {
        scalars.map(result, scalars.lookup(scalar.getOperand(0)));
        continue;
      }
      Value copy = clone(scalar, scalars)->getResult(0);
      if (isHalf(copy.getType()) &&
          !isa<CastOpInterface, arith::ConstantOp>(scalar))
        copy.setType(f32);
      scalars.map(result, widenScalar(copy));
    }
    return scalars.lookup(op.getBody()->back().getOperand(0));
  };
  return map(inputs, copyBody, isHalf(element) ? f32 : element);
}

Value Outliner::copyScores(Operation *op) {
  if (auto product = dyn_cast<MatmulOp>(op))
    return copyFirst(product);
  Extents extents = getExtents(op->getResult(0));
  auto inputs = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return match.isScores(operand) ? copies.at(operand)
                                   : flatten(copySpread(operand), extents);
  });
  if (auto map = dyn_cast<MapOp>(op))
    return copyWidened(map, inputs);
  if (auto softmax = dyn_cast<SoftmaxOp>(op))
    return SoftmaxOp::create(*this, inputs[0], ArrayRef<int64_t>{2},
                             /*log=*/false, softmax.getZeroMasked());
  Type element = getElementTypeOrSelf(op->getResult(0));
  return castTo(inputs[0], isHalf(element) ? getF32Type() : element);
}

/// Returns the one tensor that rearranges `tensor` and keeps its rows whole.
static Value findRearrangement(Value tensor) {
  if (tensor.use_empty())
    return {};
  Operation *user = *tensor.user_begin();
  if (auto transpose = dyn_cast<TransposeOp>(user))
    return tensor.hasOneUse() &&
                   transpose.getPermutation().back() == getRank(tensor) - 1
               ? transpose
               : Value();
  if (isa<ReshapeOp>(user))
    return tensor.hasOneUse() ? user->getResult(0) : Value();
  Operation *concat = user->hasOneUse() ? *user->user_begin() : nullptr;
  std::optional<Roll> roll = Roll::get(concat);
  return roll && roll->input == tensor &&
                 llvm::all_of(tensor.getUsers(),
                              [&](Operation *part) {
                                return part->hasOneUse() &&
                                       *part->user_begin() == concat;
                              })
             ? concat->getResult(0)
             : Value();
}

/// Applies an elementwise op to `copy` in place of `operand`.
Value Outliner::copyMap(Operation *op, Value operand, Value copy,
                        function_ref<Value(Value)> copyOther) {
  IRMapping operands;
  for (Value each : op->getOperands())
    operands.map(each, each == operand ? copy : copyOther(each));
  Value result = clone(*op, operands)->getResult(0);
  result.setType(withElements(copy, getElementTypeOrSelf(result)));
  return result;
}

/// Returns the elementwise ops that alone read `tensor` and make bytes of it.
/// They treat all elements alike, and so could come before a rearrangement.
/// None gives 16-bit floats, which might need a test for overflow.
static SmallVector<Operation *> listQuantizing(Value tensor) {
  SmallVector<Operation *> ops;
  while (!holdsBytes(tensor)) {
    Operation *user = tensor.hasOneUse() ? *tensor.user_begin() : nullptr;
    if (!isElementwise(user) ||
        isHalf(getElementTypeOrSelf(user->getResult(0))) ||
        getExtents(user->getResult(0)) != getExtents(tensor) ||
        llvm::any_of(user->getOperands(), [&](Value operand) {
          return operand != tensor && countElements(operand) != 1;
        }))
      return {};
    ops.push_back(user);
    tensor = user->getResult(0);
  }
  return ops;
}

/// Takes in the casts, scales and rearrangements that follow `original`.
void Outliner::addResult(Value original) {
  Value value = getRounded(original);
  bool isScores = match.isScores(original);
  // Attention is not tested for overflow, so it must take no map that should
  // be.
  bool takesMaps =
      !isScores &&
      (match.hasLayers || !last->getParentOp()->hasAttr(kCheckOverflowAttr));
  // An epilogue ends where its tensor is last as narrow as the product.
  std::pair<Value, Value> narrow = {original, value};
  while (takesMaps && original.hasOneUse()) {
    Operation *user = *original.user_begin();
    // The last layer has an epilogue, as it would have alone.
    if (match.hasLayers
            ? user->getNumResults() != 1 || !match.keepsMatrices(user, original)
            : !isElementwise(user) || user->getNumOperands() != 1)
      break;
    Value before = std::exchange(original, user->getResult(0));
    if (isa<ReshapeOp>(user))
      continue;
    value = copyMap(user, before, value, [&](Value operand) {
      return flatten(copySpread(operand), getExtents(before));
    });

    if (!match.hasLayers || getElementBytes(getElementTypeOrSelf(value)) <= 2)
      narrow = {original, value};
  }
  std::tie(original, value) = narrow;
  Extents extents = getExtents(original);
  SmallVector<Value> views;
  while (Value view = isScores ? Value() : findRearrangement(original))
    views.push_back(original = view);
  for (Operation *op :
       isScores ? SmallVector<Operation *>() : listQuantizing(original)) {
    value = copyMap(op, original, value, [&](Value number) {
      return flatten(reshape(*this, copySpread(number), {}), getExtents(value));
    });
    original = op->getResult(0);
  }
  value = reshape(*this, value, extents);
  for (Value view : views)
    value = copyView(view, value);
  originals.push_back(original);
  results.push_back(value);
}

void Outliner::addTotal(ReduceOp op) {
  Extents extents = getExtents(op.getInput());
  ArrayRef<AffineExpr> batch = ArrayRef(extents).drop_back(2);
  size_t outer = *llvm::max_element(op.getAxes()) + 1;
  Value parts = reshape(*this, copies.at(op.getInput()),
                        {multiplyExtents(getContext(), batch.take_front(outer)),
                         multiplyExtents(getContext(), batch.drop_front(outer)),
                         extents.end()[-2], extents.back()});
  Value total = ReduceOp::create(*this, ReduceKind::Sum, parts, 0);
  originals.push_back(op);
  results.push_back(
      reshape(*this, castTo(total, getElementTypeOrSelf(op)), getExtents(op)));
}

/// `first` is the earliest op of the chain.
bool Outliner::dependsOnChain(ValueRange tensors, Operation *first) const {
  SetVector<Value> sources(llvm::from_range, tensors);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (match.scores.contains(op))
      return true;
    if (op && first->isBeforeInBlock(op))
      sources.insert_range(op->getOperands());
  }
  return false;
}

LogicalResult Outliner::run() {
  SmallVector<Operation *> ops(match.scores.getArrayRef());
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  for (Operation *op : ops) {
    setLoc(op->getLoc());
    copies.try_emplace(op->getResult(0), copyScores(op));
  }
  for (Operation *op :
       llvm::concat<Operation *const>(match.seconds, match.maxima)) {
    setLoc(op->getLoc());
    auto product = dyn_cast<MatmulOp>(op);
    Value copy = product ? copySecond(product)
                         : ReduceOp::create(*this, ReduceKind::Max,
                                            copies.at(op->getOperand(0)), 2);
    copies[op->getResult(0)] = copy;
    addResult(op->getResult(0));
  }
  for (Value stored : match.stored)
    addResult(stored);
  if (match.total)
    addTotal(match.total);

  FusionOp fusion = outlineFusion(
      *this, match.seconds.front()->getLoc(), results, [&](Value value) {
        Operation *op = value.getDefiningOp();
        return op && last->isBeforeInBlock(op) ? Value() : value;
      });
  while (fusion->getPrevNode() != last)
    fusion->getPrevNode()->erase();
  if (dependsOnChain(fusion.getInputs(), ops.front())) {
    fusion.erase();
    return failure();
  }

  Operation *latest = ops.front();
  for (Value input : fusion.getInputs())
    if (Operation *op = input.getDefiningOp();
        op && latest->isBeforeInBlock(op))
      latest = op;
  fusion->moveAfter(latest);
  for (auto [original, result] :
       llvm::zip_equal(originals, fusion.getResults()))
    original.replaceUsesWithIf(result, [&](OpOperand &use) {
      return !match.scores.contains(use.getOwner());
    });
  if (llvm::any_of(fusion->getUsers(), [&](Operation *user) {
        return user->isBeforeInBlock(fusion);
      }))
    sortTopologically(fusion->getBlock());
  return success();
}

LogicalResult wf::outlineChain(const ChainMatch &match) {
  return Outliner(match).run();
}
