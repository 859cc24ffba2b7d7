//===- CollapseLayout.cpp - Gives each kernel the fewest axes -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "Utils.h"

#include "warpfold/Dialect/Chain.h"
#include "warpfold/Dialect/Graph.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::wf {
#define GEN_PASS_DEF_COLLAPSELAYOUTPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {
/// Finds the fewest axes with which connected ops compute the same, when each
/// tensor that they share must get one new shape. A dimension is a set of axes,
/// of several tensors, that the ops make correspond.
class Dimensions {
public:
  explicit Dimensions(ArrayRef<Operation *> ops);

  /// Returns the tensors of the ops, each once.
  auto getValues() const { return llvm::make_first_range(firstAxes); }

  AxisMap getMap(Value tensor) const;

private:
  struct DescribedOp {
    OpAxes axes;
    /// By label: one of the axes that have it.
    SmallVector<unsigned> members = {};
  };

  void add(Operation *op);
  void findNeeded();
  void findNeighbours();
  void separate(const DescribedOp &op);
  unsigned getDimension(Value tensor, int64_t axis) const {
    return dimensions[firstAxes.lookup(tensor) + axis];
  }

  SmallVector<DescribedOp, 0> described;
  /// Numbers the axes of all the tensors.
  llvm::MapVector<Value, unsigned> firstAxes;
  unsigned numAxes = 0;
  llvm::IntEqClasses dimensions;
  /// By dimension: whether it stays, and whether it stays apart from the next.
  BitVector needed, endsGroup;
};
} // namespace

/// Describes an op whose tensors must keep their shapes.
static OpAxes describeFixed(Operation *op) {
  OpAxes axes(op);
  axes.roles.clear();
  for (OpAxes::Labels &labels : axes.tensors)
    for (int64_t &label : labels)
      label = axes.addLabel(AxisRole::Acted);
  return axes;
}

Dimensions::Dimensions(ArrayRef<Operation *> ops) {
  for (Operation *op : ops)
    add(op);
  dimensions.compress();
  needed.resize(dimensions.getNumClasses());
  endsGroup.resize(dimensions.getNumClasses());
  findNeeded();
  findNeighbours();
  for (const DescribedOp &op : described)
    separate(op);
}

void Dimensions::add(Operation *source) {
  std::optional<OpAxes> axes = describeAxes(source);
  DescribedOp &op = described.emplace_back(
      DescribedOp{axes ? std::move(*axes) : describeFixed(source)});

  constexpr unsigned kNone = ~0U;
  op.members.assign(op.axes.roles.size(), kNone);
  for (auto [tensor, labels] :
       llvm::zip_equal(op.axes.values, op.axes.tensors)) {
    auto [entry, isNew] = firstAxes.try_emplace(tensor, numAxes);
    if (isNew)
      dimensions.grow(numAxes += labels.size());
    for (auto [axis, label] : llvm::enumerate(labels)) {
      if (op.members[label] == kNone)
        op.members[label] = entry->second + axis;
      dimensions.join(op.members[label], entry->second + axis);
    }
  }
}

void Dimensions::findNeeded() {
  for (Value tensor : getValues())
    for (auto [axis, extent] : llvm::enumerate(getShape(tensor)))
      if (extent != 1)
        needed.set(getDimension(tensor, static_cast<int64_t>(axis)));
  for (const DescribedOp &op : described)
    for (auto [role, member] : llvm::zip_equal(op.axes.roles, op.members))
      if (role != AxisRole::Carried)
        needed.set(dimensions[member]);
}

/// Two dimensions can merge only if one is always followed by the other, and
/// the other always follows it, unless it comes first in a tensor of lower
/// rank.
void Dimensions::findNeighbours() {
  SmallVector<std::pair<unsigned, unsigned>> pairs;
  for (Value tensor : getValues()) {
    std::optional<unsigned> previous;
    for (int64_t axis : llvm::seq(getRank(tensor))) {
      unsigned dimension = getDimension(tensor, axis);
      if (!needed[dimension])
        continue;
      if (previous)
        pairs.emplace_back(*previous, dimension);
      previous = dimension;
    }
    if (previous)
      endsGroup.set(*previous);
  }

  llvm::sort(pairs);
  pairs.erase(llvm::unique(pairs), pairs.end());
  SmallVector<unsigned> successors(needed.size()), predecessors(needed.size());
  for (auto [first, second] : pairs) {
    ++successors[first];
    ++predecessors[second];
  }
  for (auto [first, second] : pairs)
    if (successors[first] > 1 || predecessors[second] > 1)
      endsGroup.set(first);
}

/// Keeps apart the neighbours that `op` treats differently.
void Dimensions::separate(const DescribedOp &op) {
  auto getNeeded = [&](ArrayRef<int64_t> labels) {
    return llvm::filter_to_vector(labels, [&](int64_t label) {
      return needed[dimensions[op.members[label]]];
    });
  };
  auto orders = llvm::map_to_vector(op.axes.orders, getNeeded);
  auto canMerge = [&](int64_t first, int64_t second) {
    if (op.axes.roles[first] == AxisRole::Acted ||
        op.axes.roles[second] == AxisRole::Acted)
      return false;
    for (ArrayRef<int64_t> order : orders) {
      const int64_t *at = llvm::find(order, first);
      if (at == order.end() ? llvm::is_contained(order, second)
                            : at + 1 == order.end() || at[1] != second)
        return false;
    }
    if (!op.axes.broadcasts)
      return true;
    for (auto [tensor, labels] :
         llvm::zip_equal(op.axes.values, op.axes.tensors)) {
      auto isUnit = [&](int64_t label) {
        const int64_t *at = llvm::find(labels, label);
        return at == labels.end() || getShape(tensor)[at - labels.begin()] == 1;
      };
      if (isUnit(first) != isUnit(second))
        return false;
    }
    return true;
  };
  for (const OpAxes::Labels &all : op.axes.tensors) {
    auto labels = getNeeded(all);
    for (size_t i = 1; i < labels.size(); ++i)
      if (!canMerge(labels[i - 1], labels[i]))
        endsGroup.set(dimensions[op.members[labels[i - 1]]]);
  }
}

AxisMap Dimensions::getMap(Value tensor) const {
  AxisMap map;
  int64_t group = 0;
  for (int64_t axis : llvm::seq(getRank(tensor))) {
    unsigned dimension = getDimension(tensor, axis);
    map.push_back(needed[dimension] ? group : kDroppedAxis);
    if (needed[dimension] && endsGroup[dimension])
      ++group;
  }
  return map;
}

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
  Dimensions groups(ops);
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
      Chain::get(fusion) ||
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
