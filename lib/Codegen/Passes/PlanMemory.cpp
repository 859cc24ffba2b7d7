//===- PlanMemory.cpp - Packs temporaries into one workspace --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Kernel/Program.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::wf {
#define GEN_PASS_DEF_PLANMEMORYPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {
/// A temporary that is needed from one step to another, both included.
struct Lifetime {
  Index bytes;
  unsigned first = UINT_MAX, last = 0;
};

struct WorkspacePlan {
  /// For each lifetime.
  SmallVector<Index> offsets;
  Index bytes;
  /// The most that is ever alive at once, when every symbol is at its largest.
  int64_t liveBytes = 0;
};
} // namespace

template <typename Key>
static SmallVector<size_t> sortBy(size_t count, Key getKey) {
  auto order = llvm::to_vector(llvm::seq(count));
  llvm::sort(order, [&](size_t lhs, size_t rhs) {
    return std::pair(getKey(lhs), lhs) < std::pair(getKey(rhs), rhs);
  });
  return order;
}

/// Places the largest tensors first, each in the lowest gap that those alive
/// with it leave. The order that this finds for the largest shapes holds for
/// all.
static WorkspacePlan planWorkspace(ArrayRef<Lifetime> lifetimes) {
  constexpr int64_t kAlignment = 256;
  size_t count = lifetimes.size();
  auto sizes = llvm::map_to_vector(lifetimes, [&](const Lifetime &each) {
    return ceilDiv(each.bytes, kAlignment) * kAlignment;
  });

  WorkspacePlan plan;
  SmallVector<SmallVector<size_t>> rivals(count);
  SmallVector<size_t> alive;
  for (size_t next :
       sortBy(count, [&](size_t i) { return lifetimes[i].first; })) {
    llvm::erase_if(alive, [&](size_t i) {
      return lifetimes[i].last < lifetimes[next].first;
    });
    int64_t live = lifetimes[next].bytes.getMax();
    for (size_t other : alive) {
      rivals[next].push_back(other);
      rivals[other].push_back(next);
      live += lifetimes[other].bytes.getMax();
    }
    alive.push_back(next);
    plan.liveBytes = std::max(plan.liveBytes, live);
  }

  constexpr int64_t kUnplaced = INT64_MAX;
  SmallVector<int64_t> lowest(count, kUnplaced);
  for (size_t next :
       sortBy(count, [&](size_t i) { return -sizes[i].getMax(); })) {
    llvm::sort(rivals[next], [&](size_t lhs, size_t rhs) {
      return lowest[lhs] < lowest[rhs];
    });
    int64_t offset = 0;
    for (size_t other : rivals[next])
      if (lowest[other] < offset + sizes[next].getMax())
        offset = std::max(offset, lowest[other] + sizes[other].getMax());
    lowest[next] = offset;
  }

  // Each tensor rests on those below it, whatever their sizes turn out to be.
  plan.offsets.resize(count);
  BitVector isSettled(count);
  for (size_t next : sortBy(count, [&](size_t i) {
         return std::pair(lowest[i], sizes[i].getMax());
       })) {
    for (size_t other : rivals[next])
      if (isSettled[other])
        plan.offsets[next] =
            maximum(plan.offsets[next], plan.offsets[other] + sizes[other]);
    isSettled.set(next);
    plan.bytes = maximum(plan.bytes, plan.offsets[next] + sizes[next]);
  }
  return plan;
}

/// Reads an op of the host function back into the algebra, which knows ranges.
static std::optional<Index> readIndex(Operation *op, ArrayRef<Index> operands) {
  auto apply = [&](Index (*binary)(Index, Index)) {
    return [=](Operation *) { return binary(operands[0], operands[1]); };
  };
  return TypeSwitch<Operation *, std::optional<Index>>(op)
      .Case([](arith::ConstantOp op) {
        return getConstantIntValue(op.getValue());
      })
      .Case([&](arith::IndexCastOp) { return operands[0]; })
      .Case<arith::AddIOp>(apply(operator+))
      .Case<arith::MulIOp>(apply(operator*))
      .Case<arith::DivUIOp>(apply(floorDiv))
      .Case<arith::RemUIOp>(apply(mod))
      .Case<arith::MinSIOp>(apply(minimum))
      .Case<arith::MaxSIOp>(apply(maximum))
      .Default(std::nullopt);
}

namespace {
struct PlanMemoryPass : wf::impl::PlanMemoryPassBase<PlanMemoryPass> {
  void runOnOperation() override;
};
} // namespace

void PlanMemoryPass::runOnOperation() {
  func::FuncOp host = getOperation();
  if (!host->hasAttr(kSignatureAttr) || host.getOps<memref::AllocOp>().empty())
    return markAllAnalysesPreserved();
  Block &body = host.front();
  SmallVector<SymbolAttr> symbols = getSymbols(host);
  ValueRange arguments = body.getArguments().take_back(symbols.size());
  IndexContext context;
  SymbolicExtents extents(context, symbols, arguments);
  DenseMap<Value, Index> indices;
  for (auto [position, argument] : llvm::enumerate(arguments))
    indices[argument] =
        extents.get(getAffineSymbolExpr(position, &getContext()));

  SmallVector<memref::AllocOp> temporaries;
  SmallVector<Lifetime> lifetimes;
  // The temporary that each view or tensor map lies in.
  DenseMap<Value, size_t> owners;
  unsigned step = 0;
  for (Operation &op : body) {
    step += !isPure(&op) && !isa<memref::AllocOp>(op);
    SmallVector<Index> operands;
    for (Value operand : op.getOperands()) {
      if (auto index = indices.find(operand); index != indices.end())
        operands.push_back(index->second);
      auto owner = owners.find(operand);
      if (owner == owners.end())
        continue;
      Lifetime &lifetime = lifetimes[owner->second];
      if (isPure(&op)) {
        owners.try_emplace(op.getResult(0), size_t(owner->second));
        continue;
      }
      lifetime.first = std::min(lifetime.first, step);
      lifetime.last = std::max(lifetime.last, step + getOverlaps(&op));
    }
    if (operands.size() != op.getNumOperands())
      continue;
    if (auto alloc = dyn_cast<memref::AllocOp>(op);
        alloc && operands.size() == 1) {
      owners[alloc] = temporaries.size();
      temporaries.push_back(alloc);
      lifetimes.push_back({operands.front()});
    } else if (std::optional<Index> index = readIndex(&op, operands)) {
      indices[op.getResult(0)] = *index;
    }
  }

  WorkspacePlan plan = planWorkspace(lifetimes);
  IndexBuilder builder(host.getLoc(), &body);
  builder.disableNarrowing();
  builder.setInsertionPointToStart(&body);
  auto type = MemRefType::get(ShapedType::kDynamic, builder.getI8Type());
  auto workspace =
      memref::AllocOp::create(builder, type, builder.emitAddress(plan.bytes));
  workspace->setAttr(kLiveBytesAttr, builder.getI64IntegerAttr(plan.liveBytes));
  for (auto [alloc, offset] : llvm::zip_equal(temporaries, plan.offsets))
    for (Operation *user : llvm::make_early_inc_range(alloc->getUsers()))
      if (auto view = dyn_cast<memref::ViewOp>(user);
          view && isZeroInteger(view.getByteShift()))
        view->setOperands(0, 2, {workspace, builder.emitAddress(offset)});
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}
