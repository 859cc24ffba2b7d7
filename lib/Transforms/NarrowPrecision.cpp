//===- NarrowPrecision.cpp - Moving products to 16 bits -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "Precision.h"
#include "Utils.h"

#include "warpfold/Dialect/Chain.h"
#include "warpfold/Dialect/Graph.h"
#include "warpfold/Dialect/MapBuilder.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

namespace mlir::wf {
#define GEN_PASS_DEF_NARROWPRECISIONPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {
/// What is known of a tensor of the original graph.
struct Facts {
  Magnitude magnitude;
  Sensitivity sensitivity = Sensitivity::None;
  bool isConstant = false;
  /// Whether it is mostly made of what was narrowed, so that to round it loses
  /// little more.
  bool followsNarrow = false;
  /// The 16-bit tensor that it only widens.
  Value narrow = nullptr;
};

class Narrower {
public:
  Narrower(func::FuncOp graph, Type element)
      : graph(graph), element(element), symbols(getSymbols(graph)) {}

  LogicalResult run(const DenseSet<Operation *> &kept);

private:
  LogicalResult describe(Operation *op, bool isKept);
  bool mayRound(Value tensor) const;
  bool canMultiplyNarrow(Operation *op);
  bool canMoveNarrow(Operation *op) const;
  bool followsNarrow(Operation *op) const;
  void runNarrow(Operation *op);
  void replaceByWidened(Value tensor, Value narrow);

  func::FuncOp graph;
  Type element;
  SmallVector<SymbolAttr> symbols;
  DenseMap<Value, Facts> facts;
  SmallVector<Operation *> widenings;
};
} // namespace

static bool isWide(Value tensor) {
  return getElementTypeOrSelf(tensor).isF32();
}

/// Positions stay as they are, as indices do.
static bool isWideValue(OpOperand &use) {
  return isWide(use.get()) && !givesPlaces(use);
}

static SmallVector<Value> getWideOperands(Operation *op) {
  return llvm::map_to_vector(
      llvm::make_filter_range(op->getOpOperands(), isWideValue),
      [](OpOperand &use) { return use.get(); });
}

/// Says whether only maps read `tensor`, and all soon lead to one of them, as
/// in `x * sigmoid(x)`, or to a quantization. It therefore stays in registers.
static bool continuesChain(Value tensor) {
  constexpr unsigned kReach = 12;
  SetVector<Operation *> readers;
  for (unsigned i = 0; i < kReach; ++i) {
    for (Operation *user : tensor.getUsers())
      if (!isa<func::ReturnOp>(user))
        readers.insert(user);
    if (llvm::all_of(readers, llvm::IsaPred<QuantizeOp>))
      return true;
    Operation *first =
        *llvm::min_element(readers, std::mem_fn(&Operation::isBeforeInBlock));
    readers.remove(first);
    if (!isa<ReshapeOp>(first) && (readers.empty() || !isElementwise(first)))
      return isElementwise(first);
    tensor = first->getResult(0);
  }
  return false;
}

LogicalResult Narrower::describe(Operation *op, bool isKept) {
  bool isConstant = llvm::all_of(op->getOperands(), [&](Value operand) {
    return facts.lookup(operand).isConstant;
  });
  for (OpResult result : op->getResults()) {
    FailureOr<Magnitude> magnitude = estimateMagnitude(
        result, [&](Value operand) { return facts.lookup(operand).magnitude; });
    if (failed(magnitude))
      return failure();
    if (isKept && magnitude->order > 0)
      magnitude->order = std::max(magnitude->order, Magnitude::kSparedOrder);
    facts[result].magnitude = *magnitude;
    facts[result].isConstant = isConstant;
  }
  return success();
}

/// Says whether `sums` are those of a product, perhaps after some corrections.
static bool followsProduct(Value sums) {
  while (auto map = sums.getDefiningOp<MapOp>()) {
    if (map.getInputs().empty())
      return false;
    sums = map.getOperand(0);
  }
  return isa_and_present<ContractionOpInterface>(sums.getDefiningOp());
}

bool Narrower::mayRound(Value tensor) const {
  Facts known = facts.lookup(tensor);
  return isWide(tensor) && known.sensitivity == Sensitivity::None &&
         known.magnitude.hasModerateScale() &&
         known.magnitude.order < Magnitude::kSparedOrder;
}

/// If not, this notes that the product's result is as extreme as its operands.
bool Narrower::canMultiplyNarrow(Operation *op) {
  Magnitude result;
  bool fits = true;
  for (Value operand : op->getOperands()) {
    Magnitude own = facts.lookup(operand).magnitude;
    fits &= own.hasModerateScale() && own.order < Magnitude::kSquareOrder;
    // The next product may bring it back into range, and is the last to try.
    if (!own.hasModerateScale() && facts.lookup(operand).isConstant)
      result.order = Magnitude::kSquareOrder;
  }
  Facts &known = facts[op->getResult(0)];
  if (!fits)
    known.magnitude.order = std::max(result.order, Magnitude::kSparedOrder);
  return fits && !known.isConstant && known.sensitivity != Sensitivity::Digits;
}

bool Narrower::canMoveNarrow(Operation *op) const {
  auto isNarrow = [&](Value operand) {
    return bool(facts.lookup(operand).narrow);
  };
  if (llvm::none_of(getWideOperands(op), isNarrow))
    return false;
  Numerics numerics = cast<TensorOpInterface>(op).getNumerics();
  bool selects = numerics == Numerics::Selects;
  if (selects && llvm::all_of(getWideOperands(op), isNarrow))
    return true;
  return (selects || numerics == Numerics::Mixes) && mayRound(op->getResult(0));
}

bool Narrower::followsNarrow(Operation *op) const {
  // The factors of these sums had only 8 bits.
  if (isa<DequantizeOp>(op) && followsProduct(op->getOperand(0)))
    return true;
  // The most elements among the operands that follow, and among the others.
  int64_t following = -1, other = 0;
  for (Value operand : getWideOperands(op)) {
    Facts known = facts.lookup(operand);
    int64_t &most = known.followsNarrow ? following : other;
    if (!known.isConstant)
      most = std::max(
          most, llvm::product_of(getMaxShape(operand.getType(), symbols)));
  }
  return following >= other && !isa<ReductionOpInterface>(op);
}

/// Gives every user the rounded tensor, so that no two see different values.
void Narrower::replaceByWidened(Value tensor, Value narrow) {
  OpBuilder builder(graph);
  builder.setInsertionPointAfterValue(narrow);
  auto widened =
      CastOp::create(builder, narrow.getLoc(), narrow, builder.getF32Type());
  tensor.replaceAllUsesExcept(
      widened, SmallPtrSet<Operation *, 2>{widened, narrow.getDefiningOp()});
  Facts known = facts.lookup(tensor);
  known.followsNarrow = true;
  known.narrow = narrow;
  facts[widened] = known;
  widenings.push_back(widened);
}

void Narrower::runNarrow(Operation *op) {
  MapBuilder builder(op);
  for (OpOperand &use : op->getOpOperands()) {
    if (!isWideValue(use))
      continue;
    Value narrow = facts.lookup(use.get()).narrow;
    use.set(narrow ? narrow : builder.castTo(use.get(), element));
  }
  for (Value result : op->getResults()) {
    if (!isWide(result))
      continue;
    result.setType(withElements(result, element));
    replaceByWidened(result, result);
  }
}

/// Says whether only maps lie between `tensor` and the graph's own roundings to
/// 16 bits.
static bool endsInRounding(Value tensor, unsigned reach = 6) {
  return isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(tensor)) ||
         (reach != 0 && llvm::all_of(tensor.getUsers(), [&](Operation *user) {
            return isElementwise(user) &&
                   endsInRounding(user->getResult(0), reach - 1);
          }));
}

/// A frontend allows approximations where it expects a rounding to hide them.
static void forbidApproximations(Operation *op) {
  op->walk([](arith::ArithFastMathInterface scalar) {
    scalar->setAttr(scalar.getFastMathAttrName(),
                    arith::FastMathFlagsAttr::get(scalar->getContext(),
                                                  arith::FastMathFlags::none));
  });
}

/// Gives an exporter's `erf(x) + 1` the approximation that a whole GELU gets.
static void approximateErf(MapOp op, const DenseSet<Operation *> &kept) {
  auto sum = matchMap<arith::AddFOp>(op);
  if (!sum || !isWide(op) || !matchPattern(sum.getRhs(), m_OneFloat()) ||
      !matchMap<math::ErfOp>(op.getOperand(0)))
    return;
  SmallVector<Operation *> steps = {op, op.getOperand(0).getDefiningOp()};
  Operation *before = steps.back()->getOperand(0).getDefiningOp();
  std::optional<double> scale = getScale(before);
  if (scale)
    steps.push_back(before);
  if (llvm::any_of(steps, [&](Operation *step) { return kept.contains(step); }))
    return;
  MapBuilder b(op);
  op.replaceAllUsesWith(b.map(steps.back()->getOperand(0), [&](ValueRange x) {
    return math::ErfcOp::create(
        b, arith::MulFOp::create(b, x[0], b.real(x[0], -scale.value_or(1))),
        arith::FastMathFlags::afn);
  }));
  for (Operation *step : steps)
    if (step->use_empty())
      step->erase();
}

/// The graph's own roundings may give infinities on purpose, as in a mask. As
/// maps they are not tested for overflow.
static void hideOwnRoundings(func::FuncOp graph) {
  for (CastOp op : llvm::make_early_inc_range(graph.getOps<CastOp>())) {
    Type f16 = getElementTypeOrSelf(op);
    if (!f16.isF16() || !isWide(op.getInput()))
      continue;
    MapBuilder b(op);
    op.replaceAllUsesWith(b.map(
        op.getInput(),
        [&](ValueRange x) { return arith::TruncFOp::create(b, f16, x[0]); },
        f16));
    op.erase();
  }
}

LogicalResult Narrower::run(const DenseSet<Operation *> &kept) {
  for (auto [value, sensitivity] : findSensitivities(graph.front()))
    facts[value].sensitivity = sensitivity;

  for (Operation *op : llvm::to_vector(
           llvm::make_pointer_range(graph.front().without_terminator()))) {
    bool isKept = kept.contains(op);
    if (failed(describe(op, isKept)))
      return failure();
    if (getWideOperands(op).empty())
      continue;
    if (!isKept &&
        (isProduct(op) ? canMultiplyNarrow(op) : canMoveNarrow(op))) {
      runNarrow(op);
      continue;
    }
    Value result = op->getResult(0);
    bool follows = !isKept && !isProduct(op) && followsNarrow(op);
    facts[result].followsNarrow = follows;
    if ((!follows && (isKept || !endsInRounding(result))) ||
        facts[result].sensitivity == Sensitivity::Digits)
      forbidApproximations(op);
    if (!follows || !mayRound(result) || continuesChain(result))
      continue;
    MapBuilder builder(op);
    builder.setInsertionPointAfter(op);
    replaceByWidened(result, builder.castTo(result, element));
  }
  for (Operation *op : widenings)
    if (op->use_empty())
      op->erase();
  if (!widenings.empty() && element.isF16())
    graph->setAttr(kCheckOverflowAttr, UnitAttr::get(graph.getContext()));
  return success();
}

static bool hasName(Operation &op, StringRef pattern) {
  auto location = op.getLoc()->findInstanceOf<NameLoc>();
  if (!location)
    return false;
  StringRef name = location.getName();
  return name == pattern ||
         (pattern.consume_back("*") && name.starts_with(pattern));
}

namespace {
struct NarrowPrecisionPass
    : wf::impl::NarrowPrecisionPassBase<NarrowPrecisionPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp graph = getOperation();
    if (failed(verifyGraph(graph)))
      return signalPassFailure();
    hideOwnRoundings(graph);
    DenseSet<Operation *> keptOps;
    for (StringRef pattern : kept) {
      auto named = llvm::make_filter_range(
          graph.getOps(), [&](Operation &op) { return hasName(op, pattern); });
      if (named.empty()) {
        emitError(UnknownLoc::get(&getContext()), "cannot keep '")
            << pattern << "' in f32: nothing of that name computes anything";
        return signalPassFailure();
      }
      keptOps.insert_range(llvm::make_pointer_range(named));
    }

    for (MapOp op : llvm::make_early_inc_range(graph.getOps<MapOp>()))
      approximateErf(op, keptOps);
    Builder builder(graph);
    Type element = useBF16 ? builder.getBF16Type() : builder.getF16Type();
    if (failed(Narrower(graph, element).run(keptOps)))
      signalPassFailure();
  }
};
} // namespace
