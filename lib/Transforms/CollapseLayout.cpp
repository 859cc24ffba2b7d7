//===- CollapseLayout.cpp - Gives each op the fewest axes -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "Utils.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::wf {
#define GEN_PASS_DEF_COLLAPSELAYOUTPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {
/// Says which old axes make up each new one.
class Grouping {
public:
  using Drops = function_ref<bool(int64_t axis)>;
  using Merges = function_ref<bool(int64_t previous, int64_t axis)>;

  /// Of the axes that it does not drop, joins each to the previous one if
  /// `merges` allows.
  Grouping(int64_t rank, Drops drops, Merges merges) {
    for (int64_t axis : llvm::seq(rank)) {
      if (drops(axis))
        continue;
      if (groups.empty() || !merges(groups.back().back(), axis))
        groups.emplace_back();
      groups.back().push_back(axis);
    }
  }

  Extents collapse(ArrayRef<AffineExpr> extents) const {
    return llvm::map_to_vector(groups, [&](ArrayRef<int64_t> group) {
      return multiplyExtents(extents.front().getContext(),
                             llvm::map_to_vector(group, [&](int64_t axis) {
                               return extents[axis];
                             }));
    });
  }
  Extents collapse(Type type) const { return collapse(getExtents(type)); }

  /// Returns the new axes that hold `axes`, each once and in that order.
  SmallVector<int64_t> renumber(ArrayRef<int64_t> axes) const {
    SetVector<int64_t, SmallVector<int64_t>> renumbered;
    for (int64_t axis : axes)
      for (auto [position, group] : llvm::enumerate(groups))
        if (llvm::is_contained(group, axis))
          renumbered.insert(position);
    return renumbered.takeVector();
  }

  int64_t countGroupsBefore(int64_t axis) const {
    return llvm::count_if(
        groups, [&](ArrayRef<int64_t> group) { return group.front() < axis; });
  }

private:
  SmallVector<SmallVector<int64_t>> groups;
};
} // namespace

/// Whether merging two axes keeps row-major positions over `order`: it lists
/// neither, or the second comes next after the first, but for dropped axes.
static bool keepsOrder(ArrayRef<int64_t> order, int64_t first, int64_t second,
                       Grouping::Drops drops) {
  const int64_t *at = llvm::find(order, first);
  if (at == order.end())
    return !llvm::is_contained(order, second);
  const int64_t *next = std::find_if_not(at + 1, order.end(), drops);
  return next != order.end() && *next == second;
}

/// Gives each operand and result of `op` new extents, between reshapes.
static void retype(Operation *op, function_ref<Extents(Value)> getNewExtents) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    operand.set(reshape(builder, operand.get(), getNewExtents(operand.get())));

  builder.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    Extents original = getExtents(result.getType());
    result.setType(
        getTensorType(getNewExtents(result), getElementTypeOrSelf(result)));
    if (Value restored = reshape(builder, result, original); restored != result)
      result.replaceAllUsesExcept(restored, restored.getDefiningOp());
  }
}

static void retype(Operation *op, const Grouping &grouping) {
  retype(op, [&](Value value) { return grouping.collapse(value.getType()); });
}

static void replaceByReshape(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Value result = op->getResult(0);
  result.replaceAllUsesWith(
      reshape(builder, op->getOperand(0), getExtents(result.getType())));
  op->erase();
}

//===----------------------------------------------------------------------===//
// Transposes and elementwise ops
//===----------------------------------------------------------------------===//

static void collapseTranspose(TransposeOp op) {
  RankedTensorType input = op.getInput().getType();
  auto isUnit = [&](int64_t axis) { return input.getDimSize(axis) == 1; };
  Grouping grouping(
      input.getRank(), isUnit, [&](int64_t first, int64_t second) {
        return keepsOrder(op.getPermutation(), first, second, isUnit);
      });
  SmallVector<int64_t> permutation = grouping.renumber(op.getPermutation());
  if (permutation.size() < 2 || llvm::is_contained(input.getShape(), 0))
    return replaceByReshape(op);

  Extents extents = grouping.collapse(input);
  op.setPermutation(permutation);
  retype(op, [&](Value value) {
    return value == op.getResult() ? applyPermutation(extents, permutation)
                                   : extents;
  });
}

static void collapseElementwise(Operation *op) {
  auto result = cast<RankedTensorType>(op->getResult(0).getType());
  auto getAligned = [&](Value value) {
    Extents extents = getExtents(value.getType());
    extents.insert(extents.begin(), result.getRank() - extents.size(),
                   getAffineConstantExpr(1, op->getContext()));
    return extents;
  };
  auto inputs = llvm::map_to_vector(op->getOperands(), getAligned);
  Grouping grouping(
      result.getRank(),
      [&](int64_t axis) { return result.getDimSize(axis) == 1; },
      [&](int64_t first, int64_t second) {
        return llvm::all_of(inputs, [&](const Extents &input) {
          return (input[first] == 1) == (input[second] == 1);
        });
      });
  retype(op, [&](Value value) { return grouping.collapse(getAligned(value)); });
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

/// Returns the windows that change their axes of `image`, as sliding ones if
/// all of them can be.
static SmallVector<AxisWindow> getActiveWindows(WindowAttr window,
                                                RankedTensorType image) {
  SmallVector<AxisWindow> active;
  for (const AxisWindow &along : window.getAxisWindows())
    if (!isPointwise(along) && along.adaptive != image.getDimSize(along.axis))
      active.push_back(along);

  SmallVector<AxisWindow> sliding;
  for (const AxisWindow &along : active) {
    int64_t inputs = image.getDimSize(along.axis);
    int64_t outputs = along.adaptive.value_or(0);
    if (outputs == 0 || inputs % outputs != 0)
      return active;
    int64_t size = inputs / outputs;
    sliding.push_back({along.axis, size, outputs == 1 ? 1 : size});
  }
  return sliding;
}

/// Groups the axes of `image`, and moves `windows` onto the groups. Nothing
/// merges across `tapAxis`, or against the order of the taps or of `indexAxes`.
static Grouping groupAroundWindows(SmallVector<AxisWindow> &windows,
                                   RankedTensorType image,
                                   ArrayRef<int64_t> indexAxes,
                                   int64_t tapAxis = 0) {
  auto axes = llvm::map_to_vector(windows, std::mem_fn(&AxisWindow::axis));
  auto drops = [&](int64_t axis) {
    return image.getDimSize(axis) == 1 && !llvm::is_contained(axes, axis);
  };
  auto isFreeOrWhole = [&](int64_t axis) {
    return llvm::all_of(windows, [&](const AxisWindow &along) {
      return along.axis != axis ||
             (!along.adaptive && along.size == image.getDimSize(axis) &&
              along.getSpan() == along.size && !along.padBegin &&
              !along.padEnd);
    });
  };
  Grouping grouping(image.getRank(), drops, [&](int64_t first, int64_t second) {
    return (tapAxis <= first || tapAxis > second) && isFreeOrWhole(first) &&
           isFreeOrWhole(second) && keepsOrder(axes, first, second, drops) &&
           keepsOrder(indexAxes, first, second, drops);
  });

  SmallVector<AxisWindow> merged;
  for (AxisWindow along : windows) {
    along.axis = grouping.renumber(along.axis).front();
    if (merged.empty() || merged.back().axis != along.axis)
      merged.push_back(along);
    else
      merged.back() = {along.axis, merged.back().size * along.size};
  }
  windows = merged;
  return grouping;
}

template <typename Op>
static void collapsePool(Op op, RankedTensorType image) {
  SmallVector<AxisWindow> windows = getActiveWindows(op.getWindow(), image);
  if (windows.empty()) {
    if (op.getKind() != PoolKind::Lp && !op.getDivisor() && !op.getIndices())
      return replaceByReshape(op);
    // The op still computes something, so it keeps one axis to do it on.
    if (ArrayRef<int64_t> axes = op.getWindow().getAxes(); !axes.empty())
      windows.push_back({axes.back()});
  }

  std::optional<ArrayRef<int64_t>> indexAxes = op.getIndexAxes();
  Grouping grouping = groupAroundWindows(
      windows, image, indexAxes.value_or(ArrayRef<int64_t>()));
  op.setWindowAttr(WindowAttr::get(op.getContext(), windows));
  if (indexAxes)
    op.setIndexAxes(grouping.renumber(*indexAxes));
  retype(op, grouping);
}

template <typename Op>
static void collapseColumns(Op op, Value image, Value columns) {
  auto type = cast<RankedTensorType>(image.getType());
  SmallVector<AxisWindow> windows = getActiveWindows(op.getWindow(), type);
  if (windows.empty())
    return replaceByReshape(op);
  Grouping grouping =
      groupAroundWindows(windows, type, /*indexAxes=*/{}, op.getTapAxis());
  op.setWindowAttr(WindowAttr::get(op.getContext(), windows));

  Extents extents = getExtents(columns.getType());
  AffineExpr taps = extents[op.getTapAxis()];
  extents.erase(extents.begin() + op.getTapAxis());
  extents = grouping.collapse(extents);
  op.setTapAxis(grouping.countGroupsBefore(op.getTapAxis()));
  extents.insert(extents.begin() + op.getTapAxis(), taps);
  retype(op, [&](Value value) {
    return value == columns ? extents : grouping.collapse(type);
  });
}

template <typename Op>
static void collapseIndexed(Op op) {
  ArrayRef<int64_t> axes = op.getIndexAxes();
  // One index axis stays, so that an index still counts along something.
  auto drops = [&](int64_t axis) {
    return op.getInput().getType().getDimSize(axis) == 1 &&
           op.getType().getDimSize(axis) == 1 &&
           (axes.empty() || axis != axes.back());
  };
  Grouping grouping(
      op.getType().getRank(), drops, [&](int64_t first, int64_t second) {
        // A dynamic index axis keeps one extent on both sides.
        if (llvm::is_contained(axes, first) && op.getType().isDynamicDim(first))
          return false;
        return keepsOrder(axes, first, second, drops);
      });
  op.setIndexAxes(grouping.renumber(axes));
  retype(op, grouping);
}

//===----------------------------------------------------------------------===//
// Sampling
//===----------------------------------------------------------------------===//

/// Whether entry `i` of `sampling` gives each of `extent` inputs back.
static bool isIdentity(SamplingAttr sampling, unsigned i, int64_t extent) {
  // An f32 holds half-integers only up to here.
  constexpr int64_t kMaxExactExtent = 1 << 23;
  if (sampling.getOutputExtent(i, extent) != extent ||
      (sampling.getScales() && sampling.getScales()[i] != 1) ||
      (sampling.getF32Coordinates() && extent > kMaxExactExtent))
    return false;
  if (DenseF64ArrayAttr roi = sampling.getRoi())
    return roi[i] == 0 && roi[i + sampling.getAxes().size()] == 1;
  if (sampling.getCoordinates() != Coordinates::TfHalfPixelForNn)
    return true;
  return sampling.getMode() == SamplingMode::Nearest &&
         (sampling.getRounding() == Rounding::Floor ||
          sampling.getRounding() == Rounding::RoundPreferFloor);
}

template <typename Op>
static void collapseSampled(Op op, RankedTensorType image) {
  SamplingAttr sampling = op.getSampling();
  SmallVector<unsigned> entries;
  SmallVector<int64_t> axes;
  for (auto [i, axis] : llvm::enumerate(sampling.getAxes().asArrayRef())) {
    if (isIdentity(sampling, i, image.getDimSize(axis)))
      continue;
    entries.push_back(i);
    axes.push_back(axis);
  }
  if (axes.empty())
    return replaceByReshape(op);

  auto isFree = [&](int64_t axis) { return !llvm::is_contained(axes, axis); };
  Grouping grouping(
      image.getRank(),
      [&](int64_t axis) { return isFree(axis) && image.getDimSize(axis) == 1; },
      [&](int64_t first, int64_t second) {
        return isFree(first) && isFree(second);
      });
  op.setSamplingAttr(sampling.select(entries, grouping.renumber(axes)));
  retype(op, grouping);
}

static void collapse(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case(collapseTranspose)
      .Case<MapOp, CastOp>(collapseElementwise)
      .Case([](PoolOp op) { collapsePool(op, op.getInput().getType()); })
      .Case([](PoolGradOp op) { collapsePool(op, op.getType()); })
      .Case([](Im2colOp op) { collapseColumns(op, op.getInput(), op); })
      .Case([](Col2imOp op) { collapseColumns(op, op, op.getColumns()); })
      .Case<UnpoolOp, UnpoolGradOp>([](auto op) { collapseIndexed(op); })
      .Case([](ResampleOp op) { collapseSampled(op, op.getInput().getType()); })
      .Case([](ResampleGradOp op) { collapseSampled(op, op.getType()); });
}

namespace {
struct CollapseLayoutPass
    : wf::impl::CollapseLayoutPassBase<CollapseLayoutPass> {
  void runOnOperation() override {
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps()))
      collapse(&op);
  }
};
} // namespace
