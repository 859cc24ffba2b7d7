//===- Plan.cpp - Loop and staged schedules as plain data -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tuning/Plan.h"

#include "Contraction/Contraction.h"
#include "Ops/Depthwise.h"
#include "Schedules/Schedules.h"
#include "Tuning/CostModel.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::wf;

static Shape toShape(DenseI64ArrayAttr array) {
  return array ? Shape(array.asArrayRef()) : Shape();
}

std::optional<Plan> Plan::get(Attribute schedule) {
  if (auto loop = dyn_cast<LoopAttr>(schedule))
    return Plan{.threads = loop.getThreads(),
                .tile = toShape(loop.getTile()),
                .step = toShape(loop.getStep()),
                .resident = loop.getResident()};
  auto staged = dyn_cast<StagedAttr>(schedule);
  if (!staged)
    return std::nullopt;
  Plan plan = {.threads = staged.getThreads(),
               .box = toShape(staged.getBox()),
               .tile = toShape(staged.getTile()),
               .inputs = staged.getInputs(),
               .outputs = staged.getOutputs(),
               .shift = staged.getShift(),
               .group = toShape(staged.getGroup()),
               .resident = staged.getResident()};
  if (ArrayAttr passes = staged.getPasses())
    for (Attribute tile : passes)
      plan.passes.push_back(toShape(dyn_cast<DenseI64ArrayAttr>(tile)));
  return plan;
}

Attribute Plan::getAttribute(MLIRContext *context) const {
  Builder builder(context);
  auto ifAny = [&](const Shape &shape) {
    return shape.empty() ? nullptr : builder.getDenseI64ArrayAttr(shape);
  };
  if (box.empty())
    return LoopAttr::get(context, threads, ifAny(tile), ifAny(step), resident);
  ArrayAttr passesAttr;
  if (!llvm::all_of(passes, std::mem_fn(&Shape::empty)))
    passesAttr = builder.getArrayAttr(
        llvm::map_to_vector(passes, [&](const Shape &pass) -> Attribute {
          return builder.getDenseI64ArrayAttr(pass);
        }));
  return StagedAttr::get(context, threads, builder.getDenseI64ArrayAttr(box),
                         ifAny(tile), inputs, passesAttr, outputs, shift,
                         ifAny(group), resident);
}

bool wf::isRegular(const FusionAnalysis &analysis) {
  auto isPlain = [&](Value tensor) {
    return !isEmpty(tensor) && !tensor.getDefiningOp<MatmulOp>();
  };
  Block *body = analysis.getFusion().getBody();
  return !analysis.getResultShape().empty() &&
         llvm::all_of(body->getArguments(), isPlain) &&
         llvm::all_of(body->without_terminator(), [&](Operation &op) {
           return llvm::all_of(op.getResults(), isPlain) &&
                  llvm::all_of(analysis.getBands(&op),
                               [](const AxisBand &along) {
                                 return along.band->getNumTaps() > 0;
                               });
         });
}

static bool isScatterOp(Operation &op) { return storesAtComputedPlaces(&op); }

bool wf::isScatter(FusionOp fusion) {
  return llvm::any_of(*fusion.getBody(), isScatterOp);
}

size_t wf::getRunAxis(ArrayRef<int64_t> shape, ArrayRef<int64_t> box) {
  size_t axis = shape.size() - 1;
  while (axis > 0 && box[axis] >= shape[axis])
    --axis;
  return axis;
}

bool wf::canShift(const FusionAnalysis &analysis, ArrayRef<int64_t> box,
                  int64_t bytes) {
  FusionOp fusion = analysis.getFusion();
  const Shape &shape = analysis.getResultShape();
  auto type = cast<RankedTensorType>(fusion.getResultTypes().front());
  size_t axis = getRunAxis(shape, box);
  int64_t runBytes = llvm::product_of(box.drop_front(axis)) *
                     getElementBytes(type.getElementType());
  return getStoredResults(fusion).size() <= 1 && box[axis] < shape[axis] &&
         bytes >= kVectorBytes && llvm::isPowerOf2_64(bytes) &&
         runBytes % bytes == 0 &&
         ShapedType::isStaticShape(type.getShape().drop_front(axis + 1)) &&
         llvm::all_of(
             *fusion.getBody(),
             [&](Operation &op) { return analysis.getBands(&op).empty(); });
}

static bool fitsShape(ArrayRef<int64_t> part, ArrayRef<int64_t> shape) {
  return part.size() == shape.size() &&
         llvm::all_of(llvm::zip(part, shape), [](auto pair) {
           return std::get<0>(pair) >= 1 &&
                  std::get<0>(pair) <= std::get<1>(pair);
         });
}

/// Says whether a thread's loop can take the steps of `plan`.
static bool canStep(const FusionAnalysis &analysis, const Plan &plan) {
  if (!fitsShape(plan.tile, analysis.getResultShape()) ||
      !analysis.getDepthwise())
    return false;
  auto gradient = dyn_cast<DepthwiseFilterGradOp>(analysis.getDepthwise());
  if (!gradient)
    return fitsShape(plan.step, plan.tile) &&
           llvm::product_of(plan.step) <= kMaxTilePoints &&
           March::isPossible(analysis, plan.tile, plan.step);
  Shape largest = analysis.getShape(gradient.getGradient());
  for (auto [axis, extent] : llvm::enumerate(largest))
    extent = gradient.sumsAlong(int64_t(axis)) ? extent : 1;
  return fitsShape(plan.step, largest) &&
         std::max(llvm::product_of(plan.step), llvm::product_of(plan.tile)) <=
             kMaxTilePoints;
}

StringRef wf::findFault(const FusionAnalysis &analysis, const Plan &plan) {
  const Shape &shape = analysis.getResultShape();
  if (plan.resident < 0 || plan.resident > kMaxResidentBlocks ||
      plan.resident > kMaxResidentThreads / std::max(plan.threads, 1L))
    return "so many blocks do not fit a multiprocessor";
  if (plan.box.empty() && plan.tile.empty() && plan.step.empty())
    return {};
  if (!isRegular(analysis))
    return "these ops take no tile or box";
  if (!plan.step.empty())
    return canStep(analysis, plan) ? "" : "these ops cannot take such steps";
  auto isTile = [](const Shape &tile, const Shape &within) {
    return tile.empty() || (fitsShape(tile, within) &&
                            llvm::product_of(tile) <= kMaxTilePoints);
  };
  if (!isTile(plan.tile, shape) ||
      !(plan.box.empty() || fitsShape(plan.box, shape)) ||
      !(plan.group.empty() || fitsShape(plan.group, shape)))
    return "a tile or box does not fit the results";
  for (auto [tile, box, extent] : llvm::zip(plan.tile, plan.box, shape))
    if (box % tile != 0 && box != extent)
      return "the tile must divide the box";
  for (auto [op, tile] :
       llvm::zip(analysis.getFusion().getOps<BandOp>(), plan.passes))
    if (!isTile(tile, analysis.getShape(op.getResult())) ||
        (!tile.empty() && !analysis.getProjection(op.getResult())))
      return "the tile of a pass does not fit its band";
  if (plan.shift &&
      (!plan.tile.empty() || !canShift(analysis, plan.box, plan.shift)))
    return "this box cannot be shifted";
  if (estimateWork(analysis, plan).sharedBytes > kMaxSharedBytes)
    return "it needs too much shared memory";
  return {};
}

LogicalResult wf::verifySchedule(const FusionAnalysis &analysis) {
  FusionOp fusion = analysis.getFusion();
  Attribute schedule = fusion.getScheduleAttr();
  if (!schedule)
    return fusion.emitOpError("needs a schedule; run wf-choose-schedules");

  StringRef fault;
  int64_t threads = kWarpSize;

  if (isa<ContractionAttr>(schedule) || findContraction(fusion)) {
    fault = findContractionFault(fusion);
  } else if (auto scatter = dyn_cast<ScatterAttr>(schedule)) {
    threads = scatter.getThreads();
    Operation *last = fusion.getYielded().front().getDefiningOp();
    if (fusion.getNumResults() != 1 || !last || !storesAtComputedPlaces(last) ||
        llvm::count_if(*fusion.getBody(), isScatterOp) != 1)
      fault = "the fusion must end in its only scatter";
  } else if (isScatter(fusion)) {
    fault = "a scatter needs #wf.scatter";
  } else if (std::optional<Plan> plan = Plan::get(schedule)) {
    threads = plan->threads;
    fault = plan->getAttribute(fusion.getContext()) == schedule
                ? findFault(analysis, *plan)
                : "a list is empty or of the wrong kind";
  } else if (DenseI64ArrayAttr chunk = cast<BlasAttr>(schedule).getChunk();
             !planBlas(analysis, INT64_MAX) || !chunk ||
             !fitsShape(chunk, analysis.getResultShape())) {
    fault = "cuBLAS cannot take this fusion in such chunks";
  }
  if (threads < 1 || threads > 1024)
    fault = "a block has 1 to 1024 threads";
  if (!fault.empty())
    return fusion.emitOpError("cannot follow its schedule: ") << fault;
  return success();
}
