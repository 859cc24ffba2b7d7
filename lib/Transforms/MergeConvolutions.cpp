//===- MergeConvolutions.cpp - Convolutions that share an image -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "Utils.h"

#include "warpfold/Dialect/Graph.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::wf {
#define GEN_PASS_DEF_MERGECONVOLUTIONSPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {
/// A convolution, and the maps after it that read nothing else but constants.
struct Layer {
  static std::optional<Layer> match(ConvOp op);

  Value getResult() const { return ops.back()->getResult(0); }
  int64_t getChannels() const { return getShape(getResult()).back(); }
  /// Returns the position of the op that gives `operand`, or the number of ops.
  size_t find(Value operand) const {
    return llvm::find(ops, operand.getDefiningOp()) - ops.begin();
  }
  bool hasSameSteps(const Layer &other) const;

  SmallVector<Operation *> ops;
};
} // namespace

static bool isChannelConstant(Value tensor) {
  ArrayRef<int64_t> shape = getShape(tensor);
  return tensor.getDefiningOp<ConstantOp>() &&
         (shape.empty() || llvm::product_of(shape) == shape.back());
}

std::optional<Layer> Layer::match(ConvOp op) {
  if (!op.getFilter().getDefiningOp<ConstantOp>() || op.getGroups() != 1 ||
      !op.getLayout().ends_with("c") || isEmpty(op) || op.getWidens() ||
      getShape(op).back() <= 0 ||
      getShape(op).back() * getElementBytes(getElementTypeOrSelf(op)) %
              kSectorBytes !=
          0)
    return std::nullopt;
  // The layer ends at the last op that is the only way on from those before it.
  Layer layer = {{op}};
  SetVector<Operation *> waiting;
  for (size_t end = 1;;) {
    waiting.insert_range(layer.ops.back()->getUsers());
    Operation *next =
        waiting.empty()
            ? nullptr
            : *llvm::min_element(waiting,
                                 std::mem_fn(&Operation::isBeforeInBlock));
    if (!isElementwise(next) ||
        getExtents(next->getResult(0)) != getExtents(op) ||
        !llvm::all_of(next->getOperands(), [&](Value operand) {
          return layer.find(operand) < layer.ops.size() ||
                 isChannelConstant(operand);
        })) {
      layer.ops.truncate(end);
      break;
    }
    waiting.remove(next);
    layer.ops.push_back(next);
    if (waiting.empty())
      end = layer.ops.size();
  }
  if (!llvm::all_of(layer.getResult().getUsers(),
                    [](Operation *user) { return isa<ConvOp>(user); }))
    return std::nullopt;
  return layer;
}

bool Layer::hasSameSteps(const Layer &other) const {
  auto areAlike = [&](Value own, Value theirs) {
    return find(own) == other.find(theirs) &&
           getElementTypeOrSelf(own) == getElementTypeOrSelf(theirs);
  };
  return llvm::equal(ops, other.ops, [&](Operation *own, Operation *theirs) {
    return own->getName() == theirs->getName() &&
           own->getAttrDictionary() == theirs->getAttrDictionary() &&
           areAlike(own->getResult(0), theirs->getResult(0)) &&
           llvm::equal(own->getOperands(), theirs->getOperands(), areAlike) &&
           haveSameRegions(own, theirs);
  });
}

/// Returns an operand of step `step`, for the channels of all the layers.
static Value joinConstants(ImplicitLocOpBuilder &builder,
                           ArrayRef<Layer> layers, size_t step,
                           unsigned number) {
  auto parts = llvm::map_to_vector(layers, [&](const Layer &layer) {
    Value constant = layer.ops[step]->getOperand(number);
    constant = builder.clone(*constant.getDefiningOp())->getResult(0);
    return step == 0 ? constant
                     : spread(builder, constant, layer.getChannels());
  });
  StringRef layout = cast<ConvOp>(layers.front().ops.front()).getFilterLayout();
  return ConcatOp::create(builder, parts, step == 0 ? layout.find('o') : 0);
}

static void merge(ArrayRef<Layer> layers) {
  const Layer &first = layers.front();
  ImplicitLocOpBuilder builder(first.ops.front()->getLoc(), first.ops.front());
  Extents extents = getExtents(first.getResult());
  for (const Layer &layer : layers.drop_front())
    extents.back() = extents.back() + layer.getChannels();
  IRMapping copies;
  for (auto [step, op] : llvm::enumerate(first.ops)) {
    builder.setLoc(builder.getFusedLoc(
        llvm::map_to_vector(layers, [&](const Layer &layer) {
          return layer.ops[step]->getLoc();
        })));
    auto operands =
        llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &use) {
          bool isImage = step == 0 && use.getOperandNumber() == 0;
          return isImage || first.find(use.get()) < first.ops.size()
                     ? copies.lookupOrDefault(use.get())
                     : joinConstants(builder, layers, step,
                                     use.getOperandNumber());
        });
    Value copy = builder.clone(*op, copies)->getResult(0);
    copy.getDefiningOp()->setOperands(operands);
    copy.setType(getTensorType(extents, getElementTypeOrSelf(copy)));
  }

  SmallVector<int64_t> starts(extents.size()), steps(extents.size(), 1);
  Value whole = copies.lookup(first.getResult());
  for (const Layer &layer : layers) {
    Value part = layer.getResult();
    part.replaceAllUsesWith(
        SliceOp::create(builder, part.getType(), whole, starts, steps));
    starts.back() += layer.getChannels();
  }
  for (const Layer &layer : layers)
    for (Operation *op : llvm::reverse(layer.ops))
      op->erase();
}

namespace {
struct MergeConvolutionsPass
    : wf::impl::MergeConvolutionsPassBase<MergeConvolutionsPass> {
  void runOnOperation() override {
    llvm::MapVector<Value, SmallVector<SmallVector<Layer, 2>, 1>> readers;
    for (ConvOp op : getOperation().getOps<ConvOp>()) {
      std::optional<Layer> layer = Layer::match(op);
      if (!layer)
        continue;
      auto &groups = readers[op.getInput()];
      auto *group = llvm::find_if(groups, [&](ArrayRef<Layer> each) {
        return each.front().hasSameSteps(*layer);
      });
      (group == groups.end() ? groups.emplace_back() : *group)
          .push_back(*layer);
    }
    for (auto &groups : llvm::make_second_range(readers))
      for (ArrayRef<Layer> group : groups)
        if (group.size() > 1)
          merge(group);
  }
};
} // namespace
