//===- ConvertToLLVM.cpp - Kernels to the LLVM dialect --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Both targets share every pattern that they can, so that they compute the same
// bits.

#include "Kernels.h"
#include "warpfold/Target/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/GPUCommon/GPUCommonPass.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/FloatingPointMode.h"

namespace mlir::wf {
#define GEN_PASS_DEF_CONVERTTOHOSTPASS
#define GEN_PASS_DEF_CONVERTTONVVMPASS
#include "warpfold/Target/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;

//===----------------------------------------------------------------------===//
// Math
//===----------------------------------------------------------------------===//

template <typename... Ops>
static bool hasRoot(const RewritePattern &pattern) {
  std::optional<OperationName> root = pattern.getRootKind();
  return root && ((root->getTypeID() == TypeID::get<Ops>()) || ...);
}

/// Removes the library calls for ops that LLVM computes exactly by itself.
static void eraseNeedlessCalls(RewritePatternSet &patterns) {
  llvm::erase_if(patterns.getNativePatterns(), [](const auto &pattern) {
    return hasRoot<arith::MaxNumFOp, arith::MinNumFOp, math::AbsFOp,
                   math::AbsIOp, math::CeilOp, math::CopySignOp, math::FloorOp,
                   math::FmaOp, math::IsFiniteOp, math::IsInfOp, math::IsNaNOp,
                   math::RoundEvenOp, math::RoundOp, math::RsqrtOp,
                   math::SqrtOp, math::TruncOp>(*pattern);
  });
}

/// Ranks a library call above the intrinsic for the same op.
static constexpr unsigned kLibraryBenefit = 2;

template <typename Op, llvm::FPClassTest classes>
static LogicalResult lowerClassTest(Op op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<LLVM::IsFPClass>(op, op.getType(),
                                               op.getOperand(), classes);
  return success();
}

/// Both libraries take only a 32-bit exponent.
static LogicalResult resizeExponent(math::FPowIOp op,
                                    PatternRewriter &rewriter) {
  Value base = op.getLhs(), exponent = op.getRhs();
  if (!exponent.getType().isInteger() || exponent.getType().isInteger(32))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  if (exponent.getType().getIntOrFloatBitWidth() < 32) {
    exponent = arith::ExtSIOp::create(b, b.getI32Type(), exponent);
    rewriter.modifyOpInPlace(op, [&] { op.getRhsMutable().set(exponent); });
    return success();
  }
  Type f64 = b.getF64Type();
  if (op.getType() != f64)
    base = arith::ExtFOp::create(b, f64, base);
  Value power =
      math::PowFOp::create(b, base, arith::SIToFPOp::create(b, f64, exponent));
  if (op.getType() != f64)
    power = arith::TruncFOp::create(b, op.getType(), power);
  rewriter.replaceOp(op, power);
  return success();
}

/// LLVM takes a rounding mode as a promise about the environment, and would
/// round to nearest regardless.
static LogicalResult dropRoundingModes(gpu::GPUModuleOp module) {
  WalkResult result = module.walk([](arith::TruncFOp op) -> WalkResult {
    auto nearest = arith::RoundingMode::to_nearest_even;
    if (op.getRoundingmode().value_or(nearest) != nearest)
      return op.emitOpError("can only round to the nearest even");
    op.removeRoundingmodeAttr();
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

/// Squares and multiplies. A negative power truncates towards zero, and is zero
/// for a base of zero.
static LogicalResult expandIntegerPower(math::IPowIOp op,
                                        PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Type type = op.getType();
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Value one = arith::ConstantOp::create(b, b.getOneAttr(type));
  auto select = [&](arith::CmpIPredicate predicate, Value lhs, Value rhs,
                    Value ifTrue, Value ifFalse) -> Value {
    return arith::SelectOp::create(
        b, arith::CmpIOp::create(b, predicate, lhs, rhs), ifTrue, ifFalse);
  };

  Value result = one, square = op.getLhs(), bits = op.getRhs();
  for (unsigned i = getElementTypeOrSelf(type).getIntOrFloatBitWidth(); i--;) {
    Value bit = arith::AndIOp::create(b, bits, one);
    Value product = arith::MulIOp::create(b, result, square);
    result = select(arith::CmpIPredicate::eq, bit, one, product, result);
    square = arith::MulIOp::create(b, square, square);
    bits = arith::ShRUIOp::create(b, bits, one);
  }
  Value magnitude = math::AbsIOp::create(b, op.getLhs());
  Value fraction =
      select(arith::CmpIPredicate::eq, magnitude, one, result, zero);
  rewriter.replaceOp(op, select(arith::CmpIPredicate::slt, op.getRhs(), zero,
                                fraction, result));
  return success();
}

//===----------------------------------------------------------------------===//
// Conversion
//===----------------------------------------------------------------------===//

static LogicalResult lowerStructuredControlFlow(gpu::GPUModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  ConversionTarget target(*module.getContext());
  target.addIllegalDialect<scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  return applyPartialConversion(module, target, std::move(patterns));
}

/// Converts `module` with a target's own `patterns` and the shared ones.
static LogicalResult convert(gpu::GPUModuleOp module,
                             LLVMTypeConverter &converter,
                             ConversionTarget &target,
                             RewritePatternSet &&patterns) {
  if (failed(dropRoundingModes(module)) ||
      failed(lowerStructuredControlFlow(module)))
    return failure();

  converter.addConversion([](nvgpu::DeviceAsyncTokenType token) {
    return IntegerType::get(token.getContext(), 32);
  });

  eraseNeedlessCalls(patterns);
  patterns.add(lowerClassTest<math::IsInfOp, llvm::fcInf>);
  patterns.add(lowerClassTest<math::IsNormalOp, llvm::fcNormal>);
  patterns.add(expandIntegerPower);
  patterns.add(resizeExponent, kLibraryBenefit + 1);
  math::populateExpansionPatterns(patterns, {"clampf"});
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);

  target.addLegalDialect<LLVM::LLVMDialect>();
  target.addLegalOp<gpu::GPUModuleOp, UnrealizedConversionCastOp>();
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}

static void markIfStartingEarly(gpu::GPUFuncOp kernel) {
  for (auto op : kernel.getOps<NVVM::GriddepcontrolOp>())
    if (op.getKind() == NVVM::GridDepActionKind::wait)
      kernel->setAttr(wf::kStartsEarlyAttr, UnitAttr::get(kernel.getContext()));
}

namespace {

struct ConvertToNVVM : wf::impl::ConvertToNVVMPassBase<ConvertToNVVM> {
  void runOnOperation() override {
    // Upstream's conversion drops `llvm.byval`, which tensor maps need.
    StringRef byValue = LLVM::LLVMDialect::getByValAttrName();
    SmallVector<std::tuple<StringAttr, unsigned, Attribute>> maps;
    for (auto kernel : getOperation().getOps<gpu::GPUFuncOp>()) {
      wf::markIfSynchronizing(kernel, kernel);
      markIfStartingEarly(kernel);
      for (unsigned i = 0; i < kernel.getNumArguments(); ++i)
        if (Attribute type = kernel.getArgAttr(i, byValue))
          maps.emplace_back(kernel.getNameAttr(), i, type);
    }

    LowerToLLVMOptions options(&getContext());
    options.useBarePtrCallConv = true;
    LLVMTypeConverter converter(&getContext(), options);
    configureGpuToNVVMTypeConverter(converter);

    RewritePatternSet patterns(&getContext());
    populateGpuToNVVMConversionPatterns(converter, patterns, kLibraryBenefit);
    populateNVGPUToNVVMConversionPatterns(converter, patterns);

    ConversionTarget target(getContext());
    // The ops that LLVM has no intrinsic for become inline PTX.
    populateNVVMToLLVMConversionPatterns(patterns);
    target.addDynamicallyLegalDialect<NVVM::NVVMDialect>([](Operation *op) {
      auto builder = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
      return !builder || builder.hasIntrinsic();
    });
    if (failed(convert(getOperation(), converter, target, std::move(patterns))))
      return signalPassFailure();

    SymbolTable kernels(getOperation());
    for (auto [name, position, type] : maps) {
      auto kernel = kernels.lookup<LLVM::LLVMFuncOp>(name);
      kernel.setArgAttr(position, byValue, type);
      kernel.setArgAttr(position, NVVM::NVVMDialect::getGridConstantAttrName(),
                        UnitAttr::get(&getContext()));
    }
  }
};

struct ConvertToHost : wf::impl::ConvertToHostPassBase<ConvertToHost> {
  void runOnOperation() override {
    LLVMTypeConverter converter(&getContext());
    populateGpuMemorySpaceAttributeConversions(
        converter, [](gpu::AddressSpace) { return 0; });

    RewritePatternSet patterns(&getContext());
    populateMathToLibmConversionPatterns(patterns, kLibraryBenefit);

    ConversionTarget target(getContext());
    target.addIllegalOp<LLVM::InlineAsmOp>();
    if (failed(convert(getOperation(), converter, target, std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace

void wf::buildTargetPipeline(OpPassManager &pm, Target target, bool split) {
  if (target == Target::Sm90a)
    pm.addPass(createStartEarlyPass());
  pm.addPass(createMergeKernelsPass());
  if (split)
    pm.addPass(createSplitKernelsPass());
  OpPassManager &kernels = pm.nest<gpu::GPUModuleOp>();
  if (target == Target::Host) {
    kernels.addPass(createEmulateGPUPass());
    kernels.addPass(createConvertToHostPass());
  } else {
    kernels.addPass(createConvertToNVVMPass());
  }
}
