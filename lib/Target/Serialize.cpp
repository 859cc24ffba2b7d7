//===- Serialize.cpp - The gpu stage as a .wfm file -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend.h"
#include "ConstantSection.h"
#include "ExprTable.h"
#include "Kernels.h"
#include "runtime/Envelope.h"
#include "warpfold/Dialect/WfOps.h"
#include "warpfold/Target/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MemoryBuffer.h"

#include <set>

namespace mlir::wf {
#define GEN_PASS_DEF_SERIALIZEPASS
#include "warpfold/Target/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;
namespace format = warpfold::format;
using format::ExprOp;

static constexpr size_t kWorkspaceAlignment = 256;
/// Half of what a FlatBuffer can address is left for everything else.
static constexpr size_t kMaxCodeBytes = size_t{1} << 30;
/// A larger source is mostly constants, which the module holds already.
static constexpr size_t kMaxSourceBytes = size_t{1} << 20;

/// Lists the names in `loc`, or its lines if it has no names.
static std::string describeSources(Location loc) {
  SetVector<StringRef> names;
  std::set<unsigned> lines;
  loc->walk([&](Location part) {
    if (auto name = dyn_cast<NameLoc>(part)) {
      names.insert(name.getName());
      return WalkResult::skip();
    }
    if (auto place = dyn_cast<FileLineColRange>(part))
      lines.insert(place.getStartLine());
    return WalkResult::advance();
  });
  if (!names.empty() || lines.empty())
    return llvm::join(names, ", ");
  auto numbers = llvm::map_range(
      lines, [](unsigned line) { return std::to_string(line); });
  return (lines.size() == 1 ? "line " : "lines ") + llvm::join(numbers, ", ");
}

namespace {

/// Records a lowered function, and what it uses, in a `Module`.
class Serializer {
public:
  Serializer(Target target, ConstantSection &constants)
      : target(target), constants(constants), exprs(module.exprs) {}

  /// Returns the file up to its constants.
  FailureOr<std::string> run(ModuleOp parent, StringRef source);

private:
  LogicalResult addSignature(func::FuncOp function);
  LogicalResult addTensor(func::FuncOp function, unsigned position,
                          RankedTensorType type, format::Storage storage);

  LogicalResult add(Operation *op);
  LogicalResult addWorkspace(memref::AllocOp op);
  LogicalResult addView(memref::ViewOp op);
  LogicalResult addConstant(memref::GetGlobalOp op);
  LogicalResult addLaunch(gpu::LaunchFuncOp op);
  LogicalResult addGemm(GemmOp op);
  std::unique_ptr<format::TensorMapT> describe(TensorMapOp op);
  FailureOr<uint32_t> addKernel(gpu::LaunchFuncOp op);
  LogicalResult addImages(Location loc);

  template <typename Action>
  void addStep(Action action, Operation *op, ExprTable::Id bytesMoved,
               ExprTable::Id flops, format::ElementType flopType) {
    auto &step = module.steps.emplace_back(std::make_unique<format::StepT>());
    step->action.Set(std::move(action));
    step->bytes_moved = bytesMoved;
    step->flops = flops;
    step->flop_type = flopType;
    step->sources = describeSources(op->getLoc());
    step->overlaps = getOverlaps(op);
  }

  /// Reads an attribute that maps the symbols to a number, zero by default.
  FailureOr<ExprTable::Id> getCount(Operation *op, StringRef name);

  /// Returns the part of `buffer` from `offset` bytes on.
  format::Buffer dropFront(format::Buffer buffer, ExprTable::Id offset);

  Target target;
  format::ModuleT module;
  ConstantSection &constants;
  ExprTable exprs;
  SymbolTableCollection symbolTables;
  DenseMap<Value, format::Buffer> buffers;
  EntryNames entryNames;
  /// The modules whose kernels are launched, and their positions.
  llvm::MapVector<gpu::GPUModuleOp, uint32_t> parts;
  std::map<std::tuple<Operation *, StringRef, std::array<uint32_t, 4>>,
           uint32_t>
      kernels;
};

} // namespace

static format::ElementType convert(Type type) {
  using enum format::ElementType;
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return Bool;
  case 8:
    if (isFloat8(type))
      return isa<Float8E5M2Type>(type) ? F8E5M2 : F8E4M3FN;
    return type.isUnsignedInteger() ? U8 : I8;
  case 16:
    if (type.isInteger())
      return type.isUnsignedInteger() ? U16 : I16;
    return type.isBF16() ? BF16 : F16;
  case 32:
    return type.isInteger() ? I32 : F32;
  default:
    return type.isInteger() ? I64 : F64;
  }
}

static bool isBuffer(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return memref && memref.hasStaticShape() && memref.getLayout().isIdentity() &&
         memref.getElementType().isIntOrFloat();
}

FailureOr<std::string> Serializer::run(ModuleOp parent, StringRef source) {
  auto functions = parent.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(functions))
    return parent.emitError("expected one function");
  func::FuncOp function = *functions.begin();
  if (source.size() <= kMaxSourceBytes)
    module.source = source.str();
  module.target = llvm::to_underlying(target);
  module.workspace_bytes = exprs.getConstant(0);
  if (failed(addSignature(function)))
    return failure();
  entryNames = nameEntries(parent);
  for (Operation &op : function.front())
    if (failed(add(&op)))
      return failure();
  if (failed(addImages(function.getLoc())))
    return failure();
  return format::startFile(module);
}

//===----------------------------------------------------------------------===//
// The signature
//===----------------------------------------------------------------------===//

LogicalResult Serializer::addSignature(func::FuncOp function) {
  auto attribute = function->getAttrOfType<TypeAttr>(kSignatureAttr);
  auto signature = dyn_cast_if_present<FunctionType>(
      attribute ? attribute.getValue() : nullptr);
  if (!signature)
    return function.emitError() << kSignatureAttr << " must be a function type";

  SmallVector<SymbolAttr> symbols = getSymbols(function);
  size_t numTensors = signature.getNumInputs() + signature.getNumResults();
  ArrayRef<Type> types = function.getArgumentTypes();
  if (types.size() != numTensors + symbols.size() ||
      !llvm::all_of(types.take_front(numTensors), isBuffer) ||
      !llvm::all_of(types.drop_front(numTensors), llvm::IsaPred<IndexType>) ||
      function.getNumResults() || !function.getBody().hasOneBlock())
    return function.emitError(
        "a lowered function is one block with no results, which takes a buffer "
        "for each input and output and then an index for each symbol");

  for (auto [index, symbol] : llvm::enumerate(symbols)) {
    auto &entry =
        module.symbols.emplace_back(std::make_unique<format::SymbolT>());
    entry->name = symbol.getName().str();
    entry->min = symbol.getMin();
    entry->max = symbol.getMax();
    entry->multiple_of = symbol.getMultipleOf();
    exprs.define(
        function.getArgument(numTensors + index),
        exprs.addSymbol(getDimension(symbols, index), symbol.getMultipleOf()));
  }
  unsigned position = 0;
  for (auto [tensors, storage] :
       {std::pair(signature.getInputs(), format::Storage::Input),
        std::pair(signature.getResults(), format::Storage::Output)})
    for (Type type : tensors)
      if (failed(verifyTensorType([&] { return function.emitError(); }, type,
                                  symbols)) ||
          failed(addTensor(function, position++, cast<RankedTensorType>(type),
                           storage)))
        return failure();
  return success();
}

LogicalResult Serializer::addTensor(func::FuncOp function, unsigned position,
                                    RankedTensorType type,
                                    format::Storage storage) {
  Value argument = function.getArgument(position);
  auto placeIn = [&](format::Storage hidden, size_t offset, size_t size) {
    buffers[argument] = {hidden, 0, exprs.getConstant(int64_t(offset)),
                         exprs.getConstant(int64_t(size))};
    return success();
  };
  if (function.getArgAttr(position, kRunStateAttr))
    return placeIn(format::Storage::State, 0, 2 * sizeof(int64_t));
  if (auto check =
          function.getArgAttrOfType<StringAttr>(position, kCheckAttr)) {
    module.checks.push_back(check.str());
    return placeIn(format::Storage::Flags,
                   (module.checks.size() - 1) * sizeof(int32_t),
                   sizeof(int32_t));
  }

  bool isInput = storage == format::Storage::Input;
  auto &tensors = isInput ? module.inputs : module.outputs;
  uint32_t index = tensors.size();
  format::TensorT &tensor =
      *tensors.emplace_back(std::make_unique<format::TensorT>());

  auto name = function.getArgAttrOfType<StringAttr>(position, kNameAttr);
  tensor.name = name ? name.str()
                     : (isInput ? "input" : "output") + std::to_string(index);
  tensor.type = convert(type.getElementType());
  tensor.alignment = getAlignment(function.getArgAttrDict(position));
  for (AffineExpr extent : getExtents(type))
    tensor.extents.push_back(exprs.get(extent));

  ExprTable::Id span = exprs.getConstant(1);
  if (Attribute attribute = function.getArgAttr(position, kStridesAttr)) {
    auto strides = dyn_cast<DenseI64ArrayAttr>(attribute);
    if (!strides || !type.hasStaticShape() || strides.size() != type.getRank())
      return function.emitError() << kStridesAttr << " does not fit " << type;
    for (auto [extent, stride] :
         llvm::zip_equal(type.getShape(), strides.asArrayRef())) {
      tensor.strides.push_back(exprs.getConstant(stride));
      span = exprs.get(ExprOp::Add, span,
                       exprs.scale(tensor.strides.back(), extent - 1));
    }
    if (type.getNumElements() == 0)
      span = exprs.getConstant(0);
  } else {
    for (ExprTable::Id extent : llvm::reverse(tensor.extents)) {
      tensor.strides.insert(tensor.strides.begin(), span);
      span = exprs.get(ExprOp::Mul, span, extent);
    }
  }
  ExprTable::Id bytes =
      exprs.scale(span, getElementBytes(type.getElementType()));
  buffers[argument] = {storage, index, exprs.getConstant(0), bytes};
  return success();
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

LogicalResult Serializer::add(Operation *op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](memref::AllocOp op) { return addWorkspace(op); })
      .Case([&](memref::ViewOp op) { return addView(op); })
      .Case([&](memref::GetGlobalOp op) { return addConstant(op); })
      .Case([&](gpu::LaunchFuncOp op) { return addLaunch(op); })
      .Case([&](GemmOp op) { return addGemm(op); })
      .Case<TensorMapOp, memref::DeallocOp, func::ReturnOp>(
          [](auto) { return success(); })
      .Default([&](Operation *) -> LogicalResult {
        if (failed(exprs.define(op)))
          return op->emitOpError("cannot be recorded in a module");
        return success();
      });
}

LogicalResult Serializer::addWorkspace(memref::AllocOp op) {
  MemRefType type = op.getType();
  if (type.getRank() != 1 || !type.getElementType().isInteger(8))
    return op.emitOpError("must be a flat array of i8");
  ExprTable::Id size = type.hasStaticShape()
                           ? exprs.getConstant(type.getNumElements())
                           : exprs.get(op.getDynamicSizes().front());
  ExprTable::Id offset =
      exprs.scale(exprs.get(ExprOp::CeilDiv, module.workspace_bytes,
                            exprs.getConstant(kWorkspaceAlignment)),
                  kWorkspaceAlignment);
  buffers[op] = {format::Storage::Workspace, 0, offset, size};
  module.workspace_bytes = exprs.get(ExprOp::Add, offset, size);
  return success();
}

format::Buffer Serializer::dropFront(format::Buffer buffer,
                                     ExprTable::Id offset) {
  ExprTable::Id rest = exprs.get(ExprOp::Sub, buffer.size(), offset);
  rest = exprs.get(ExprOp::Max, rest, exprs.getConstant(0));
  return {buffer.storage(), buffer.index(),
          exprs.get(ExprOp::Add, buffer.offset(), offset), rest};
}

LogicalResult Serializer::addView(memref::ViewOp op) {
  if (!isBuffer(op.getType()))
    return op.emitOpError("must give a static number of scalars");
  format::Buffer rest =
      dropFront(buffers.at(op.getSource()), exprs.get(op.getByteShift()));
  ExprTable::Id size = exprs.get(ExprOp::Min, rest.size(),
                                 exprs.getConstant(countBytes(op.getType())));
  buffers[op] = {rest.storage(), rest.index(), rest.offset(), size};
  return success();
}

LogicalResult Serializer::addConstant(memref::GetGlobalOp op) {
  auto global = symbolTables.lookupNearestSymbolFrom<memref::GlobalOp>(
      op, op.getNameAttr());
  FailureOr<ConstantSection::Place> place = constants.add(global);
  if (failed(place))
    return failure();
  buffers[op] = {format::Storage::Constants, 0,
                 exprs.getConstant(place->offset),
                 exprs.getConstant(place->size)};
  return success();
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

LogicalResult Serializer::addImages(Location loc) {
  auto images = compileImages(llvm::to_vector(llvm::make_first_range(parts)),
                              entryNames, target);
  if (failed(images))
    return failure();
  size_t bytes = 0;
  for (format::ImageT &image : *images) {
    bytes += image.ptx.size() + image.cubin.size() + image.shared_object.size();
    module.images.push_back(std::make_unique<format::ImageT>(std::move(image)));
  }
  if (bytes > kMaxCodeBytes)
    return emitError(loc, "a module holds at most 1 GiB of code");
  return success();
}

FailureOr<uint32_t> Serializer::addKernel(gpu::LaunchFuncOp op) {
  std::array<uint32_t, 4> sizes{};
  for (auto [size, value] : llvm::zip_equal(
           sizes, std::array<Value, 4>{op.getBlockSizeX(), op.getBlockSizeY(),
                                       op.getBlockSizeZ(),
                                       op.getDynamicSharedMemorySize()})) {
    std::optional<int64_t> constant =
        value ? exprs.getValueIfConstant(exprs.get(value)) : 0;
    if (!constant || !llvm::isUInt<32>(*constant))
      return op.emitOpError("needs a constant block and shared memory size");
    size = *constant;
  }

  Operation *function =
      symbolTables.lookupNearestSymbolFrom(op, op.getKernel());
  if (!function || op.hasClusterSize() || op.getAsyncToken())
    return op.emitOpError("must be a plain launch of a kernel in a gpu.module");
  StringAttr label = getLabel(op, function);
  auto [entry, isNew] = kernels.try_emplace({function, label.getValue(), sizes},
                                            module.kernels.size());
  if (!isNew)
    return entry->second;
  uint32_t part =
      parts
          .try_emplace(function->getParentOfType<gpu::GPUModuleOp>(),
                       parts.size())
          .first->second;

  auto &kernel =
      module.kernels.emplace_back(std::make_unique<format::KernelT>());
  kernel->image = warpfold::describe(target).isEmulated ? 0 : part;
  kernel->entry = entryNames.lookup(function);
  kernel->block = {sizes[0], sizes[1], sizes[2]};
  kernel->shared_bytes = sizes[3];
  kernel->synchronizes = function->hasAttr(kSynchronizesAttrName);
  kernel->starts_early = function->hasAttr(kStartsEarlyAttr);
  kernel->label = label.str();
  return entry->second;
}

std::unique_ptr<format::TensorMapT> Serializer::describe(TensorMapOp op) {
  Type type = op.getBuffer().getType().getElementType();
  auto map = std::make_unique<format::TensorMapT>();
  map->type = convert(type);
  map->exact = op.getExact();
  map->buffer =
      dropFront(buffers.at(op.getBuffer()),
                exprs.scale(exprs.get(op.getOffset()), getElementBytes(type)));
  for (Value extent : op.getExtents())
    map->extents.push_back(exprs.get(extent));
  for (Value stride : op.getStrides())
    map->strides.push_back(exprs.get(stride));
  llvm::append_range(map->box, op.getBox());
  llvm::append_range(map->steps, op.getSteps());
  llvm::append_range(map->lower, op.getLower());
  llvm::append_range(map->upper, op.getUpper());
  return map;
}

FailureOr<ExprTable::Id> Serializer::getCount(Operation *op, StringRef name) {
  Attribute attribute = op->getAttr(name);
  if (!attribute)
    return exprs.getConstant(0);
  auto map = dyn_cast<AffineMapAttr>(attribute);
  if (!map || map.getValue().getNumDims() ||
      map.getValue().getNumSymbols() > module.symbols.size() ||
      map.getValue().getNumResults() != 1)
    return op->emitError() << name << " must map the symbols to one number";
  return exprs.get(map.getValue().getResult(0));
}

LogicalResult Serializer::addLaunch(gpu::LaunchFuncOp op) {
  FailureOr<ExprTable::Id> bytesMoved = getCount(op, kBytesMovedAttr);
  FailureOr<ExprTable::Id> flops = getCount(op, kFlopsAttr);
  if (failed(bytesMoved) || failed(flops))
    return failure();
  auto flopType = op->getAttrOfType<TypeAttr>(kFlopTypeAttr);
  if (op->hasAttr(kFlopsAttr) !=
      (flopType && (isa<FloatType>(flopType.getValue()) ||
                    flopType.getValue().isSignlessInteger(8))))
    return op.emitError() << kFlopsAttr << " goes with a float type or i8 in "
                          << kFlopTypeAttr;
  FailureOr<uint32_t> kernel = addKernel(op);
  if (failed(kernel))
    return failure();

  format::LaunchT launch;
  launch.kernel = *kernel;
  launch.grid = {exprs.get(op.getGridSizeX()), exprs.get(op.getGridSizeY()),
                 exprs.get(op.getGridSizeZ())};
  for (Value operand : op.getKernelOperands()) {
    using enum format::ArgumentKind;
    if (auto map = operand.getDefiningOp<TensorMapOp>()) {
      launch.arguments.emplace_back(TensorMap, format::Buffer(),
                                    launch.tensor_maps.size());
      launch.tensor_maps.push_back(describe(map));
    } else if (isa<MemRefType>(operand.getType())) {
      launch.arguments.emplace_back(Buffer, buffers.at(operand), 0);
    } else if (!exprs.contains(operand)) {
      return op.emitOpError("has an argument that a module cannot record");
    } else {
      launch.arguments.emplace_back(operand.getType().isInteger(32) ? I32 : I64,
                                    format::Buffer(), exprs.get(operand));
    }
  }
  addStep(std::move(launch), op, *bytesMoved, *flops,
          op->hasAttr(kFlopsAttr) ? convert(flopType.getValue())
                                  : format::ElementType::F16);
  return success();
}

LogicalResult Serializer::addGemm(GemmOp op) {
  Type type = op.getC().getType().getElementType();
  if (op.getA().getType().getElementType() != type ||
      op.getB().getType().getElementType() != type)
    return op.emitOpError("needs matrices of one element type");
  int64_t elementBytes = getElementBytes(type);

  format::GemmT gemm;
  gemm.type = convert(type);
  gemm.m = exprs.get(op.getM());
  gemm.n = exprs.get(op.getN());
  gemm.k = exprs.get(op.getK());
  gemm.batch = exprs.get(op.getBatch());
  gemm.transpose_a = op.getTransposeA();
  gemm.transpose_b = op.getTransposeB();
  gemm.allow_tf32 = op.getAllowTf32();
  gemm.alpha = op.getAlpha().convertToDouble();
  gemm.beta = op.getBeta().convertToDouble();

  ExprTable::Id elementsMoved = exprs.getConstant(0);
  auto addMatrix = [&](Value buffer, Value offset, Value rowStride,
                       Value batchStride, ExprTable::Id rows,
                       ExprTable::Id columns) -> format::Matrix {
    ExprTable::Id elements = exprs.get(ExprOp::Mul, rows, columns);
    if (exprs.getValueIfConstant(exprs.get(batchStride)) != 0)
      elements = exprs.get(ExprOp::Mul, elements, gemm.batch);
    elementsMoved = exprs.get(ExprOp::Add, elementsMoved, elements);
    return {dropFront(buffers.at(buffer),
                      exprs.scale(exprs.get(offset), elementBytes)),
            exprs.get(rowStride), exprs.get(batchStride)};
  };
  gemm.a = addMatrix(op.getA(), op.getAOffset(), op.getARowStride(),
                     op.getABatchStride(), gemm.m, gemm.k);
  gemm.b = addMatrix(op.getB(), op.getBOffset(), op.getBRowStride(),
                     op.getBBatchStride(), gemm.k, gemm.n);
  // With a beta, each row is read as well as written.
  gemm.c = addMatrix(op.getC(), op.getCOffset(), op.getCRowStride(),
                     op.getCBatchStride(), gemm.m,
                     exprs.scale(gemm.n, gemm.beta == 0 ? 1 : 2));
  ExprTable::Id flops = exprs.getConstant(2);
  for (ExprTable::Id extent : {gemm.m, gemm.n, gemm.k, gemm.batch})
    flops = exprs.get(ExprOp::Mul, flops, extent);
  addStep(gemm, op, exprs.scale(elementsMoved, elementBytes), flops, gemm.type);
  return success();
}

//===----------------------------------------------------------------------===//
// Entry points
//===----------------------------------------------------------------------===//

FailureOr<std::string> wf::serializeModule(ModuleOp module, Target target,
                                           StringRef source) {
  ConstantSection constants;
  FailureOr<std::string> file =
      Serializer(target, constants).run(module, source);
  if (failed(file))
    return failure();
  size_t offset = file->size();
  file->resize(offset + constants.getSize());
  constants.write(file->data() + offset, /*freesResources=*/false);
  format::seal(*file);
  return file;
}

FailureOr<std::unique_ptr<llvm::MemoryBuffer>>
wf::consumeModule(ModuleOp module, Target target, StringRef source) {
  ConstantSection constants;
  FailureOr<std::string> start =
      Serializer(target, constants).run(module, source);
  if (failed(start))
    return failure();
  // Its pages take memory only as they are written.
  size_t size = start->size() + constants.getSize();
  auto file = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
      size, "", llvm::Align(format::kConstantAlignment));
  if (!file)
    return module.emitError("out of host memory: cannot allocate ")
           << size << " bytes for the module";
  constants.write(llvm::copy(*start, file->getBufferStart()),
                  /*freesResources=*/true);
  format::seal({file->getBufferStart(), size});
  return std::unique_ptr<llvm::MemoryBuffer>(std::move(file));
}

namespace {

struct Serialize : wf::impl::SerializePassBase<Serialize> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerTargetTranslations(registry);
  }

  void runOnOperation() override {
    markAllAnalysesPreserved();
    FailureOr<std::string> file = serializeModule(getOperation(), target);
    if (failed(file))
      return signalPassFailure();
    if (llvm::Error error = llvm::writeToOutput(path, [&](raw_ostream &os) {
          os << *file;
          return llvm::Error::success();
        })) {
      emitError(getOperation().getLoc(), llvm::toString(std::move(error)));
      signalPassFailure();
    }
  }
};

} // namespace
