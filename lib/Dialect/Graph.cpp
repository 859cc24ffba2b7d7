//===- Graph.cpp - Functions of wf ops, and their fusions -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/Graph.h"

#include "warpfold/Dialect/Chain.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Bytecode/Encoding.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/ScopedPrinter.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;

static LogicalResult verifyOps(Block &block) {
  // Code generation recurses along the ops of a fusion.
  constexpr size_t kMaxFusedOps = 1000;
  for (Operation &op : block.without_terminator()) {
    if (!isa<TensorOpInterface>(op))
      return op.emitOpError(
          "cannot be in a graph, which holds wf ops on tensors");
    auto fusion = dyn_cast<FusionOp>(op);
    if (!fusion)
      continue;
    if (isa<FusionOp>(block.getParentOp()))
      return op.emitOpError("cannot be in another fusion");
    if (fusion.getBody()->getOperations().size() > kMaxFusedOps + 1)
      return op.emitOpError("is past the limit of ") << kMaxFusedOps << " ops";
    if (failed(verifyOps(*fusion.getBody())))
      return failure();
  }
  return success();
}

LogicalResult wf::verifyGraph(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("expected a body of one block");
  SmallVector<SymbolAttr> symbols = getSymbols(function);
  for (ArrayRef<Type> types :
       {function.getArgumentTypes(), function.getResultTypes()})
    for (Type type : types)
      if (failed(verifyTensorType([&] { return function.emitError(); }, type,
                                  symbols)))
        return failure();

  for (auto [position, symbol] : llvm::enumerate(symbols)) {
    AffineExpr extent = getDimension(symbols, position);
    if (llvm::none_of(function.getArgumentTypes(), [&](Type type) {
          return llvm::is_contained(getExtents(type), extent);
        }))
      return function.emitError("symbol ")
             << symbol.getName()
             << " is not the extent of any argument's axis, as "
             << llvm::to_string(extent);
  }

  if (Operation &last = function.front().back(); !isa<func::ReturnOp>(last))
    return last.emitOpError("cannot end a graph");
  return verifyOps(function.front());
}

FailureOr<std::string> wf::writeSource(ModuleOp module) {
  std::string bytecode;
  llvm::raw_string_ostream os(bytecode);
  // Later versions store an op's attributes by position, so a source could not
  // be read once the op had gained one.
  BytecodeWriterConfig config;
  config.setDesiredBytecodeVersion(bytecode::kNativePropertiesEncoding - 1);
  if (failed(writeBytecodeToFile(module, os, config)))
    return failure();
  return bytecode;
}

bool wf::isEmpty(Value tensor) {
  return llvm::is_contained(getShape(tensor), 0);
}

bool wf::isStatic(FusionOp fusion) {
  auto areStatic = [](TypeRange types) {
    return llvm::all_of(types, [](Type type) {
      return cast<ShapedType>(type).hasStaticShape();
    });
  };
  return areStatic(fusion.getOperandTypes()) &&
         llvm::all_of(fusion.getOps(), [&](Operation &op) {
           return areStatic(op.getResultTypes());
         });
}

DenseI64ArrayAttr wf::getArgumentStrides(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  auto function =
      dyn_cast<func::FuncOp>(tensor.getParentBlock()->getParentOp());
  if (!argument || !function)
    return {};
  return function.getArgAttrOfType<DenseI64ArrayAttr>(argument.getArgNumber(),
                                                      kStridesAttr);
}

bool wf::hasDenseRows(Value matrices) {
  DenseI64ArrayAttr strides = getArgumentStrides(matrices);
  int64_t columns = getShape(matrices).back();
  return !strides || (strides[strides.size() - 1] == 1 &&
                      strides[strides.size() - 2] >= std::max(columns, 1L));
}

MatrixLayout wf::getMatrixLayout(Value matrices) {
  auto argument = dyn_cast<BlockArgument>(matrices);
  if (auto fusion = matrices.getParentRegion()->getParentOfType<FusionOp>();
      fusion && argument)
    matrices = fusion.getOperand(argument.getArgNumber());
  DenseI64ArrayAttr given = getArgumentStrides(matrices);
  if (!given) {
    auto slice = skipReshapes(matrices).getDefiningOp<SliceOp>();
    Rows rows = slice ? getRows(slice).value_or(Rows()) : Rows();
    int64_t length =
        getExtents(matrices.getType()).back().getLargestKnownDivisor();
    return {.pitch = std::gcd(length, std::gcd(rows.offset, rows.pitch))};
  }
  SmallVector<int64_t> strides(given.asArrayRef());
  bool isColumnMajor = strides.back() != 1 && strides.end()[-2] == 1;
  if (isColumnMajor)
    std::swap(strides.back(), strides.end()[-2]);
  if (strides.pop_back_val() != 1 || strides.back() == 0)
    return {};
  return {isColumnMajor, std::reduce(strides.begin(), strides.end(), int64_t{0},
                                     std::gcd<int64_t, int64_t>)};
}

Value wf::skipReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

SmallVector<Value> wf::getUsedResults(Operation *op) {
  return llvm::filter_to_vector(ValueRange(op->getResults()),
                                [](Value v) { return !v.use_empty(); });
}

bool wf::isProduct(Operation *op) {
  auto tensorOp = dyn_cast<TensorOpInterface>(op);
  return tensorOp && tensorOp.getNumerics() == Numerics::Multiplies;
}

bool wf::isCheck(Value result) {
  while (result.hasOneUse() && isa<ReshapeOp>(*result.user_begin()))
    result = result.user_begin()->getResult(0);
  if (!result.hasOneUse())
    return false;
  OpOperand &use = *result.use_begin();
  auto end = dyn_cast<func::ReturnOp>(use.getOwner());
  return end &&
         end.getParentOp().getResultAttr(use.getOperandNumber(), kCheckAttr);
}

static bool hasTileableWindow(ConvOpInterface op) {
  constexpr size_t kMaxSpatialAxes = 3;
  // An input gradient tabulates its taps and its phases.
  constexpr double kMaxTabulated = 1 << 16;
  SmallVector<AxisWindow> windows = op.getWindow().getAxisWindows();
  double taps = 1, phases = 1;
  for (const AxisWindow &window : windows) {
    taps *= double(window.size);
    phases *= double(window.stride);
    if (std::max({window.getSpan(), window.padBegin, window.stride}) >
        INT32_MAX / 4)
      return false;
  }
  return !op.isDepthwise() && !windows.empty() &&
         windows.size() <= kMaxSpatialAxes && taps <= kMaxTabulated &&
         (phases <= kMaxTabulated || !isa<ConvInputGradOp>(op));
}

bool wf::suitsTensorCores(ContractionOpInterface op) {
  if (isFloat8(op.getFactorType()) && !getDevice(op).multipliesFloat8())
    return false;
  if (!(op.widens() ||
        isa<Float16Type, BFloat16Type, Float32Type>(op.getElementType())) ||
      llvm::any_of(op->getOperands(), isEmpty) || isEmpty(op->getResult(0)))
    return false;
  auto matmul = dyn_cast<MatmulOp>(*op);
  if (!matmul)
    return hasTileableWindow(cast<ConvOpInterface>(*op));
  // An epilogue gets sums that are already rounded, and so could not scale
  // them.
  return matmul.getAlpha().isExactlyValue(1) &&
         matmul.getBeta().isExactlyValue(1) &&
         getRange(op.getProductShape().depth, getSymbols(op)).min > 0;
}

bool wf::isPlainMatmul(Operation *op) {
  return isa<MatmulOp>(op) && !usesTensorCores(op);
}

bool wf::usesTensorCores(Operation *op) {
  if (auto matmul = dyn_cast_if_present<MatmulOp>(op))
    return op->hasAttr(kTensorCoresAttr) && !matmul.getAddend() &&
           suitsTensorCores(matmul);
  auto conv = dyn_cast_if_present<ConvOpInterface>(op);
  if (!conv || !suitsTensorCores(conv))
    return false;
  std::string spatial = conv.getLayout().drop_front().drop_back().str();
  return conv.getLayout() == "n" + spatial + "c" &&
         (conv.getFilterLayout() == "o" + spatial + "i" ||
          (isa<ConvInputGradOp>(op) &&
           conv.getFilterLayout() == "i" + spatial + "o"));
}

static bool reducesDepthwise(FusionOp fusion) {
  SetVector<Operation *> maps;
  for (DepthwiseOp op : fusion.getOps<DepthwiseOp>())
    if (!op.getTransposed())
      maps.insert(op);
  for (size_t i = 0; i < maps.size(); ++i)
    for (Operation *user : maps[i]->getUsers()) {
      if (isa<ReductionOpInterface>(user))
        return true;
      if (isElementwise(user) || isa<ReshapeOp>(user))
        maps.insert(user);
    }
  return false;
}

bool wf::hasOwnTiles(FusionOp fusion) {
  return llvm::any_of(llvm::make_pointer_range(*fusion.getBody()),
                      usesTensorCores) ||
         reducesDepthwise(fusion) || Chain::get(fusion);
}

bool wf::isWideMaxPoolGradient(Operation *op) {
  constexpr int64_t kFewestWindows = 16, kMostAlongAxis = 32;
  auto gradient = dyn_cast<PoolGradOp>(op);
  if (!gradient || !gradient.getIndices() || gradient.getWindow().getAdaptive())
    return false;
  int64_t windows = 1;
  for (const AxisWindow &along : gradient.getWindow().getAxisWindows()) {
    if (along.getOverlap() > kMostAlongAxis)
      return false;
    windows *= llvm::divideCeilSigned(along.size, along.stride);
  }
  return windows >= kFewestWindows;
}

bool wf::keepsAxes(ReshapeOp op) {
  auto squeeze = [](Type type) {
    Extents extents = getExtents(type);
    llvm::erase_if(extents, [](AffineExpr extent) { return extent == 1; });
    return extents;
  };
  return squeeze(op.getInput().getType()) == squeeze(op.getType());
}

llvm::hash_code wf::hashRegion(Region &region) {
  // A value stands for the order in which it first appears.
  DenseMap<Value, unsigned> numbers;
  auto hashValue = [&](Value value) {
    return llvm::hash_value(
        numbers.try_emplace(value, numbers.size()).first->second);
  };
  llvm::hash_code hash = 0;
  region.walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                        op, hashValue, hashValue,
                                        OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

bool Rows::giveStridesTo(Type tensor) const {
  int64_t inner = 1;
  for (int64_t extent : llvm::reverse(cast<ShapedType>(tensor).getShape())) {
    if (ShapedType::isDynamic(extent))
      break;
    if ((inner *= extent) == length)
      return true;
  }
  return !hasGaps();
}

std::optional<Rows> Rows::nest(std::optional<Rows> inner) const {
  if (!inner)
    return std::nullopt;
  if (hasGaps()) {
    if (!inner->hasGaps() || inner->pitch != length)
      return std::nullopt;
    inner->offset += inner->offset / length * (pitch - length);
    inner->pitch = pitch;
  }
  inner->offset += offset;
  return inner;
}

/// `part` starts at `start` along `axis` of `whole`, and otherwise matches it.
static std::optional<Rows> getRowsOfPart(ShapedType part, ShapedType whole,
                                         int64_t axis, int64_t start) {
  ArrayRef<int64_t> inner = whole.getShape().drop_front(axis + 1);
  if (ShapedType::isDynamicShape(inner) ||
      llvm::is_contained(part.getShape(), 0))
    return std::nullopt;
  int64_t stride = llvm::product_of(inner);
  bool isOneRow = llvm::count(whole.getShape().take_front(axis), 1) == axis;
  return Rows{start * stride, part.getDimSize(axis) * stride,
              (isOneRow ? part : whole).getDimSize(axis) * stride};
}

std::optional<Rows> wf::getRows(ConcatOp op, unsigned operand) {
  auto axis = int64_t(op.getAxis());
  if (llvm::any_of(op.getInputs().getTypes(), [&](Type type) {
        return cast<ShapedType>(type).isDynamicDim(axis);
      }))
    return std::nullopt;
  int64_t start = 0;
  for (Value before : op.getInputs().take_front(operand))
    start += cast<ShapedType>(before.getType()).getDimSize(axis);
  return getRowsOfPart(cast<ShapedType>(op->getOperand(operand).getType()),
                       op.getType(), axis, start);
}

std::optional<Rows> wf::getRows(SliceOp op) {
  ShapedType whole = op.getInput().getType();
  auto cut =
      llvm::filter_to_vector(llvm::seq(whole.getRank()), [&](int64_t axis) {
        return op.getType().getDimSize(axis) != whole.getDimSize(axis);
      });
  if (cut.empty() || op.cutsSymbolicAxis() ||
      llvm::count(op.getSteps(), 1) != whole.getRank())
    return std::nullopt;
  // A second cut is free if nothing lies outside it.
  int64_t skipped = 0;
  if (cut.size() > 1) {
    if (cut.size() > 2 || !whole.hasStaticShape() ||
        llvm::product_of(whole.getShape().take_front(cut[0])) != 1)
      return std::nullopt;
    skipped = op.getStarts()[cut[0]] * whole.getNumElements() /
              whole.getDimSize(cut[0]);
  }
  std::optional<Rows> rows = getRowsOfPart(op.getType(), whole, cut.back(),
                                           op.getStarts()[cut.back()]);
  if (rows)
    rows->offset += skipped;
  return rows;
}

FusionOp wf::outlineFusion(OpBuilder &builder, Location loc, ValueRange results,
                           function_ref<Value(Value)> getInput) {
  SmallVector<Value> arguments;
  SmallVector<Value> inputs;
  SetVector<Operation *> copied;
  SetVector<Value> needed(results.begin(), results.end());
  for (size_t i = 0; i < needed.size(); ++i) {
    Value value = needed[i];
    if (Value input = getInput(value)) {
      arguments.push_back(value);
      inputs.push_back(input);
    } else if (copied.insert(value.getDefiningOp())) {
      needed.insert_range(copied.back()->getOperands());
    }
  }
  SmallVector<Operation *> ops(copied.getArrayRef());
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));

  auto fusion =
      FusionOp::create(builder, loc, results.getTypes(), inputs,
                       /*schedule=*/Attribute(), /*notes=*/ArrayAttr());
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&fusion.getRegion());
  IRMapping mapping;
  for (Value argument : arguments)
    mapping.map(argument, body->addArgument(argument.getType(), loc));
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  YieldOp::create(builder, loc, llvm::map_to_vector(results, [&](Value result) {
                    return mapping.lookup(result);
                  }));
  return fusion;
}
