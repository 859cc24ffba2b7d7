//===- EmulateTiles.cpp - Tensor cores and copies on the CPU --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each instruction that tile ops are lowered to becomes a call of the runtime.

#include "Emulator.h"

#include "warpfold/Tile/TileOps.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::wf;
using namespace warpfold;
using host::AsyncOp;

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

/// `Types` is the enum of `mma.sync` or that of `wgmma`.
template <typename Types>
static std::optional<host::MatrixOp> findProduct(Types lhs, Types rhs) {
  using enum host::MatrixOp;
  switch (lhs) {
  case Types::f16:
    return MultiplyF16;
  case Types::bf16:
    return MultiplyBF16;
  case Types::tf32:
    return MultiplyTF32;
  case Types::s8:
    return rhs == Types::s8 ? MultiplySS : MultiplySU;
  case Types::u8:
    return rhs == Types::s8 ? MultiplyUS : MultiplyUU;
  case Types::e4m3:
    return rhs == Types::e4m3 ? Multiply44 : Multiply45;
  case Types::e5m2:
    return rhs == Types::e4m3 ? Multiply54 : Multiply55;
  default:
    return std::nullopt;
  }
}

/// Takes four registers of one factor, two of the other, and four sums.
bool KernelEmulator::emulateProduct(Operation *op,
                                    std::optional<host::MatrixOp> kind) {
  ValueRange operands = op->getOperands();
  if (!kind || operands.size() != 10)
    return false;
  b.storeFields(operands.slice(0, 4), fragments, offsetof(host::Fragments, a));
  b.storeFields(operands.slice(4, 2), fragments, offsetof(host::Fragments, b));
  b.storeFields(operands.slice(6, 4), fragments, offsetof(host::Fragments, c));
  callMatrixOp(*kind);
  replace(op, b.loadField(op->getResult(0).getType(), fragments,
                          offsetof(host::Fragments, c)));
  return true;
}

static std::optional<host::MatrixOp> findProduct(NVVM::MmaOp op) {
  return findProduct(op.getMultiplicandAPtxType().value_or(NVVM::MMATypes::b1),
                     op.getMultiplicandBPtxType().value_or(NVVM::MMATypes::b1));
}

static std::optional<host::MatrixOp> findProduct(LLVM::CallIntrinsicOp op) {
  constexpr NVVM::MMATypes kFormats[] = {NVVM::MMATypes::e4m3,
                                         NVVM::MMATypes::e5m2};
  for (NVVM::MMATypes lhs : kFormats)
    for (NVVM::MMATypes rhs : kFormats)
      if (op.getIntrin() == tile::nameFloat8Product(lhs, rhs))
        return findProduct(lhs, rhs);
  return std::nullopt;
}

void KernelEmulator::callAsync(AsyncOp op, ValueRange operands) {
  for (auto [i, operand] : llvm::enumerate(operands))
    LLVM::StoreOp::create(b, b.toI64(operand),
                          b.getField(asyncCall, i * sizeof(int64_t)));
  b.callThread(offsetof(host::Thread, async),
               {thread, b.i32(llvm::to_underlying(op)), asyncCall});
}

void KernelEmulator::emulateAsyncCopy(nvgpu::DeviceAsyncCopyOp op) {
  int64_t elementBytes =
      getElementTypeOrSelf(op.getDst()).getIntOrFloatBitWidth() / 8;
  int64_t size = op.getDstElements().getSExtValue() * elementBytes;
  Value written = b.i64(size), read = written;
  if (Value elements = op.getSrcElements())
    read = b.createOrFold<arith::MinUIOp>(
        b.mul(b.fromIndex(elements), b.i64(elementBytes)), written);
  Value from = b.add(bounds.at(op.getSrc()).address,
                     check(op.getSrc(), op.getSrcIndices(), read, size));
  Value to = check(op.getDst(), op.getDstIndices(), written, size);
  callAsync(AsyncOp::Copy, {to, from, written, read});
  replaceToken(op);
}

bool KernelEmulator::emulateStartedProduct(NVVM::WgmmaMmaAsyncOp op) {
  std::optional<host::MatrixOp> kind =
      findProduct(op.getTypeA(), op.getTypeB());
  if (!kind || op.getTypeD() == NVVM::WGMMATypes::f16)
    return false;
  Value sums = op.getInouts();
  if (op.getScaleD() == NVVM::WGMMAScaleOut::zero)
    sums = LLVM::ZeroOp::create(b, sums.getType());
  b.storeFields(sums, asyncCall, offsetof(host::AsyncCall, sums));
  callAsync(
      AsyncOp::Multiply,
      {op.getDescriptorA(), b.i64(op.getLayoutA() == NVVM::MMALayout::col),
       op.getDescriptorB(), b.i64(op.getLayoutB() == NVVM::MMALayout::row),
       b.i64(op.getShape().getN()), b.i64(llvm::to_underlying(*kind))});
  replace(op, b.loadField(op.getType(), asyncCall,
                          offsetof(host::AsyncCall, sums)));
  return true;
}

bool KernelEmulator::emulateInlinePtx(LLVM::InlineAsmOp op) {
  constexpr size_t kNumFactorOperands = 5;
  ValueRange operands = op.getOperands();
  if (op.getAsmString().empty() && operands.getTypes() == op.getResultTypes())
    return replace(op, llvm::to_vector(operands)), true;
  auto product = tile::RegisterProduct::get(op);
  if (!product || operands.size() <= kNumFactorOperands ||
      op.getNumResults() != 1)
    return false;
  std::optional<host::MatrixOp> kind = findProduct(product->lhs, product->rhs);
  if (!kind)
    return false;

  Type type = op.getRes().getType();
  ValueRange sums = operands.drop_back(kNumFactorOperands);
  if (product->adds)
    b.storeFields(sums, asyncCall, offsetof(host::AsyncCall, sums));
  else
    b.storeFields(Value(LLVM::ZeroOp::create(b, type)), asyncCall,
                  offsetof(host::AsyncCall, sums));
  SmallVector<Value> arguments = {b.i64(0),
                                  b.i64(host::kInRegisters),
                                  operands.back(),
                                  b.i64(product->isTransposed),
                                  b.i64(2 * std::ssize(sums)),
                                  b.i64(llvm::to_underlying(*kind))};
  llvm::append_range(arguments, operands.slice(sums.size(), 4));
  callAsync(AsyncOp::Multiply, arguments);
  replace(op, b.loadField(type, asyncCall, offsetof(host::AsyncCall, sums)));
  return true;
}

bool KernelEmulator::emulateTileInstruction(Operation *op) {
  auto call = [&](AsyncOp kind, ValueRange operands = {}) {
    if (!op->use_empty())
      return false;
    callAsync(kind, operands);
    op->erase();
    return true;
  };
  auto becomes = [&](ValueRange values) { return replace(op, values), true; };
  return TypeSwitch<Operation *, bool>(op)
      .Case([&](nvgpu::LdMatrixOp op) { return emulateMatrixLoad(op); })
      .Case([&](NVVM::MmaOp op) { return emulateProduct(op, findProduct(op)); })
      .Case([&](LLVM::CallIntrinsicOp op) {
        return emulateProduct(op, findProduct(op));
      })
      .Case([&](NVVM::WgmmaMmaAsyncOp op) { return emulateStartedProduct(op); })
      .Case([&](NVVM::WgmmaGroupSyncAlignedOp) {
        return call(AsyncOp::CommitProducts);
      })
      .Case([&](NVVM::WgmmaWaitGroupSyncOp op) {
        return call(AsyncOp::AwaitProducts, b.i64(int64_t(op.getGroup())));
      })
      .Case([&](nvgpu::DeviceAsyncCopyOp op) {
        return emulateAsyncCopy(op), true;
      })
      .Case([&](nvgpu::DeviceAsyncCreateGroupOp op) {
        callAsync(AsyncOp::CommitCopies, {});
        return replaceToken(op), true;
      })
      .Case([&](nvgpu::DeviceAsyncWaitOp op) {
        return call(AsyncOp::AwaitCopies, b.i64(op.getNumGroups().value_or(0)));
      })
      .Case([&](NVVM::CpAsyncCommitGroupOp) {
        return call(AsyncOp::CommitCopies);
      })
      .Case([&](NVVM::CpAsyncWaitGroupOp op) {
        return call(AsyncOp::AwaitCopies, b.i64(op.getN()));
      })
      .Case([&](NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp op) {
        SmallVector<Value> operands = {op.getDstMem(), op.getMbar(),
                                       op.getTmaDescriptor()};
        llvm::append_range(operands, op.getCoordinates());
        llvm::append_range(operands, op.getIm2colOffsets());
        return call(AsyncOp::CopyBox, operands);
      })
      .Case([&](NVVM::MBarrierInitOp op) {
        return call(AsyncOp::InitBarrier, {op.getAddr(), op.getCount()});
      })
      .Case([&](NVVM::MBarrierArriveOp op) {
        return call(AsyncOp::Arrive, {op.getAddr(), b.i64(0)});
      })
      .Case([&](NVVM::MBarrierArriveExpectTxOp op) {
        return call(AsyncOp::Arrive, {op.getAddr(), op.getTxcount()});
      })
      .Case([&](NVVM::CpAsyncMBarrierArriveOp op) {
        return call(AsyncOp::TrackCopies, op.getAddr());
      })
      .Case<NVVM::MBarrierTestWaitOp, NVVM::MBarrierTryWaitOp>([&](auto op) {
        callAsync(AsyncOp::AwaitBarrier, {op.getAddr(), op.getStateOrPhase()});
        return becomes(Value(arith::ConstantIntOp::create(b, 1, 1)));
      })
      .Case([&](NVVM::ElectSyncOp) {
        return becomes(
            b.compare(arith::CmpIPredicate::eq, getLane(), b.i32(0)));
      })
      // As on a GPU, an address in shared memory counts from its start.
      .Case([&](memref::ExtractAlignedPointerAsIndexOp op) {
        const Bounds &extent = bounds.at(op.getSource());
        Value address = extent.argument == host::kSharedMemory
                            ? extent.begin
                            : b.add(extent.address, extent.begin);
        return becomes(
            b.createOrFold<arith::IndexCastOp>(op.getType(), address));
      })
      .Case([&](LLVM::InlineAsmOp op) { return emulateInlinePtx(op); })
      // Here these change nothing.
      .Case<memref::PrefetchOp, NVVM::FenceProxyOp, NVVM::GriddepcontrolOp,
            NVVM::PrefetchOp, NVVM::SetMaxRegisterOp,
            NVVM::WgmmaFenceAlignedOp>([&](Operation *) { return becomes({}); })
      .Default(false);
}
