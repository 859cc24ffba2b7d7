//===- FoldScales.cpp - Moves per-channel scaling into weights ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ConstantPool.h"

#include "Utils.h"

#include "warpfold/Reference/Interpreter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::wf;

using PerChannel = SmallVector<double, 0>;

namespace {
/// Says that row-major element `i` of a tensor is in channel `i / run % count`,
/// which a reshape does not change.
struct Channels {
  int64_t count;
  AffineExpr run;

  /// Returns the axis that is just the channels.
  std::optional<int64_t> findAxis(Value tensor) const;
};

struct Weights {
  OpOperand *operand;
  Channels inWeights, inResult;
};

/// An op in a map that scales or shifts its operand `input`.
struct Step {
  OpOperand *input;
  /// The channel axis of the map.
  int64_t axis;
};

/// Follows a product for as long as its only use is as `scale * x + shift`.
class ScaleChain {
public:
  ScaleChain(Value product, Channels channels);

  /// Starts from the product plus `beta * addend`.
  LogicalResult addAddend(Value addend, double beta);
  void follow();
  bool isWorthRewriting() const;
  /// For a product whose weights have taken `scale`.
  void replaceByShift(ConstantPool &pool);
  void replaceByMultiplyAdd(ConstantPool &pool);

  PerChannel scale, shift;

private:
  using Evaluate = function_ref<FailureOr<PerChannel>(Value scalar)>;

  bool followMap(MapOp map, unsigned operand);
  LogicalResult followStep(OpOperand &use, Evaluate evaluate);
  /// Whether a value of the product's type survives a cast to `type`.
  bool holdsProduct(Type type) const;
  void removeSteps(ConstantPool &pool);

  Value product;
  Channels channels;
  SmallVector<Step> steps;
};
} // namespace

/// Returns the product of the extents after `axis`.
static AffineExpr getRun(Value tensor, size_t axis) {
  return multiplyExtents(tensor.getContext(),
                         ArrayRef(getExtents(tensor)).drop_front(axis + 1));
}

static Channels getChannelsAlong(Value tensor, size_t axis) {
  return {getShape(tensor)[axis], getRun(tensor, axis)};
}

std::optional<int64_t> Channels::findAxis(Value tensor) const {
  for (auto [axis, extent] : llvm::enumerate(getShape(tensor)))
    if (extent == count && getRun(tensor, axis) == run)
      return axis;
  return std::nullopt;
}

static std::optional<Weights> findWeights(Operation *op) {
  if (auto conv = dyn_cast<ConvOp>(op))
    return Weights{
        &conv.getFilterMutable(),
        getChannelsAlong(conv.getFilter(), conv.getFilterLayout().find('o')),
        getChannelsAlong(conv, conv.getLayout().find('c'))};
  if (auto conv = dyn_cast<ConvInputGradOp>(op))
    return Weights{
        &conv.getFilterMutable(),
        getChannelsAlong(conv.getFilter(), conv.getFilterLayout().find('i')),
        getChannelsAlong(conv, conv.getLayout().find('c'))};
  auto matmul = dyn_cast<MatmulOp>(op);
  if (!matmul)
    return std::nullopt;
  auto along = [](Value matrix, bool columns) {
    return getChannelsAlong(matrix,
                            getShape(matrix).size() - (columns ? 1 : 2));
  };
  if (matmul.getRhs().getDefiningOp<ConstantOp>())
    return Weights{&matmul.getRhsMutable(),
                   along(matmul.getRhs(), !matmul.getTransposeRhs()),
                   along(matmul, true)};

  Weights weights = {&matmul.getLhsMutable(),
                     along(matmul.getLhs(), matmul.getTransposeLhs()),
                     along(matmul, false)};
  // The channels of a grouped convolution run on through its matrices.
  ArrayRef<int64_t> rows = getShape(matmul.getLhs()).drop_back();
  if (matmul.getLhs().getType().hasStaticShape() && !matmul.getTransposeLhs() &&
      getShape(matmul).drop_back().take_back(rows.size()) == rows)
    weights.inWeights.count = weights.inResult.count = llvm::product_of(rows);
  return weights;
}

//===----------------------------------------------------------------------===//
// Constants for each channel
//===----------------------------------------------------------------------===//

/// Returns the constant that `operand` broadcasts to `result`, flattened, if it
/// varies along no other axis than `axis`.
static ElementsAttr getChannelConstant(Value operand, Value result,
                                       std::optional<int64_t> axis) {
  while (auto broadcast = operand.getDefiningOp<BroadcastOp>())
    operand = broadcast.getInput();
  auto constant = operand.getDefiningOp<ConstantOp>();
  if (!constant)
    return {};
  RankedTensorType type = constant.getType();
  if (auto splat = dyn_cast<SplatElementsAttr>(constant.getValue()))
    return splat.resizeSplat(type.clone({1}));
  int64_t own =
      axis.value_or(-1) - std::ssize(getShape(result)) + type.getRank();
  if (type.getNumElements() != (own < 0 ? 1 : type.getDimSize(own)))
    return {};
  return reshapeElements(constant.getValue(),
                         type.clone({type.getNumElements()}));
}

/// Interprets `op`, which gives one float or one for each of `count` channels.
static FailureOr<PerChannel> evaluateChannels(Operation *op, int64_t count) {
  FailureOr<SmallVector<ElementsAttr>> results = evaluateOnConstants(op);
  if (failed(results))
    return failure();
  PerChannel numbers;
  for (const APFloat &number : results->front().getValues<APFloat>())
    numbers.push_back(number.convertToDouble());
  numbers.resize(count, numbers.front());
  return numbers;
}

/// Returns what `scalar` is in each channel, given a tensor for each argument
/// of its map that is constant. Fails if it depends on another.
static FailureOr<PerChannel> evaluateScalar(Value scalar, IRMapping &constants,
                                            OpBuilder &scratch, int64_t count) {
  Block &body = *scalar.getParentBlock();
  SmallVector<Value> arguments, tensors;
  for (Value argument : body.getArguments()) {
    if (Value tensor = constants.lookupOrNull(argument)) {
      arguments.push_back(argument);
      tensors.push_back(tensor);
    }
  }
  bool isConstant = false;
  auto map =
      MapOp::create(scratch, scalar.getLoc(), tensors, scalar.getType(),
                    [&](OpBuilder &builder, Location, ValueRange copies) {
                      IRMapping cloned;
                      cloned.map(arguments, copies);
                      for (Operation &op : body.without_terminator())
                        if (!cloned.contains(scalar) &&
                            llvm::all_of(op.getOperands(), [&](Value in) {
                              return cloned.contains(in);
                            }))
                          builder.clone(op, cloned);
                      isConstant = cloned.contains(scalar);
                      return cloned.lookupOrDefault(scalar);
                    });
  if (isConstant)
    return evaluateChannels(map, count);
  // Its body is a second use of `scalar`.
  map.erase();
  return failure();
}

//===----------------------------------------------------------------------===//
// Following a chain
//===----------------------------------------------------------------------===//

ScaleChain::ScaleChain(Value product, Channels channels)
    : scale(channels.count, 1), shift(channels.count, 0), product(product),
      channels(channels) {}

LogicalResult ScaleChain::addAddend(Value addend, double beta) {
  ElementsAttr constant =
      getChannelConstant(addend, product, channels.findAxis(product));
  if (!constant)
    return failure();
  OpBuilder builder(product.getContext());
  OwningOpRef<ConstantOp> op =
      ConstantOp::create(builder, addend.getLoc(), constant);
  FailureOr<PerChannel> numbers = evaluateChannels(*op, channels.count);
  if (failed(numbers))
    return failure();
  for (auto [offset, number] : llvm::zip_equal(shift, *numbers))
    offset = beta == 0 ? 0 : beta * number;
  return success();
}

bool ScaleChain::holdsProduct(Type type) const {
  auto wider = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  auto own = cast<FloatType>(getElementTypeOrSelf(product));
  return wider && APFloat::isRepresentableBy(own.getFloatSemantics(),
                                             wider.getFloatSemantics());
}

void ScaleChain::follow() {
  for (Value tensor = product; tensor.hasOneUse();) {
    OpOperand &use = *tensor.use_begin();
    Operation *user = use.getOwner();
    if (auto transpose = dyn_cast<TransposeOp>(user)) {
      std::optional<int64_t> axis = channels.findAxis(tensor);
      if (!axis)
        return;
      channels = getChannelsAlong(
          transpose,
          invertPermutationVector(transpose.getPermutation())[*axis]);
    } else if (auto map = dyn_cast<MapOp>(user)) {
      if (getExtents(map.getType()) != getExtents(tensor) ||
          !followMap(map, use.getOperandNumber()))
        return;
    } else if (!isa<CastOp, ReshapeOp>(user)) {
      return;
    }
    tensor = user->getResult(0);
    if (!holdsProduct(tensor.getType()))
      return;
  }
}

/// Returns whether the chain goes on past `map`.
bool ScaleChain::followMap(MapOp map, unsigned operand) {
  std::optional<int64_t> axis = channels.findAxis(map);
  if (!axis)
    return false;
  Block block;
  OpBuilder scratch(map.getContext());
  scratch.setInsertionPointToEnd(&block);
  IRMapping constants;
  for (auto [input, argument] :
       llvm::zip_equal(map.getInputs(), map.getBody()->getArguments()))
    if (ElementsAttr constant = getChannelConstant(input, map, axis))
      constants.map(argument,
                    ConstantOp::create(scratch, input.getLoc(), constant));

  for (Value scalar = map.getBody()->getArgument(operand);
       scalar.hasOneUse();) {
    OpOperand &use = *scalar.use_begin();
    Operation *op = use.getOwner();
    if (isa<YieldOp>(op))
      return true;
    if (!isa<arith::ExtFOp, arith::TruncFOp>(op)) {
      if (failed(followStep(use, [&](Value other) {
            return evaluateScalar(other, constants, scratch, channels.count);
          })))
        return false;
      steps.push_back({&use, *axis});
    }
    scalar = op->getResult(0);
    if (!holdsProduct(scalar.getType()))
      return false;
  }
  return false;
}

/// Returns the factor and the term that `op` applies to its operand `at`.
static std::pair<double, double> getAffineForm(Operation *op, unsigned at,
                                               ArrayRef<double> others) {
  if (isa<arith::NegFOp>(op))
    return {-1, 0};
  if (isa<arith::AddFOp>(op))
    return {1, others[0]};
  if (isa<arith::SubFOp>(op))
    return at == 0 ? std::pair(1.0, -others[0]) : std::pair(-1.0, others[0]);
  if (isa<arith::MulFOp>(op))
    return {others[0], 0};
  if (isa<arith::DivFOp>(op))
    return {1 / others[0], 0};
  return at == 2 ? std::pair(1.0, others[0] * others[1])
                 : std::pair(others[0], others[1]);
}

LogicalResult ScaleChain::followStep(OpOperand &use, Evaluate evaluate) {
  Operation *op = use.getOwner();
  unsigned at = use.getOperandNumber();
  if (!isa<arith::AddFOp, arith::MulFOp, arith::NegFOp, arith::SubFOp,
           math::FmaOp>(op) &&
      !(isa<arith::DivFOp>(op) && at == 0))
    return failure();
  SmallVector<PerChannel, 2> others;
  for (OpOperand &other : op->getOpOperands()) {
    if (&other == &use)
      continue;
    FailureOr<PerChannel> numbers = evaluate(other.get());
    if (failed(numbers))
      return failure();
    others.push_back(std::move(*numbers));
  }
  for (int64_t channel : llvm::seq(channels.count)) {
    auto [factor, term] = getAffineForm(
        op, at, llvm::map_to_vector(others, [&](const PerChannel &numbers) {
          return numbers[channel];
        }));
    scale[channel] *= factor;
    shift[channel] = shift[channel] * factor + term;
  }
  return success();
}

static APFloat roundTo(Type type, double number) {
  return cast<FloatAttr>(FloatAttr::get(type, number)).getValue();
}

bool ScaleChain::isWorthRewriting() const {
  if (llvm::count(scale, 1) == channels.count)
    return false;
  Type type = getAccumulatorType(steps.back().input->get().getType());
  return llvm::all_of(llvm::concat<const double>(scale, shift),
                      [&](double x) { return roundTo(type, x).isFinite(); });
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

/// Gives the map of `step` a further argument, with a number for each channel.
static Value addArgument(Step step, Type element, ArrayRef<double> perChannel,
                         ConstantPool &pool) {
  auto map = cast<MapOp>(step.input->getOwner()->getParentOp());
  SmallVector<int64_t> shape(map.getType().getRank() - step.axis, 1);
  shape.front() = std::ssize(perChannel);
  auto numbers = llvm::map_to_vector(
      perChannel, [&](double number) { return roundTo(element, number); });

  OpBuilder builder(map);
  map.getInputsMutable().append(
      pool.create(builder, map.getLoc(),
                  DenseElementsAttr::get(RankedTensorType::get(shape, element),
                                         numbers))
          .getResult());
  return map.getBody()->addArgument(element, map.getLoc());
}

/// Removes what `map` no longer uses, or all of it if it computes nothing.
static void shrink(MapOp map, ConstantPool &pool) {
  Block &body = *map.getBody();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
  for (unsigned i = body.getNumArguments(); i-- > 0;) {
    if (!body.getArgument(i).use_empty())
      continue;
    Value input = map.getInputs()[i];
    map.getInputsMutable().erase(i);
    body.eraseArgument(i);
    pool.eraseIfDead(input);
  }
  if (llvm::hasSingleElement(body)) {
    map.replaceAllUsesWith(map.getInputs().front());
    map.erase();
  }
}

void ScaleChain::replaceByShift(ConstantPool &pool) {
  if (llvm::count(shift, 0) != channels.count) {
    OpOperand &input = *steps.back().input;
    ImplicitLocOpBuilder builder(input.getOwner()->getLoc(), input.getOwner());
    input.set(arith::AddFOp::create(
        builder, input.get(),
        addArgument(steps.back(), input.get().getType(), shift, pool)));
  }
  removeSteps(pool);
}

void ScaleChain::replaceByMultiplyAdd(ConstantPool &pool) {
  if (steps.size() == 1)
    return;
  OpOperand &input = *steps.back().input;
  ImplicitLocOpBuilder builder(input.getOwner()->getLoc(), input.getOwner());
  Type type = input.get().getType(), wide = getAccumulatorType(type);
  auto convert = [&](Value value, Type to) {
    return convertScalarToDtype(builder, builder.getLoc(), value, to,
                                /*isUnsignedCast=*/false);
  };
  Value factor = addArgument(steps.back(), wide, scale, pool);
  Value term = addArgument(steps.back(), wide, shift, pool);
  input.set(convert(
      math::FmaOp::create(builder, convert(input.get(), wide), factor, term),
      type));
  removeSteps(pool);
}

void ScaleChain::removeSteps(ConstantPool &pool) {
  SetVector<Operation *> maps;
  for (Step step : steps) {
    Operation *op = step.input->getOwner();
    maps.insert(op->getParentOp());
    op->getResult(0).replaceAllUsesWith(step.input->get());
    op->erase();
  }
  for (Operation *map : maps)
    shrink(cast<MapOp>(map), pool);
}

/// With groups, the channel that a transposed convolution's weight adds to
/// depends on two axes. Returns a scale for each weight.
static PerChannel spreadOverFilter(ConvOpInterface op,
                                   ArrayRef<double> scales) {
  SmallVector<int64_t> strides = computeStrides(op.getFilterType().getShape());
  auto along = [&](int64_t weight, char letter) {
    return weight / strides[op.getFilterLayout().find(letter)] %
           op.getFilterExtent(letter);
  };
  int64_t groupOutputs = op.getFilterExtent('o') / int64_t(op.getGroups());
  return llvm::map_to_vector<0>(
      llvm::seq(op.getFilterType().getNumElements()), [&](int64_t weight) {
        return scales[along(weight, 'o') / groupOutputs *
                          op.getFilterExtent('i') +
                      along(weight, 'i')];
      });
}

void wf::foldScales(Operation *op, ConstantPool &pool) {
  std::optional<Weights> weights = findWeights(op);
  if (!weights || cast<ContractionOpInterface>(op).widens())
    return;
  auto constant = weights->operand->get().getDefiningOp<ConstantOp>();
  if (!constant || !pool.hasOneUse(constant))
    return;
  RankedTensorType type = constant.getType();
  std::optional<ArrayRef<char>> bytes = ConstantPool::getBytes(constant);
  if (!bytes || bytes->empty() ||
      llvm::is_contained(getShape(op->getResult(0)), 0) ||
      !isa<FloatType>(type.getElementType()))
    return;

  ScaleChain chain(op->getResult(0), weights->inResult);
  // To round 16-bit weights again would double a network's error, as that of a
  // weight is the same for every pixel and so survives pooling.
  if (type.getElementTypeBitWidth() == 16) {
    chain.follow();
    if (chain.isWorthRewriting())
      chain.replaceByMultiplyAdd(pool);
    return;
  }

  auto matmul = dyn_cast<MatmulOp>(op);
  Value addend = matmul ? matmul.getAddend() : nullptr;
  if (addend &&
      failed(chain.addAddend(addend, matmul.getBeta().convertToDouble())))
    return;
  chain.follow();
  if (!chain.isWorthRewriting())
    return;
  AsmResourceBlob scaled = ConstantPool::allocate(type);
  int64_t run = cast<AffineConstantExpr>(weights->inWeights.run).getValue();
  if (auto conv = dyn_cast<ConvInputGradOp>(op);
      conv && conv.getGroups() != 1) {
    chain.scale = spreadOverFilter(conv, chain.scale);
    run = 1;
  }
  if (failed(scaleWeights(*bytes, type.getElementType(), run, chain.scale,
                          scaled.getMutableData())))
    return;

  OpBuilder builder(constant);
  weights->operand->set(
      pool.create(builder, constant.getLoc(), type, std::move(scaled)));
  pool.eraseIfDead(constant);
  chain.replaceByShift(pool);
  if (addend) {
    matmul.getAddendMutable().clear();
    matmul.removeBetaAttr();
    pool.eraseIfDead(addend);
  }
}
