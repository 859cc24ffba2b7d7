//===- ChainTiling.cpp - The sizes of a chain's kernel --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chain/ChainTiling.h"

#include "Chain/Projection.h"
#include "TensorCores/Roles.h"
#include "TensorCores/Split.h"
#include "TensorCores/TileQueue.h"
#include "warpfold/Dialect/Graph.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::wf;
using llvm::divideCeilSigned;

ChainPlan ChainPlan::get(ChainAttr attribute) {
  ArrayRef<int64_t> tile = attribute.getTile();
  if (tile.size() != 3)
    return {};
  return {.rows = tile[0],
          .span = tile[1],
          .columns = tile[2],
          .depth = attribute.getDepth(),
          .stages = attribute.getStages(),
          .held = attribute.getHeld(),
          .blocks = attribute.getBlocks(),
          .resident = attribute.getResident(),
          .wgmma = attribute.getWgmma(),
          .overlaps = attribute.getOverlaps(),
          .alternates = attribute.getAlternates(),
          .draws = attribute.getDraws()};
}

ChainAttr ChainPlan::getAttribute(MLIRContext *context) const {
  return ChainAttr::get(
      context, DenseI64ArrayAttr::get(context, {rows, span, columns}), depth,
      stages, held, blocks, resident, wgmma, overlaps, alternates, draws);
}

/// Only the emitter knows the strides, and it copes with a wrong guess.
static bool seemsStrided(Value factor) {
  if (getShape(factor).back() * getElementBytes(getElementTypeOrSelf(factor)) %
          kVectorBytes !=
      0)
    return false;
  while (isa_and_present<BroadcastOp, ReshapeOp, SliceOp, TransposeOp>(
      factor.getDefiningOp()))
    factor = factor.getDefiningOp()->getOperand(0);
  return isa<BlockArgument>(factor);
}

HeadWindow::HeadWindow(ConvOp op)
    : outer(op.getWindow().getAxisWindows()),
      channels(getShape(op.getInput()).back()),
      chunk(kMaxRowBytes /
            getElementBytes(getElementTypeOrSelf(op.getInput()))) {
  llvm::sort(outer, [](const AxisWindow &lhs, const AxisWindow &rhs) {
    return lhs.axis < rhs.axis;
  });
  inner = outer.pop_back_val();
  for (const AxisWindow &along : outer)
    numOuterTaps *= along.size;
}

/// Says whether `tensor` is a whole input like the factors, in a chain of
/// layers.
static bool isAddend(const Chain &chain, Value tensor) {
  return getExtents(tensor) == getExtents(chain.firsts.front()->getResult(0)) &&
         getExtent(tensor, 0) == 1 &&
         getScalarType(getElementTypeOrSelf(tensor)) == chain.elementType &&
         !chain.elementType.isF32() && seemsStrided(tensor) &&
         isa<BlockArgument>(skipReshapes(tensor));
}

/// Returns the addend that a few maps, if any, make `tensor` of.
static Value findAddend(const Chain &chain, Value tensor, unsigned reach = 3) {
  if (isAddend(chain, tensor))
    return tensor;
  if (reach != 0 && isElementwise(tensor.getDefiningOp()))
    for (Value operand : tensor.getDefiningOp()->getOperands())
      if (Value addend = findAddend(chain, operand, reach - 1))
        return addend;
  return {};
}

ChainShape::ChainShape(const Chain &chain, ArrayRef<SymbolAttr> symbols)
    : chain(chain), device(getDevice(chain.firsts.front())),
      parts(chain.elementType.isF32() ? kSplitParts : 1),
      elementBytes(chain.hasBytes() ? 1 : 2),
      hasBoxes(device.hasWarpgroups() && parts == 1) {
  SmallVector<int64_t> scores =
      getMaxShape(chain.firsts.front()->getResult(0).getType(), symbols);
  std::tie(batch, rows, span) = std::tuple(scores[0], scores[1], scores[2]);
  for (MatmulOp op : chain.firsts) {
    depths.push_back(getShape(op.getRhs()).back());
    Value rows = op != chain.headed  ? chain.getFactor(op.getLhs())
                 : chain.convolution ? chain.convolution->getOperand(0)
                                     : chain.headInput;
    hasBoxes &=
        seemsStrided(rows) && seemsStrided(chain.getFactor(op.getRhs()));
  }
  for (MatmulOp op : chain.seconds) {
    columns.push_back(getShape(op).back());
    Value factor = chain.getFactor(op.getLhs());
    packsEarly |= parts == 1 && (!factor.getDefiningOp<CastOp>() ||
                                 llvm::any_of(chain.results,
                                              [&](const Chain::Result &result) {
                                                return result.value == factor;
                                              }));
    hasBoxes &= seemsStrided(chain.getFactor(op.getRhs()));
  }
  if (chain.convolution)
    window.emplace(chain.convolution);
  if (chain.projection) {
    heads = countHeads(chain);
    hasBoxes = false;
  }
  findVectors();
  countScoreWork();
}

void ChainShape::findVectors() {
  constexpr int64_t kMaxBytes = 24 << 10;
  int64_t bytes = 0;
  for (BlockArgument input : chain.firsts.front()->getBlock()->getArguments()) {
    auto type = cast<ShapedType>(input.getType());
    if (!chain.softmax && type.hasStaticShape() && type.getRank() != 0 &&
        type.getNumElements() == type.getShape().back() &&
        type.getNumElements() > 0 && countBytes(type) % kVectorBytes == 0 &&
        bytes + countBytes(type) <= kMaxBytes) {
      vectors.push_back(input);
      bytes += countBytes(type);
    }
  }
}

int64_t ChainShape::getLongestSum() const {
  // Tensor cores keep about 13 bits of a sum of 8-bit floats.
  constexpr int64_t kOfParts = 64, kOfFloat8 = 128;
  if (parts != 1)
    return kOfParts;
  return chain.hasBytes() && chain.getSumType().isF32() ? kOfFloat8 : 0;
}

void ChainShape::countScoreWork() {
  DenseSet<Value> scores;
  for (MatmulOp op : chain.firsts)
    scores.insert(op);
  for (Operation &op : *chain.firsts.front()->getBlock()) {
    if (!isElementwise(&op) ||
        llvm::none_of(op.getOperands(),
                      [&](Value operand) { return scores.contains(operand); }))
      continue;
    scores.insert(op.getResult(0));
    if (auto map = dyn_cast<MapOp>(op))
      for (Operation &scalar : map.getBody()->without_terminator())
        (isa<math::MathDialect>(scalar.getDialect()) &&
                 !isa<math::FmaOp>(scalar)
             ? functions
             : arithmetic) += double(scalar.getNumOperands() != 0);
    for (Value operand : op.getOperands()) {
      if (scores.contains(operand))
        continue;
      if (Value addend = findAddend(chain, operand)) {
        addends.insert(addend);
        continue;
      }
      operand = skipReshapes(operand);
      auto spread = operand.getDefiningOp<BroadcastOp>();
      Value source = spread ? spread.getInput() : operand;
      ArrayRef<int64_t> stored = getShape(source);
      vectorLoads += double(llvm::is_contained(vectors, skipReshapes(source)));

      if (!stored.empty() && stored.back() != 1)
        ++(stored.size() > 1 && stored.end()[-2] != 1 ? scoreLoads
                                                      : columnLoads);
    }
  }
  scoreStores =
      double(llvm::count_if(chain.results, [](const Chain::Result &result) {
        return result.source == Chain::Source::Scores;
      }));
}

size_t ChainTiling::addStream(Stream::Kind kind, Value operand, int64_t height,
                              int64_t width, int64_t chunks) {
  using enum Stream::Kind;
  int64_t longest = kMaxRowBytes / shape.elementBytes;
  // Rows are as long as they can be without wasting half a box.
  int64_t length = width <= shape.getDepthUnit()
                       ? shape.getDepthUnit()
                       : std::gcd(roundUp(width, longest / 2), longest);
  Panel panel = {divideCeilSigned(width, length),
                 height,
                 length,
                 shape.elementBytes,
                 /*isSwizzled=*/true,
                 shape.parts};
  bool isHeld =
      kind == HeldRows || kind == HeadRows || kind == Image || kind == Tokens;
  Value tensor = shape.chain.getFactor(operand);
  Stream &stream = streams.emplace_back(Stream{kind, tensor, tensor.getType(),
                                               width, chunks, panel,
                                               isHeld            ? held
                                               : kind == Weights ? 1
                                                                 : stages,
                                               panelsEnd});
  stream.isComputed =
      shape.chain.projection && !stream.isInHead() && kind != Addend;
  if (shape.chain.hasBytes() &&
      (kind == Depths || kind == TransposedColumns || kind == Filter))
    stream.rowOrder = Order::Sums;
  panelsEnd += stream.slots * panel.getSharedBytes();
  return streams.size() - 1;
}

size_t ChainTiling::addProjectionStreams() {
  using enum Stream::Kind;
  const Chain &chain = shape.chain;
  size_t first = streams.size();
  auto add = [&](Stream::Kind kind, Value attended) {
    Value tensor = chain.projection->getOperand(kind == Weights);
    Extents extents = {getExtent(attended, 0),
                       getExtent(attended, kind == Weights ? 2 : 1),
                       getExtent(chain.projection->getOperand(0), 1)};
    if (kind == Weights && !MatmulOp(chain.projection).getTransposeRhs())
      std::swap(extents[1], extents[2]);
    RankedTensorType matrices = getTensorType(extents, chain.elementType);
    addStream(kind, tensor, kind == Weights ? matrices.getDimSize(1) : rows,
              matrices.getDimSize(2));
    streams.back().attended = attended;
    streams.back().matrices = matrices;
  };
  add(Tokens, chain.headInput);
  for (Value attended : chain.getAttended())
    add(Weights, attended);
  return first;
}

size_t ChainTiling::addHeadStreams() {
  using enum Stream::Kind;
  if (shape.chain.projection)
    return addProjectionStreams();
  Value input = shape.chain.headInput;
  int64_t whole = getShape(input).back();
  if (!shape.window)
    return addStream(HeadRows, input, rows, whole);

  const HeadWindow &window = *shape.window;
  auto add = [&](Stream::Kind kind, int64_t height, AffineExpr numRows,
                 int64_t numColumns) {
    Value tensor = shape.chain.convolution->getOperand(kind == Filter);
    Builder builder(tensor.getContext());
    addStream(kind, tensor, height, std::min(window.channels, window.chunk));
    streams.back().matrices =
        getTensorType({builder.getAffineConstantExpr(1), numRows,
                       builder.getAffineConstantExpr(numColumns)},
                      getElementTypeOrSelf(tensor));
  };
  add(Image, rows + window.inner.getSpan() - 1, getExtent(input, 1),
      window.channels);
  add(Filter, whole, getExtent(input, 2),
      window.numOuterTaps * window.inner.size * window.channels);
  return streams.size() - 2;
}

ChainTiling::ChainTiling(const ChainShape &shape, const ChainPlan &plan)
    : ChainPlan(plan), shape(shape) {
  using enum Stream::Kind;
  for (auto [op, whole] : llvm::zip_equal(shape.chain.firsts, shape.depths)) {
    int64_t chunks = divideCeilSigned(whole, depth),
            width = std::min(whole, depth);
    Value left = op->getOperand(0);
    size_t lhs = op == shape.chain.headed ? addHeadStreams()
                 : held ? addStream(HeldRows, left, rows, whole)
                        : addStream(Rows, left, rows, width, chunks);
    firsts.emplace_back(
        lhs, addStream(Depths, op->getOperand(1), span, width, chunks));
  }
  for (Value tensor : shape.addends)
    addends.push_back(addStream(Addend, tensor, rows, span));
  for (auto [i, op] : llvm::enumerate(shape.chain.seconds)) {
    Value rhs = op->getOperand(1);
    if (MatmulOp(op).getTransposeRhs()) {
      // Warps load two fragments of columns at a time.
      seconds.push_back(addStream(TransposedColumns, rhs,
                                  roundUp(getColumns(i), 2 * kFragmentColumns),
                                  span));
      continue;
    }
    auto *same = llvm::find_if(streams, [&](const Stream &stream) {
      return stream.kind == Depths && !stream.isShared && !stream.isComputed &&
             stream.chunks == 1 &&
             stream.tensor == shape.chain.getFactor(rhs) &&
             getNumColumnTiles() == 1;
    });
    if (same != streams.end())
      same->isShared = true;
    seconds.push_back(same != streams.end()
                          ? same - streams.begin()
                          : addStream(Columns, rhs, span, getColumns(i)));
  }
  if (shape.chain.hasBytes()) {
    for (auto [lhs, rhs] : firsts)
      if (streams[lhs].isInHead())
        streams[rhs].columnOrder = Order::Factors;
    for (size_t rhs : seconds)
      streams[rhs].columnOrder = Order::Factors;
  }
  end = panelsEnd;
  for (Value input : shape.vectors)
    vectors.push_back(std::exchange(
        end, end + countBytes(cast<ShapedType>(input.getType()))));

  for (Stream &stream : streams)
    stream.barriers = std::exchange(end, end + stream.slots * kRingSlotBytes);
  turns = std::exchange(end, end + kWarpgroupWarps * kRingSlotBytes);
  tickets = std::exchange(end, end + TileQueue::kSharedBytes);
}

int64_t ChainTiling::getNumColumnTiles() const {
  return divideCeilSigned(*llvm::max_element(shape.columns), columns);
}

int64_t ChainTiling::getNumTiles() const {
  return shape.batch * divideCeilSigned(shape.rows, rows) * getNumColumnTiles();
}

int64_t ChainTiling::getColumns(size_t second) const {
  return std::min(columns, roundUp(shape.columns[second], kFragmentColumns));
}

bool ChainTiling::hasWholeDepths() const {
  return depth >= *llvm::max_element(shape.depths);
}

int64_t ChainTiling::getLaunchRegisters() const {
  return countRegisters(getWarps() * resident);
}

int64_t ChainTiling::getNeededRegisters() const {
  int64_t sums = 0, widest = 0;
  for (size_t i = 0; i < seconds.size(); ++i) {
    sums += getColumns(i) / 2;
    widest = std::max(widest, getColumns(i) / 2);
  }
  int64_t scores = std::ssize(firsts) * span / 2;
  int64_t packed =
      std::ssize(seconds) * shape.parts * span / shape.getVector() * 2;
  // Packed scores take the place of the others, unless the steps overlap.
  int64_t step = overlaps ? scores + packed : std::max(scores + 8, packed);
  // ptxas packs early in a last step that is masked.
  if (shape.chain.softmax && shape.span > span && shape.span % span != 0)
    step = std::max(step, scores + packed * 3 / 4);
  if (shape.parts != 1)
    step =
        std::max(scores + (hasWholeDepths() ? 16 : span / 2), packed + widest);
  else if (shape.getLongestSum())
    step = std::max(step + (hasWholeDepths() ? 0 : span / 2), packed + widest);
  // What the maps load should be in flight together.
  double loads =
      shape.columnLoads + shape.scoreLoads +
      (shape.chain.hasBytes() ? -shape.vectorLoads : shape.scoreStores);
  int64_t loaded = loads > 0 ? span / 4 : 0;
  // ptxas loads a norm's scales and shifts early, and keeps those of wide
  // results. A batch of chains, as in attention's gradients, has no norm.
  if (shape.batch == 1 && shape.columnLoads > 1 && !shape.chain.hasBytes())
    loaded = loaded * std::ssize(firsts) + (sums > 96 ? 24 : 0);
  int64_t others = 36 + loaded + (wgmma ? 0 : 16 + 8 * shape.parts);
  int64_t walking = sums + step + (holdsTotal() ? span / 2 : 0);
  if (!shape.chain.headed)
    return walking + others;
  // A head has its rows in `f32`, and then leaves them packed.
  int64_t whole = getShape(shape.chain.headInput).back();
  int64_t heading = whole / (shape.getLongestSum() ? 1 : 2) + 32;
  if (MatmulOp op = shape.chain.projection)
    heading = getShape(op.getLhs()).back() / 4 + whole + sums;
  return others + std::max(walking + whole / shape.getVector() * 2, heading);
}

std::pair<int64_t, int64_t>
ChainTiling::getTradedRegisters(bool hasBoxes) const {
  constexpr int64_t kForBoxes = 24, kForCopies = 56, kForSplitting = 88,
                    kMost = 240;
  int64_t launch = getLaunchRegisters();
  int64_t loading = hasBoxes           ? kForBoxes
                    : shape.parts == 1 ? kForCopies
                                       : kForSplitting;
  if (!wgmma || launch >= kMost || launch <= loading)
    return {0, 0};
  int64_t rest = getWarps() * launch - kWarpgroupWarps * loading;
  return {loading, std::min(rest / getMultiplyingWarps() / 8 * 8, kMost)};
}

StringRef ChainTiling::findHeadFault() const {
  constexpr int64_t kMaxInnerTaps = 8;
  auto isWhole = [&](int64_t size) {
    return size > 0 && size <= kMaxChainWidth &&
           size % shape.getDepthUnit() == 0;
  };
  for (const Stream &stream : streams)
    if (stream.isInHead() &&
        (stream.slots == 0 || !isWhole(stream.width) ||
         (stream.isFactor() && !isWhole(stream.panel.rows)) ||
         (!stream.attended && stream.panel.rows > kMaxBoxExtent)))
      return "the head is not whole fragments, or is too large";
  if (shape.window && !isWhole(shape.window->channels))
    return "the head's channels are not whole fragments, or are too many";
  if (shape.window && shape.window->inner.size > kMaxInnerTaps)
    return "the head has too many taps in a row";
  if (shape.chain.projection &&
      (shape.heads == 0 || blocks % shape.heads != 0 || span > rows ||
       span < shape.span || getNumColumnTiles() != 1 || !hasWholeDepths()))
    return "a tile is not one head of one window, or its block has several "
           "heads";
  return {};
}

StringRef ChainTiling::findFault(const ChainShape &shape,
                                 const ChainPlan &plan) {
  constexpr int64_t kChunkUnit = 64, kMaxSlots = 8;
  int64_t longest = shape.getLongestSum();
  auto isWithin = [](int64_t size, int64_t unit, int64_t most) {
    return size >= unit && size <= most && size % unit == 0;
  };
  if (!isWithin(plan.rows, plan.wgmma ? kWarpgroupRows : kFragmentRows,
                kMaxBoxExtent) ||
      !isWithin(plan.span, shape.getSpanUnit(),
                longest ? longest : kMaxBoxExtent) ||
      !isWithin(plan.columns, shape.getColumnUnit(), kMaxBoxExtent) ||
      !isWithin(plan.depth, kChunkUnit, longest ? longest : kMaxChainWidth))
    return "the tile is not whole fragments, or is too large";
  if (!isWithin(plan.stages, 1, kMaxSlots) ||
      !isWithin(plan.held + 1, 1, kMaxSlots) ||
      !isWithin(plan.resident, 1, 4) || !isWithin(plan.blocks, 1, INT32_MAX))
    return "a size is out of range";
  if (plan.wgmma && !shape.device.hasWarpgroups())
    return "this device has no wgmma";

  ChainTiling tiling(shape, plan);
  if (StringRef fault = shape.chain.headed ? tiling.findHeadFault() : "";
      !fault.empty())
    return fault;
  if ((plan.overlaps && (!plan.wgmma || plan.stages < 2 || shape.parts != 1 ||
                         shape.packsEarly || !tiling.hasWholeDepths())) ||
      (plan.alternates && (!plan.overlaps || plan.rows == kWarpgroupRows)))
    return "these steps cannot overlap";
  if (plan.draws && !tiling.canDraw())
    return "these blocks cannot draw their tiles";
  if (tiling.end > shape.device.getBlockSharedBytes() ||
      shape.device.countFittingBlocks(tiling.end) < plan.resident)
    return "it needs too much shared memory";
  // ptxas fits each instruction in the registers that a thread starts with.
  int64_t launch = tiling.getLaunchRegisters();
  int64_t widest =
      std::max({plan.span, plan.columns,
                shape.window ? getShape(shape.chain.headInput).back() : 0});
  if (tiling.getNeededRegisters() >
          std::max(launch, tiling.getTradedRegisters(shape.hasBoxes).second) ||
      widest / 2 + 32 > launch ||
      tiling.getWarps() * plan.resident > shape.device.residentWarps)
    return "it needs too many registers";
  return {};
}
