//===- FusionGroup.cpp - Decides which ops share a kernel -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "FusionGroup.h"

#include "Utils.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::wf;
using enum FusionKind;

// These bound the code of a kernel, and the search for its schedule.
static constexpr size_t kMaxOps = 40;
static constexpr unsigned kMaxWindows = 2;
static constexpr unsigned kMaxReductions = 4;

/// How many instructions an H100 has time for while it moves one byte.
static constexpr double kInstructionsPerByte = 10;

bool wf::isAlias(Operation *op) {
  return isa_and_present<ReshapeOp>(op) &&
         !getArgumentStrides(op->getOperand(0));
}

bool wf::isSplat(Value tensor) {
  auto constant = tensor.getDefiningOp<ConstantOp>();
  return constant && isa<SplatElementsAttr>(constant.getValue());
}

static constexpr auto isIndexOnly = fusesAs<Generator, View, Move>;
static constexpr auto isWindow = fusesAs<Window>;
static constexpr auto isReduction = fusesAs<Reduction>;

static bool isDepthwise(Operation *op) {
  return isa<DepthwiseFilterGradOp, DepthwiseOp>(op);
}

static double estimateInstructions(Operation *op) {
  constexpr double kWindowInstructions = 30;
  if (auto map = dyn_cast<MapOp>(op))
    return map.countInstructions(/*points=*/1);
  return isWindow(op) ? kWindowInstructions : 1;
}

static bool haveOneShape(Value lhs, Value rhs) {
  return getExtents(lhs.getType()) == getExtents(rhs.getType());
}

double FusionGroup::countElements(Value tensor) const {
  return std::max(
      double(llvm::product_of(getTypicalShape(tensor.getType(), symbols))),
      1.0);
}

double FusionGroup::countBytes(ValueRange tensors) const {
  double bytes = 0;
  llvm::SmallDenseSet<Value> seen;
  for (Value tensor : tensors)
    if (!isSplat(tensor) && seen.insert(tensor).second)
      bytes += countElements(tensor) *
               double(getElementBytes(getElementTypeOrSelf(tensor)));
  return bytes;
}

void FusionGroup::Demand::join(const Demand &other) {
  reuse = std::max(reuse, other.reuse);
  isAligned &= other.isAligned;
  isMoved |= other.isMoved;
  isScrambled |= other.isScrambled;
  hasTranspose |= other.hasTranspose;
  hasReshape |= other.hasReshape;
  isEpilogue &= other.isEpilogue && !(hasTranspose && hasReshape);
  isGathered |= other.isGathered;
  isImage |= other.isImage;
  isFilter |= other.isFilter;
  paths.append(other.paths);
  llvm::sort(paths);
  paths.erase(llvm::unique(paths), paths.end());
}

FusionGroup::FusionGroup(Operation *root, bool grows)
    : root(root), symbols(getSymbols(root)), results(getUsedResults(root)) {
  if (isPlainMatmul(root)) {
    addColumns(cast<MatmulOp>(root));
    return;
  }
  add(root, {}, /*isOwned=*/true);
  while (grows && !pending.empty()) {
    auto next = pending.extract(pending.begin());
    consider(next.key(), next.mapped());
  }
}

/// Returns how many of a kernel's `kMaxOps` this one takes.
size_t FusionGroup::measure(Operation *op, const Demand &demand) {
  constexpr size_t kOperandsPerOp = 8;
  return demand.paths.size() * (1 + op->getNumOperands() / kOperandsPerOp);
}

/// Says whether a reduction only ends the input gradient of a depthwise
/// convolution with a channel multiplier.
static bool sumsMultiplier(Operation *op) {
  auto gradient = op->getOperand(0).getDefiningOp<DepthwiseOp>();
  ArrayRef<int64_t> axes = cast<ReductionOpInterface>(op).getAxes();
  return isa<ReduceOp>(op) && gradient && gradient.getTransposed() &&
         axes.size() == 1 &&
         !llvm::is_contained(gradient.getWindow().getAxes().asArrayRef(),
                             axes.front());
}

void FusionGroup::add(Operation *op, const Demand &demand, bool isOwned) {
  members.insert({op, isOwned});
  size += measure(op, demand);
  if (usesTensorCores(op)) {
    contraction = op;
    for (Value operand : op->getOperands())
      if (Operation *producer = skipReshapes(operand).getDefiningOp();
          producer && !isa<ConstantOp, FusionOp>(producer))
        notes[producer] = "tensor cores read their factors from memory";
    return;
  }
  if (!isOwned && isElementwise(op))
    copiedInstructions += estimateInstructions(op);
  numWindows += unsigned(isWindow(op));
  numReductions += unsigned(isReduction(op));
  Value result = op->getResult(0);
  auto reshape = dyn_cast<ReshapeOp>(op);
  for (OpOperand &use : op->getOpOperands()) {
    Value operand = use.get();
    Operation *producer = operand.getDefiningOp();
    if (!producer || isa<ConstantOp>(producer))
      continue;
    Demand inner = demand;
    // A tile shares the inputs of a window, so only ops with no taps repeat.
    if (!isWindow(op) || isa<Im2colOp>(op))
      inner.reuse *=
          std::max(countElements(result) / countElements(operand), 1.0);
    if (auto warp = dyn_cast<WarpOpInterface>(op);
        warp && (isGathered(use) || isa<WarpGradOp>(op)))
      inner.reuse *= double(warp.countTaps());
    // What a reduction gives back to its own row waits in shared memory.
    if (isReduction(op))
      inner.reuse = 1;
    inner.isAligned &= isElementwise(op) && haveOneShape(operand, result);
    inner.isScrambled |= reshape && demand.isMoved && !keepsAxes(reshape);
    inner.isScrambled |= fusesAs<Gather, Scatter>(op);
    inner.isMoved |= !isElementwise(op) && !reshape;
    inner.hasTranspose |= isa<TransposeOp>(op);
    inner.hasReshape |= bool(reshape);
    inner.isEpilogue &= isa<ReshapeOp, TransposeOp>(op) ||
                        (isElementwise(op) && haveOneShape(operand, result));
    inner.isGathered |=
        isWindow(op) || (isReduction(op) && !sumsMultiplier(op));
    if (isDepthwise(op)) {
      bool isFilter = isa<DepthwiseOp>(op) && use.getOperandNumber() == 1;
      (isFilter ? inner.isFilter : inner.isImage) = true;
      // The halos of neighbouring tiles overlap.
      inner.reuse *= isFilter ? 1 : 2;
    }
    // Windows and reductions have limits of their own.
    if (fusesAs<Move, Gather>(op))
      for (size_t &path : inner.paths)
        path = llvm::hash_combine(path, &use);
    pending.try_emplace(producer, inner).first->second.join(inner);
  }
}

/// Says whether a kernel's worth of elementwise ops leads back to a reduction.
static bool followsReduction(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  for (size_t i = 0;
       i < kMaxOps && (isElementwise(op) || isa_and_present<ReshapeOp>(op)) &&
       op->getNumOperands() != 0;
       ++i)
    op = op->getOperand(0).getDefiningOp();
  return isReduction(op);
}

/// If `op` could end an epilogue, in which only elementwise ops read what lies
/// between, returns what would be stored without it: the product, or what it
/// has been narrowed to.
static Value findLeadingProduct(Operation *op, DenseSet<Operation *> &seen) {
  if (!isElementwise(op) || seen.size() == kMaxOps / 2 ||
      !seen.insert(op).second)
    return {};
  for (Value operand : op->getOperands()) {
    if (!haveOneShape(operand, op->getResult(0)) ||
        !llvm::all_of(operand.getUsers(), isElementwise))
      continue;
    while (operand.getDefiningOp<ReshapeOp>() &&
           operand.getDefiningOp()->getOperand(0).hasOneUse())
      operand = operand.getDefiningOp()->getOperand(0);
    Operation *producer = operand.getDefiningOp();
    if (usesTensorCores(producer) || isa_and_present<DepthwiseOp>(producer))
      return operand;
    if (Value found = findLeadingProduct(producer, seen))
      return getElementBytes(getElementTypeOrSelf(operand)) <
                     getElementBytes(getElementTypeOrSelf(found))
                 ? operand
                 : found;
  }
  return {};
}

/// Either way one tensor passes through memory, and an epilogue is free unless
/// it makes a large tensor larger.
bool FusionGroup::endsAnEpilogue(Operation *op) const {
  constexpr double kNegligibleShare = 1.0 / 16;
  DenseSet<Operation *> seen;
  Value leader = findLeadingProduct(op, seen);
  return leader &&
         countBytes(op->getResults()) <=
             std::max(countBytes(leader),
                      kNegligibleShare * countBytes(root->getResults()));
}

StringRef FusionGroup::findContractionObstacle(Operation *op,
                                               const Demand &demand) const {
  if (contraction && llvm::is_contained(op->getUsers(), contraction))
    return "tensor cores read their factors from memory";
  if (contraction && (usesTensorCores(op) || isWindow(op) || isReduction(op)))
    return "an epilogue has no window, reduction or second product";
  bool canLead = !contraction && numWindows + numReductions == 0 &&
                 demand.isEpilogue && demand.paths.size() == 1 &&
                 !(demand.hasTranspose && demand.hasReshape);
  if (usesTensorCores(op) && !canLead)
    return "only elementwise ops and transposes join a product";
  if (!canLead && endsAnEpilogue(op))
    return "it is the epilogue of a product";
  return {};
}

/// A depthwise op is fast only if it can choose its own tiles, and keep its
/// weights in registers.
StringRef FusionGroup::findDepthwiseObstacle(Operation *op,
                                             const Demand &demand) const {
  if (isa<DepthwiseFilterGradOp>(op))
    return "its partial sums pass through memory";
  if (isDepthwise(op) && llvm::any_of(getOps(), isDepthwise))
    return "a kernel has one depthwise convolution";
  if (isDepthwise(op) &&
      (demand.isGathered || demand.reuse > 1 || demand.paths.size() > 1))
    return "a depthwise convolution needs tiles of its own";
  if (demand.isFilter && !isIndexOnly(op) && !isa<CastOp>(op))
    return "each thread would compute its weights again";
  if (demand.isImage && (isWindow(op) || isReduction(op)))
    return "the halos of a depthwise convolution would compute it again";
  return {};
}

StringRef FusionGroup::findObstacle(Operation *op, const Demand &demand) const {
  if (StringRef obstacle = findContractionObstacle(op, demand);
      !obstacle.empty())
    return obstacle;
  if (StringRef obstacle = findDepthwiseObstacle(op, demand); !obstacle.empty())
    return obstacle;
  if (numWindows + numReductions != 0 && (isWindow(op) || isReduction(op)) &&
      (isWideMaxPoolGradient(op) ||
       llvm::any_of(getOps(), isWideMaxPoolGradient)))
    return "the gradient of a wide max pool is its kernel's only window";
  if (isPlainMatmul(op))
    return "a matmul runs by itself";
  if (storesAtComputedPlaces(op))
    return "a scatter must finish before its result is read";
  if (size + measure(op, demand) > kMaxOps ||
      (isWindow(op) && numWindows >= kMaxWindows) ||
      (isReduction(op) && numReductions >= kMaxReductions))
    return "the kernel is as large as it may be";
  bool needsTiles = isWindow(op) || isReduction(op) || isa<TransposeOp>(op);
  if (needsTiles && demand.isScrambled)
    return "a reshape or an index scatters the tiles that it needs";

  // The arithmetic on a reduced row is judged with the reduction, once the
  // schedule is known.
  if (isIndexOnly(op) || isReduction(op) || demand.reuse <= 1 ||
      llvm::any_of(op->getOperands(), followsReduction))
    return {};
  // One vector of results shares its operands, and a small kernel is not free.
  constexpr double kSharedReads = 8;
  constexpr double kLaunchBytes = 4e6;

  double repeated =
      countElements(op->getResult(0)) * estimateInstructions(op) *
      std::max(demand.reuse / kSharedReads, std::min(demand.reuse - 1, 1.0));
  if (repeated >
      (2 * countBytes(op->getResults()) + kLaunchBytes) * kInstructionsPerByte)
    return "computing it again for each use would cost more than storing it";
  return {};
}

/// Says whether some user needs the result of `op` in memory. What has no
/// fusion yet, though it follows the root, is a view of memory.
bool FusionGroup::mustBeStored(Operation *op) const {
  return llvm::any_of(op->getUsers(), [&](Operation *user) {
    return isAlias(user) || isa<Im2colOp>(user)
               ? mustBeStored(user)
               : isa<ContractionOpInterface>(user) ||
                     root->isBeforeInBlock(user);
  });
}

bool FusionGroup::isWorthCopying(Operation *op) const {
  constexpr double kCheapInstructions = 8;
  // Or each reader of a long chain would compute all of it.
  constexpr double kMaxCopiedInstructions = 16;
  if (fusesAs<Generator, View>(op))
    return true;
  if (mustBeStored(op) || endsAnEpilogue(op))
    return false;
  return isIndexOnly(op) ||
         (isElementwise(op) && estimateInstructions(op) <= kCheapInstructions &&
          copiedInstructions < kMaxCopiedInstructions &&
          countBytes(op->getOperands()) <= 1.1 * countBytes(op->getResults()));
}

void FusionGroup::consider(Operation *op, const Demand &demand) {
  if (isa<FusionOp>(op))
    return;
  if (StringRef obstacle = findObstacle(op, demand); !obstacle.empty()) {
    notes[op] = obstacle;
    return;
  }
  auto others = llvm::filter_to_vector(
      op->getUsers(), [&](Operation *user) { return !members.lookup(user); });
  if (others.empty())
    return add(op, demand, /*isOwned=*/true);
  if (isWorthCopying(op))
    return add(op, demand, /*isOwned=*/false);
  if (demand.isAligned && !isAlias(op) &&
      llvm::all_of(others, [&](Operation *user) {
        return root->isBeforeInBlock(user);
      })) {
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUsers(),
                       [&](Operation *user) { return !members.lookup(user); }))
        results.push_back(result);
    return add(op, demand, /*isOwned=*/true);
  }
  notes[op] = "other kernels need it too";
}

/// The columns of a convolution exist only a chunk at a time.
void FusionGroup::addColumns(MatmulOp matmul) {
  members.insert({matmul, true});
  bool hasColumns = false;
  for (Value operand : {matmul.getLhs(), matmul.getRhs()}) {
    SmallVector<Operation *> chain;
    auto takeWhile = [&](auto isWanted) {
      while (operand.hasOneUse() && operand.getDefiningOp() &&
             isWanted(operand.getDefiningOp()))
        operand = chain.emplace_back(operand.getDefiningOp())->getOperand(0);
    };
    Operation *producer = skipReshapes(operand).getDefiningOp();
    takeWhile(llvm::IsaPred<ReshapeOp>);
    if (hasColumns || !operand.hasOneUse() ||
        !operand.getDefiningOp<Im2colOp>()) {
      if (producer && !isa<ConstantOp, FusionOp, SliceOp>(producer))
        notes[producer] = "cuBLAS reads its operands from memory";
      continue;
    }
    hasColumns = true;
    operand = chain.emplace_back(operand.getDefiningOp())->getOperand(0);
    takeWhile(llvm::IsaPred<PadOp, SliceOp>);
    for (Operation *op : chain)
      members.insert({op, true});
    if (Operation *image = skipReshapes(operand).getDefiningOp())
      notes[image] = "the columns would compute it once for each tap";
  }
}
