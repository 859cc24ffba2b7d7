//===- MergeProducts.cpp - One matmul for those that share their rows -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "LinearLayer.h"
#include "Utils.h"

#include "warpfold/Dialect/Graph.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::wf {
#define GEN_PASS_DEF_MERGEPRODUCTSPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

using Group = SmallVector<LinearLayer, 3>;

/// Returns the tensor that `value` is a view or a cast of.
static Value findSource(Value value) {
  while (isa_and_present<CastOp, ReshapeOp, SliceOp, TransposeOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

static bool isConstant(Value value) {
  return findSource(value).getDefiningOp<ConstantOp>() != nullptr;
}

/// Says whether the readers of a layer would take a slice of a wider one with
/// no copy, and whether its parameters wait for no other layer.
static bool canMerge(const LinearLayer &layer) {
  Type element = getElementTypeOrSelf(layer.getResult());
  return layer.getColumns() * getElementBytes(element) % kVectorBytes == 0 &&
         !isConstant(layer.getInput()) &&
         feedsBatchedProducts(layer.getResult()) &&
         llvm::all_of(layer.getParameters(), [](Value parameter) {
           return isConstant(parameter) ||
                  isa<BlockArgument>(findSource(parameter));
         });
}

/// Weights that vary are read and written once more in each run, and the input
/// is read fewer times.
static bool pays(const Group &group) {
  constexpr int64_t kSavingOverCost = 4;
  if (group.size() < 2)
    return false;
  if (llvm::all_of(group, [](const LinearLayer &layer) {
        return llvm::all_of(layer.getParameters(), isConstant);
      }))
    return true;
  SmallVector<int64_t> shape =
      getTypicalShape(group.front().getInput().getType(),
                      getSymbols(group.front().getProduct()));
  int64_t rows = llvm::product_of(ArrayRef(shape).drop_back()), columns = 0;
  for (const LinearLayer &layer : group)
    columns += layer.getColumns();
  return (std::ssize(group) - 1) * rows >= kSavingOverCost * 2 * columns;
}

/// Moves the views and casts that give a parameter to before `user`.
static void hoist(Value parameter, Operation *user) {
  for (Operation *op = parameter.getDefiningOp();
       op && user->isBeforeInBlock(op);) {
    op->moveBefore(user);
    user = op;
    op = op->getNumOperands() ? op->getOperand(0).getDefiningOp() : nullptr;
  }
}

static SmallVector<Value> joinParameters(ImplicitLocOpBuilder &builder,
                                         const Group &group) {
  MatmulOp first = group.front().getProduct();
  SmallVector<SmallVector<Value>> parts(group.front().getParameters().size());
  for (const LinearLayer &layer : group) {
    for (auto [i, parameter] : llvm::enumerate(layer.getParameters())) {
      hoist(parameter, first);
      parts[i].push_back(
          i == 0 ? parameter : spread(builder, parameter, layer.getColumns()));
    }
  }
  SmallVector<Value> joined;
  for (ArrayRef<Value> each : parts) {
    bool isByColumns = joined.empty() && !first.getTransposeRhs();
    joined.push_back(ConcatOp::create(builder, each, isByColumns ? 1 : 0));
  }
  return joined;
}

static void merge(Group &group) {
  const LinearLayer &first = group.front();
  ImplicitLocOpBuilder builder(first.getProduct().getLoc(), first.getProduct());
  Value whole =
      first.apply(builder, first.getInput(), joinParameters(builder, group));
  int64_t start = 0;
  for (const LinearLayer &layer : group) {
    builder.setLoc(layer.getProduct().getLoc());
    Type type =
        getTensorType({getExtent(whole, 0),
                       builder.getAffineConstantExpr(layer.getColumns())},
                      getElementTypeOrSelf(whole));
    Value part =
        SliceOp::create(builder, type, whole, ArrayRef<int64_t>{0, start},
                        ArrayRef<int64_t>{1, 1});
    layer.getResult().replaceAllUsesWith(
        reshape(builder, part, getExtents(layer.getResult())));
    start += layer.getColumns();
  }
  for (LinearLayer &layer : group)
    layer.erase();
}

namespace {
struct MergeProductsPass : wf::impl::MergeProductsPassBase<MergeProductsPass> {
  void runOnOperation() override {
    // By the memory of their input, and the length of its rows.
    llvm::MapVector<std::pair<Value, int64_t>, SmallVector<Group, 1>> readers;
    for (MatmulOp op : getOperation().getOps<MatmulOp>()) {
      std::optional<LinearLayer> layer = LinearLayer::match(op);
      if (!layer || !canMerge(*layer))
        continue;
      auto &groups = readers[{skipReshapes(op.getLhs()), layer->getDepth()}];
      auto *group = llvm::find_if(groups, [&](const Group &each) {
        return each.front().hasSameSteps(*layer);
      });
      (group == groups.end() ? groups.emplace_back() : *group)
          .push_back(*layer);
    }
    for (auto &groups : llvm::make_second_range(readers))
      for (Group &group : groups)
        if (pays(group))
          merge(group);
  }
};
} // namespace
