//===- Fuse.cpp - Puts every op that moves data in a fusion ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "FusionGroup.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

#include <numeric>

namespace mlir::wf {
#define GEN_PASS_DEF_FUSEPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

/// Makes `use` read a row-major copy of its tensor.
static void insertCopy(OpOperand &use) {
  OpBuilder builder(use.getOwner());
  Value tensor = use.get();
  use.set(
      outlineFusion(builder, use.getOwner()->getLoc(), tensor, [](Value value) {
        return isSplat(value) ? Value() : value;
      }).getResult(0));
}

namespace {
class Fuser {
public:
  Fuser(Block &body, bool grows) : body(body), grows(grows) {}

  void run();

private:
  bool claim(Value tensor, const Rows &rows);
  bool canLieIn(Value tensor, const Rows &rows) const;
  bool savesCopy(ConcatOp op, const Rows &whole,
                 const FusionGroup &group) const;
  bool placeOperands(ConcatOp op);
  bool canStayView(SliceOp op) const;
  void fuse(Operation *root);

  Block &body;
  bool grows;
  /// Tensors whose memory is given: results, and parts of concats.
  DenseMap<Value, Rows> placed;
  /// The next op to visit, going backwards.
  Operation *cursor = nullptr;
};
} // namespace

static Value skipAliases(Value tensor) {
  while (isAlias(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

/// Says whether the op that gives `tensor` may be told where to put it.
bool Fuser::claim(Value tensor, const Rows &rows) {
  tensor = skipAliases(tensor);
  return tensor.getDefiningOp() && !tensor.getDefiningOp<ConstantOp>() &&
         placed.try_emplace(tensor, rows).second;
}

/// Returns whether `isFine` holds for each use of `tensor`, under any reshapes.
static bool allUses(Value tensor, function_ref<bool(OpOperand &)> isFine) {
  return llvm::all_of(tensor.getUses(), [&](OpOperand &use) {
    auto reshape = dyn_cast<ReshapeOp>(use.getOwner());
    return reshape ? allUses(reshape, isFine) : isFine(use);
  });
}

static bool hasMatmul(Operation *op) {
  auto fusion = dyn_cast<FusionOp>(op);
  return fusion ? !fusion.getOps<MatmulOp>().empty() : isa<MatmulOp>(op);
}

/// Says whether `tensor` is row-major, and starts on a multiple of 16 bytes.
static bool isVectorAligned(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(skipAliases(tensor));
  if (!argument)
    return true;
  auto graph = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return !getArgumentStrides(argument) &&
         getAlignment(graph.getArgAttrDict(argument.getArgNumber())) >=
             kDefaultAlignment;
}

/// Says whether the readers of `op` can take it where it lies, if its input
/// lies in `outer`.
static bool isReadInPlace(SliceOp op, const Rows &outer) {
  std::optional<Rows> rows = outer.nest(getRows(op));
  if (!rows)
    return false;
  // The copy engine takes only whole vectors.
  int64_t bytes = std::gcd(rows->offset, std::gcd(rows->length, rows->pitch)) *
                  getElementBytes(getElementTypeOrSelf(op));
  bool isAligned = bytes % kVectorBytes == 0 && isVectorAligned(op.getInput());
  return allUses(op, [&](OpOperand &use) {
    return (hasMatmul(use.getOwner()) ||
            (isAligned && !isa<ConcatOp, SliceOp>(use.getOwner()))) &&
           rows->giveStridesTo(use.get().getType());
  });
}

/// Kernels follow any rows, but cuBLAS and the copy engine need strides.
bool Fuser::canLieIn(Value tensor, const Rows &rows) const {
  tensor = skipAliases(tensor);
  Operation *producer = tensor.getDefiningOp();
  if (!producer || isa<ConstantOp>(producer) || placed.contains(tensor) ||
      (hasMatmul(producer) && !rows.giveStridesTo(tensor.getType())))
    return false;
  return allUses(tensor, [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto fusion = dyn_cast<FusionOp>(user))
      return allUses(fusion.getBody()->getArgument(use.getOperandNumber()),
                     [&](OpOperand &inner) {
                       return !isa<MatmulOp>(inner.getOwner()) ||
                              rows.giveStridesTo(inner.get().getType());
                     });
    // A slice may yet become a view, and rows within rows need not be rows.
    if (auto slice = dyn_cast<SliceOp>(user))
      return isReadInPlace(slice, rows) &&
             allUses(slice, [](OpOperand &reader) {
               return !hasMatmul(reader.getOwner());
             });
    return !isa<MatmulOp>(user) || rows.giveStridesTo(use.get().getType());
  });
}

/// Says whether the parts of `op` can lie in `whole`, and the kernel of `group`
/// would only copy one of them.
bool Fuser::savesCopy(ConcatOp op, const Rows &whole,
                      const FusionGroup &group) const {
  bool saves = false;
  for (auto [position, input] : llvm::enumerate(op.getInputs())) {
    std::optional<Rows> rows = whole.nest(getRows(op, position));
    if (!rows)
      return false;
    if (saves || !canLieIn(input, *rows))
      continue;
    Operation *producer = skipAliases(input).getDefiningOp();
    auto inner = dyn_cast<ConcatOp>(producer);
    saves =
        !group.contains(producer) || (inner && savesCopy(inner, *rows, group));
  }
  return saves;
}

/// Lets producers write into the result of `op`, if that saves copying any.
bool Fuser::placeOperands(ConcatOp op) {
  Rows whole = placed.lookup(op);
  if (!savesCopy(op, whole, FusionGroup(op, grows)))
    return false;
  for (OpOperand &use : op->getOpOperands()) {
    Rows rows = whole.nest(getRows(op, use.getOperandNumber())).value_or(whole);
    if (!canLieIn(use.get(), rows) || !claim(use.get(), rows))
      insertCopy(use);
  }
  return true;
}

/// Says whether `op` needs no kernel.
bool Fuser::canStayView(SliceOp op) const {
  Value whole = skipReshapes(op.getInput());
  return !getArgumentStrides(whole) && !placed.contains(op) &&
         !whole.getDefiningOp<SliceOp>() &&
         isReadInPlace(op, placed.lookup(whole));
}

/// Replaces `root` and what joins it by a fusion.
void Fuser::fuse(Operation *root) {
  bool isMatmul = isPlainMatmul(root);
  if (isMatmul)
    for (OpOperand &operand : root->getOpOperands().take_front(2))
      if (!hasDenseRows(operand.get()))
        insertCopy(operand);

  FusionGroup group(root, grows);
  // Tensor cores read their factors from memory, even constant ones.
  const auto contraction = llvm::find_if(group.getOps(), usesTensorCores);
  auto isFactor = [&](Value value) {
    return isMatmul ||
           (contraction != group.getOps().end() &&
            llvm::is_contained((*contraction)->getOperands(), value));
  };
  OpBuilder builder(root);
  FusionOp fusion = outlineFusion(
      builder, root->getLoc(), group.getResults(), [&](Value value) {
        bool inside = group.contains(value.getDefiningOp()) ||
                      (isSplat(value) && !isFactor(value));
        return inside ? Value() : value;
      });
  SmallVector<std::string> notes;
  for (Value input : fusion.getInputs()) {
    input = skipReshapes(input);
    if (StringRef note = group.getNote(input); !note.empty())
      notes.push_back(
          (input.getDefiningOp()->getName().getStringRef() + ": " + note)
              .str());
  }
  if (!notes.empty())
    fusion.setNotesAttr(
        builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(notes)));
  unifyShapes(fusion);

  for (auto [old, result] :
       llvm::zip_equal(group.getResults(), fusion.getResults())) {
    if (placed.contains(old)) {
      Rows rows = placed.at(old);
      placed.erase(old);
      placed[result] = rows;
    }
    Value(old).replaceUsesWithIf(result, [&](OpOperand &use) {
      return root->isBeforeInBlock(use.getOwner());
    });
  }
  cursor = fusion;
  for (Operation *op : group.getOps())
    if (op->use_empty())
      op->erase();
}

/// Makes `use` the only reader of its tensor, through a map that any producer
/// can join.
static void insertIdentity(OpOperand &use) {
  OpBuilder builder(use.getOwner());
  builder.setInsertionPointAfterValue(use.get());
  use.set(MapOp::create(
      builder, use.get().getLoc(), use.get(), getElementTypeOrSelf(use.get()),
      [](OpBuilder &, Location, ValueRange elements) { return elements[0]; }));
}

void Fuser::run() {
  auto graph = cast<func::FuncOp>(body.getParentOp());
  for (OpOperand &result : body.back().getOpOperands()) {
    // A check is never stored, so nothing else can read it.
    if (graph.getResultAttr(result.getOperandNumber(), kCheckAttr))
      insertIdentity(result);
    if (!claim(result.get(), Rows()))
      insertCopy(result);
  }
  for (Operation &op : body)
    if (usesTensorCores(&op))
      for (OpOperand &factor : op.getOpOperands())
        if (!isVectorAligned(factor.get()) &&
            !(isa<MatmulOp>(op) && getArgumentStrides(factor.get())))
          insertCopy(factor);

  for (cursor = body.back().getPrevNode(); cursor;) {
    Operation *op = std::exchange(cursor, cursor->getPrevNode());
    if (op->use_empty()) {
      op->erase();
      continue;
    }
    auto concat = dyn_cast<ConcatOp>(op);
    auto slice = dyn_cast<SliceOp>(op);
    if (isa<ConstantOp, FusionOp>(op) || isAlias(op) ||
        (grows &&
         ((concat && placeOperands(concat)) || (slice && canStayView(slice)))))
      continue;
    fuse(op);
  }
}

//===----------------------------------------------------------------------===//
// Siblings
//===----------------------------------------------------------------------===//

static int64_t countAtMost(Value tensor) {
  return llvm::product_of(getMaxShape(
      tensor.getType(), getSymbols(tensor.getParentBlock()->getParentOp())));
}

/// Says whether a kernel that writes `tensor` costs little but its launch.
static bool isSmall(Value tensor) {
  constexpr int64_t kMaxElements = 4096;
  return countAtMost(tensor) <= kMaxElements;
}

static bool isCheapView(Operation &op) {
  if (isa<ReshapeOp>(op))
    return isa<BlockArgument>(op.getOperand(0));
  return isa<SliceOp>(op) && isSmall(op.getResult(0));
}

/// Returns the ops that decide how a fusion reads its inputs, or nothing if it
/// cannot have a sibling.
static std::optional<SmallVector<Attribute>> getReadPattern(FusionOp fusion) {
  if (fusion.getScheduleAttr())
    return std::nullopt;
  SmallVector<Attribute> pattern;
  for (Operation &op : fusion.getBody()->without_terminator()) {
    if (auto reduce = dyn_cast<ReductionOpInterface>(op))
      pattern.push_back(reduce.getAxesAttr());
    else if (auto pool = dyn_cast<PoolOp>(op))
      pattern.push_back(pool.getWindow());
    else if (!isElementwise(&op) && !isa<ConstantOp>(op) && !isCheapView(op))
      return std::nullopt;
  }
  pattern.erase(llvm::unique(pattern), pattern.end());
  return pattern;
}

static bool canJoin(FusionOp earlier, FusionOp later, size_t maxResults) {
  constexpr size_t kMaxOps = 128;
  auto canFollow = [&](OpOperand &use) {
    if (use.getOwner() != later)
      return later->isBeforeInBlock(use.getOwner());
    // A view would scatter the tiles of what `earlier` computes, and a copy
    // would make one value two results.
    return llvm::none_of(
        later.getBody()->getArgument(use.getOperandNumber()).getUsers(),
        llvm::IsaPred<ReshapeOp, SliceOp, YieldOp>);
  };
  return earlier.getNumResults() + later.getNumResults() <= maxResults &&
         earlier.getBody()->getOperations().size() +
                 later.getBody()->getOperations().size() <=
             kMaxOps &&
         getExtents(earlier.getResult(0).getType()) ==
             getExtents(later.getResult(0).getType()) &&
         llvm::all_of(earlier->getUses(), canFollow);
}

static bool feeds(FusionOp earlier, FusionOp later) {
  return llvm::is_contained(earlier->getUsers(), later);
}

/// Replaces two fusions by one, where the later was.
static FusionOp join(FusionOp earlier, FusionOp later) {
  llvm::SetVector<Value> inputs;
  SmallVector<Value> kept;
  SmallVector<Attribute> notes;
  for (FusionOp part : {earlier, later}) {
    for (Value input : part.getInputs())
      if (input.getDefiningOp() != earlier)
        inputs.insert(input);
    for (Value result : part.getResults())
      if (llvm::any_of(result.getUsers(),
                       [&](Operation *user) { return user != later; }))
        kept.push_back(result);
    if (ArrayAttr own = part.getNotesAttr())
      llvm::append_range(notes, own);
  }
  ImplicitLocOpBuilder builder(later.getLoc(), later);
  auto both = FusionOp::create(
      builder, ValueRange(kept).getTypes(), inputs.getArrayRef(),
      /*schedule=*/Attribute(),
      notes.empty() ? nullptr : builder.getArrayAttr(notes));
  Block *block = builder.createBlock(&both.getRegion());
  IRMapping mapping;
  for (Value input : inputs)
    mapping.map(input, block->addArgument(input.getType(), input.getLoc()));
  for (FusionOp part : {earlier, later}) {
    for (auto [argument, input] :
         llvm::zip_equal(part.getBody()->getArguments(), part.getInputs()))
      mapping.map(argument, mapping.lookup(input));
    for (Operation &op : part.getBody()->without_terminator())
      builder.clone(op, mapping);
    for (auto [result, yielded] :
         llvm::zip_equal(part.getResults(), part.getYielded()))
      mapping.map(result, mapping.lookup(yielded));
  }
  YieldOp::create(builder, llvm::map_to_vector(kept, [&](Value result) {
                    return mapping.lookup(result);
                  }));
  for (auto [old, result] : llvm::zip_equal(kept, both.getResults()))
    old.replaceAllUsesWith(result);
  later.erase();
  earlier.erase();
  return both;
}

/// Moves each alias down to its first user, so that it keeps no fusions apart.
static void sinkAliases(Block &body) {
  auto aliases = llvm::to_vector(body.getOps<ReshapeOp>());
  for (ReshapeOp op : llvm::reverse(aliases))
    if (!op->use_empty())
      op->moveBefore(*llvm::min_element(
          op->getUsers(), std::mem_fn(&Operation::isBeforeInBlock)));
}

/// Joins each fusion to the last one that read the same largest input alike.
static void joinSiblings(Block &body) {
  constexpr size_t kMaxResults = 4;
  DenseMap<Value, FusionOp> lastReaders;
  for (FusionOp fusion : llvm::to_vector(body.getOps<FusionOp>())) {
    if (fusion.getInputs().empty())
      continue;
    Value largest =
        *llvm::max_element(fusion.getInputs(), [](Value lhs, Value rhs) {
          return countAtMost(lhs) < countAtMost(rhs);
        });
    FusionOp &last = lastReaders[largest];
    auto pattern = getReadPattern(fusion);
    // Two moments of a tensor may share a pass though one needs the other.
    bool joins = last && pattern && pattern == getReadPattern(last) &&
                 canJoin(last, fusion, kMaxResults) &&
                 (isSmall(fusion.getResult(0)) || !feeds(last, fusion));
    last = joins ? join(last, fusion) : fusion;
  }
}

/// Joins each small elementwise fusion to the last of its shape, if that is
/// elementwise too or feeds it.
static void joinSmallMaps(Block &body) {
  constexpr size_t kMaxResults = 8;
  DenseMap<Type, FusionOp> lastOfShape;
  for (FusionOp fusion : llvm::to_vector(body.getOps<FusionOp>())) {
    auto pattern = getReadPattern(fusion);
    if (!pattern || !isSmall(fusion.getResult(0)))
      continue;
    FusionOp &last =
        lastOfShape[getTensorType(getExtents(fusion.getResult(0).getType()),
                                  Builder(fusion).getI1Type())];
    bool joins = last && pattern->empty() &&
                 canJoin(last, fusion, kMaxResults) &&
                 (feeds(last, fusion) || pattern == getReadPattern(last));
    last = joins ? join(last, fusion) : fusion;
  }
}

namespace {
struct FusePass : wf::impl::FusePassBase<FusePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyGraph(getOperation())))
      return signalPassFailure();
    Fuser(getOperation().front(), enable).run();
    if (!enable)
      return;
    sinkAliases(getOperation().front());
    joinSiblings(getOperation().front());
    joinSmallMaps(getOperation().front());
  }
};
} // namespace
