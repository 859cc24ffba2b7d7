//===- LowerTiles.cpp - From tile ops to a device's instructions ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A ring becomes the address of its barriers, a matrix its two
// numbers, and sums a value each. The host target emulates the result, and so
// checks this lowering too.

#include "warpfold/Tile/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::wf::tile;
using NVVM::NVVMMemorySpace;
using warpfold::DeviceDescription;
using Values = SmallVector<Value>;

static constexpr int64_t kWarpThreads = 32;

namespace {
/// What tensor cores do with factors of one type.
struct Instruction {
  NVVM::MMATypes warp;
  NVVM::WGMMATypes warpgroup;
  int depth;
};

/// Lowers one op. Each `lower` returns what replaces the op's results.
class Lowering {
public:
  Lowering(ConversionPatternRewriter &rewriter, Location loc,
           const DeviceDescription &device)
      : b(rewriter), loc(loc), device(device) {}

  template <typename Op>
  using Operands = typename Op::template GenericAdaptor<ArrayRef<ValueRange>>;

  Values lower(RingOp op, Operands<RingOp>);
  Values lower(InitRingsOp op, Operands<InitRingsOp> operands);
  Values lower(AcquireOp op, Operands<AcquireOp> operands);
  Values lower(CommitOp op, Operands<CommitOp> operands);
  Values lower(AwaitOp op, Operands<AwaitOp> operands);
  Values lower(ReleaseOp op, Operands<ReleaseOp> operands);
  Values lower(CopyOp op, Operands<CopyOp>);
  Values lower(CommitCopiesOp op, Operands<CommitCopiesOp>);
  Values lower(AwaitCopiesOp op, Operands<AwaitCopiesOp>);
  Values lower(CopyBoxOp op, Operands<CopyBoxOp> operands);
  Values lower(FragmentOp op, Operands<FragmentOp>);
  Values lower(ProductOp op, Operands<ProductOp> operands);
  Values lower(MatrixOp op, Operands<MatrixOp>);
  Values lower(ZerosOp op, Operands<ZerosOp>);
  Values lower(PutSumsOp op, Operands<PutSumsOp>);
  Values lower(StartProductOp op, Operands<StartProductOp> operands);
  Values lower(AwaitProductsOp op, Operands<AwaitProductsOp>);
  Values lower(TakeSumsOp op, Operands<TakeSumsOp> operands);
  Values lower(RolesOp op, Operands<RolesOp>);
  Values lower(ElectOp op, Operands<ElectOp>);
  Values lower(DrawOp op, Operands<DrawOp>);

private:
  template <typename Op, typename... Args>
  Op create(Args &&...args) {
    return Op::create(b, loc, std::forward<Args>(args)...);
  }
  Value i32(int64_t value) { return create<arith::ConstantIntOp>(value, 32); }
  Value add(Value x, Value y) { return create<arith::AddIOp>(x, y); }
  Value scale(Value x, int64_t by) { return create<arith::MulIOp>(x, i32(by)); }
  Value isBelow(Value x, int64_t bound) {
    return create<arith::CmpIOp>(arith::CmpIPredicate::ult, x, i32(bound));
  }
  void when(Value condition, function_ref<void()> body);
  Value getThread();
  Value isFirstLane();
  Value getAddress(Value memref, Type type);
  Value toPointer(Value address, NVVMMemorySpace space);

  /// The barriers that say a slot is full come first.
  Value getFull(ValueRange ring, Value slot);
  Value getEmpty(RingType type, ValueRange ring, Value slot);
  void wait(Value barrier, Value parity);
  void arrive(Value barrier);
  void fenceAsyncProxy();

  Value toRegister(Value vector, bool rounds);
  Value describe(MatrixType type, ValueRange matrix, Value base);
  Value multiplyRegisters(Value sums, RegisterProduct product, ValueRange lhs,
                          Value rhs);
  Value inlinePtx(Type result, ValueRange operands, StringRef instruction,
                  StringRef constraints);
  Values pin(ValueRange values);
  Value pack(ValueRange values);
  Values unpack(Value packed);

  ConversionPatternRewriter &b;
  Location loc;
  const DeviceDescription &device;
};

template <typename Op>
struct LowerTileOp : OpConversionPattern<Op> {
  LowerTileOp(const TypeConverter &converter, MLIRContext *context,
              const DeviceDescription &device)
      : OpConversionPattern<Op>(converter, context), device(device) {}

  LogicalResult
  matchAndRewrite(Op op, Lowering::Operands<Op> operands,
                  ConversionPatternRewriter &rewriter) const override {
    Values values = Lowering(rewriter, op.getLoc(), device).lower(op, operands);
    if (op->getNumResults() == 1)
      rewriter.replaceOpWithMultiple(op, {values});
    else
      rewriter.replaceOp(op, values);
    return success();
  }

  const DeviceDescription &device;
};
} // namespace

static Instruction getInstruction(Type element, std::optional<Type> format) {
  element = format.value_or(element);
  if (isa<Float8E4M3FNType>(element))
    return {NVVM::MMATypes::e4m3, NVVM::WGMMATypes::e4m3, 32};
  if (isa<Float8E5M2Type>(element))
    return {NVVM::MMATypes::e5m2, NVVM::WGMMATypes::e5m2, 32};
  if (element.isUnsignedInteger())
    return {NVVM::MMATypes::u8, NVVM::WGMMATypes::u8, 32};
  if (element.isInteger())
    return {NVVM::MMATypes::s8, NVVM::WGMMATypes::s8, 32};
  if (element.isF16())
    return {NVVM::MMATypes::f16, NVVM::WGMMATypes::f16, 16};
  if (element.isBF16())
    return {NVVM::MMATypes::bf16, NVVM::WGMMATypes::bf16, 16};
  return {NVVM::MMATypes::tf32, NVVM::WGMMATypes::tf32, 8};
}

static int64_t getElementBytes(Value memref) {
  return getElementTypeOrSelf(memref).getIntOrFloatBitWidth() / 8;
}

void Lowering::when(Value condition, function_ref<void()> body) {
  auto branch = create<scf::IfOp>(condition);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(branch.thenYield());
  body();
}

Value Lowering::getThread() {
  return create<arith::IndexCastOp>(b.getI32Type(),
                                    create<gpu::ThreadIdOp>(gpu::Dimension::x));
}

Value Lowering::isFirstLane() {
  return isBelow(create<arith::AndIOp>(getThread(), i32(kWarpThreads - 1)), 1);
}

Value Lowering::getAddress(Value memref, Type type) {
  return create<arith::IndexCastOp>(
      type, create<memref::ExtractAlignedPointerAsIndexOp>(memref));
}

Value Lowering::toPointer(Value address, NVVMMemorySpace space) {
  return create<LLVM::IntToPtrOp>(
      b.getType<LLVM::LLVMPointerType>(unsigned(space)), address);
}

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

Value Lowering::getFull(ValueRange ring, Value slot) {
  return toPointer(add(ring.front(), scale(slot, sizeof(uint64_t))),
                   NVVMMemorySpace::Shared);
}

Value Lowering::getEmpty(RingType type, ValueRange ring, Value slot) {
  return getFull(ring, add(slot, i32(type.getSlots())));
}

/// Waits for the end of the barrier's phase that has this parity. On a new
/// barrier, parity 1 passes at once.
void Lowering::wait(Value barrier, Value parity) {
  auto poll = [&](OpBuilder &, Location, ValueRange) {
    Type i1 = b.getI1Type();
    Value passed;
    if (device.capability >= 90)
      passed = create<NVVM::MBarrierTryWaitOp>(i1, barrier, parity,
                                               /*ticks=*/nullptr);
    else
      passed = create<NVVM::MBarrierTestWaitOp>(i1, barrier, parity);
    create<scf::ConditionOp>(
        create<arith::XOrIOp>(passed, create<arith::ConstantIntOp>(1, 1)),
        ValueRange());
  };
  create<scf::WhileOp>(
      TypeRange(), ValueRange(), poll,
      [&](OpBuilder &, Location, ValueRange) { create<scf::YieldOp>(); });
}

void Lowering::arrive(Value barrier) {
  create<NVVM::MBarrierArriveOp>(Type(), barrier, /*count=*/nullptr);
}

/// Orders what threads did to shared memory before what the copy engine and
/// started products will do.
void Lowering::fenceAsyncProxy() {
  create<NVVM::FenceProxyOp>(
      NVVM::ProxyKind::async_shared,
      b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

Values Lowering::lower(RingOp op, Operands<RingOp>) {
  return {getAddress(op.getBarriers(), b.getI32Type())};
}

Values Lowering::lower(InitRingsOp op, Operands<InitRingsOp> operands) {
  when(isBelow(getThread(), 1), [&] {
    for (Value map : op.getMaps())
      create<NVVM::PrefetchOp>(/*cacheLevel=*/nullptr,
                               /*evictPriority=*/nullptr, map,
                               /*predicate=*/nullptr, /*tensormap=*/true);
    for (auto [original, ring] :
         llvm::zip(op.getRings(), operands.getRings())) {
      auto type = cast<RingType>(original.getType());
      // A product reads for its whole warp, and a load for its own thread.
      int64_t releases =
          type.getConsumers() /
          (type.getReader() == Reader::Products ? kWarpThreads : 1);
      for (unsigned i = 0; i < type.getNumBarriers(); ++i)
        create<NVVM::MBarrierInitOp>(
            getFull(ring, i32(i)),
            i32(i < type.getSlots() ? type.getProducers() : releases),
            /*predicate=*/nullptr);
    }
    if (device.hasWarpgroups())
      fenceAsyncProxy();
  });
  create<gpu::BarrierOp>();
  return {};
}

Values Lowering::lower(AcquireOp op, Operands<AcquireOp> operands) {
  wait(getEmpty(op.getRing().getType(), operands.getRing(), op.getSlot()),
       create<arith::XOrIOp>(op.getLap(), i32(1)));
  return {};
}

Values Lowering::lower(CommitOp op, Operands<CommitOp> operands) {
  Writer writer = op.getRing().getType().getWriter();
  Value barrier = getFull(operands.getRing(), op.getSlot());
  if (writer == Writer::Boxes) {
    create<NVVM::MBarrierArriveExpectTxOp>(
        Type(), barrier, i32(op.getBytes()), NVVM::MemScopeKind::CTA,
        /*relaxed=*/false, /*predicate=*/nullptr);
    return {};
  }
  if (writer == Writer::Copies)
    create<NVVM::CpAsyncMBarrierArriveOp>(barrier);
  else if (op.getRing().getType().getReader() != Reader::Loads)
    fenceAsyncProxy();
  arrive(barrier);
  return {};
}

Values Lowering::lower(AwaitOp op, Operands<AwaitOp> operands) {
  RingType type = op.getRing().getType();
  wait(getFull(operands.getRing(), op.getSlot()), op.getLap());
  // Copies land after their commit, so their fence must wait until here.
  if (type.getReader() != Reader::Loads && type.getWriter() == Writer::Copies)
    fenceAsyncProxy();
  return {};
}

Values Lowering::lower(ReleaseOp op, Operands<ReleaseOp> operands) {
  RingType type = op.getRing().getType();
  auto release = [&] {
    arrive(getEmpty(type, operands.getRing(), op.getSlot()));
  };
  if (type.getReader() == Reader::Products) {
    when(isFirstLane(), release);
    return {};
  }
  // The copy engine could otherwise overtake loads that are still in flight.
  if (type.getWriter() == Writer::Boxes)
    fenceAsyncProxy();
  release();
  return {};
}

//===----------------------------------------------------------------------===//
// Copies
//===----------------------------------------------------------------------===//

Values Lowering::lower(CopyOp op, Operands<CopyOp>) {
  bool bypassesL1 = op.getLength() * getElementBytes(op.getShared()) == 16;
  create<nvgpu::DeviceAsyncCopyOp>(
      b.getType<nvgpu::DeviceAsyncTokenType>(), op.getShared(), op.getTo(),
      op.getSource(), op.getFrom(), op.getLengthAttr(), op.getRead(),
      bypassesL1 ? b.getUnitAttr() : nullptr);
  return {};
}

Values Lowering::lower(CommitCopiesOp op, Operands<CommitCopiesOp>) {
  create<NVVM::CpAsyncCommitGroupOp>();
  return {};
}

Values Lowering::lower(AwaitCopiesOp op, Operands<AwaitCopiesOp>) {
  create<NVVM::CpAsyncWaitGroupOp>(op.getPending());
  return {};
}

Values Lowering::lower(CopyBoxOp op, Operands<CopyBoxOp> operands) {
  Value to = add(getAddress(op.getShared(), b.getI32Type()),
                 scale(op.getTo(), getElementBytes(op.getShared())));
  Value target = toPointer(to, NVVMMemorySpace::SharedCluster);
  create<NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp>(
      target, op.getMap(), op.getCorner(),
      getFull(operands.getRing(), op.getSlot()), op.getTap(),
      /*multicastMask=*/nullptr, /*l2CacheHint=*/nullptr,
      op.getTap().empty() ? NVVM::TMALoadMode::TILE : NVVM::TMALoadMode::IM2COL,
      /*isCTAOnly=*/false, /*group=*/nullptr, /*predicate=*/nullptr);
  return {};
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

static Type getStructOf(ValueRange values) {
  return LLVM::LLVMStructType::getLiteral(values.front().getContext(),
                                          llvm::to_vector(values.getTypes()));
}

Value Lowering::pack(ValueRange values) {
  Value packed = create<LLVM::PoisonOp>(getStructOf(values));
  for (auto [i, value] : llvm::enumerate(values))
    packed = create<LLVM::InsertValueOp>(packed, value, int64_t(i));
  return packed;
}

Values Lowering::unpack(Value packed) {
  Values values(cast<LLVM::LLVMStructType>(packed.getType()).getBody().size());
  for (auto [i, value] : llvm::enumerate(values))
    value = create<LLVM::ExtractValueOp>(packed, int64_t(i));
  return values;
}

Values Lowering::lower(FragmentOp op, Operands<FragmentOp>) {
  auto type = cast<VectorType>(op.getResultTypes().front());
  Value all = create<nvgpu::LdMatrixOp>(
      type.cloneWith(ArrayRef<int64_t>{4, type.getNumElements()},
                     type.getElementType()),
      op.getShared(), op.getRow(), op.getTransposed(), /*numTiles=*/4);
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t i) -> Value {
    return create<vector::ExtractOp>(all, i);
  });
}

Value Lowering::toRegister(Value vector, bool rounds) {
  Type element = getElementTypeOrSelf(vector);
  if (element.isF16())
    return vector;
  Value bits = create<LLVM::BitcastOp>(b.getI32Type(), vector);
  if (!element.isF32() || !rounds)
    return bits;
  // The instruction drops the low 13 bits. A carry must not turn NaN into zero.
  Value number = create<LLVM::BitcastOp>(element, bits);
  Value isNaN =
      create<arith::CmpFOp>(arith::CmpFPredicate::UNO, number, number);
  Value rounded = add(bits, i32(1 << 12));
  return create<arith::SelectOp>(isNaN, i32(INT32_MAX), rounded);
}

Values Lowering::lower(ProductOp op, Operands<ProductOp> operands) {
  auto convert = [&](ArrayRef<ValueRange> vectors) {
    return llvm::map_to_vector(vectors, [&](ValueRange vector) {
      return toRegister(vector.front(), op.getRounds());
    });
  };
  Type element = getElementTypeOrSelf(op.getLhs()[0]);
  auto [left, _, depth] = getInstruction(element, op.getLhsFormat());
  Values lhs = convert(operands.getLhs()), rhs = convert(operands.getRhs());
  auto sums = llvm::map_to_vector(operands.getSums(),
                                  [](ValueRange sum) { return sum.front(); });
  NVVM::MMATypes right = getInstruction(element, op.getRhsFormat()).warp;
  // The `nvvm` dialect has no dense `mma.sync` of 8-bit floats.
  if (element.isInteger() && !sums.front().getType().isInteger())
    return unpack(create<LLVM::CallIntrinsicOp>(
                      getStructOf(sums),
                      b.getStringAttr(nameFloat8Product(left, right)),
                      llvm::to_vector(llvm::concat<Value>(lhs, rhs, sums)))
                      .getResult(0));
  return unpack(create<NVVM::MmaOp>(
      getStructOf(sums), lhs, rhs, sums, ArrayRef<int64_t>{16, 8, depth},
      /*b1Op=*/std::nullopt,
      element.isInteger() ? std::optional(NVVM::MMAIntOverflow::wrapped)
                          : std::nullopt,
      std::array{left, right},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}));
}

Value Lowering::inlinePtx(Type result, ValueRange operands,
                          StringRef instruction, StringRef constraints) {
  return create<LLVM::InlineAsmOp>(
             result, operands, instruction, constraints,
             /*has_side_effects=*/true, /*is_align_stack=*/false,
             LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
             /*operand_attrs=*/nullptr)
      .getRes();
}

/// Stops LLVM from moving the uses of `values` above this place. It emits no
/// instruction.
Values Lowering::pin(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) {
    return inlinePtx(value.getType(), value, "",
                     value.getType().isF32() ? "=f,0" : "=r,0");
  });
}

Values Lowering::lower(MatrixOp op, Operands<MatrixOp>) {
  return {op.getStart(), op.getLeading()};
}

Values Lowering::lower(ZerosOp op, Operands<ZerosOp>) {
  return Values(
      op.getType().getCount(),
      create<arith::ConstantOp>(b.getZeroAttr(op.getType().getElementType())));
}

Values Lowering::lower(PutSumsOp op, Operands<PutSumsOp>) {
  return op.getValues();
}

/// Builds the matrix descriptor of the PTX manual.
Value Lowering::describe(MatrixType type, ValueRange matrix, Value base) {
  // With the constant last, a step's descriptors share all else.
  Value start = matrix[0], offset = i32(0);
  if (auto sum = start.getDefiningOp<arith::AddIOp>();
      sum && matchPattern(sum.getRhs(), m_Constant()))
    std::tie(start, offset) = std::pair(sum.getLhs(), sum.getRhs());
  Value low = add(add(add(start, base), scale(matrix[1], 1 << 16)), offset);
  uint64_t swizzle = 8 - llvm::Log2_32(type.getRowBytes());
  Value wide = create<arith::ExtUIOp>(b.getI64Type(), low);
  return create<arith::OrIOp>(
      wide, create<arith::ConstantIntOp>(
                int64_t(swizzle << 62 | uint64_t(type.getStride()) << 32), 64));
}

/// The `nvvm` dialect has `wgmma` only with both factors in shared memory.
Value Lowering::multiplyRegisters(Value sums, RegisterProduct product,
                                  ValueRange lhs, Value rhs) {
  Values operands = unpack(sums);
  size_t count = operands.size();
  llvm::append_range(operands, lhs);
  operands.push_back(rhs);
  auto list = [](size_t first, size_t size, const char *format) {
    return llvm::join(
        llvm::map_range(
            llvm::seq(first, first + size),
            [&](size_t i) { return llvm::formatv(false, format, i).str(); }),
        ",");
  };
  bool hasIntegers = operands.front().getType().isInteger();
  bool hasHalves = llvm::is_contained(
      {NVVM::WGMMATypes::f16, NVVM::WGMMATypes::bf16}, product.lhs);
  // Only floats can be negated, and only those of 16 bits transposed.
  StringRef options = hasIntegers            ? ""
                      : !hasHalves           ? ", 1, 1"
                      : product.isTransposed ? ", 1, 1, 1"
                                             : ", 1, 1, 0";
  std::string instruction = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{4} {{{5}}, {{{6}}, "
      "${7}, {8}{9};",
      2 * count, hasHalves ? 16 : 32, hasIntegers ? "s32" : "f32",
      NVVM::stringifyWGMMATypes(product.lhs),
      NVVM::stringifyWGMMATypes(product.rhs), list(0, count, "${0}"),
      list(2 * count, 4, "${0}"), 2 * count + 4, int(product.adds), options);
  Value result = inlinePtx(sums.getType(), operands, instruction,
                           list(0, count, hasIntegers ? "=r" : "=f") + "," +
                               list(0, count, "{0}") + ",r,r,r,r,l");
  product.attachTo(result.getDefiningOp());
  return result;
}

Values Lowering::lower(StartProductOp op, Operands<StartProductOp> operands) {
  Type element = getElementTypeOrSelf(op.getShared());
  auto [_, left, depth] = getInstruction(element, op.getLhsFormat());
  NVVM::WGMMATypes right = getInstruction(element, op.getRhsFormat()).warpgroup;
  auto shape = b.getAttr<NVVM::MMAShapeAttr>(64, int(op.getColumns()), depth);
  // Hoisted out of the loops, descriptors would fill the registers.
  Value address = getAddress(op.getShared(), b.getI32Type());
  Value base = pin(Value(create<arith::ShRUIOp>(address, i32(4)))).front();

  // The first product can overwrite its sums, which saves clearing them.
  Values sums(operands.getSums()), parts;
  bool isFresh = llvm::all_of(sums, [](Value sum) {
    return matchPattern(sum, m_PosZeroFloat()) || matchPattern(sum, m_Zero());
  });
  if (isFresh)
    sums.assign(sums.size(),
                create<LLVM::UndefOp>(op.getType().getElementType()));
  else
    sums = pin(sums);
  for (size_t i = 0; i < sums.size(); i += op.getColumns() / 2)
    parts.push_back(pack(ArrayRef(sums).slice(i, op.getColumns() / 2)));

  // Registers must be written before the fence.
  llvm::SmallDenseMap<Value, Value> registers;
  for (Value lhs : op.getLhs())
    if (isa<VectorType>(lhs.getType()) && !registers.contains(lhs))
      registers[lhs] =
          pin(Value(create<LLVM::BitcastOp>(b.getI32Type(), lhs))).front();

  create<NVVM::WgmmaFenceAlignedOp>();
  for (size_t i = 0; i < op.getRhs().size(); ++i) {
    auto rhs = cast<MatrixType>(op.getRhs()[i].getType());
    Value &part = parts[i % parts.size()];
    bool adds = !isFresh || i >= parts.size();
    if (!registers.empty()) {
      part = multiplyRegisters(
          part, {left, right, rhs.getTransposed(), adds},
          llvm::map_to_vector(op.getLhs().slice(4 * i, 4),
                              [&](Value lhs) { return registers[lhs]; }),
          describe(rhs, operands.getRhs()[i], base));
      continue;
    }
    auto lhs = cast<MatrixType>(op.getLhs()[i].getType());
    Value first = describe(lhs, operands.getLhs()[i], base);
    Value second = describe(rhs, operands.getRhs()[i], base);
    part = create<NVVM::WgmmaMmaAsyncOp>(
        part.getType(), part, first, second, shape, left, right,
        op.getType().getIntegers() ? NVVM::WGMMATypes::s32
                                   : NVVM::WGMMATypes::f32,
        adds ? NVVM::WGMMAScaleOut::one : NVVM::WGMMAScaleOut::zero,
        NVVM::WGMMAScaleIn::one, NVVM::WGMMAScaleIn::one,
        lhs.getTransposed() ? NVVM::MMALayout::col : NVVM::MMALayout::row,
        rhs.getTransposed() ? NVVM::MMALayout::row : NVVM::MMALayout::col,
        /*satfinite=*/nullptr);
  }
  create<NVVM::WgmmaGroupSyncAlignedOp>();
  sums.clear();
  for (Value part : parts)
    sums.append(unpack(part));
  return sums;
}

Values Lowering::lower(AwaitProductsOp op, Operands<AwaitProductsOp>) {
  create<NVVM::WgmmaWaitGroupSyncOp>(op.getPending());
  return {};
}

Values Lowering::lower(TakeSumsOp op, Operands<TakeSumsOp> operands) {
  create<NVVM::WgmmaWaitGroupSyncOp>(op.getPending());
  return pin(operands.getSums());
}

static constexpr StringLiteral kRegisterProductAttr = "tile.product";

void RegisterProduct::attachTo(Operation *op) const {
  op->setAttr(kRegisterProductAttr,
              Builder(op).getDenseI32ArrayAttr(
                  {int32_t(lhs), int32_t(rhs), isTransposed, adds}));
}

std::string wf::tile::nameFloat8Product(NVVM::MMATypes lhs,
                                        NVVM::MMATypes rhs) {
  return llvm::formatv("llvm.nvvm.mma.m16n8k32.row.col.f32.{0}.{1}.f32",
                       NVVM::stringifyMMATypes(lhs),
                       NVVM::stringifyMMATypes(rhs));
}

std::optional<RegisterProduct> RegisterProduct::get(Operation *op) {
  auto fields = op->getAttrOfType<DenseI32ArrayAttr>(kRegisterProductAttr);
  if (!fields || fields.size() != 4)
    return std::nullopt;
  return RegisterProduct{NVVM::WGMMATypes(fields[0]),
                         NVVM::WGMMATypes(fields[1]), fields[2] != 0,
                         fields[3] != 0};
}

//===----------------------------------------------------------------------===//
// Who does what
//===----------------------------------------------------------------------===//

/// `setmaxnreg` takes effect only if the roles are branches of one choice.
Values Lowering::lower(RolesOp op, Operands<RolesOp>) {
  // Through the shuffle, ptxas sees that a warp's threads agree, and keeps what
  // follows from it in uniform registers.
  Value thread = getThread();
  Value warp =
      create<gpu::ShuffleOp>(create<arith::DivUIOp>(thread, i32(kWarpThreads)),
                             0, int32_t(kWarpThreads), gpu::ShuffleMode::IDX)
          .getShuffleResult();
  int64_t first = 0, launch = int64_t(op.getLaunchRegisters());
  for (auto [i, role, count] : llvm::enumerate(op.getRoles(), op.getWarps())) {
    scf::IfOp branch;
    if (i + 1 < op.getNumRegions()) {
      branch = create<scf::IfOp>(isBelow(warp, first + count),
                                 /*withElseRegion=*/true);
      b.setInsertionPoint(branch.thenYield());
    }
    if (auto all = op.getRegisters(); all && (*all)[i] != launch)
      create<NVVM::SetMaxRegisterOp>(
          uint32_t((*all)[i]), (*all)[i] > launch
                                   ? NVVM::SetMaxRegisterAction::increase
                                   : NVVM::SetMaxRegisterAction::decrease);
    Value own = create<arith::SubIOp>(warp, i32(first));
    b.inlineBlockBefore(&role.front(), &*b.getInsertionPoint(), own);
    if (branch)
      b.setInsertionPoint(branch.elseYield());
    first += count;
  }
  return {};
}

Values Lowering::lower(ElectOp op, Operands<ElectOp>) {
  if (device.capability < 90)
    return {isFirstLane()};
  return {create<NVVM::ElectSyncOp>(b.getI1Type(), Value())};
}

/// The counter orders nothing else, so it needs none of `memref`'s fences.
Values Lowering::lower(DrawOp op, Operands<DrawOp>) {
  Value start = toPointer(getAddress(op.getCounters(), b.getI64Type()),
                          NVVMMemorySpace::Global);
  Value index = create<arith::IndexCastOp>(b.getI64Type(), op.getIndex());
  Value counter =
      create<LLVM::GEPOp>(start.getType(), b.getI32Type(), start, index);
  return {create<LLVM::AtomicRMWOp>(LLVM::AtomicBinOp::uinc_wrap, counter,
                                    op.getLast(),
                                    LLVM::AtomicOrdering::monotonic, "device")};
}

//===----------------------------------------------------------------------===//
// The conversion
//===----------------------------------------------------------------------===//

static bool needsWarpgroups(Operation *op) {
  auto roles = dyn_cast<RolesOp>(op);
  return (roles && roles.getRegisters()) ||
         isa<CopyBoxOp, StartProductOp, AwaitProductsOp, TakeSumsOp>(op);
}

template <typename... Ops>
static void addPatterns(RewritePatternSet &patterns, TypeConverter &converter,
                        const DeviceDescription &device) {
  patterns.add<LowerTileOp<Ops>...>(converter, patterns.getContext(), device);
}

LogicalResult wf::tile::lowerTiles(Operation *root,
                                   const DeviceDescription &device) {
  bool hasTiles = false;
  WalkResult result = root->walk([&](Operation *op) -> WalkResult {
    hasTiles |= isa_and_present<TileDialect>(op->getDialect());
    if (needsWarpgroups(op) && !device.hasWarpgroups())
      return op->emitOpError("is for sm_90a, not for ") << device.name;
    return WalkResult::advance();
  });
  if (result.wasInterrupted() || !hasTiles)
    return failure(result.wasInterrupted());

  Builder builder(root);
  TypeConverter converter;
  converter.addConversion([&](Type type, SmallVectorImpl<Type> &types) {
    TypeSwitch<Type>(type)
        .Case([&](RingType) { types.append(1, builder.getI32Type()); })
        .Case([&](MatrixType) { types.append(2, builder.getI32Type()); })
        .Case([&](SumsType sums) {
          types.append(sums.getCount(), sums.getElementType());
        })
        .Default([&](Type) { types.push_back(type); });
    return success();
  });
  ConversionTarget target(*root->getContext());
  target.addIllegalDialect<TileDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  RewritePatternSet patterns(root->getContext());
  scf::populateSCFStructuralTypeConversionsAndLegality(converter, patterns,
                                                       target);
  addPatterns<
#define GET_OP_LIST
#include "warpfold/Tile/TileOps.cpp.inc"
      >(patterns, converter, device);
  // Replacements take effect at once, so patterns may read an op's own
  // operands.
  ConversionConfig config;
  config.allowPatternRollback = false;
  return applyPartialConversion(root, target, std::move(patterns), config);
}
