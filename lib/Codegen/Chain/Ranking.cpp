//===- Ranking.cpp - Chooses the schedule of a chain ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chain/Ranking.h"

#include "TensorCores/Split.h"
#include "TensorCores/TileQueue.h"

#include "llvm/ADT/SetVector.h"

#include <map>
#include <set>

using namespace mlir;
using namespace mlir::wf;
using llvm::divideCeilSigned;

/// Returns the cycles of a product of four warps. An instruction also reads its
/// factors from shared memory, at 128 bytes a cycle.
static double estimateProduct(const ChainTiling &tiling, const CostWeights &w,
                              double columns, double depth, double lhsRows) {
  // An instruction on bytes is twice as deep, and takes as long.
  constexpr double kHalvesDeep = 16;
  double terms = tiling.shape.parts == 1 ? 1 : kSplitProducts;
  double products = 2 * kWarpgroupRows * columns * kHalvesDeep /
                    double(tiling.shape.device.flopsPerCycle);
  double reads =
      (lhsRows +
       columns * (tiling.wgmma ? 1 : kWarpgroupWarps / std::sqrt(terms))) /
      4;
  return terms * depth / double(tiling.shape.getDepthUnit()) *
         blend({products * (tiling.wgmma ? 1 : w.warpProductCost), reads}, 8);
}

static double getCyclesPerByte(const ChainShape &shape, const CostWeights &w) {
  return shape.hasBoxes     ? w.chainBoxByte
         : shape.parts == 1 ? w.chainCopiedByte
                            : w.chainSplitByte;
}

/// Returns the cycles of one tile's head, with so many `blocks` and `groups` of
/// four warps on a multiprocessor.
static double estimateHead(const ChainTiling &tiling, const CostWeights &w,
                           double blocks, double groups) {
  const ChainShape &shape = tiling.shape;
  auto width = double(getShape(shape.chain.headInput).back());
  double cycles = 0;
  if (MatmulOp op = shape.chain.projection) {
    width = 2 * width + double(shape.columns.front());
    cycles = groups * estimateProduct(tiling, w, width,
                                      double(getShape(op.getLhs()).back()), 0);
  }
  if (const std::optional<HeadWindow> &window = shape.window) {
    const Stream *image =
        llvm::find_if(tiling.streams, std::mem_fn(&Stream::isInHead));
    const Stream *filter = std::next(image);
    auto inner = double(window->inner.size);
    double products = estimateProduct(tiling, w, width, double(filter->width),
                                      kWarpgroupRows);
    double loaded = getCyclesPerByte(shape, w) *
                    (double(image->panel.getCopiedBytes()) / inner +
                     double(filter->panel.getCopiedBytes()));
    double latency = w.chainRound + loaded + products;
    cycles = double(window->numOuterTaps * window->getNumChunks()) * inner *
             blend({w.chainHeadProduct * groups * products,
                    products + w.chainHeadPiece, blocks * loaded,
                    latency / double(tiling.stages),
                    tiling.held == 1 ? products + latency / inner : 0},
                   w.chainOverlap);
  }
  return cycles +
         w.chainHeadElement * width / 2 * std::pow(groups, w.chainTileSharing);
}

double wf::estimateTime(const ChainTiling &tiling, const Machine &machine) {
  // A total in memory is loaded and stored in `f32`, and each store waits for
  // its load.
  constexpr double kTotalAccesses = 8;
  const ChainShape &shape = tiling.shape;
  const CostWeights &w = machine.weights;
  auto span = double(tiling.span);

  // The cycles of one step of four warps, on tensor cores and in other units.
  double firsts = 0, seconds = 0, columns = 0, waits = 0;
  for (auto [op, depth] : llvm::zip_equal(shape.chain.firsts, shape.depths)) {
    firsts += estimateProduct(tiling, w, span,
                              double(roundUp(depth, shape.getDepthUnit())),
                              op == shape.chain.headed ? 0 : kWarpgroupRows);
    waits += double(divideCeilSigned(depth, tiling.depth));
  }
  for (size_t i = 0; i < shape.columns.size(); ++i) {
    seconds +=
        estimateProduct(tiling, w, double(tiling.getColumns(i)), span, 0);
    columns += double(tiling.getColumns(i));
  }
  double perScore =
      (shape.chain.hasBytes()
           ? w.chainByteOp * (shape.arithmetic + shape.functions)
           : w.chainArithmetic * shape.arithmetic +
                 w.chainFunction * shape.functions) +
      w.chainColumnLoad * (shape.columnLoads - shape.vectorLoads) +
      w.chainVectorLoad * shape.vectorLoads +
      w.chainScoreAccess *
          (shape.scoreLoads + shape.scoreStores +
           (shape.chain.total && !tiling.holdsTotal() ? kTotalAccesses : 0)) +
      (shape.chain.softmax ? w.chainSoftmax : 0) +
      (shape.parts == 1 ? w.chainPack : w.chainSplit) *
          double(shape.columns.size());
  // The tensors of a layer that are as large as its scores.
  auto crossing = double(shape.addends.size());
  for (const Chain::Result &result : shape.chain.results)
    crossing +=
        double(shape.batch == 1 && result.source == Chain::Source::Scores);
  double maps =
      span / 2 * (perScore + w.chainLayerScore * crossing) + w.chainStep +
      (crossing > 0 ? w.chainLayerStep : 0) +
      (shape.chain.softmax || shape.parts != 1 ? w.chainRescale * columns : 0);

  // The bytes that a block loads for each tile, and at each step.
  auto steps = double(tiling.getNumSteps());
  double held = 0, streamed = 0, chunks = 1;
  for (const Stream &stream : tiling.streams) {
    if (stream.isComputed || stream.kind == Stream::Kind::Weights ||
        (shape.window && stream.isInHead()))
      continue;
    (stream.kind == Stream::Kind::HeldRows || stream.isInHead() ? held
                                                                : streamed) +=
        double(stream.chunks * stream.panel.getCopiedBytes());
    chunks = std::max(chunks, double(stream.chunks));
  }
  streamed += held / steps;
  double perByte = getCyclesPerByte(shape, w);

  double perSm =
      std::ceil(double(tiling.getNumTiles()) / machine.getMultiprocessors());
  double blocks = std::min(double(tiling.resident), perSm);
  double groups = blocks * std::ceil(double(tiling.rows) / kWarpgroupRows);
  double alone = tiling.overlaps
                     ? firsts + blend({seconds, maps}, w.chainAlternation) +
                           w.chainOverlappedWait
                     : firsts + seconds + maps + w.chainWait * (waits + 1);
  // A slot is loaded, waited for and multiplied before it is free again. One
  // that both products read is held into the next step, if the steps overlap.
  bool isHeld = tiling.overlaps &&
                llvm::any_of(tiling.streams, std::mem_fn(&Stream::isShared));
  double round = (chunks * w.chainRound + streamed * perByte +
                  w.chainSlotProduct * groups / blocks * firsts) /
                 double(tiling.stages - isHeld);
  double step =
      blend({w.chainProduct * groups * (firsts + seconds), groups * maps,
             w.chainAlone * alone,
             streamed * std::max(blocks * w.chainBoxByte, perByte), round},
            tiling.alternates ? w.chainAlternation : w.chainOverlap);
  double ends = (w.chainTile + w.chainResult * columns +
                 (tiling.overlaps ? w.chainOverlappedTile * step : 0) +
                 (tiling.held == 1 && perSm > blocks && !shape.chain.headed
                      ? w.chainHeldWait / blocks
                      : 0)) *
                std::pow(groups, w.chainTileSharing);
  if (shape.chain.headed)
    ends += estimateHead(tiling, w, blocks, groups);
  double rounds = std::lerp(perSm / blocks, std::ceil(perSm / blocks), 0.5);
  double cycles = rounds * (steps * step + ends);

  double widths =
      double(llvm::sum_of(shape.depths) + llvm::sum_of(shape.columns));
  double bytes = double(shape.batch) * double(shape.rows + shape.span) *
                 widths * double(getElementBytes(shape.chain.elementType));
  if (shape.chain.projection)
    bytes /= 2;
  bytes += w.chainScoreByte * crossing * double(shape.rows * shape.span) *
           double(getElementBytes(shape.chain.elementType));
  return w.productLaunch +
         machine.toMicroseconds(
             blend({cycles, machine.toCycles(bytes)}, w.chipOverlap));
}

namespace {
/// Lists the valid plans, by fixing a few of their fields at a time.
class Enumerator {
public:
  explicit Enumerator(const Chain &chain);

  /// By their expected time.
  std::multimap<double, ChainPlan> plans;

private:
  void chooseTile(ChainPlan plan);
  void chooseWork(ChainPlan plan);
  void chooseStages(ChainPlan plan);

  Machine machine;
  ChainShape typical, largest;
  bool hasStaticSpan;
  double leastDrawingTime;
};
} // namespace

Enumerator::Enumerator(const Chain &chain)
    : machine(Machine::get(chain.firsts.front())),
      typical(chain, getTypicalSymbols(getSymbols(chain.firsts.front()))),
      largest(chain, getSymbols(chain.firsts.front())),
      hasStaticSpan(!ShapedType::isDynamic(
          getShape(chain.firsts.front()->getResult(0)).back())),
      leastDrawingTime(getLeastDrawingTime(chain.firsts.front())) {
  ChainPlan plan;
  plan.wgmma = machine.device.hasWarpgroups();
  for (int64_t rows : {64, 128, 192})
    if (plan.rows = rows; rows - kWarpgroupRows < typical.rows)
      chooseTile(plan);
}

/// Returns the least multiple of `unit` that covers `extent` in as few pieces
/// as `size` does.
static int64_t evenOut(int64_t extent, int64_t size, int64_t unit) {
  return roundUp(divideCeilSigned(extent, divideCeilSigned(extent, size)),
                 unit);
}

void Enumerator::chooseTile(ChainPlan plan) {
  llvm::SmallSetVector<int64_t, 8> spans, columns;
  for (int64_t size : {16, 32, 48, 64, 96, 128, 160, 192, 256})
    spans.insert(hasStaticSpan
                     ? evenOut(typical.span, size, typical.getSpanUnit())
                     : size);
  for (int64_t size : {32, 64, 128, 192, 256})
    columns.insert(evenOut(*llvm::max_element(typical.columns), size,
                           typical.getColumnUnit()));
  for (int64_t span : spans)
    for (int64_t width : columns) {
      plan.span = span;
      plan.columns = width;
      chooseWork(plan);
    }
}

void Enumerator::chooseWork(ChainPlan plan) {
  int64_t whole = roundUp(*llvm::max_element(typical.depths), 64);
  for (int64_t depth : std::set{64L, std::min(whole, 128L), whole})
    for (int64_t resident : {1, 2, 3})
      for (int64_t held : {2, 1, 0})
        for (int64_t overlap : {0, 1, 2}) {
          plan.depth = depth;
          plan.resident = resident;
          plan.held = held;
          plan.overlaps = overlap > 0;
          plan.alternates = overlap > 1;
          // Few steps have little to overlap.
          if (!plan.overlaps || typical.span > 2 * plan.span)
            chooseStages(plan);
        }
}

/// Takes as many as fit.
void Enumerator::chooseStages(ChainPlan plan) {
  // A block this long loses little by its start. A longer one would keep the
  // kernel waiting, if it had first to wait for other work to leave an SM.
  constexpr double kBlockMicroseconds = 40;
  plan.blocks = machine.device.multiprocessors * plan.resident;
  if (typical.heads > 1)
    plan.blocks -= plan.blocks % typical.heads;
  for (plan.stages = typical.chain.projection ? 2 : 4;
       !ChainTiling::findFault(typical, plan).empty();)
    if (--plan.stages == 0)
      return;
  ChainTiling tiling(typical, plan);
  double time = estimateTime(tiling, machine);
  // A projection cannot draw its tiles, so it has more blocks.
  if (typical.chain.projection)
    plan.blocks *= int64_t(std::clamp(time / kBlockMicroseconds, 1.0, 4096.0));
  plan.draws = time >= leastDrawingTime && tiling.getNumTiles() > plan.blocks &&
               ChainTiling(largest, plan).canDraw();
  // With one tile for each block, there is no next one to hold.
  if (plan.held < 2 || tiling.getNumTiles() > plan.blocks || typical.window)
    plans.emplace(time, plan);
}

std::vector<std::pair<ChainAttr, double>>
wf::rankChains(const FusionAnalysis &analysis, bool isExhaustive) {
  constexpr size_t kNumRivals = 6;
  std::vector<std::pair<ChainAttr, double>> ranking;
  std::set<Shape> sizes, ways;
  for (auto &[time, plan] : Enumerator(*analysis.getChain()).plans) {
    bool isNewWay = ways.insert({plan.rows, plan.resident, plan.held > 0,
                                 plan.overlaps, plan.alternates})
                        .second;
    bool isRival = sizes.size() < kNumRivals &&
                   sizes.insert({plan.rows, plan.span, plan.columns}).second;
    if (isNewWay || isRival || isExhaustive)
      ranking.emplace_back(plan.getAttribute(analysis.getFusion().getContext()),
                           time);
  }
  return ranking;
}
