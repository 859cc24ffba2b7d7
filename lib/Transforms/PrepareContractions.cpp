//===- PrepareContractions.cpp - Layouts for tensor cores -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Images.h"
#include "Utils.h"

#include "warpfold/Dialect/Graph.h"
#include "warpfold/Dialect/MapBuilder.h"
#include "warpfold/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::wf {
#define GEN_PASS_DEF_PREPARECONTRACTIONSPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

static bool isTrueF32(ContractionOpInterface op) {
  return op.getFactorType().isF32() && !op.getAllowTf32();
}

/// Returns how many elements make the 16 bytes that copies move. True `f32` is
/// split into parts of 16 bits.
static int64_t getVector(ContractionOpInterface op) {
  return isTrueF32(op) ? 8 : 16 / getElementBytes(op.getFactorType());
}

/// Pads or cuts each of the `groups` parts of an axis to `extent`.
static Value resizeGroups(ImplicitLocOpBuilder &builder, Value tensor,
                          int64_t axis, int64_t groups, int64_t extent) {
  int64_t old = cast<ShapedType>(tensor.getType()).getDimSize(axis) / groups;
  if (old == extent)
    return tensor;
  Extents whole = getExtents(tensor.getType()), parts = whole;
  whole[axis] = builder.getAffineConstantExpr(groups * extent);
  if (groups != 1) {
    parts.insert(parts.begin() + axis, builder.getAffineConstantExpr(groups));
    parts[++axis] = builder.getAffineConstantExpr(old);
  }
  tensor = reshape(builder, tensor, parts);
  parts[axis] = builder.getAffineConstantExpr(extent);
  Type type = getTensorType(parts, getElementTypeOrSelf(tensor));
  SmallVector<int64_t> zeros(parts.size()), end = zeros;
  end[axis] = extent - old;
  if (extent > old)
    tensor = PadOp::create(builder, type, tensor, PadMode::Constant, zeros, end,
                           /*interior=*/nullptr, /*value=*/nullptr);
  else
    tensor = SliceOp::create(builder, type, tensor, zeros,
                             SmallVector<int64_t>(parts.size(), 1));
  return reshape(builder, tensor, whole);
}

/// Says whether the kernel can hold all the pixels that a tile reads with no
/// room between them, which suits images or groups with a few channels.
static bool canPack(ConvOpInterface op, ArrayRef<AxisWindow> windows) {
  constexpr int64_t kMaxFeatures = 256, kMaxStep = 4;
  int64_t features = op.getFilterExtent('i');
  int64_t vector = getVector(op);
  auto groups = int64_t(op.getGroups());
  bool fillVectors = isa<ConvOp>(op) && vector % features == 0 &&
                     groups * features % vector == 0;
  if (isa<ConvInputGradOp>(op) || features >= vector ||
      (groups != 1 && !fillVectors))
    return false;
  for (const AxisWindow &window : windows) {
    features *= window.size;
    if (features > kMaxFeatures ||
        std::max(window.stride, window.dilation) > kMaxStep)
      return false;
  }
  return true;
}

static void prepare(ConvOpInterface op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  std::string spatial(op.getLayout());
  std::erase_if(spatial, [](char axis) { return axis == 'n' || axis == 'c'; });
  SmallVector<AxisWindow> windows = op.getWindow().getAxisWindows();
  for (AxisWindow &window : windows)
    window.axis = int64_t(spatial.find(op.getLayout()[window.axis])) + 1;
  int64_t last = std::ssize(spatial) + 1;

  // The channels of every factor are padded, but for a filter's columns.
  auto groups = int64_t(op.getGroups());
  int64_t vector = getVector(op);
  int64_t inputs = op.getFilterExtent('i');
  int64_t outputs = op.getFilterExtent('o') / groups;
  bool givesInput = isa<ConvInputGradOp>(op), givesOutput = isa<ConvOp>(op);
  auto roundUp = [&](int64_t n) { return int64_t(llvm::alignTo(n, vector)); };
  int64_t paddedInputs = givesInput ? inputs : roundUp(inputs);
  // Bytes are read a register at a time, if each pixel is whole registers.
  if (canPack(op, windows))
    paddedInputs = holdsBytes(op->getOperand(0)) && groups == 1 && inputs > 2
                       ? int64_t(llvm::alignTo(inputs, 4))
                       : inputs;
  int64_t paddedOutputs = givesOutput ? outputs : roundUp(outputs);

  // Tensor cores can transpose whole vectors of 16-bit floats by themselves.
  bool transposesFilter =
      givesInput && (groups != 1 || inputs % vector != 0 ||
                     getElementBytes(op.getElementType()) != 2);
  std::string layout = "n" + spatial + "c";
  std::string filterLayout =
      transposesFilter ? "i" + spatial + "o" : "o" + spatial + "i";
  auto prepareImage = [&](Value image, int64_t channels) {
    image = transpose(builder, image, getPermutation(op.getLayout(), layout));
    return resizeGroups(builder, image, last, groups, channels);
  };
  auto resizeFilter = [&](Value filter, int64_t in, int64_t out) {
    filter = resizeGroups(builder, filter, transposesFilter ? 0 : last, 1, in);
    return resizeGroups(builder, filter, transposesFilter ? last : 0, groups,
                        out);
  };
  auto prepareFilter = [&] {
    return resizeFilter(
        transpose(builder, op.getForwardFilter(),
                  getPermutation(op.getFilterLayout(), filterLayout)),
        paddedInputs, paddedOutputs);
  };

  bool givesFilter = !givesInput && !givesOutput;
  Value first = prepareImage(op->getOperand(0),
                             givesInput ? paddedOutputs : paddedInputs);
  Value second = givesFilter ? prepareImage(op->getOperand(1), paddedOutputs)
                             : prepareFilter();
  StringRef from = givesFilter ? op.getFilterLayout() : op.getLayout();
  StringRef to = givesFilter ? filterLayout : layout;
  Extents extents = applyPermutation(getExtents(op->getResult(0).getType()),
                                     getPermutation(from, to));
  if (givesFilter) {
    extents.front() = builder.getAffineConstantExpr(groups * paddedOutputs);
    extents.back() = builder.getAffineConstantExpr(paddedInputs);
  }

  Operation *copy = builder.clone(*op);
  copy->setOperands({first, second});
  copy->setAttr("window", WindowAttr::get(op.getContext(), windows));
  copy->setAttr("layout", builder.getStringAttr(layout));
  copy->setAttr("filter_layout", builder.getStringAttr(filterLayout));
  Value result = copy->getResult(0);
  result.setType(getTensorType(extents, op.getElementType()));
  if (givesFilter)
    result = resizeFilter(result, inputs, outputs);
  op->getResult(0).replaceAllUsesWith(
      transpose(builder, result, getPermutation(to, from)));
  op.erase();
}

//===----------------------------------------------------------------------===//
// Matrix products
//===----------------------------------------------------------------------===//

static bool hasEpilogue(Value product) {
  while (product.hasOneUse() && isa<ReshapeOp>(*product.user_begin()))
    product = product.user_begin()->getResult(0);
  return !product.use_empty() &&
         llvm::all_of(product.getUsers(), [&](Operation *user) {
           return isElementwise(user) &&
                  getExtents(user->getResult(0).getType()) ==
                      getExtents(product.getType());
         });
}

/// cuBLAS multiplies true `f32` without tensor cores. Those are faster once
/// there are enough rows to pay for splitting the right factor.
static bool gainsFromSplitting(MatmulOp op) {
  constexpr int64_t kMinRows = 192, kMinColumns = 16, kMinDepth = 48;
  constexpr double kMinProducts = 5e7;
  SmallVector<SymbolAttr> symbols = getTypicalSymbols(getSymbols(op));
  auto measure = [&](AffineExpr extent) {
    return getRange(extent, symbols).max;
  };
  ProductShape shape = op.getProductShape();
  int64_t rows = measure(shape.rows);
  if (getRank(op.getRhs()) == 2)
    rows *= measure(multiplyExtents(op.getContext(), shape.batch));
  return rows >= kMinRows && measure(shape.columns) >= kMinColumns &&
         measure(shape.depth) >= kMinDepth &&
         double(measure(shape.countProducts())) >= kMinProducts &&
         getMatrixLayout(op.getLhs()).pitch % getVector(op) == 0 &&
         getExtents(op.getRhs()).back().isMultipleOf(getVector(op));
}

/// cuBLAS is as fast at the product itself, but needs a pass for an epilogue.
static bool gainsFromFusion(MatmulOp op) {
  // Past this depth, that pass costs less than cuBLAS's lead on long sums.
  constexpr int64_t kMaxDepth = 4096;
  ProductShape shape = op.getProductShape();
  Type element = op.getType().getElementType();
  Value addend = op.getAddend();
  auto isQuick = [&](Value factor, bool isDepthMajor) {
    MatrixLayout layout = getMatrixLayout(factor);
    // The fastest instruction transposes only 16-bit floats.
    return layout.pitch % getVector(op) == 0 &&
           (isDepthMajor != layout.isColumnMajor || !element.isF32());
  };
  return isQuick(op.getLhs(), !op.getTransposeLhs()) &&
         isQuick(op.getRhs(), op.getTransposeRhs()) &&
         getRange(shape.depth, getSymbols(op)).max <= kMaxDepth &&
         ((addend && addend.getType() != op.getType()) || hasEpilogue(op));
}

/// Tensor cores take bytes only in whole vectors along the sum.
static void alignBytes(ImplicitLocOpBuilder &builder, MatmulOp op) {
  auto depth = dyn_cast<AffineConstantExpr>(op.getProductShape().depth);
  auto align = [&](Value factor, bool isDepthLast) {
    auto order = llvm::to_vector(llvm::seq(getRank(factor)));
    if (!isDepthLast)
      std::swap(order.back(), order.end()[-2]);
    factor = transpose(builder, factor, order);
    if (!depth)
      return factor;
    return resizeGroups(
        builder, factor, getRank(factor) - 1, 1,
        int64_t(llvm::alignTo(depth.getValue(), getVector(op))));
  };
  op.getLhsMutable().assign(align(op.getLhs(), !op.getTransposeLhs()));
  op.getRhsMutable().assign(align(op.getRhs(), op.getTransposeRhs()));
  op.setTransposeLhs(false);
  op.setTransposeRhs(true);
}

/// Moves the addend to the epilogue. Matrices that share their right factor
/// become one, so that tiles run on from each into the next.
static void prepare(MatmulOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  if (holdsBytes(op.getLhs()))
    alignBytes(builder, op);
  Value lhs = op.getLhs();
  if (getRank(op.getRhs()) == 2 && !op.getTransposeLhs() &&
      !getArgumentStrides(lhs)) {
    Extents extents = getExtents(lhs.getType());
    AffineExpr depth = extents.pop_back_val();
    lhs = reshape(builder, lhs,
                  {multiplyExtents(op.getContext(), extents), depth});
  }
  auto bare =
      MatmulOp::create(builder, lhs, op.getRhs(), op.getTransposeLhs(),
                       op.getTransposeRhs(), op.getAllowTf32(), op.getWidens());
  bare->setAttr(kTensorCoresAttr, builder.getUnitAttr());
  Value product = reshape(builder, bare, getExtents(op.getType()));
  if (Value addend = op.getAddend())
    product = MapOp::create(
        builder, {product, addend}, op.getType().getElementType(),
        [](OpBuilder &body, Location loc, ValueRange terms) -> Value {
          if (terms[0].getType().isInteger())
            return arith::AddIOp::create(body, loc, terms[0], terms[1]);
          return arith::AddFOp::create(body, loc, terms[0], terms[1]);
        });
  op.replaceAllUsesWith(product);
  op.erase();
}

/// Only the slower instruction reads planes of `f32`. That beats a transpose of
/// the image while there are few products for each element that is moved.
static bool isQuickOnPlanes(ConvOpInterface op) {
  constexpr int64_t kMaxProductsPerElement = 64;
  int64_t read = op.getFilterExtent('i'), written = op.getFilterExtent('o');
  if (isa<ConvInputGradOp>(op))
    std::swap(read, written);
  return !op.getElementType().isF32() ||
         read * written <= kMaxProductsPerElement * (3 * read + written);
}

/// Returns null if transposes would be quicker.
static MatmulOp multiplyPlanes(ConvOpInterface op) {
  Value image = op->getOperand(0), result = op->getResult(0);
  Extents extents = getExtents(image);
  AffineExpr pixels =
      multiplyExtents(op.getContext(), ArrayRef(extents).drop_front(2));
  if (!op.getLayout().starts_with("nc") || !canMultiplyPlanes(op) ||
      !isQuickOnPlanes(op))
    return {};
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  std::string order(op.getFilterLayout());
  std::erase_if(order, [](char axis) { return axis != 'i' && axis != 'o'; });
  Value filter =
      reshape(builder, op.getForwardFilter(),
              llvm::map_to_vector(order, [&](char axis) {
                return builder.getAffineConstantExpr(op.getFilterExtent(axis));
              }));
  if (op.getFilterExtent(order.back()) % getVector(op) != 0) {
    filter = transpose(builder, filter, {1, 0});
    std::ranges::reverse(order);
  }
  auto product = MatmulOp::create(
      builder, filter,
      reshape(builder, image, {extents[0], extents[1], pixels}),
      /*transposeLhs=*/(order == "oi") != isa<ConvOp>(op),
      /*transposeRhs=*/false, op.getAllowTf32());
  result.replaceAllUsesWith(reshape(builder, product, getExtents(result)));
  op.erase();
  return product;
}

/// Converts factors of 8-bit floats to `f16`, which holds them exactly.
static void decodeFactors(ContractionOpInterface op) {
  MapBuilder b(op);
  for (OpOperand &factor : op->getOpOperands().take_front(2)) {
    Type format = getElementTypeOrSelf(factor.get());
    factor.set(b.map(
        factor.get(),
        [&](ValueRange x) { return decodeFloat8(b, x[0], format); },
        b.getF16Type()));
  }
}

/// Only tensor cores widen by themselves.
static void widenFactors(ContractionOpInterface op) {
  OpBuilder builder(op);
  Type element = op.getElementType();
  for (OpOperand &factor : op->getOpOperands().take_front(2))
    factor.set(CastOp::create(builder, op.getLoc(), factor.get(), element));
  if (auto matmul = dyn_cast<MatmulOp>(*op))
    matmul.setWidens(false);
  else
    cast<ConvOp>(*op).setWidens(false);
}

namespace {
struct PrepareContractionsPass
    : wf::impl::PrepareContractionsPassBase<PrepareContractionsPass> {
  void runOnOperation() override {
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps())) {
      auto contraction = dyn_cast<ContractionOpInterface>(op);
      if (!contraction)
        continue;
      if (isFloat8(contraction.getFactorType()) &&
          !suitsTensorCores(contraction))
        decodeFactors(contraction);
      if (!suitsTensorCores(contraction)) {
        if (contraction.widens())
          widenFactors(contraction);
        continue;
      }
      auto matmul = dyn_cast<MatmulOp>(op);
      if (!matmul) {
        auto conv = cast<ConvOpInterface>(op);
        if (MatmulOp product = multiplyPlanes(conv))
          prepare(product);
        else
          prepare(conv);
      } else if (op.hasAttr(kTensorCoresAttr) || matmul.getWidens() ||
                 (isTrueF32(matmul) ? gainsFromSplitting(matmul)
                                    : gainsFromFusion(matmul))) {
        prepare(matmul);
      }
    }
  }
};
} // namespace
