//===- EmulateGPU.cpp - Kernels as checked host functions -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "runtime/HostAbi.h"
#include "warpfold/Target/Passes.h"

#include "mlir/Conversion/GPUCommon/GPUCommonPass.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::wf {
#define GEN_PASS_DEF_EMULATEGPUPASS
#include "warpfold/Target/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace warpfold;
using arith::CmpIPredicate;

namespace {

/// Builds the scalar arithmetic and the reads of HostAbi.h's structures.
struct AbiBuilder : ImplicitLocOpBuilder {
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Type getPointerType() { return LLVM::LLVMPointerType::get(getContext()); }

  Value i32(int64_t value) {
    return arith::ConstantIntOp::create(*this, value, 32);
  }
  Value i64(int64_t value) {
    return arith::ConstantIntOp::create(*this, value, 64);
  }

  Value add(Value x, Value y) { return createOrFold<arith::AddIOp>(x, y); }
  Value sub(Value x, Value y) { return createOrFold<arith::SubIOp>(x, y); }
  Value mul(Value x, Value y) { return createOrFold<arith::MulIOp>(x, y); }
  Value bitAnd(Value x, Value y) { return createOrFold<arith::AndIOp>(x, y); }
  Value bitOr(Value x, Value y) { return createOrFold<arith::OrIOp>(x, y); }
  Value compare(CmpIPredicate predicate, Value x, Value y) {
    return createOrFold<arith::CmpIOp>(predicate, x, y);
  }
  Value fromIndex(Value index) {
    return createOrFold<arith::IndexCastOp>(getI64Type(), index);
  }
  Value toPointer(Value address) {
    return LLVM::IntToPtrOp::create(*this, getPointerType(), address);
  }

  Value getField(Value structure, size_t offset) {
    return LLVM::GEPOp::create(*this, getPointerType(), getI8Type(), structure,
                               ArrayRef<LLVM::GEPArg>(offset));
  }
  Value loadField(Type type, Value structure, size_t offset) {
    return LLVM::LoadOp::create(*this, type, getField(structure, offset),
                                /*alignment=*/sizeof(uint32_t));
  }
  /// Stores registers of 32 bits in a row, or one pointer.
  void storeFields(ValueRange values, Value structure, size_t offset) {
    for (auto [i, value] : llvm::enumerate(values))
      LLVM::StoreOp::create(*this, value,
                            getField(structure, offset + i * sizeof(uint32_t)));
  }

  /// Calls the function at `offset` in a `Thread`, which is `operands[0]`.
  Value callThread(size_t offset, ValueRange operands, Type result = {}) {
    auto type = LLVM::LLVMFunctionType::get(
        result ? result : LLVM::LLVMVoidType::get(getContext()),
        llvm::to_vector(operands.getTypes()));
    SmallVector<Value> all{loadField(getPointerType(), operands[0], offset)};
    llvm::append_range(all, operands);
    return LLVM::CallOp::create(*this, type, all).getResult();
  }
};

/// The bytes that a memref may touch, in the allocation that holds it.
struct Bounds {
  /// What a fault calls the allocation.
  int32_t argument;
  Value address;
  /// Offsets from `address`.
  Value begin, end;
};

/// Rewrites the body of one kernel.
class KernelEmulator {
public:
  KernelEmulator(const LLVMTypeConverter &converter, func::FuncOp checker)
      : converter(converter), checker(checker),
        b(checker.getLoc(), checker.getContext()) {}

  /// Replaces `kernel` with a `host::Entry`.
  LogicalResult run(gpu::GPUFuncOp kernel);

private:
  FailureOr<Value> loadArgument(Value arguments, BlockArgument argument);
  Value makeMemRef(MemRefType type, const Bounds &extent);

  LogicalResult emulate(Operation *op);
  void emulateView(memref::ViewOp op);
  void emulateAlloca(memref::AllocaOp op);
  void emulateSharedMemory(gpu::DynamicSharedMemoryOp op);
  void emulateShuffle(gpu::ShuffleOp op);
  void emulateAsyncCopy(nvgpu::DeviceAsyncCopyOp op);
  bool emulateMatrixLoad(nvgpu::LdMatrixOp op);
  bool emulateProduct(NVVM::MmaOp op);
  void callMatrixOp(host::MatrixOp op);

  Value loadId(size_t field, gpu::Dimension dimension);
  Value getLane();

  /// Checks an access, and returns its offset in the allocation.
  Value check(Value memref, ValueRange indices, Value bytes, int64_t alignment);

  void replace(Operation *op, ValueRange values) {
    op->replaceAllUsesWith(values);
    op->erase();
  }

  /// Nothing is ever pending, so a token is a placeholder.
  void replaceToken(Operation *op) {
    replace(op, UnrealizedConversionCastOp::create(b, op->getResultTypes(),
                                                   b.i32(0))
                    .getResults());
  }

  const LLVMTypeConverter &converter;
  func::FuncOp checker;
  AbiBuilder b;
  Value thread;
  /// A `host::Fragments`.
  Value fragments;
  DenseMap<Value, Bounds> bounds;
};

} // namespace

static int64_t getBytes(Type type) {
  if (auto shaped = dyn_cast<ShapedType>(type))
    return shaped.getNumElements() * getBytes(shaped.getElementType());
  return DataLayout().getTypeSize(type);
}

/// Defines the function that faults unless an access is inside its bounds and
/// aligned. It stays out of line, so kernels compile as few, long blocks.
static func::FuncOp buildChecker(Location loc) {
  AbiBuilder b(loc, loc.getContext());
  SmallVector<Type> types{b.getPointerType(), b.getI32Type()};
  types.append(6, b.getI64Type());
  auto checker =
      func::FuncOp::create(loc, "wf_check", b.getFunctionType(types, {}));
  checker.setPrivate();
  b.setInsertionPointToStart(checker.addEntryBlock());
  ValueRange args = checker.getArguments();
  Value thread = args[0], argument = args[1], address = args[2],
        begin = args[3], end = args[4], offset = args[5], bytes = args[6],
        alignment = args[7];

  auto faultIf = [&](Value condition, host::Fault kind) {
    auto branch = scf::IfOp::create(b, condition);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(branch.thenBlock());
    b.callThread(offsetof(host::Thread, fault),
                 {thread, b.i32(llvm::to_underlying(kind)), argument, offset});
  };
  Value zero = b.i64(0);
  Value before = b.compare(CmpIPredicate::slt, offset, begin);
  Value after = b.compare(CmpIPredicate::sgt, offset, b.sub(end, bytes));
  Value outside = b.bitOr(before, after);
  faultIf(b.bitAnd(outside, b.compare(CmpIPredicate::ne, bytes, zero)),
          host::Fault::OutOfBounds);
  Value mask = b.sub(alignment, b.i64(1));
  Value excess = b.bitAnd(b.add(address, offset), mask);
  faultIf(b.compare(CmpIPredicate::ne, excess, zero), host::Fault::Misaligned);
  func::ReturnOp::create(b);
  return checker;
}

LogicalResult KernelEmulator::run(gpu::GPUFuncOp kernel) {
  if (kernel.getNumWorkgroupAttributions() ||
      kernel.getNumPrivateAttributions())
    return kernel.emitOpError("has memory attributions, which the host target "
                              "lacks; use 'gpu.dynamic_shared_memory'");

  SmallVector<Operation *> ops;
  kernel.getBody().walk<WalkOrder::PreOrder>(
      [&](Operation *op) { ops.push_back(op); });

  b.setLoc(kernel.getLoc());
  b.setInsertionPoint(kernel);
  Type pointer = b.getPointerType();
  auto entry = func::FuncOp::create(b, kernel.getName(),
                                    b.getFunctionType({pointer, pointer}, {}));
  entry->setDialectAttrs(kernel->getDialectAttrs());
  wf::markIfSynchronizing(kernel, entry);
  Block *block = entry.addEntryBlock();
  b.setInsertionPointToStart(block);
  thread = entry.getArgument(0);
  if (llvm::any_of(ops, llvm::IsaPred<nvgpu::LdMatrixOp, NVVM::MmaOp>))
    fragments = LLVM::AllocaOp::create(b, pointer, b.getI8Type(),
                                       b.i32(sizeof(host::Fragments)),
                                       alignof(host::Fragments));
  for (BlockArgument argument : kernel.getArguments()) {
    FailureOr<Value> value = loadArgument(entry.getArgument(1), argument);
    if (failed(value))
      return failure();
    argument.replaceAllUsesWith(*value);
  }

  Region &body = kernel.getBody();
  block->getOperations().splice(block->end(), body.front().getOperations());
  entry.getBlocks().splice(entry.end(), body.getBlocks(),
                           std::next(body.begin()), body.end());
  kernel.erase();

  return success(
      llvm::all_of(ops, [&](Operation *op) { return succeeded(emulate(op)); }));
}

FailureOr<Value> KernelEmulator::loadArgument(Value arguments,
                                              BlockArgument argument) {
  int32_t number = argument.getArgNumber();
  size_t offset = number * sizeof(host::Argument);
  size_t valueOffset = offset + offsetof(host::Argument, value);
  Type type = argument.getType();
  if (type.isSignlessInteger(32) || type.isSignlessInteger(64))
    return b.loadField(type, arguments, valueOffset);

  Value value = b.loadField(b.getI64Type(), arguments, valueOffset);
  if (type.isIndex())
    return b.createOrFold<arith::IndexCastOp>(type, value);

  auto memref = dyn_cast<MemRefType>(type);
  if (!memref || !memref.hasStaticShape() || !memref.getLayout().isIdentity())
    return emitError(argument.getLoc(), "a kernel cannot take a ") << type;
  Value bytes = b.loadField(b.getI64Type(), arguments,
                            offset + offsetof(host::Argument, bytes));
  return makeMemRef(memref, {number, value, b.i64(0), bytes});
}

Value KernelEmulator::makeMemRef(MemRefType type, const Bounds &extent) {
  // As on a GPU, the descriptor of dynamic shared memory has a size of zero.
  MemRefType staticType =
      type.hasStaticShape()
          ? type
          : MemRefType(MemRefType::Builder(type).setShape({0}));
  Value descriptor = MemRefDescriptor::fromStaticShape(
      b, b.getLoc(), converter, staticType, b.toPointer(extent.address));
  Value memref =
      UnrealizedConversionCastOp::create(b, type, descriptor).getResult(0);
  bounds[memref] = extent;
  return memref;
}

LogicalResult KernelEmulator::emulate(Operation *op) {
  b.setLoc(op->getLoc());
  b.setInsertionPoint(op);
  auto isMemRef = [](Value value) {
    return isa<BaseMemRefType>(value.getType());
  };
  for (Value memref : llvm::make_filter_range(op->getOperands(), isMemRef))
    if (!bounds.contains(memref))
      return op->emitOpError("uses a memref whose bounds the host target "
                             "cannot trace");

  auto replaceId = [&](size_t field) {
    return [&, field](auto id) {
      Value value = loadId(field, id.getDimension());
      replace(id, b.createOrFold<arith::IndexCastUIOp>(id.getType(), value));
    };
  };
  auto checkAccess = [&](Value memref, ValueRange indices, Type type,
                         std::optional<uint64_t> alignment) {
    check(memref, indices, b.i64(getBytes(type)),
          alignment.value_or(getBytes(getElementTypeOrSelf(memref))));
  };

  bool isSupported = true;
  TypeSwitch<Operation *>(op)
      .Case<gpu::ThreadIdOp>(replaceId(offsetof(host::Thread, threadId)))
      .Case<gpu::BlockIdOp>(replaceId(offsetof(host::Thread, blockId)))
      .Case<gpu::BlockDimOp>(replaceId(offsetof(host::Thread, blockDim)))
      .Case<gpu::GridDimOp>(replaceId(offsetof(host::Thread, gridDim)))
      .Case([&](gpu::LaneIdOp id) {
        replace(id,
                b.createOrFold<arith::IndexCastUIOp>(id.getType(), getLane()));
      })
      .Case([&](gpu::BarrierOp) {
        b.callThread(offsetof(host::Thread, barrier), thread);
        op->erase();
      })
      .Case([&](gpu::ShuffleOp shuffle) {
        Type type = shuffle.getValue().getType();
        isSupported = type.isF32() || type.isInteger(32);
        if (isSupported)
          emulateShuffle(shuffle);
      })
      .Case([&](gpu::ReturnOp) {
        func::ReturnOp::create(b);
        op->erase();
      })
      .Case([&](gpu::DynamicSharedMemoryOp op) { emulateSharedMemory(op); })
      .Case([&](memref::ViewOp view) {
        if (view.getType().hasStaticShape())
          emulateView(view);
      })
      .Case([&](memref::AllocaOp alloca) {
        if (alloca.getType().hasStaticShape() &&
            alloca.getType().getLayout().isIdentity())
          emulateAlloca(alloca);
      })
      .Case<memref::LoadOp, vector::LoadOp>([&](auto load) {
        checkAccess(load->getOperand(0), load.getIndices(), load.getType(),
                    load.getAlignment());
      })
      .Case<memref::StoreOp, vector::StoreOp>([&](auto store) {
        checkAccess(store->getOperand(1), store.getIndices(),
                    store->getOperand(0).getType(), store.getAlignment());
      })
      .Case([&](memref::AtomicRMWOp atomic) {
        checkAccess(atomic.getMemref(), atomic.getIndices(), atomic.getType(),
                    std::nullopt);
      })
      .Case([&](nvgpu::DeviceAsyncCopyOp copy) { emulateAsyncCopy(copy); })
      .Case([&](nvgpu::DeviceAsyncCreateGroupOp group) { replaceToken(group); })
      .Case([&](nvgpu::DeviceAsyncWaitOp) { op->erase(); })
      .Case([&](nvgpu::LdMatrixOp op) { isSupported = emulateMatrixLoad(op); })
      .Case([&](NVVM::MmaOp op) { isSupported = emulateProduct(op); })
      .Default([&](Operation *) {
        isSupported =
            llvm::none_of(op->getOperands(), isMemRef) &&
            !isa<gpu::GPUDialect, nvgpu::NVGPUDialect, NVVM::NVVMDialect>(
                op->getDialect());
      });
  if (!isSupported)
    return op->emitOpError("is not supported by the host target");
  return success();
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

void KernelEmulator::emulateView(memref::ViewOp op) {
  Bounds view = bounds.at(op.getSource());
  view.begin = b.add(view.begin, b.fromIndex(op.getByteShift()));
  view.end = b.createOrFold<arith::MinSIOp>(
      view.end, b.add(view.begin, b.i64(getBytes(op.getType()))));
  // A view that starts before its source has no bytes to offer.
  Value startsInside = b.compare(CmpIPredicate::sge, view.begin,
                                 bounds.at(op.getSource()).begin);
  view.end =
      b.createOrFold<arith::SelectOp>(startsInside, view.end, view.begin);
  bounds[op] = view;
}

void KernelEmulator::emulateAlloca(memref::AllocaOp op) {
  b.setInsertionPointAfter(op);
  Value address =
      b.fromIndex(memref::ExtractAlignedPointerAsIndexOp::create(b, op));
  bounds[op] = {host::kPrivateMemory, address, b.i64(0),
                b.i64(getBytes(op.getType()))};
}

void KernelEmulator::emulateSharedMemory(gpu::DynamicSharedMemoryOp op) {
  Type i64 = b.getI64Type();
  Bounds shared{host::kSharedMemory,
                b.loadField(i64, thread, offsetof(host::Thread, shared)),
                b.i64(0),
                b.loadField(i64, thread, offsetof(host::Thread, sharedBytes))};
  replace(op, makeMemRef(op.getType(), shared));
}

Value KernelEmulator::check(Value memref, ValueRange indices, Value bytes,
                            int64_t alignment) {
  auto type = cast<MemRefType>(memref.getType());
  const Bounds &extent = bounds.at(memref);
  int64_t elementBytes = getBytes(type.getElementType());
  Value offset = extent.begin;
  for (auto [index, stride] :
       llvm::zip_equal(indices, type.getStridesAndOffset().first)) {
    Value position = b.fromIndex(index);
    offset = b.add(offset, b.mul(position, b.i64(stride * elementBytes)));
  }
  func::CallOp::create(b, checker,
                       ValueRange{thread, b.i32(extent.argument),
                                  extent.address, extent.begin, extent.end,
                                  offset, bytes, b.i64(alignment)});
  return offset;
}

void KernelEmulator::emulateAsyncCopy(nvgpu::DeviceAsyncCopyOp op) {
  int64_t elementBytes = getBytes(getElementTypeOrSelf(op.getDst()));
  int64_t size = op.getDstElements().getSExtValue() * elementBytes;
  Value written = b.i64(size), read = written;
  if (Value elements = op.getSrcElements()) {
    Value count = b.fromIndex(elements);
    read = b.createOrFold<arith::MinUIOp>(b.mul(count, b.i64(elementBytes)),
                                          written);
  }
  auto locate = [&](Value memref, ValueRange indices, Value bytes) {
    Value offset = check(memref, indices, bytes, size);
    return b.toPointer(b.add(bounds.at(memref).address, offset));
  };
  Value from = locate(op.getSrc(), op.getSrcIndices(), read);
  Value to = locate(op.getDst(), op.getDstIndices(), written);
  if (read != written)
    LLVM::MemsetOp::create(b, to, arith::ConstantIntOp::create(b, 0, 8),
                           written, /*isVolatile=*/false);
  LLVM::MemcpyOp::create(b, to, from, read, /*isVolatile=*/false);
  replaceToken(op);
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

Value KernelEmulator::loadId(size_t field, gpu::Dimension dimension) {
  return b.loadField(b.getI32Type(), thread,
                     field + llvm::to_underlying(dimension) * sizeof(uint32_t));
}

Value KernelEmulator::getLane() {
  using enum gpu::Dimension;
  Value linear = loadId(offsetof(host::Thread, threadId), z);
  for (gpu::Dimension dimension : {y, x}) {
    linear = b.mul(linear, loadId(offsetof(host::Thread, blockDim), dimension));
    linear = b.add(linear, loadId(offsetof(host::Thread, threadId), dimension));
  }
  return b.bitAnd(linear, b.i32(host::kWarpSize - 1));
}

/// Follows PTX's `shfl.sync`: a lane with no valid source keeps its own value.
void KernelEmulator::emulateShuffle(gpu::ShuffleOp op) {
  Value lane = getLane();
  Value source = b.bitAnd(op.getOffset(), b.i32(host::kWarpSize - 1));
  switch (op.getMode()) {
  case gpu::ShuffleMode::XOR:
    source = arith::XOrIOp::create(b, lane, source);
    break;
  case gpu::ShuffleMode::UP:
    source = b.sub(lane, source);
    break;
  case gpu::ShuffleMode::DOWN:
    source = b.add(lane, source);
    break;
  case gpu::ShuffleMode::IDX:
    break;
  }
  Value isValid = b.compare(CmpIPredicate::ult, source, op.getWidth());
  source = arith::SelectOp::create(b, isValid, source, lane);

  Type i32 = b.getI32Type(), type = op.getValue().getType();
  Value bits = b.createOrFold<arith::BitcastOp>(i32, op.getValue());
  bits = b.callThread(offsetof(host::Thread, shuffle), {thread, bits, source},
                      i32);
  replace(op, {b.createOrFold<arith::BitcastOp>(type, bits), isValid});
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

void KernelEmulator::callMatrixOp(host::MatrixOp op) {
  b.callThread(offsetof(host::Thread, matrix),
               {thread, b.i32(llvm::to_underlying(op)), fragments});
}

bool KernelEmulator::emulateMatrixLoad(nvgpu::LdMatrixOp op) {
  constexpr int64_t kRowBytes = 16;
  if (op.getNumTiles() != 4)
    return false;
  Value memref = op.getSrcMemref();
  Value offset = check(memref, op.getIndices(), b.i64(kRowBytes), kRowBytes);
  b.storeFields(b.toPointer(b.add(bounds.at(memref).address, offset)),
                fragments, offsetof(host::Fragments, row));
  callMatrixOp(op.getTranspose() ? host::MatrixOp::LoadTransposed
                                 : host::MatrixOp::Load);
  Value loaded = b.loadField(converter.convertType(op.getType()), fragments,
                             offsetof(host::Fragments, a));
  replace(
      op,
      UnrealizedConversionCastOp::create(b, op.getType(), loaded).getResults());
  return true;
}

bool KernelEmulator::emulateProduct(NVVM::MmaOp op) {
  std::optional<host::MatrixOp> kind;
  if (op.getMultiplicandAPtxType() == NVVM::MMATypes::f16)
    kind = host::MatrixOp::MultiplyF16;
  else if (op.getMultiplicandAPtxType() == NVVM::MMATypes::bf16)
    kind = host::MatrixOp::MultiplyBF16;
  else if (op.getMultiplicandAPtxType() == NVVM::MMATypes::tf32)
    kind = host::MatrixOp::MultiplyTF32;
  if (!kind || op.getOperandA().size() != 4 || op.getOperandC().size() != 4)
    return false;
  b.storeFields(op.getOperandA(), fragments, offsetof(host::Fragments, a));
  b.storeFields(op.getOperandB(), fragments, offsetof(host::Fragments, b));
  b.storeFields(op.getOperandC(), fragments, offsetof(host::Fragments, c));
  callMatrixOp(*kind);
  replace(op,
          b.loadField(op.getType(), fragments, offsetof(host::Fragments, c)));
  return true;
}

namespace {

struct EmulateGPU : wf::impl::EmulateGPUPassBase<EmulateGPU> {
  void runOnOperation() override {
    gpu::GPUModuleOp module = getOperation();
    SmallVector<gpu::GPUFuncOp> kernels;
    for (Operation &op : *module.getBody()) {
      auto kernel = dyn_cast<gpu::GPUFuncOp>(op);
      if (!kernel || !kernel.isKernel()) {
        op.emitOpError("is not a kernel; the host target takes nothing else");
        return signalPassFailure();
      }
      kernels.push_back(kernel);
    }

    LLVMTypeConverter converter(&getContext());
    populateGpuMemorySpaceAttributeConversions(
        converter, [](gpu::AddressSpace) { return 0; });
    func::FuncOp checker = buildChecker(module.getLoc());
    SymbolTable(module).insert(checker);
    for (gpu::GPUFuncOp kernel : kernels)
      if (failed(KernelEmulator(converter, checker).run(kernel)))
        return signalPassFailure();
  }
};

} // namespace
