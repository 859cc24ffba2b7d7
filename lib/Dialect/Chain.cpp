//===- Chain.cpp - Products that feed products ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/Chain.h"

#include "warpfold/Dialect/Graph.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::wf;

std::optional<Roll> Roll::get(Operation *op) {
  auto concat = dyn_cast_if_present<ConcatOp>(op);
  if (!concat || concat.getInputs().size() != 2)
    return std::nullopt;
  auto tail = concat.getInputs()[0].getDefiningOp<SliceOp>();
  auto head = concat.getInputs()[1].getDefiningOp<SliceOp>();
  auto axis = int64_t(concat.getAxis());
  if (!tail || !head || tail.getInput() != head.getInput() ||
      tail.getInput().getType() != concat.getType() ||
      concat.getType().isDynamicDim(axis) || isEmpty(concat))
    return std::nullopt;
  int64_t shift = head.getType().getDimSize(axis);
  for (SliceOp part : {tail, head})
    for (auto [each, step] : llvm::enumerate(part.getSteps()))
      if (step != 1 || part.getFirst(int64_t(each)) !=
                           (part == tail && int64_t(each) == axis ? shift : 0))
        return std::nullopt;
  return Roll{tail.getInput(), axis, shift, concat.getType().getDimSize(axis)};
}

Value wf::getRearranged(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (std::optional<Roll> roll = Roll::get(op))
    return roll->input;
  return isa_and_present<ReshapeOp, TransposeOp>(op) ? op->getOperand(0)
                                                     : Value();
}

std::optional<double> wf::getScale(Operation *op) {
  auto map = dyn_cast_if_present<MapOp>(op);
  if (!map || map.getInputs().size() != 1 ||
      map.getType() != map.getInputs().front().getType())
    return std::nullopt;
  Value result = map.getBody()->back().getOperand(0);
  if (auto rounding = result.getDefiningOp<arith::TruncFOp>())
    result = rounding.getIn();
  Operation *product = result.getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(product))
    return std::nullopt;
  Value input = product->getOperand(0), other = product->getOperand(1);
  if (isa<arith::MulFOp>(product) && matchPattern(input, m_Constant()))
    std::swap(input, other);
  if (auto widening = input.getDefiningOp<arith::ExtFOp>())
    input = widening.getIn();
  APFloat constant(0.0);
  if (!isa<BlockArgument>(input) ||
      !matchPattern(other, m_ConstantFloat(&constant)))
    return std::nullopt;
  double scale = constant.convertToDouble();
  scale = isa<arith::MulFOp>(product) ? scale : 1 / scale;
  // Products of a few such factors must stay far inside `f32`.
  constexpr int kMaxExponent = 24;
  if (!std::isnormal(scale) || std::abs(std::ilogb(scale)) > kMaxExponent)
    return std::nullopt;
  return scale;
}

/// Returns the 16-bit tensor that `operand` widens, or else `operand`.
static Value skipWidening(Value operand) {
  auto cast = operand.getDefiningOp<CastOp>();
  return cast && isa<Float16Type, BFloat16Type>(
                     getElementTypeOrSelf(cast.getInput()))
             ? cast.getInput()
             : operand;
}

Value Chain::getFactor(Value operand) const {
  return elementType.isF32() ? operand : skipWidening(operand);
}

std::array<Value, 3> Chain::getAttended() const {
  return {getFactor(firsts.front()->getOperand(0)),
          getFactor(firsts.front()->getOperand(1)),
          getFactor(seconds.front()->getOperand(1))};
}

Value wf::skipViews(Value tensor) {
  while (getRearranged(tensor) || tensor.getDefiningOp<SliceOp>())
    tensor = getRearranged(tensor) ? getRearranged(tensor)
                                   : tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

/// Says whether the projection gives the factors of attention, and nothing
/// else.
static bool readProjection(Chain &chain) {
  if (!chain.softmax || chain.firsts.size() != 1 || chain.headInput ||
      chain.seconds.front().getTransposeRhs() || chain.elementType.isF32() ||

      chain.projection.getTransposeLhs() ||
      !llvm::all_of(chain.projection->getOperands(),
                    llvm::IsaPred<BlockArgument>) ||
      !chain.projection.getRhs().getType().hasStaticShape() ||
      ShapedType::isDynamic(getShape(chain.projection.getLhs()).back()))
    return false;
  std::array attended = chain.getAttended();
  chain.projected = skipViews(attended.front());
  chain.headed = chain.firsts.front();
  chain.headInput = attended.front();

  SetVector<Value> mapped, viewed;
  mapped.insert(chain.projection);
  for (size_t i = 0; i < mapped.size(); ++i)
    for (Operation *user : mapped[i].getUsers())
      if (mapped[i] != chain.projected) {
        if (!isElementwise(user) ||
            getExtents(user->getResult(0)) != getExtents(chain.projection))
          return false;
        mapped.insert(user->getResult(0));
      }
  viewed.insert(chain.projected);
  for (size_t i = 0; i < viewed.size(); ++i)
    for (Operation *user : viewed[i].getUsers())
      if (isa<ConcatOp, ReshapeOp, SliceOp, TransposeOp>(user))
        viewed.insert(user->getResult(0));
      else if (!isa<CastOp>(user) ||
               !llvm::all_of(user->getUsers(), llvm::IsaPred<MatmulOp>))
        return false;
  return mapped.contains(chain.projected) &&
         llvm::all_of(attended, [&](Value factor) {
           return skipViews(factor) == chain.projected;
         });
}

/// Says whether all products are layers that widen bytes in the same way.
static bool areByteLayers(const Chain &chain, FusionOp fusion) {
  return !chain.softmax && !chain.total && !chain.moments &&
         llvm::all_of(fusion.getOps<ContractionOpInterface>(),
                      [&](ContractionOpInterface op) {
                        auto matmul = dyn_cast<MatmulOp>(*op);
                        int64_t columns = getShape(op->getResult(0)).back();
                        return op.widens() && holdsBytes(op->getOperand(0)) &&
                               suitsTensorCores(op) &&
                               op.getElementType() == chain.getSumType() &&
                               (!matmul || matmul.getTransposeRhs()) &&
                               columns > 0 && columns % kByteChainUnit == 0;
                      });
}

namespace {
/// Follows the ops of a fusion in order, and notes where each value comes from.
class Reader {
public:
  std::optional<Chain> read(FusionOp fusion);

private:
  using Source = Chain::Source;
  struct Trail {
    Source source;
    Operation *origin;
  };

  bool readProduct(MatmulOp op);
  bool readConvolution(ConvOp op);
  bool readMoments(MomentsOp op);
  bool readHeadMap(Operation *op);
  bool readElementwise(Operation *op);
  bool readTotal(ReduceOp op);
  bool readOp(Operation *op);
  bool isFrom(Value value, Source source) const {
    auto trail = trails.find(value);
    return trail != trails.end() && trail->second.source == source;
  }
  bool isInHead(Value value) const {
    return isFrom(value, Source::Head) || isFrom(value, Source::Moments);
  }
  bool note(Operation *op, Source source) {
    return trails[op->getResult(0)] = {source, op}, true;
  }

  Chain chain;
  /// All that depends on a product. Only views lack a trail.
  DenseSet<Value> dependents;
  DenseMap<Value, Trail> trails;
};
} // namespace

bool Reader::readProduct(MatmulOp op) {
  Value lhs = op.getLhs(), rhs = op.getRhs();
  bool isFirst = !dependents.contains(lhs) || isFrom(lhs, Source::Head);
  if (getRank(lhs) != 3 || getRank(rhs) != 3 || op.getAddend() ||
      getExtent(lhs, 0) != getExtent(rhs, 0) || op.getTransposeLhs() ||
      !op.getAlpha().isExactlyValue(1) ||
      !(op.getWidens() || getElementTypeOrSelf(op).isF32()) ||
      dependents.contains(rhs) || isEmpty(op))
    return false;
  if (int64_t width = getShape(isFirst ? rhs : op.getResult()).back();
      width < 1 || width > kMaxChainWidth)
    return false;
  if (isFirst) {
    chain.firsts.push_back(op);
    return op.getTransposeRhs() && op.getType() == chain.firsts[0].getType() &&
           !(dependents.contains(lhs) && std::exchange(chain.headed, op)) &&
           note(op, Source::Scores);
  }
  chain.seconds.push_back(op);
  return (isFrom(lhs, Source::Scores) || isFrom(lhs, Source::Probabilities)) &&
         note(op, Source::Sums);
}

/// Each tap must read the rows of the image at one distance from the result's.
bool Reader::readConvolution(ConvOp op) {
  if (!usesTensorCores(op) || op.getGroups() != 1 || chain.headInput ||
      llvm::any_of(
          op->getOperands(),
          [&](Value operand) { return dependents.contains(operand); }) ||
      ArrayRef(getExtents(op)).drop_back() !=
          ArrayRef(getExtents(op.getInput())).drop_back() ||
      !llvm::all_of(op.getWindow().getAxisWindows(),
                    [](const AxisWindow &along) { return along.stride == 1; }))
    return false;
  chain.convolution = op;
  chain.headInput = op;
  if (op->hasOneUse() && isa<ReshapeOp>(*op->user_begin()))
    chain.headInput = op->user_begin()->getResult(0);
  trails[chain.headInput] = {Source::Head, op};
  return getRank(chain.headInput) == 3 && getExtent(chain.headInput, 0) == 1 &&
         getExtents(chain.headInput).back() == getExtents(op).back();
}

bool Reader::readMoments(MomentsOp op) {
  if (getRank(op.getInput()) != 3 ||
      ShapedType::isDynamic(getShape(op.getInput()).back()))
    return false;
  if (!chain.headInput)
    chain.headInput = skipWidening(op.getInput());
  for (Value result : op.getResults())
    trails[result] = {Source::Moments, op};
  return !std::exchange(chain.moments, op) &&
         op.getAxes() == ArrayRef<int64_t>{2} &&
         getElementTypeOrSelf(op.getInput()).isF32() &&
         (chain.convolution ? isFrom(op.getInput(), Source::Head)
                            : !dependents.contains(op.getInput()));
}

bool Reader::readHeadMap(Operation *op) {
  Extents whole = getExtents(chain.headInput),
          own = getExtents(op->getResult(0));
  bool isWhole = own == whole;
  whole.back() = getAffineConstantExpr(1, op->getContext());
  return (isWhole || own == whole) &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) {
                        return isInHead(operand) ||
                               !dependents.contains(operand);
                      }) &&
         note(op, isWhole ? Source::Head : Source::Moments);
}

bool Reader::readElementwise(Operation *op) {
  std::optional<Trail> found;
  for (Value operand : op->getOperands()) {
    if (!dependents.contains(operand))
      continue;
    auto trail = trails.find(operand);
    if (trail == trails.end() ||
        getExtents(operand) != getExtents(op->getResult(0)) ||
        (found && (found->source != trail->second.source ||
                   (found->source != Source::Scores &&
                    found->origin != trail->second.origin))))
      return false;
    found = trail->second;
  }
  // Probabilities are not yet divided by their sum when they are multiplied.
  if (!found || (found->source == Source::Probabilities &&
                 (!isa<CastOp>(op) ||
                  getElementTypeOrSelf(op->getResult(0)).isInteger())))
    return false;
  trails[op->getResult(0)] = *found;
  return true;
}

bool Reader::readTotal(ReduceOp op) {
  auto parts = op.getInput().getDefiningOp<ReshapeOp>();
  return !std::exchange(chain.total, op) && parts && getRank(parts) == 4 &&
         isFrom(parts.getInput(), Source::Scores) &&
         ArrayRef(getExtents(parts)).take_back(2) ==
             ArrayRef(getExtents(parts.getInput())).take_back(2) &&
         op.getAxes() == ArrayRef<int64_t>{0} &&
         getElementTypeOrSelf(op).isF32() && note(op, Source::Total);
}

bool Reader::readOp(Operation *op) {
  if (auto product = dyn_cast<MatmulOp>(op))
    return readProduct(product);
  if (auto convolution = dyn_cast<ConvOp>(op))
    return readConvolution(convolution);
  if (auto moments = dyn_cast<MomentsOp>(op))
    return readMoments(moments);
  if (isElementwise(op))
    return llvm::any_of(op->getOperands(),
                        [&](Value operand) { return isInHead(operand); })
               ? readHeadMap(op)
               : readElementwise(op);
  if (auto softmax = dyn_cast<SoftmaxOp>(op))
    return !std::exchange(chain.softmax, softmax) && !softmax.getLog() &&
           isFrom(softmax.getInput(), Source::Scores) &&
           softmax.getAxes() == ArrayRef<int64_t>{2} &&
           getElementTypeOrSelf(softmax).isF32() &&
           note(op, Source::Probabilities);
  auto reduce = dyn_cast<ReduceOp>(op);
  if (reduce && reduce.getKind() == ReduceKind::Sum)
    return readTotal(reduce);
  if (reduce)
    return chain.maxima.emplace_back(reduce).getKind() == ReduceKind::Max &&
           reduce.getAxes() == ArrayRef<int64_t>{2} &&
           note(op, isFrom(reduce.getInput(), Source::Scores)
                        ? Source::LargestScore
                        : Source::LargestProbability);
  return isa<ConcatOp, ReshapeOp, SliceOp, TransposeOp>(op);
}

std::optional<Chain> Reader::read(FusionOp fusion) {
  if (!llvm::hasNItemsOrMore(fusion.getOps<MatmulOp>(), 2))
    return std::nullopt;
  for (Operation &op : fusion.getBody()->without_terminator()) {
    if (auto product = dyn_cast<MatmulOp>(op);
        product && usesTensorCores(product) && getRank(product) == 2 &&
        !std::exchange(chain.projection, product))
      continue;
    if (!isa<ConvOp, MatmulOp, MomentsOp>(op) &&
        llvm::none_of(op.getOperands(), [&](Value operand) {
          return dependents.contains(operand);
        }))
      continue;
    if (!readOp(&op))
      return std::nullopt;
    dependents.insert_range(op.getResults());
  }
  if (chain.seconds.empty() ||
      (chain.softmax &&
       (chain.seconds.size() != 1 ||
        !isFrom(chain.seconds[0].getLhs(), Source::Probabilities))))
    return std::nullopt;
  for (ReduceOp op : chain.maxima)
    if (!chain.softmax || (op.getInput() != chain.softmax.getInput() &&
                           op.getInput() != chain.softmax.getResult()))
      return std::nullopt;

  bool hasTotal = false;
  for (Value value : fusion.getYielded()) {
    SmallVector<Value> views;
    for (; value && !trails.contains(value); value = getRearranged(value))
      views.insert(views.begin(), value);
    if (!value || isFrom(value, Source::Probabilities) ||
        isFrom(value, Source::Moments))
      return std::nullopt;
    auto [source, origin] = trails.at(value);
    if (source == Source::Total &&
        (std::exchange(hasTotal, true) || !llvm::all_of(views, [](Value view) {
           return bool(view.getDefiningOp<ReshapeOp>());
         })))
      return std::nullopt;
    chain.results.push_back({value, source, origin, views});
  }

  SmallVector<Type> types;
  for (MatmulOp op : fusion.getOps<MatmulOp>())
    for (Value operand : op.getOperands())
      types.push_back(
          getScalarType(getElementTypeOrSelf(skipWidening(operand))));
  chain.elementType =
      llvm::all_equal(types) ? types.front() : Builder(fusion).getF32Type();
  if (llvm::any_of(fusion.getOps<ContractionOpInterface>(),
                   [](ContractionOpInterface op) {
                     return holdsBytes(op->getOperand(0));
                   }) &&
      !areByteLayers(chain, fusion))
    return std::nullopt;
  if (chain.projection && !readProjection(chain))
    return std::nullopt;
  if (chain.headInput &&
      (!chain.headed || chain.elementType.isF32() ||
       (!chain.hasBytes() &&
        getElementTypeOrSelf(chain.headInput) != chain.elementType)))
    return std::nullopt;
  for (auto [value, trail] : trails)
    if (llvm::is_contained({Source::Head, Source::Scores, Source::Sums},
                           trail.source))
      chain.storable.insert(value);
  return chain;
}

std::optional<Chain> Chain::get(FusionOp fusion) {
  return Reader().read(fusion);
}
