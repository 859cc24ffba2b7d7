//===- ConvertToLLVM.cpp - Kernels to the LLVM dialect --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Both targets share every pattern that they can, so that they compute the same
// bits.

#include "Kernels.h"
#include "warpfold/Target/Passes.h"
#include "warpfold/Tile/TileOps.h"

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
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::wf {
#define GEN_PASS_DEF_CONVERTTOHOSTPASS
#define GEN_PASS_DEF_CONVERTTONVVMPASS
#define GEN_PASS_DEF_LOWERTILESPASS
#include "warpfold/Target/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using wf::kLibraryBenefit;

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
                             RewritePatternSet &&patterns,
                             const wf::DeviceDescription *gpu) {
  if (failed(dropRoundingModes(module)) ||
      failed(lowerStructuredControlFlow(module)))
    return failure();
  wf::lowerByteConversions(module, gpu);

  converter.addConversion([](nvgpu::DeviceAsyncTokenType token) {
    return IntegerType::get(token.getContext(), 32);
  });

  wf::populateMathPatterns(patterns);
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

  // Atomics only count and compare, and order nothing, so they need no fences.
  module.walk([](LLVM::AtomicRMWOp op) {
    op.setOrdering(LLVM::AtomicOrdering::monotonic);
    op.setSyncscope("device");
  });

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

static LogicalResult lowerPrefetch(memref::PrefetchOp op,
                                   PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Type i64 = b.getI64Type();
  Value start = arith::IndexCastOp::create(
      b, i64,
      memref::ExtractAlignedPointerAsIndexOp::create(b, op.getMemref()));
  auto pointer = b.getType<LLVM::LLVMPointerType>(
      llvm::to_underlying(NVVM::NVVMMemorySpace::Global));
  Value address = LLVM::GEPOp::create(
      b, pointer, op.getMemRefType().getElementType(),
      LLVM::IntToPtrOp::create(b, pointer, start),
      Value(arith::IndexCastOp::create(b, i64, op.getIndices().front())));
  rewriter.replaceOpWithNewOp<NVVM::PrefetchOp>(
      op, b.getAttr<NVVM::PrefetchCacheLevelAttr>(NVVM::PrefetchCacheLevel::L2),
      /*evictPriority=*/nullptr, address, /*predicate=*/nullptr);
  return success();
}

namespace {

struct LowerTiles : wf::impl::LowerTilesPassBase<LowerTiles> {
  void runOnOperation() override {
    if (failed(wf::tile::lowerTiles(getOperation(),
                                    wf::getDevice(getOperation()))))
      signalPassFailure();
  }
};

struct ConvertToNVVM : wf::impl::ConvertToNVVMPassBase<ConvertToNVVM> {
  void runOnOperation() override {
    if (failed(wf::tile::lowerTiles(getOperation(),
                                    wf::getDevice(getOperation()))))
      return signalPassFailure();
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
    wf::populateNVVMMathPatterns(patterns);
    patterns.add(lowerPrefetch, kLibraryBenefit);

    ConversionTarget target(getContext());
    // The ops that LLVM has no intrinsic for become inline PTX.
    populateNVVMToLLVMConversionPatterns(patterns);
    target.addDynamicallyLegalDialect<NVVM::NVVMDialect>([](Operation *op) {
      auto builder = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
      return !builder || builder.hasIntrinsic();
    });
    if (failed(convert(getOperation(), converter, target, std::move(patterns),
                       &wf::getDevice(getOperation()))))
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
    if (failed(convert(getOperation(), converter, target, std::move(patterns),
                       /*gpu=*/nullptr)))
      signalPassFailure();
  }
};

} // namespace

void wf::buildTargetPipeline(OpPassManager &pm, Target target, bool split) {
  pm.addPass(createSetDevicePass({target}));
  if (describe(target).overlapsLaunches())
    pm.addPass(createStartEarlyPass());
  pm.addPass(createMergeKernelsPass());
  if (split)
    pm.addPass(createSplitKernelsPass());
  OpPassManager &kernels = pm.nest<gpu::GPUModuleOp>();
  if (describe(target).isEmulated) {
    kernels.addPass(createEmulateGPUPass());
    kernels.addPass(createConvertToHostPass());
  } else {
    kernels.addPass(createConvertToNVVMPass());
  }
}
