//===- LayoutGraph.cpp - What a choice of layouts costs -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LayoutGraph.h"

#include "Utils.h"
#include "warpfold/Dialect/Graph.h"

using namespace mlir;
using namespace mlir::wf;

using Node = LayoutGraph::Node;
using Order = LayoutGraph::Order;

// Costs are bytes moved, where one pass over a tensor counts its size once.

/// A transpose that joins a kernel still needs shared memory or narrow
/// accesses.
constexpr double kFusedTransposePasses = 1.0 / 8;
/// Convolutions do better with the channels last. This is less than a pass, so
/// that a lone one keeps its layout.
constexpr double kChannelsFirstPasses = 1.0 / 2;
/// Depthwise kernels and products of planes lose little.
constexpr double kSlightlyWorsePasses = 1.0 / 16;
/// Only breaks ties, against a reshape in the middle of a kernel.
constexpr double kReshapeCost = 1.0 / 16;

static Order getIdentity(int64_t rank) {
  return llvm::to_vector(llvm::seq(rank));
}

//===----------------------------------------------------------------------===//
// What ops allow
//===----------------------------------------------------------------------===//

/// Whether the tensors of `op` can all be permuted alike.
static bool hasLayouts(Operation *op, const std::optional<OpAxes> &axes) {
  if (op->getNumResults() == 0 || getRank(op->getResult(0)) < 2)
    return false;
  if (isa<ContractionOpInterface>(op))
    return true;
  return axes && llvm::all_of(axes->tensors, [&](ArrayRef<int64_t> labels) {
           return axes->broadcasts || labels.size() == 1 ||
                  std::ssize(labels) == getRank(op->getResult(0));
         });
}

/// Returns the closest layouts to `layout` in which a convolution runs.
static ConvLayouts getConvLayouts(const Node &node, const Order &layout) {
  auto op = cast<ConvOpInterface>(node.op);
  std::string letters;
  for (int64_t axis : layout)
    letters += op.getLayout()[axis];
  if (node.isDepthwise)
    return {letters, op.getFilterLayout().str()};
  if (!node.suitsTensorCores)
    return getLoweredLayouts(letters, op.getGroups());
  // A pointwise convolution is a plain product with the channels first too.
  if (!std::ranges::all_of(op.getWindow().getAxisWindows(),
                           &AxisWindow::isPointwise))
    letters += 'c';
  return getLoweredLayouts(letters, /*groups=*/1);
}

static Order getFilterOrder(const Node &node) {
  return getPermutation(cast<ConvOpInterface>(node.op).getFilterLayout(),
                        getConvLayouts(node, node.layout).filter);
}

static bool comesBefore(const Order &order, int64_t first, int64_t second) {
  return llvm::find(order, first) < llvm::find(order, second);
}

/// Lets a reshape that splits or merges the channels of an image have layouts.
static std::optional<Node> describeRegrouping(ReshapeOp op) {
  bool splits = getRank(op) > getRank(op.getInput());
  Value fine = op.getInput(), coarse = op;
  if (splits)
    std::swap(fine, coarse);
  std::optional<AxisGroups> groups = findGroups(fine, coarse);
  if (!groups || getRank(coarse) < 3 || getRank(fine) != getRank(coarse) + 1 ||
      isEmpty(op) || !isImage(coarse))
    return std::nullopt;
  return Node{.op = op, .groups = *groups, .splits = splits};
}

/// Returns the groups in the order in which `layout` has their first axes.
static Order orderGroups(const AxisGroups &groups, const Order &layout) {
  Order order = getIdentity(std::ssize(groups));
  llvm::sort(order, [&](int64_t lhs, int64_t rhs) {
    return comesBefore(layout, groups[lhs].front(), groups[rhs].front());
  });
  return order;
}

static Order getClosestLayout(const Node &node, const Order &layout) {
  if (node.splits)
    return permuteGroups(node.groups, orderGroups(node.groups, layout));
  if (auto conv = dyn_cast<ConvOpInterface>(node.op))
    return getPermutation(conv.getLayout(), getConvLayouts(node, layout).image);
  if (!isa<MatmulOp>(node.op))
    return layout;
  int64_t rank = std::ssize(layout);
  Order closest = getIdentity(rank);
  if (comesBefore(layout, rank - 1, rank - 2))
    std::swap(closest[rank - 2], closest[rank - 1]);
  return closest;
}

Order LayoutGraph::getOperandOrder(const Use &use) {
  int64_t rank = std::ssize(use.transposed);
  if (!use.user || use.swaps)
    return getIdentity(rank);
  const Order &layout = use.user->layout;
  if (isa<ConvOpInterface>(use.user->op) && !use.followsLayout)
    return getFilterOrder(*use.user);
  if (const AxisGroups &groups = use.user->groups; !groups.empty())
    return use.user->splits ? orderGroups(groups, layout)
                            : permuteGroups(groups, layout);
  Order order;
  int64_t missing = std::ssize(layout) - rank;
  for (int64_t axis : layout)
    if (axis >= missing)
      order.push_back(axis - missing);
  return order;
}

Order LayoutGraph::Node::getResultOrder() const {
  return isa<ConvFilterGradOp>(op) ? getFilterOrder(*this) : layout;
}

Order LayoutGraph::Tensor::getStoredOrder() const {
  return producer ? producer->getResultOrder() : getIdentity(std::ssize(shape));
}

static bool endsSwapped(const Order &stored, const Order &wanted) {
  return comesBefore(stored, wanted.back(), wanted.end()[-2]);
}

bool LayoutGraph::prefersSwap(const Use &use) {
  return use.swaps && endsSwapped(use.tensor->getStoredOrder(), use.transposed);
}

//===----------------------------------------------------------------------===//
// Costs
//===----------------------------------------------------------------------===//

/// Adds `use` to the demands on its tensor, or with -1 takes it away.
static void count(const LayoutGraph::Use &use, int64_t times) {
  Order order =
      applyPermutation(use.transposed, LayoutGraph::getOperandOrder(use));
  auto &demands = use.tensor->demands;
  auto *demand = llvm::find_if(demands, [&](const LayoutGraph::Demand &known) {
    return known.order == order && known.swaps == use.swaps;
  });
  if (demand == demands.end())
    demand = &demands.emplace_back(LayoutGraph::Demand{order, use.swaps});
  demand->uses += times;
  demand->fusingUses += use.fuses ? times : 0;
  if (demand->uses == 0)
    demands.erase(demand);
}

static double getCost(const LayoutGraph::Tensor &tensor) {
  if (tensor.isConstant)
    return 0;
  auto dropUnits = [&](const Order &order) {
    return llvm::make_filter_range(
        order, [&](int64_t axis) { return tensor.shape[axis] != 1; });
  };
  Order stored = tensor.getStoredOrder();
  double cost = 0;
  for (const LayoutGraph::Demand &demand : tensor.demands) {
    Order order = demand.order;
    if (demand.swaps && endsSwapped(stored, order))
      std::swap(order.back(), order.end()[-2]);
    if (order == stored)
      continue;
    if (llvm::equal(dropUnits(order), dropUnits(stored)))
      cost += tensor.producerFuses && demand.fusingUses ? kReshapeCost : 0;
    else if ((demand.uses == 1 && demand.fusingUses == 1) ||
             (tensor.producerFuses && tensor.demands.size() == 1))
      cost += tensor.bytes * kFusedTransposePasses;
    else
      cost += tensor.bytes;
  }
  return cost;
}

/// Returns the cost of `node` itself and of the transposes of its results.
static double getCost(const Node &node) {
  double cost = 0;
  for (const LayoutGraph::Tensor *result : node.results)
    cost += getCost(*result);
  auto conv = dyn_cast<ConvOpInterface>(node.op);
  if (!conv || conv.getLayout()[node.layout.back()] == 'c')
    return cost;
  const LayoutGraph::Tensor *otherImage =
      isa<ConvFilterGradOp>(conv) ? node.operands[1]->tensor : node.results[0];
  double passes = node.isDepthwise || node.multipliesPlanes
                      ? kSlightlyWorsePasses
                  : node.suitsTensorCores ? kChannelsFirstPasses
                                          : 0;
  return cost + (node.operands[0]->tensor->bytes + otherImage->bytes) * passes;
}

double LayoutGraph::setLayout(Node &node, const Order &layout) {
  Order closest = getClosestLayout(node, layout);
  if (closest == node.layout)
    return 0;
  double growth = 0;
  auto account = [&](int64_t sign) {
    growth += static_cast<double>(sign) * getCost(node);
    for (Use *use : node.operands) {
      growth -= getCost(*use->tensor);
      count(*use, sign);
      growth += getCost(*use->tensor);
    }
  };
  account(-1);
  node.layout = closest;
  account(1);
  return growth;
}

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

LayoutGraph::LayoutGraph(Block &body)
    : symbols(getSymbols(body.getParentOp())) {
  for (Value argument : body.getArguments())
    addTensor(argument);
  for (Operation &op : body)
    addOp(op);
}

LayoutGraph::Tensor &LayoutGraph::addTensor(Value value) {
  Tensor &tensor = tensors.emplace_back(
      Tensor{value, getTypicalShape(value.getType(), symbols)});
  tensor.bytes =
      static_cast<double>(llvm::product_of(tensor.shape) *
                          getElementBytes(getElementTypeOrSelf(value)));
  views[value] = {&tensor, getIdentity(getRank(value))};
  return tensor;
}

void LayoutGraph::addUse(OpOperand &operand, Node *user) {
  Operation *op = operand.getOwner();
  auto [tensor, transposed] = views.at(operand.get());
  Location loc =
      operand.get() == tensor->value ? op->getLoc() : operand.get().getLoc();
  Use &use = uses.emplace_back(Use{&operand, tensor, transposed, loc, user});
  bool isFilter =
      isa<ConvOp, ConvInputGradOp>(op) && operand.getOperandNumber() == 1;
  use.swaps = isa<MatmulOp>(op) && operand.getOperandNumber() < 2;
  use.followsLayout =
      user && !use.swaps && !isFilter &&
      (transposed.size() == user->layout.size() || !user->groups.empty());
  tensor->uses.push_back(&use);
  if (user)
    user->operands.push_back(&use);
}

void LayoutGraph::addOp(Operation &op) {
  if (auto transpose = dyn_cast<TransposeOp>(op)) {
    auto [tensor, order] = views.at(transpose.getInput());
    views[transpose] = {tensor,
                        applyPermutation(order, transpose.getPermutation())};
    return;
  }

  // What constant folding is likely to compute can be transposed for free.
  int64_t constantElements = 0;
  bool isConstant = llvm::all_of(op.getOperands(), [&](Value operand) {
    const Tensor &tensor = *views.at(operand).first;
    constantElements =
        std::max(constantElements, llvm::product_of(tensor.shape));
    return tensor.isConstant;
  });
  for (Type type : op.getResultTypes())
    isConstant &= isa<ConstantOp>(op) ||
                  llvm::product_of(getTypicalShape(type, symbols)) <=
                      constantElements * op.getNumOperands();

  auto conv = dyn_cast<ConvOpInterface>(op);
  bool isDepthwise = conv && conv.isDepthwise();
  std::optional<OpAxes> axes =
      isa<ReshapeOp>(op) ? std::nullopt : describeAxes(&op);
  Node *node = nullptr;
  if (!isConstant && hasLayouts(&op, axes)) {
    node = &nodes.emplace_back(
        Node{.op = &op,
             .isDepthwise = isDepthwise,
             .suitsTensorCores = conv && suitsTensorCores(conv),
             .multipliesPlanes = conv && canMultiplyPlanes(conv) &&
                                 !conv.getElementType().isF32(),
             .broadcasts = !axes || axes->broadcasts});
  } else if (auto reshape = dyn_cast<ReshapeOp>(op); reshape && !isConstant) {
    if (std::optional<Node> regrouping = describeRegrouping(reshape))
      node = &nodes.emplace_back(*regrouping);
  }
  if (node)
    node->layout =
        getClosestLayout(*node, getIdentity(getRank(op.getResult(0))));
  bool fuses = isDepthwise || (axes && !storesAtComputedPlaces(&op));
  for (OpOperand &operand : op.getOpOperands()) {
    addUse(operand, node);
    uses.back().fuses = fuses && !fusesAs<FusionKind::Gather>(&op);
    count(uses.back(), 1);
  }
  for (Value result : op.getResults()) {
    Tensor &tensor = addTensor(result);
    tensor.isConstant = isConstant;
    tensor.producerFuses = fuses;
    tensor.producer = node;
    tensor.followsLayout = node && !isa<ConvFilterGradOp>(op);
    if (node)
      node->results.push_back(&tensor);
  }
}
