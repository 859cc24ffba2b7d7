//===- FoldQuantization.cpp - Products of dequantized bytes ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "ConstantPool.h"
#include "Utils.h"

#include "warpfold/Dialect/Extents.h"
#include "warpfold/Dialect/Graph.h"
#include "warpfold/Dialect/MapBuilder.h"
#include "warpfold/Reference/Interpreter.h"

#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::wf {
#define GEN_PASS_DEF_FOLDQUANTIZATIONPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {
/// The tensor `(bytes - zero) * scale`. All three have one rank.
struct Factor {
  Value bytes, scale, zero;

  /// Whether the scale and the zero point are the same along these axes.
  bool isUniformAlong(ArrayRef<int64_t> axes) const {
    return llvm::all_of(axes, [&](int64_t axis) {
      return getShape(scale)[axis] == 1 && getShape(zero)[axis] == 1;
    });
  }
  bool isUniform() const {
    return isUniformAlong(llvm::to_vector(llvm::seq(getRank(bytes))));
  }
};

/// Builds what replaces one op.
class Folder : public MapBuilder {
public:
  Folder(Operation *op, ConstantPool &pool) : MapBuilder(op), pool(pool) {}

  /// Returns a constant if `tensor` follows from constants, and otherwise
  /// itself.
  Value evaluate(Value tensor);
  Value recenter(DequantizeOp op);
  Value poolBytes(PoolOp op);
  Value quantize(Value tensor, QuantizeOp like);

  std::optional<Factor> findFactor(Value tensor);
  Value multiply(ConvOp op, Factor image, const Factor &filter);
  Value multiply(MatmulOp op, const Factor &lhs, const Factor &rhs);

private:
  Value fill(RankedTensorType type, int64_t number);
  Value sum(Value bytes, ArrayRef<int64_t> axes);
  Value subtractProduct(Value total, Value lhs, Value rhs);
  Value finish(ContractionOpInterface op, Value total, const Factor &lhs,
               const Factor &rhs, function_ref<Value(bool isLeft)> getSums);

  ConstantPool &pool;
};
} // namespace

Value Folder::evaluate(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!followsFromConstants(tensor) || isa<ConstantOp>(op))
    return tensor;
  SetVector<Value> made;
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    Value constant = evaluate(operand);
    if (constant != operand)
      made.insert(constant);
    return constant;
  });
  Operation *copy = clone(*op);
  copy->setOperands(operands);
  FailureOr<SmallVector<ElementsAttr>> values = evaluateOnConstants(copy);
  copy->erase();
  for (Value operand : made)
    pool.eraseIfDead(operand);
  return failed(values) ? tensor
                        : pool.create(*this, getLoc(), values->front());
}

Value Folder::fill(RankedTensorType type, int64_t number) {
  Type element = type.getElementType();
  APInt bits = APInt(64, number).trunc(element.getIntOrFloatBitWidth());
  return pool.create(*this, getLoc(), DenseElementsAttr::get(type, bits));
}

//===----------------------------------------------------------------------===//
// Factors
//===----------------------------------------------------------------------===//

/// A zero point of -128 in `i8` is one of 0 in `ui8`, and the other way round
/// for 128. Bytes that are made here can have whichever type needs none.
Value Folder::recenter(DequantizeOp op) {
  Type own = getElementTypeOrSelf(op.getInput());
  bool isUnsigned = own.isUnsignedInteger();
  int64_t middle = isUnsigned ? 128 : -128;
  if (!own.isInteger(8) || findZeroPoint(op.getZeroPoint()) != middle)
    return {};
  auto source = op.getInput().getDefiningOp<QuantizeOp>();
  if (source ? findZeroPoint(source.getZeroPoint()) != middle
             : !followsFromConstants(op.getInput()))
    return {};
  Type other = isUnsigned ? getI8Type() : getIntegerType(8, false);
  Value zero = fill(RankedTensorType::get({}, other), 0), bytes;
  if (source)
    bytes = QuantizeOp::create(static_cast<OpBuilder &>(*this), source.getLoc(),
                               source.getInput(), source.getScale(), zero);
  else
    bytes = evaluate(map(
        op.getInput(),
        [&](ValueRange x) {
          return arith::XOrIOp::create(*this, x[0], integer(getI8Type(), -128));
        },
        other));
  return DequantizeOp::create(*this, bytes, op.getScale(), zero);
}

/// Returns the number in a constant that has only one, if it is positive.
static std::optional<APFloat> findScale(Value tensor) {
  APFloat scale(0.0);
  if (llvm::product_of(getShape(tensor)) == 1 &&
      matchPattern(skipReshapes(tensor), m_ConstantFloat(&scale)) &&
      scale.isNormal() && !scale.isNegative())
    return scale;
  return std::nullopt;
}

/// The largest of some dequantized integers is that of the largest integer.
Value Folder::poolBytes(PoolOp op) {
  auto source = op.getInput().getDefiningOp<DequantizeOp>();
  if (!source || op.getKind() != PoolKind::Max || op.getIndices() ||
      !getElementTypeOrSelf(source.getInput()).isInteger(8) ||
      !findScale(source.getScale()) ||
      llvm::product_of(getShape(source.getZeroPoint())) != 1 ||
      llvm::any_of(
          op.getWindow().getAxisWindows(), [](const AxisWindow &along) {
            // A window with nothing but padding gives minus infinity.
            return along.dilation != 1 || along.ceilMode ||
                   std::max(along.padBegin, along.padEnd) >= along.size;
          }))
    return {};
  auto bytes = cast<PoolOp>(clone(*op));
  bytes->setOperand(0, source.getInput());
  bytes.getResult().setType(
      withElements(op.getResult(), getElementTypeOrSelf(source.getInput())));
  return DequantizeOp::create(*this, bytes.getResult(), source.getScale(),
                              source.getZeroPoint());
}

/// Quantizes the parts of a concat, which their kernels can then write in
/// place, and takes bytes as they are where it would only make them again.
/// Gives null if neither applies.
Value Folder::quantize(Value tensor, QuantizeOp like) {
  std::optional<APFloat> scale = findScale(like.getScale());
  std::optional<int64_t> zero = findZeroPoint(like.getZeroPoint());
  if (!scale || !zero || llvm::product_of(getShape(like.getZeroPoint())) != 1)
    return {};
  if (auto source = tensor.getDefiningOp<DequantizeOp>()) {
    // Sixteen bits of a float may not tell the bytes apart.
    Type element = getElementTypeOrSelf(source.getInput());
    bool isSame = element == getElementTypeOrSelf(like) &&
                  element.isInteger(8) &&
                  getElementTypeOrSelf(tensor).isF32() &&
                  findScale(source.getScale()) == scale &&
                  scale->convertToDouble() < 0x1p100 &&
                  findZeroPoint(source.getZeroPoint()) == zero;
    return isSame ? source.getInput() : Value();
  }
  auto concat = tensor.getDefiningOp<ConcatOp>();
  if (!concat || !tensor.hasOneUse())
    return {};
  auto parts = llvm::map_to_vector(concat.getInputs(), [&](Value part) {
    if (Value bytes = quantize(part, like))
      return bytes;
    Operation *copy = clone(*like);
    copy->setOperand(0, part);
    copy->getResult(0).setType(withElements(part, getElementTypeOrSelf(like)));
    return Value(copy->getResult(0));
  });
  return ConcatOp::create(*this, parts, concat.getAxis());
}

std::optional<Factor> Folder::findFactor(Value tensor) {
  auto withRank = [&](Value small) {
    Extents extents = getExtents(small);
    if (llvm::all_of(extents, [](AffineExpr n) { return n == 1; }))
      extents.clear();
    extents.insert(extents.begin(), getRank(tensor) - extents.size(),
                   getAffineConstantExpr(1));
    return reshape(*this, small, extents);
  };
  if (auto op = tensor.getDefiningOp<DequantizeOp>();
      op && holdsBytes(op.getInput()))
    return Factor{op.getInput(), withRank(op.getScale()),
                  withRank(op.getZeroPoint())};
  Operation *move = tensor.getDefiningOp();
  std::optional<Factor> inner = isa_and_present<ReshapeOp, TransposeOp>(move)
                                    ? findFactor(move->getOperand(0))
                                    : std::nullopt;
  if (!inner)
    return std::nullopt;
  if (auto op = dyn_cast<TransposeOp>(move)) {
    for (Value *part : {&inner->bytes, &inner->scale, &inner->zero})
      *part = transpose(*this, *part, op.getPermutation());
    return inner;
  }
  if (!inner->isUniform())
    return std::nullopt;
  return Factor{reshape(*this, inner->bytes, getExtents(tensor)),
                withRank(inner->scale), withRank(inner->zero)};
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

Value Folder::sum(Value bytes, ArrayRef<int64_t> axes) {
  return evaluate(ReduceOp::create(*this, ReduceKind::Sum,
                                   castTo(bytes, getI32Type()), axes));
}

Value Folder::subtractProduct(Value total, Value lhs, Value rhs) {
  Value product = map(
      {castTo(lhs, getI32Type()), castTo(rhs, getI32Type())},
      [&](ValueRange x) { return arith::MulIOp::create(*this, x[0], x[1]); });
  return map({total, product}, [&](ValueRange x) {
    return arith::SubIOp::create(*this, x[0], x[1]);
  });
}

/// Over `n` terms, the sum of `(x - a)(y - b)` is that of `xy`, less `a` times
/// the sum of `y`, and `b` times the sum of `x` less `na`. The scales and zero
/// points, and what `getSums` gives, broadcast to `total`.
Value Folder::finish(ContractionOpInterface op, Value total, const Factor &lhs,
                     const Factor &rhs, function_ref<Value(bool)> getSums) {
  auto scalar = RankedTensorType::get({}, getI32Type());
  bool hasLeftZero = findZeroPoint(lhs.zero) != 0;
  if (hasLeftZero)
    total = subtractProduct(total, lhs.zero, getSums(/*isLeft=*/false));
  if (findZeroPoint(rhs.zero) != 0) {
    Value sums = getSums(/*isLeft=*/true);
    auto depth = cast<AffineConstantExpr>(op.getProductShape().depth);
    if (hasLeftZero)
      sums = subtractProduct(sums, lhs.zero, fill(scalar, depth.getValue()));
    total = subtractProduct(total, rhs.zero, sums);
  }
  Value scale = map({widen(lhs.scale), widen(rhs.scale)}, [&](ValueRange x) {
    return x[0].getType().isInteger()
               ? Value(arith::MulIOp::create(*this, x[0], x[1]))
               : Value(arith::MulFOp::create(*this, x[0], x[1]));
  });
  Value none = zeros(scalar.clone(getElementTypeOrSelf(total)));
  return castTo(DequantizeOp::create(*this, total, scale, none),
                op.getElementType());
}

static SmallVector<int64_t> listSummedAxes(ConvOp op) {
  return llvm::filter_to_vector(llvm::seq(getRank(op)), [&](int64_t axis) {
    return op.getFilterLayout()[axis] != 'o';
  });
}

Value Folder::multiply(ConvOp op, Factor image, const Factor &filter) {
  SmallVector<AxisWindow> windows = op.getWindow().getAxisWindows();
  SmallVector<int64_t> begin(getRank(op)), end = begin, none = begin;
  // What stands for zero in the padding is the zero point.
  if (findZeroPoint(image.zero) != 0)
    for (AxisWindow &along : windows) {
      std::swap(begin[along.axis], along.padBegin);
      std::swap(end[along.axis], along.padEnd);
    }
  if (begin != none || end != none) {
    auto flip = [&](Value bytes) {
      return map({bytes, image.zero}, [&](ValueRange x) {
        return arith::XOrIOp::create(*this, x[0], x[1]);
      });
    };
    image.bytes =
        flip(PadOp::create(*this, flip(image.bytes), PadMode::Constant, begin,
                           end, DenseI64ArrayAttr(), TypedAttr()));
  }
  auto convolve = [&](Value weights) -> Value {
    return ConvOp::create(*this, image.bytes, weights,
                          WindowAttr::get(getContext(), windows),
                          op.getLayout(), op.getFilterLayout(), op.getGroups(),
                          /*allow_tf32=*/false, /*widens=*/true);
  };
  size_t outputs = op.getFilterLayout().find('o');
  auto alongChannels = [&](Value vector) {
    Extents extents(getRank(op), getAffineConstantExpr(1));
    extents[op.getLayout().find('c')] = getExtent(vector, int64_t(outputs));
    return reshape(*this, vector, extents);
  };
  auto getSums = [&](bool isLeft) {
    if (!isLeft)
      return alongChannels(sum(filter.bytes, listSummedAxes(op)));
    SmallVector<int64_t> shape(getShape(filter.bytes));
    shape[outputs] = op.getGroups() == 1 ? 1 : shape[outputs];
    return convolve(fill(RankedTensorType::get(shape, getI8Type()), 1));
  };
  return finish(op, convolve(filter.bytes), image,
                {{}, alongChannels(filter.scale), alongChannels(filter.zero)},
                getSums);
}

static int64_t getDepthAxis(MatmulOp op, bool isLeft) {
  return isLeft ? getRank(op.getLhs()) - 1 - op.getTransposeLhs()
                : getRank(op.getRhs()) - 2 + op.getTransposeRhs();
}

Value Folder::multiply(MatmulOp op, const Factor &lhs, const Factor &rhs) {
  auto orient = [&](Value tensor, bool isLeft) {
    Extents extents = getExtents(tensor);
    if (isLeft ? op.getTransposeLhs() : op.getTransposeRhs())
      std::swap(extents.back(), extents.end()[-2]);
    return reshape(*this, tensor, extents);
  };
  auto getSums = [&](bool isLeft) {
    return orient(sum((isLeft ? lhs : rhs).bytes, getDepthAxis(op, isLeft)),
                  isLeft);
  };
  return finish(op,
                MatmulOp::create(*this, lhs.bytes, rhs.bytes,
                                 op.getTransposeLhs(), op.getTransposeRhs(),
                                 /*allowTf32=*/false, /*widens=*/true),
                {{}, orient(lhs.scale, true), orient(lhs.zero, true)},
                {{}, orient(rhs.scale, false), orient(rhs.zero, false)},
                getSums);
}

/// Says why `op` cannot multiply the bytes of its factors, if it cannot.
static StringRef findObstacle(ContractionOpInterface op,
                              const std::optional<Factor> &lhs,
                              const std::optional<Factor> &rhs) {
  // So many products of two differences of bytes cannot overflow.
  constexpr int64_t kMaxDepth = INT32_MAX / (255 * 255);
  if (!lhs || !rhs)
    return lhs   ? "its weights are not dequantised bytes"
           : rhs ? "only its weights are dequantised bytes"
                 : "its factors are not dequantised bytes";
  bool isReal = isFloat8(getElementTypeOrSelf(lhs->bytes));
  if (isReal != isFloat8(getElementTypeOrSelf(rhs->bytes)))
    return "one factor is integers, and the other floats";
  if (isReal &&
      (findZeroPoint(lhs->zero) != 0 || findZeroPoint(rhs->zero) != 0))
    return "its floats have a zero point";
  auto depth = dyn_cast<AffineConstantExpr>(op.getProductShape().depth);
  if (!isReal && (!depth || (!op.getElementType().isInteger() &&
                             depth.getValue() > kMaxDepth)))
    return "its sum is symbolic, or so long that it could overflow 32 bits";
  StringRef varies = "a scale or a zero point varies along its sum";
  if (auto matmul = dyn_cast<MatmulOp>(*op)) {
    if (matmul.getAddend() || !matmul.getAlpha().isExactlyValue(1))
      return "it has an addend or an alpha";
    return lhs->isUniformAlong(getDepthAxis(matmul, true)) &&
                   rhs->isUniformAlong(getDepthAxis(matmul, false))
               ? ""
               : varies;
  }
  auto conv = dyn_cast<ConvOp>(*op);
  if (!conv || conv.getWindow().getCeilMode())
    return "it is not a plain convolution";
  if (ConvOpInterface(conv).isDepthwise() && !op.getElementType().isInteger())
    return "it is depthwise, and dequantises the bytes as it reads them";
  return lhs->isUniform() && rhs->isUniformAlong(listSummedAxes(conv)) ? ""
                                                                       : varies;
}

/// Names `op` and its place. A report has wrapped each location in the name of
/// its op, which is left out.
static std::string describe(Operation *op) {
  std::string text = op->getName().getStringRef().str();
  op->getLoc()->walk([&](Location loc) {
    if (auto place = dyn_cast<FileLineColLoc>(loc))
      text += llvm::formatv(" at line {0}", place.getLine());
    if (auto name = dyn_cast<NameLoc>(loc);
        name && name.getName() != op->getName().getIdentifier())
      text += " '" + name.getName().str() + "'";
    return WalkResult::advance();
  });
  return text;
}

static void eraseDead(func::FuncOp graph, ConstantPool &pool) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(graph.front())))
    if (isa<ConstantOp>(op))
      pool.eraseIfDead(op.getResult(0));
    else if (isOpTriviallyDead(&op))
      op.erase();
}

namespace {
struct FoldQuantizationPass
    : wf::impl::FoldQuantizationPassBase<FoldQuantizationPass> {
  void runOnOperation() override;
};
} // namespace

void FoldQuantizationPass::runOnOperation() {
  func::FuncOp graph = getOperation();
  if (graph.getOps<DequantizeOp>().empty() || graph->hasAttr(kQuantizedAttr))
    return markAllAnalysesPreserved();
  ConstantPool pool;
  if (failed(pool.adopt(graph)))
    return signalPassFailure();

  for (DequantizeOp op : llvm::to_vector(graph.getOps<DequantizeOp>())) {
    Folder folder(op, pool);
    if (op.getInput().getDefiningOp<QuantizeOp>())
      op.getInputMutable().assign(folder.evaluate(op.getInput()));
    if (Value centered = folder.recenter(op))
      op.replaceAllUsesWith(centered);
  }

  eraseDead(graph, pool);
  for (Operation &op : graph.front()) {
    Folder folder(&op, pool);
    Value bytes;
    if (auto window = dyn_cast<PoolOp>(op))
      bytes = folder.poolBytes(window);
    else if (auto rounding = dyn_cast<QuantizeOp>(op))
      bytes = folder.quantize(rounding.getInput(), rounding);
    if (bytes)
      op.getResult(0).replaceAllUsesWith(bytes);
  }

  SmallVector<Attribute> notes;
  for (ContractionOpInterface op :
       llvm::to_vector(graph.getOps<ContractionOpInterface>())) {
    Folder folder(op, pool);
    std::optional<Factor> lhs = folder.findFactor(op->getOperand(0)),
                          rhs = folder.findFactor(op->getOperand(1));
    StringRef obstacle = findObstacle(op, lhs, rhs);
    notes.push_back(folder.getStringAttr(
        obstacle.empty()
            ? "in 8 bits: " + describe(op)
            : "not in 8 bits: " + describe(op) + ": " + obstacle.str()));
    if (!lhs || !rhs || !obstacle.empty())
      continue;
    auto conv = dyn_cast<ConvOp>(*op);
    op->getResult(0).replaceAllUsesWith(
        conv ? folder.multiply(conv, *lhs, *rhs)
             : folder.multiply(cast<MatmulOp>(*op), *lhs, *rhs));
  }
  graph->setAttr(kQuantizedAttr, ArrayAttr::get(&getContext(), notes));

  eraseDead(graph, pool);
}
