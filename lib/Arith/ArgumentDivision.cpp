//===- ArgumentDivision.cpp - Division by a kernel's argument -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// For words of `w` bits and `l = ceil(log2(d))`, the reciprocal of `d` is
// `2^w + m` over `2^(w + l)`, where `m = floor(2^w * (2^l - d) / d) + 1`. It is
// exact for every numerator, and needs no case for 1 or a power of two.

#include "Division.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::wf;

/// The multiplier, and the shifts before and after the numerator is added.
using ReciprocalValues = std::array<Value, 3>;

static ReciprocalValues computeReciprocal(ImplicitLocOpBuilder &builder,
                                          Value divisor) {
  Type type = divisor.getType(), i64 = builder.getI64Type();
  unsigned width = type.getIntOrFloatBitWidth();
  auto constant = [&](int64_t value, Type of) -> Value {
    return arith::ConstantIntOp::create(builder, of, value);
  };
  auto resize = [&](Value value, Type to) -> Value {
    if (value.getType().getIntOrFloatBitWidth() > to.getIntOrFloatBitWidth())
      return arith::TruncIOp::create(builder, to, value);
    return value.getType() == to ? value
                                 : arith::ExtUIOp::create(builder, to, value);
  };
  Value one = constant(1, i64);
  // A kernel may have a zero divisor that it never reaches.
  Value d = arith::MaxUIOp::create(builder, resize(divisor, i64), one);
  Value zeros = math::CountLeadingZerosOp::create(
      builder, arith::SubIOp::create(builder, d, one));
  Value log = arith::SubIOp::create(builder, constant(64, i64), zeros);
  // In two steps, as a shift by 64 would be poison.
  Value firstShift = arith::MinUIOp::create(builder, log, one);
  Value lastShift = arith::SubIOp::create(builder, log, firstShift);
  Value half = arith::ShLIOp::create(builder, one, lastShift);
  Value excess = arith::SubIOp::create(
      builder, arith::ShLIOp::create(builder, half, firstShift), d);

  Type wide = builder.getIntegerType(2 * width);
  excess = resize(excess, wide);
  Value scaled = arith::ShLIOp::create(builder, excess, constant(width, wide));
  Value fraction = arith::DivUIOp::create(builder, scaled, resize(d, wide));
  Value multiplier = arith::AddIOp::create(builder, resize(fraction, i64), one);
  return {resize(multiplier, type), resize(firstShift, type),
          resize(lastShift, type)};
}

static Value divide(ImplicitLocOpBuilder &builder, Value numerator,
                    const ReciprocalValues &reciprocal) {
  auto [multiplier, firstShift, lastShift] = reciprocal;
  Value high =
      arith::MulUIExtendedOp::create(builder, numerator, multiplier).getHigh();
  Value half = arith::ShRUIOp::create(
      builder, arith::SubIOp::create(builder, numerator, high), firstShift);
  return arith::ShRUIOp::create(
      builder, arith::AddIOp::create(builder, half, high), lastShift);
}

namespace {
/// An argument, or an extension of one.
struct Divisor {
  static std::optional<Divisor> match(Value value, gpu::GPUFuncOp kernel) {
    if (!value.getType().isInteger(32) && !value.getType().isInteger(64))
      return std::nullopt;
    Operation *extension = value.getDefiningOp();
    if (isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(extension))
      value = extension->getOperand(0);
    auto argument = dyn_cast<BlockArgument>(value);
    if (!argument || argument.getOwner() != &kernel.front())
      return std::nullopt;
    return Divisor{argument.getArgNumber(), extension};
  }

  unsigned position;
  Operation *extension;
};
} // namespace

/// Adds the reciprocal to the arguments of `kernel` and of its launches.
static ReciprocalValues passReciprocal(gpu::GPUFuncOp kernel, Divisor divisor,
                                       Type type,
                                       ArrayRef<gpu::LaunchFuncOp> launches) {
  for (gpu::LaunchFuncOp launch : launches) {
    ImplicitLocOpBuilder builder(launch.getLoc(), launch);
    Value value = launch.getKernelOperand(divisor.position);
    if (divisor.extension) {
      Operation *copy = builder.clone(*divisor.extension);
      copy->setOperand(0, value);
      value = copy->getResult(0);
    }
    launch.getKernelOperandsMutable().append(computeReciprocal(builder, value));
  }
  ReciprocalValues reciprocal;
  for (Value &part : reciprocal) {
    unsigned position = kernel.getNumArguments();
    (void)kernel.insertArgument(position, type, {}, kernel.getLoc());
    part = kernel.getArgument(position);
  }
  return reciprocal;
}

static void reduceKernel(gpu::GPUFuncOp kernel,
                         ArrayRef<gpu::LaunchFuncOp> launches) {
  DenseMap<std::tuple<unsigned, Type, unsigned>, ReciprocalValues> reciprocals;
  kernel.walk([&](Operation *op) {
    if (!isa<arith::DivUIOp, arith::RemUIOp>(op))
      return;
    Value lhs = op->getOperand(0), rhs = op->getOperand(1);
    std::optional<Divisor> divisor = Divisor::match(rhs, kernel);
    if (!divisor)
      return;
    auto [entry, isNew] = reciprocals.try_emplace(
        {divisor->position, rhs.getType(),
         isa_and_present<arith::ExtSIOp>(divisor->extension)});
    if (isNew)
      entry->second = passReciprocal(kernel, *divisor, rhs.getType(), launches);
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Value result = divide(builder, lhs, entry->second);
    if (isa<arith::RemUIOp>(op))
      result = arith::SubIOp::create(
          builder, lhs, arith::MulIOp::create(builder, result, rhs));
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  });
}

void wf::reduceArgumentDivisions(Operation *root) {
  SymbolTableCollection symbols;
  llvm::MapVector<gpu::GPUFuncOp, SmallVector<gpu::LaunchFuncOp>> kernels;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op))
      if (auto kernel = symbols.lookupNearestSymbolFrom<gpu::GPUFuncOp>(
              launch, launch.getKernel());
          kernel && root->isAncestor(kernel))
        kernels[kernel].push_back(launch);
    return isa<gpu::GPUFuncOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  for (auto &[kernel, launches] : kernels)
    reduceKernel(kernel, launches);
}
