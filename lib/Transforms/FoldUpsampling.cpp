//===- FoldUpsampling.cpp - Upsampling folded into a filter ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "ConstantPool.h"

#include "warpfold/Dialect/Graph.h"

#include <cmath>

namespace mlir::wf {
#define GEN_PASS_DEF_FOLDUPSAMPLINGPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

/// Returns how many times `op` repeats each element along each axis, if that is
/// all it does.
static std::optional<SmallVector<int64_t>> findRepeats(ResampleOp op) {
  // Up to here, positions in `f32` are exact.
  constexpr int64_t kMaxExtent = 1 << 20;
  SamplingAttr sampling = op.getSampling();
  using enum Coordinates;
  bool truncates = sampling.getRounding() == Rounding::Floor;
  bool divides = llvm::is_contained({Asymmetric, TfHalfPixelForNn},
                                    sampling.getCoordinates())
                     ? truncates
                     : sampling.getCoordinates() == HalfPixel && !truncates &&
                           sampling.getRounding() != Rounding::Ceil;
  if (sampling.getMode() != SamplingMode::Nearest || !divides)
    return std::nullopt;
  SmallVector<int64_t> repeats(getRank(op), 1);
  for (auto [i, axis] : llvm::enumerate(sampling.getAxes().asArrayRef())) {
    AffineExpr from = getExtent(op.getInput(), axis), to = getExtent(op, axis);
    int64_t &times = repeats[axis];
    while (times < 4 && simplifyExtent(from * times) != to)
      times *= 2;
    if (simplifyExtent(from * times) != to ||
        getRange(to, getSymbols(op)).max > kMaxExtent ||
        (sampling.getScales() && sampling.getScales()[i] != double(times)))
      return std::nullopt;
  }
  return repeats;
}

/// Reverses the taps along `axis`, and adds each run of `times` of them.
static void spreadTaps(std::vector<float> &weights,
                       MutableArrayRef<int64_t> shape, size_t axis,
                       int64_t times) {
  int64_t taps = shape[axis],
          inner = llvm::product_of(shape.drop_front(axis + 1));
  shape[axis] += times - 1;
  std::vector<float> sums(llvm::product_of(shape));
  for (int64_t row = 0; row < std::ssize(weights) / inner; ++row) {
    int64_t first = row / taps * shape[axis] + taps - 1 - row % taps;
    for (int64_t target = first; target < first + times; ++target)
      for (int64_t i = 0; i < inner; ++i)
        sums[target * inner + i] += weights[row * inner + i];
  }
  weights = std::move(sums);
}

static bool gainsFromFolding(ConvOp op) {
  constexpr int64_t kMinChannels = 128;
  auto conv = cast<ConvOpInterface>(*op);
  return op.getGroups() == 1 && !op.getWidens() && !isEmpty(op) &&
         isa<Float16Type, BFloat16Type, Float32Type>(
             getElementTypeOrSelf(op)) &&
         std::min(conv.getFilterExtent('i'), conv.getFilterExtent('o')) >=
             kMinChannels &&
         llvm::all_of(op.getWindow().getAxisWindows(),
                      [](const AxisWindow &along) {
                        return along.stride == 1 && along.dilation == 1 &&
                               along.padBegin < along.size;
                      });
}

static void fold(ConvOp op, ResampleOp resample, ConstantPool &pool) {
  auto filter = op.getFilter().getDefiningOp<ConstantOp>();
  std::optional<ArrayRef<char>> bytes =
      filter ? ConstantPool::getBytes(filter) : std::nullopt;
  std::optional<SmallVector<int64_t>> repeats = findRepeats(resample);
  if (!bytes || !repeats)
    return;
  OpBuilder builder(op);
  Type element = getElementTypeOrSelf(op), f32 = builder.getF32Type();
  SmallVector<int64_t> shape(getShape(filter));
  std::vector<float> weights(llvm::product_of(shape));
  auto getBytes = [&] {
    return MutableArrayRef(reinterpret_cast<char *>(weights.data()),
                           weights.size() * sizeof(float));
  };
  convertWeights(*bytes, element, f32, getBytes());

  SmallVector<AxisWindow> windows = op.getWindow().getAxisWindows();
  for (AxisWindow &along : windows) {
    int64_t times = std::exchange((*repeats)[along.axis], 1);
    spreadTaps(weights, shape,
               op.getFilterLayout().find(op.getLayout()[along.axis]), times);
    along = {.axis = along.axis,
             .size = along.size + times - 1,
             .stride = times,
             .padBegin = along.size - 1 - along.padBegin};
  }
  float largest =
      APFloat::getLargest(cast<FloatType>(element).getFloatSemantics())
          .convertToFloat();
  if (llvm::product_of(*repeats) != 1 ||
      !llvm::all_of(weights, [&](float w) { return std::abs(w) <= largest; }))
    return;

  auto type = RankedTensorType::get(shape, element);
  AsmResourceBlob rounded = ConstantPool::allocate(type);
  convertWeights(getBytes(), f32, element, rounded.getMutableData());
  std::string layout(op.getFilterLayout());
  std::swap(layout[layout.find('i')], layout[layout.find('o')]);
  op.replaceAllUsesWith(
      ConvInputGradOp::create(
          builder, builder.getFusedLoc({op.getLoc(), resample.getLoc()}),
          op.getType(), resample.getInput(),
          pool.create(builder, filter.getLoc(), type, std::move(rounded)),
          WindowAttr::get(op.getContext(), windows), op.getLayout(), layout,
          /*groups=*/1, op.getAllowTf32())
          .getResult());
  op.erase();
  resample.erase();
  pool.eraseIfDead(filter);
}

namespace {
struct FoldUpsamplingPass
    : wf::impl::FoldUpsamplingPassBase<FoldUpsamplingPass> {
  void runOnOperation() override {
    auto ops =
        llvm::filter_to_vector(getOperation().getOps<ConvOp>(), [](ConvOp op) {
          return op.getInput().getDefiningOp<ResampleOp>() &&
                 op.getInput().hasOneUse() && gainsFromFolding(op);
        });
    if (ops.empty())
      return markAllAnalysesPreserved();
    ConstantPool pool;
    if (failed(pool.adopt(getOperation())))
      return signalPassFailure();
    for (ConvOp op : ops)
      fold(op, op.getInput().getDefiningOp<ResampleOp>(), pool);
  }
};
} // namespace
