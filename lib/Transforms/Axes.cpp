//===- Axes.cpp - What each op does with each axis ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Axes.h"

#include "warpfold/Dialect/WfOps.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::wf;

static RankedTensorType getRankedType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

SmallVector<Value> wf::getTensors(Operation *op) {
  SmallVector<Value> tensors(op->getOperands());
  llvm::append_range(tensors, op->getResults());
  return tensors;
}

//===----------------------------------------------------------------------===//
// Describing
//===----------------------------------------------------------------------===//

namespace {
/// Starts from an op that carries every axis, with its tensors aligned at their
/// last axes. So a label is also a position in the tensors of highest rank.
struct Describer : OpAxes {
  explicit Describer(Operation *op) {
    SmallVector<Value> values = getTensors(op);
    int64_t rank = 0;
    for (Value value : values)
      rank = std::max(rank, getRankedType(value).getRank());
    for (Value value : values)
      tensors.push_back(llvm::to_vector(
          llvm::seq(rank - getRankedType(value).getRank(), rank)));
    roles.assign(rank, AxisRole::Carried);
  }

  void actOn(ArrayRef<int64_t> labels) {
    for (int64_t label : labels)
      roles[label] = AxisRole::Acted;
  }

  int64_t addActed() {
    roles.push_back(AxisRole::Acted);
    return std::ssize(roles) - 1;
  }

  /// Adds an order that keeps at least one axis to count along.
  void countOver(ArrayRef<int64_t> labels, ArrayRef<Value> values) {
    orders.emplace_back(labels);
    auto isUnit = [&](int64_t axis) {
      return llvm::all_of(values, [&](Value value) {
        return getRankedType(value).getDimSize(axis) == 1;
      });
    };
    if (!labels.empty() && llvm::all_of(labels, isUnit))
      roles[labels.back()] = AxisRole::Needed;
  }

  void describeWindow(WindowAttr window, Value image) {
    for (const AxisWindow &along : window.getAxisWindows()) {
      int64_t extent = getRankedType(image).getDimSize(along.axis);
      bool isWhole = ShapedType::isDynamic(extent)
                         ? along.adaptive == 1
                         : !along.adaptive && !along.padBegin &&
                               !along.padEnd && along.size == extent &&
                               along.getSpan() == along.size;
      roles[along.axis] = isWhole ? AxisRole::Needed : AxisRole::Acted;
    }
    orders.emplace_back(window.getAxes().asArrayRef());
  }

  template <typename Op>
  void describePool(Op op, Value image) {
    describeWindow(op.getWindow(), image);
    if (std::optional<ArrayRef<int64_t>> axes = op.getIndexAxes())
      orders.emplace_back(*axes);
  }

  template <typename Op>
  void describeColumns(Op op, Value image, Labels &imageLabels,
                       Labels &columnLabels) {
    imageLabels = llvm::to_vector(llvm::seq(getRankedType(image).getRank()));
    columnLabels = imageLabels;
    roles.pop_back();
    columnLabels.insert(columnLabels.begin() + op.getTapAxis(), addActed());
    describeWindow(op.getWindow(), image);
  }

  template <typename Op>
  void describeIndexed(Op op) {
    countOver(op.getIndexAxes(), getTensors(op));
    // A dynamic index axis keeps one extent on both sides.
    for (int64_t axis : op.getIndexAxes())
      if (op.getType().isDynamicDim(axis))
        actOn(axis);
  }

  /// `picked` is `table` with the axes of `indices` in place of `axis`.
  void describeLookup(int64_t axis, Labels &table, Labels &indices,
                      Labels &picked) {
    picked = llvm::to_vector(llvm::seq(std::ssize(picked)));
    roles.assign(picked.size(), AxisRole::Carried);
    indices = llvm::to_vector(llvm::seq(axis, axis + std::ssize(indices)));
    table.assign(picked.begin(), picked.begin() + axis);
    table.push_back(addActed());
    table.append(picked.begin() + axis + indices.size(), picked.end());
    orders.push_back(indices);
  }

  void describeSlice(SliceOp op) {
    for (int64_t axis : llvm::seq(op.getType().getRank()))
      if (!op.takesWhole(axis))
        actOn(axis);
  }

  void describePad(Value lhs, Value rhs) {
    for (auto [axis, from, to] :
         llvm::enumerate(getExtents(lhs.getType()), getExtents(rhs.getType())))
      if (from != to)
        actOn(static_cast<int64_t>(axis));
  }

  void describeReduce(ReductionOpInterface op) {
    Labels axes(op.getAxes());
    if (auto reduce = dyn_cast<ReduceOp>(*op);
        !reduce || !reduce.givesPositions())
      llvm::sort(axes);
    countOver(axes, op->getOperand(0));
  }
};
} // namespace

OpAxes wf::describeUnitReshape(Operation *op) {
  OpAxes axes;
  ArrayRef<int64_t> shape = getRankedType(op->getOperand(0)).getShape();
  int64_t numShared = std::ssize(shape) - llvm::count(shape, 1);
  int64_t numLabels = numShared;
  for (Value tensor : getTensors(op)) {
    int64_t shared = 0;
    axes.tensors.push_back(llvm::map_to_vector(
        getRankedType(tensor).getShape(),
        [&](int64_t extent) { return extent == 1 ? numLabels++ : shared++; }));
  }
  axes.roles.assign(numLabels, AxisRole::Carried);
  return axes;
}

std::optional<OpAxes> wf::describeAxes(Operation *op) {
  if (!isa<YieldOp>(op) && !op->hasTrait<ValidTensors>())
    return std::nullopt;
  Describer axes(op);
  auto &tensors = axes.tensors;
  bool isKnown = true;
  TypeSwitch<Operation *>(op)
      .Case<CastOp, ConstantOp, YieldOp>([](auto) {})
      .Case<MapOp, BroadcastOp>([&](auto) { axes.broadcasts = true; })
      .Case([&](TransposeOp op) {
        tensors[1] = llvm::to_vector(op.getPermutation());
      })
      .Case([&](SliceOp op) { axes.describeSlice(op); })
      .Case<PadOp, PadGradOp>(
          [&](auto op) { axes.describePad(op->getOperand(0), op); })
      .Case<ConcatOp, GatherElementsOp, IotaOp, ScatterElementsOp>(
          [&](auto op) { axes.actOn(static_cast<int64_t>(op.getAxis())); })
      .Case([&](GatherOp op) {
        axes.describeLookup(op.getAxis(), tensors[0], tensors[1], tensors[2]);
      })
      .Case([&](ScatterOp op) {
        axes.describeLookup(op.getAxis(), tensors[0], tensors[1], tensors[2]);
        tensors[3] = tensors[0];
      })
      .Case([&](ReductionOpInterface op) { axes.describeReduce(op); })
      .Case([&](PoolOp op) { axes.describePool(op, op.getInput()); })
      .Case([&](PoolGradOp op) { axes.describePool(op, op); })
      .Case([&](Im2colOp op) {
        axes.describeColumns(op, op.getInput(), tensors[0], tensors[1]);
      })
      .Case([&](Col2imOp op) {
        axes.describeColumns(op, op, tensors[1], tensors[0]);
      })
      .Case([&](DepthwiseOp op) {
        axes.broadcasts = true;
        axes.actOn(op.getWindow().getAxes());
      })
      .Case<InvertIndicesOp, UnpoolOp, UnpoolGradOp>(
          [&](auto op) { axes.describeIndexed(op); })
      .Case<ResampleOp, ResampleGradOp>(
          [&](auto op) { axes.actOn(op.getSampling().getAxes()); })
      .Default([&](Operation *) { isKnown = false; });
  if (!isKnown)
    return std::nullopt;
  return OpAxes(std::move(axes));
}

//===----------------------------------------------------------------------===//
// Renumbering
//===----------------------------------------------------------------------===//

/// Returns the new axes that hold `axes`, each once and in that order.
static SmallVector<int64_t> renumber(ArrayRef<int64_t> axes,
                                     const AxisMap &map) {
  SetVector<int64_t, SmallVector<int64_t>> renumbered;
  for (int64_t axis : axes)
    if (map[axis] != kDroppedAxis)
      renumbered.insert(map[axis]);
  return renumbered.takeVector();
}

static WindowAttr renumber(WindowAttr window, const AxisMap &map) {
  SmallVector<AxisWindow> merged;
  for (AxisWindow along : window.getAxisWindows()) {
    along.axis = map[along.axis];
    if (merged.empty() || merged.back().axis != along.axis)
      merged.push_back(along);
    else if (!along.adaptive)
      merged.back() = {along.axis, merged.back().size * along.size};
  }
  return WindowAttr::get(window.getContext(), merged);
}

/// Moves a list with an entry for each axis. `neutral` is that of an axis which
/// the op only carries.
static SmallVector<int64_t> moveEntries(ArrayRef<int64_t> entries,
                                        const AxisMap &map, int64_t rank,
                                        int64_t neutral) {
  SmallVector<int64_t> moved(rank, neutral);
  for (auto [entry, axis] : llvm::zip_equal(entries, map))
    if (axis != kDroppedAxis && entry != neutral)
      moved[axis] = entry;
  return moved;
}

static void renumberTranspose(TransposeOp op, const AxisMap &input,
                              const AxisMap &result) {
  SmallVector<int64_t> permutation(op.getType().getRank());
  for (auto [from, axis] : llvm::zip_equal(op.getPermutation(), result))
    if (axis != kDroppedAxis)
      permutation[axis] = input[from];
  op.setPermutation(permutation);
}

static std::string moveLetters(StringRef letters, const AxisMap &map) {
  std::string moved(letters);
  for (auto [letter, axis] : llvm::zip_equal(letters, map))
    moved[axis] = letter;
  return moved;
}

void wf::renumberAxes(Operation *op, ArrayRef<AxisMap> maps) {
  const AxisMap &first = maps.front();
  const AxisMap &last = maps.back();
  auto move = [&](ArrayRef<int64_t> entries, int64_t neutral = 0) {
    return moveEntries(entries, first,
                       getRankedType(op->getResult(0)).getRank(), neutral);
  };
  auto renumberPad = [&](auto op) {
    op.setBegin(move(op.getBegin()));
    op.setEnd(move(op.getEnd()));
    // Interior padding of an axis that it cannot change would spread to the
    // axes that this one merges with.
    if (std::optional<ArrayRef<int64_t>> interior = op.getInterior()) {
      SmallVector<int64_t> moved = move(*interior);
      for (auto [entry, from, to] :
           llvm::zip_equal(moved, getExtents(op->getOperand(0).getType()),
                           getExtents(op.getType())))
        if (from == to)
          entry = 0;
      op.setInterior(moved);
    }
  };
  auto renumberColumns = [&](auto op, const AxisMap &image,
                             const AxisMap &columns) {
    op.setWindowAttr(renumber(op.getWindow(), image));
    op.setTapAxis(columns[op.getTapAxis()]);
  };
  TypeSwitch<Operation *>(op)
      .Case([&](TransposeOp op) { renumberTranspose(op, first, last); })
      .Case([&](SliceOp op) {
        op.setStarts(move(op.getStarts()));
        op.setSteps(move(op.getSteps(), 1));
      })
      .Case<PadOp, PadGradOp>(renumberPad)
      .Case<ConcatOp, GatherOp, GatherElementsOp, IotaOp, ScatterOp,
            ScatterElementsOp>(
          [&](auto op) { op.setAxis(first[op.getAxis()]); })
      .Case([&](ReductionOpInterface op) {
        op.setAxes(renumber(op.getAxes(), first));
      })
      .Case<PoolOp, PoolGradOp>([&](auto op) {
        op.setWindowAttr(renumber(op.getWindow(), first));
        if (std::optional<ArrayRef<int64_t>> axes = op.getIndexAxes())
          op.setIndexAxes(renumber(*axes, first));
      })
      .Case<ConvOp, ConvFilterGradOp, ConvInputGradOp>([&](auto op) {
        op.setWindowAttr(renumber(op.getWindow(), first));
        op.setLayout(moveLetters(op.getLayout(), first));
        op.setFilterLayout(moveLetters(
            op.getFilterLayout(), isa<ConvFilterGradOp>(op) ? last : maps[1]));
      })
      .Case([&](DepthwiseOp op) {
        op.setWindowAttr(renumber(op.getWindow(), first));
      })
      .Case([&](Im2colOp op) { renumberColumns(op, first, last); })
      .Case([&](Col2imOp op) { renumberColumns(op, last, first); })
      .Case<InvertIndicesOp, UnpoolOp, UnpoolGradOp>(
          [&](auto op) { op.setIndexAxes(renumber(op.getIndexAxes(), first)); })
      .Case<ResampleOp, ResampleGradOp>([&](auto op) {
        SamplingAttr sampling = op.getSampling();
        SmallVector<int64_t> axes = renumber(sampling.getAxes(), first);
        op.setSamplingAttr(sampling.select(
            llvm::to_vector(llvm::seq<unsigned>(axes.size())), axes));
      });
}
