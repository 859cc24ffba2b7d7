//===- ExpandScans.cpp - Scans and sorts as rounds of plain ops -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "Ranking.h"
#include "Utils.h"

#include "warpfold/Dialect/Extents.h"
#include "warpfold/Dialect/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::wf {
#define GEN_PASS_DEF_EXPANDSCANSPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;
using arith::CmpIPredicate;

namespace {
/// Builds what replaces one op.
class ScanExpander : public MapBuilder {
public:
  explicit ScanExpander(Operation *op)
      : MapBuilder(op), symbols(getSymbols(op)) {}

  Value expand(ScanOp op);
  Value expand(ArgsortOp op);

private:
  template <typename Op, typename... Arguments>
  Value make(Arguments... arguments) {
    return Op::create(*this, arguments...);
  }

  int64_t getLongest(Value tensor, int64_t axis) const {
    return getMaxShape(tensor.getType(), symbols)[axis];
  }
  Value count(int64_t rank, int64_t axis, AffineExpr extent);
  Value cut(Value tensor, int64_t axis, AffineExpr extent, int64_t start = 0,
            int64_t step = 1);
  Value resize(Value tensor, int64_t axis, AffineExpr extent);
  Value splitIntoBlocks(Value tensor, int64_t axis, int64_t length);

  Value accumulateAtOnce(ReduceKind kind, Value input, int64_t axis,
                         bool isExclusive);
  Value accumulate(ReduceKind kind, Value input, int64_t axis,
                   bool isExclusive);

  Value sortBlocks(Value keys, int64_t kept);
  Value mergeRuns(Value runs, int64_t kept);
  Value findOrder(Value rows, AffineExpr kept,
                  function_ref<Value(Value)> getRank);

  SmallVector<SymbolAttr> symbols;
};
} // namespace

static Extents replaceAxis(Value tensor, int64_t axis,
                           ArrayRef<AffineExpr> inner) {
  Extents extents = getExtents(tensor);
  extents.insert(extents.erase(extents.begin() + axis), inner.begin(),
                 inner.end());
  return extents;
}

static AffineExpr divideUp(AffineExpr extent, int64_t divisor) {
  return simplifyExtent((extent + (divisor - 1)).floorDiv(divisor));
}

/// Gives the positions along one axis. The other axes have one element.
Value ScanExpander::count(int64_t rank, int64_t axis, AffineExpr extent) {
  Extents extents(rank, getAffineConstantExpr(1));
  extents[axis] = extent;
  bool isNarrow = llvm::isInt<32>(getRange(extent, symbols).max);
  return make<IotaOp>(
      getTensorType(extents, getIntegerType(isNarrow ? 32 : 64)), axis);
}

Value ScanExpander::cut(Value tensor, int64_t axis, AffineExpr extent,
                        int64_t start, int64_t step) {
  SmallVector<int64_t> starts(getRank(tensor), 0), steps(getRank(tensor), 1);
  starts[axis] = start;
  steps[axis] = step;
  return make<SliceOp>(getTensorType(replaceAxis(tensor, axis, extent),
                                     getElementTypeOrSelf(tensor)),
                       tensor, starts, steps);
}

/// Cuts off the end of an axis, or fills it up with zeros.
Value ScanExpander::resize(Value tensor, int64_t axis, AffineExpr extent) {
  auto [least, most] =
      getRange(simplifyExtent(extent - getExtent(tensor, axis)), symbols);
  if (most <= 0)
    return least == 0 ? tensor : cut(tensor, axis, extent);
  if (least != most)
    return make<GatherOp>(tensor, count(1, 0, extent), axis);
  SmallVector<int64_t> begin(getRank(tensor)), end = begin;
  end[axis] = most;
  return make<PadOp>(tensor, PadMode::Constant, begin, end,
                     /*interior=*/DenseI64ArrayAttr(), /*value=*/TypedAttr());
}

Value ScanExpander::splitIntoBlocks(Value tensor, int64_t axis,
                                    int64_t length) {
  AffineExpr blocks = divideUp(getExtent(tensor, axis), length);
  return reshape(
      *this, resize(tensor, axis, blocks * length),
      replaceAxis(tensor, axis, {blocks, getAffineConstantExpr(length)}));
}

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

/// Each result is a reduction of the whole axis, with what follows it masked.
Value ScanExpander::accumulateAtOnce(ReduceKind kind, Value input, int64_t axis,
                                     bool isExclusive) {
  AffineExpr extent = getExtent(input, axis);
  int64_t rank = getRank(input) + 1, neutral = kind == ReduceKind::Product;
  Value terms = map(
      {reshape(*this, input,
               replaceAxis(input, axis, {extent, getAffineConstantExpr(1)})),
       count(rank, axis, extent), count(rank, axis + 1, extent)},
      [&](ValueRange x) {
        Type type = x[0].getType();
        return make<arith::SelectOp>(
            make<arith::CmpIOp>(isExclusive ? CmpIPredicate::slt
                                            : CmpIPredicate::sle,
                                x[1], x[2]),
            x[0],
            type.isInteger() ? integer(type, neutral)
                             : real(x[0], double(neutral)));
      });
  return reshape(*this, make<ReduceOp>(kind, terms, ArrayRef(axis)),
                 getExtents(input));
}

/// A long axis is cut into blocks. Each starts from the scan of their totals.
Value ScanExpander::accumulate(ReduceKind kind, Value input, int64_t axis,
                               bool isExclusive) {
  constexpr int64_t kLongestAtOnce = 32, kBlock = 16;
  if (getLongest(input, axis) <= kLongestAtOnce)
    return accumulateAtOnce(kind, input, axis, isExclusive);
  Value blocks = splitIntoBlocks(input, axis, kBlock);
  Value totals = make<ReduceOp>(kind, blocks, ArrayRef<int64_t>{axis + 1});
  AffineExpr numBlocks = getExtent(blocks, axis);
  Value starts = accumulate(
      kind, reshape(*this, totals, replaceAxis(input, axis, numBlocks)), axis,
      /*isExclusive=*/true);
  Value whole = map({reshape(*this, starts, getExtents(totals)),
                     accumulateAtOnce(kind, blocks, axis + 1, isExclusive)},
                    [&](ValueRange x) {
                      bool isInteger = x[0].getType().isInteger();
                      if (kind == ReduceKind::Sum)
                        return isInteger ? make<arith::AddIOp>(x[0], x[1])
                                         : make<arith::AddFOp>(x[0], x[1]);
                      return isInteger ? make<arith::MulIOp>(x[0], x[1])
                                       : make<arith::MulFOp>(x[0], x[1]);
                    });
  return resize(
      reshape(*this, whole, replaceAxis(input, axis, numBlocks * kBlock)), axis,
      getExtent(input, axis));
}

Value ScanExpander::expand(ScanOp op) {
  return castTo(accumulate(op.getKind(), widen(op.getInput()),
                           int64_t(op.getAxis()), /*isExclusive=*/false),
                getElementTypeOrSelf(op));
}

//===----------------------------------------------------------------------===//
// Sorts
//===----------------------------------------------------------------------===//

// A *key* is an unsigned `i64` of an element's rank and then its position, so
// no two are equal. The greatest comes first. Zero comes last, and is what pads
// and what a gather reads past the end. A *run* is a sorted list of keys, and a
// tensor of them has the axes of rows, runs and places.

/// A key's place is the number of those that are greater.
Value ScanExpander::sortBlocks(Value keys, int64_t kept) {
  constexpr int64_t kBlock = 64;
  int64_t length = std::min(kBlock, getLongest(keys, 1));
  Value blocks = splitIntoBlocks(keys, 1, length);
  AffineExpr one = getAffineConstantExpr(1), whole = getExtent(blocks, 2);
  // The sum runs along the outer axis, so that neighbouring threads share
  // loads.
  Value isGreater = map(
      {reshape(*this, blocks, replaceAxis(blocks, 2, {whole, one})),
       reshape(*this, blocks, replaceAxis(blocks, 2, {one, whole}))},
      [&](ValueRange x) {
        return make<arith::ExtUIOp>(
            getI32Type(), make<arith::CmpIOp>(CmpIPredicate::ugt, x[0], x[1]));
      },
      getI32Type());
  Value places = reshape(
      *this, make<ReduceOp>(ReduceKind::Sum, isGreater, ArrayRef<int64_t>{2}),
      getExtents(blocks));
  Extents runs =
      replaceAxis(blocks, 2, getAffineConstantExpr(std::min(length, kept)));
  return make<ScatterElementsOp>(ScatterKind::Replace,
                                 zeros(getTensorType(runs, getI64Type())),
                                 places, blocks, 2);
}

/// Merges pairs of runs. Each place finds by bisection how many of the keys
/// before it are from the left run.
Value ScanExpander::mergeRuns(Value runs, int64_t kept) {
  AffineExpr pairs = divideUp(getExtent(runs, 1), 2);
  int64_t length = getLongest(runs, 2), merged = std::min(2 * length, kept);
  runs = resize(runs, 1, pairs * 2);
  Value left = cut(runs, 1, pairs, 0, 2), right = cut(runs, 1, pairs, 1, 2);
  Type i32 = getI32Type();
  Value places = count(3, 2, getAffineConstantExpr(merged));
  Value taken =
      zeros(getTensorType(replaceAxis(left, 2, getExtent(places, 2)), i32));
  auto plus = [&](Value tensor, int64_t number) {
    return map(tensor, [&](ValueRange x) {
      return make<arith::AddIOp>(x[0], integer(i32, number));
    });
  };
  auto readRight = [&](Value fromLeft) {
    return make<GatherElementsOp>(
        right,
        map({places, fromLeft},
            [&](ValueRange x) { return make<arith::SubIOp>(x[0], x[1]); }),
        2);
  };
  for (auto step =
           int64_t(llvm::bit_floor<uint64_t>(std::min(length, merged - 1)));
       step > 0; step /= 2) {
    Value more = plus(taken, step);
    taken = map({taken, more, places,
                 make<GatherElementsOp>(left, plus(taken, step - 1), 2),
                 readRight(more)},
                [&](ValueRange x) {
                  Value fits = make<arith::AndIOp>(
                      make<arith::CmpIOp>(CmpIPredicate::sle, x[1], x[2]),
                      make<arith::CmpIOp>(CmpIPredicate::ugt, x[3], x[4]));
                  return make<arith::SelectOp>(fits, x[1], x[0]);
                });
  }
  return map({make<GatherElementsOp>(left, taken, 2), readRight(taken)},
             [&](ValueRange x) { return make<arith::MaxUIOp>(x[0], x[1]); });
}

/// Gives the first `kept` positions of each row, from the greatest `i32` that
/// `getRank` gives for an element.
Value ScanExpander::findOrder(Value rows, AffineExpr kept,
                              function_ref<Value(Value)> getRank) {
  Type i32 = getI32Type(), i64 = getI64Type();
  auto pack = [&](ValueRange x) {
    Value high = make<arith::XOrIOp>(getRank(x[0]), integer(i32, INT32_MIN));
    Value low = make<arith::XOrIOp>(x[1], integer(i32, -1));
    return make<arith::OrIOp>(
        make<arith::ShLIOp>(make<arith::ExtUIOp>(i64, high), integer(i64, 32)),
        make<arith::ExtUIOp>(i64, low));
  };
  auto unpack = [&](ValueRange x) {
    return make<arith::XOrIOp>(make<arith::TruncIOp>(i32, x[0]),
                               integer(i32, -1));
  };
  int64_t most = getRange(kept, symbols).max;
  Value runs =
      sortBlocks(map({rows, count(2, 1, getExtent(rows, 1))}, pack, i64), most);
  while (getLongest(runs, 1) > 1)
    runs = mergeRuns(runs, most);
  runs = cut(cut(runs, 1, getAffineConstantExpr(1)), 2, kept);
  return map(reshape(*this, runs, replaceAxis(rows, 1, kept)), unpack, i32);
}

Value ScanExpander::expand(ArgsortOp op) {
  auto order = llvm::to_vector(llvm::seq(getRank(op)));
  std::rotate(&order[op.getAxis()], &order[op.getAxis()] + 1, order.end());
  Extents result = applyPermutation(getExtents(op.getType()), order);
  Value rows =
      reshape(*this, transpose(*this, op.getInput(), order),
              {multiplyExtents(getContext(), ArrayRef(result).drop_back()),
               getExtent(op.getInput(), int64_t(op.getAxis()))});
  Type element = getElementTypeOrSelf(rows), i32 = getI32Type();
  auto getRank = [&](Value x) {
    Value rank = rankElement(*this, x, element, /*isMax=*/true);
    return op.getDescending()
               ? rank
               : make<arith::XOrIOp>(rank, integer(rank.getType(), -1));
  };

  Value positions;
  if (getElementBytes(element) <= 4) {
    positions = findOrder(rows, result.back(), getRank);
  } else {
    // A stable sort by the high half keeps the order of the low one.
    Value first = findOrder(rows, getExtent(rows, 1), [&](Value x) {
      return make<arith::XOrIOp>(make<arith::TruncIOp>(i32, getRank(x)),
                                 integer(i32, INT32_MIN));
    });
    Value second = findOrder(
        make<GatherElementsOp>(rows, first, 1), result.back(), [&](Value x) {
          return make<arith::TruncIOp>(
              i32, make<arith::ShRSIOp>(getRank(x), integer(getI64Type(), 32)));
        });
    positions = make<GatherElementsOp>(first, second, 1);
  }
  return castTo(transpose(*this, reshape(*this, positions, result),
                          invertPermutationVector(order)),
                getElementTypeOrSelf(op));
}

namespace {
struct ExpandScansPass : wf::impl::ExpandScansPassBase<ExpandScansPass> {
  void runOnOperation() override {
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps()))
      TypeSwitch<Operation *>(&op).Case<ArgsortOp, ScanOp>([](auto typed) {
        ScanExpander expander(typed);
        typed.replaceAllUsesWith(isEmpty(typed.getResult())
                                     ? expander.zeros(typed.getType())
                                     : expander.expand(typed));
        typed.erase();
      });
  }
};
} // namespace
