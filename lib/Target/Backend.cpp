//===- Backend.cpp - LLVM IR to machine code ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend.h"

#include "llvm-c/Target.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/KnownBits.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/IPO/Internalize.h"

#include <mutex>

using namespace llvm;
using mlir::wf::Backend;

/// Kernels arrive unrolled and `ptxas` optimises again, so this only tidies.
/// NVPTX's code generator adds address-space inference, constant offsets in
/// addresses and strength reduction.
static constexpr StringLiteral kCudaPipeline =
    "nvvm-reflect,always-inline,globaldce,"
    "function(nvvm-intr-range,sroa,early-cse,simplifycfg,"
    "instcombine<no-verify-fixpoint>,loop-mssa(loop-rotate,licm),simplifycfg,"
    "early-cse<memssa>,instcombine<no-verify-fixpoint>,adce)";

/// Enough to dissolve memref descriptors.
static constexpr StringLiteral kHostPipeline = "function(early-cse,adce)";

/// What x86's code generator calls, and libc and libm lack. A double narrows
/// through a float that is rounded to odd, so that it is rounded only once.
/// They are weak because each object of a shared object has a copy.
static constexpr StringLiteral kHostBuiltins = R"(
define internal float @wf_round_to_odd(double %x) {
  %nearest = fptrunc double %x to float
  %back = fpext float %nearest to double
  %x.abs = call double @llvm.fabs(double %x)
  %back.abs = call double @llvm.fabs(double %back)
  %grew = fcmp ogt double %back.abs, %x.abs
  %inexact = fcmp one double %back, %x
  %bits = bitcast float %nearest to i32
  %step = zext i1 %grew to i32
  %truncated = sub i32 %bits, %step
  %sticky = zext i1 %inexact to i32
  %odd = or i32 %truncated, %sticky
  %result = bitcast i32 %odd to float
  ret float %result
}

define weak hidden bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, u0x7FFF
  %sum = add i32 %bits, %bias
  %rounded = lshr i32 %sum, 16
  %nan = fcmp uno float %x, %x
  %wide = select i1 %nan, i32 u0x7FFF, i32 %rounded
  %narrow = trunc i32 %wide to i16
  %result = bitcast i16 %narrow to bfloat
  ret bfloat %result
}

define weak hidden bfloat @__truncdfbf2(double %x) {
  %odd = call float @wf_round_to_odd(double %x)
  %result = fptrunc float %odd to bfloat
  ret bfloat %result
}

define weak hidden half @__truncdfhf2(double %x) {
  %odd = call float @wf_round_to_odd(double %x)
  %result = fptrunc float %odd to half
  ret half %result
}

define weak hidden double @__powidf2(double %x, i32 %n) {
  %y = sitofp i32 %n to double
  %result = call double @llvm.pow(double %x, double %y)
  ret double %result
}

define weak hidden float @__powisf2(float %x, i32 %n) {
  %wide = fpext float %x to double
  %power = call double @__powidf2(double %wide, i32 %n)
  %result = fptrunc double %power to float
  ret float %result
}
)";

static void initializeTargets() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
}

/// Runs `action`, and returns the errors that LLVM would otherwise exit on.
static Error catchErrors(LLVMContext &context, function_ref<void()> action) {
  std::string message;
  context.setDiagnosticHandlerCallBack(
      [](const DiagnosticInfo *info, void *message) {
        raw_string_ostream os(*static_cast<std::string *>(message));
        DiagnosticPrinterRawOStream printer(os);
        if (info->getSeverity() == DS_Error && os.str().empty())
          info->print(printer);
      },
      &message);
  action();
  context.setDiagnosticHandlerCallBack(nullptr);
  return message.empty() ? Error::success() : createStringError(message);
}

static Error link(Module &module, std::unique_ptr<Module> library,
                  Linker::Flags flags) {
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  return catchErrors(module.getContext(), [&] {
    Linker::linkModules(module, std::move(library), flags);
  });
}

static Error linkHostBuiltins(Module &module) {
  SMDiagnostic error;
  return link(module,
              parseAssemblyString(kHostBuiltins, error, module.getContext()),
              Linker::None);
}

static Error linkLibdevice(Module &module) {
  auto call = find_if(module, [](Function &function) {
    return function.isDeclaration() && function.getName().starts_with("__nv_");
  });
  if (call == module.end())
    return Error::success();

  StringRef file = mlir::wf::kLibdevice;
  std::optional<std::string> path = mlir::wf::findCudaFile(file);
  if (!path)
    return createStringError("'" + call->getName() + "' needs CUDA's " + file +
                             "; set CUDA_HOME to a folder that has it");
  SMDiagnostic error;
  std::unique_ptr<Module> libdevice =
      getLazyIRFileModule(*path, error, module.getContext());
  if (!libdevice)
    return createStringError("cannot read " + *path + ": " +
                             error.getMessage());
  if (Error error = link(module, std::move(libdevice), Linker::LinkOnlyNeeded))
    return error;
  internalizeModule(module, [](const GlobalValue &value) {
    return !value.getName().starts_with("__nv_");
  });
  return Error::success();
}

/// When one division feeds another, instcombine leaves the quotient in 64 bits.
/// The ptxas of CUDA 13.0 then takes the low half of its product for the high
/// half, so this asks for the high half by name.
static void narrowHighProducts(Function &function) {
  using namespace PatternMatch;
  for (Instruction &shift : make_early_inc_range(instructions(function))) {
    Value *factor = nullptr;
    uint64_t multiplier = 0, amount = 0;
    if (!shift.getType()->isIntegerTy(64) ||
        !match(&shift, m_LShr(m_Mul(m_Value(factor), m_ConstantInt(multiplier)),
                              m_ConstantInt(amount))) ||
        isa<ZExtInst>(factor) || amount < 32 || !isUInt<32>(multiplier) ||
        computeKnownBits(factor, function.getDataLayout())
                .countMaxActiveBits() > 32)
      continue;
    IRBuilder<> builder(&shift);
    Value *high = builder.CreateIntrinsic(
        Intrinsic::nvvm_mulhi_ui,
        {builder.CreateTrunc(factor, builder.getInt32Ty()),
         builder.getInt32(multiplier)});
    shift.replaceAllUsesWith(builder.CreateZExt(
        builder.CreateLShr(high, amount - 32), shift.getType()));
    shift.eraseFromParent();
  }
}

static Value *callPtx(IRBuilder<> &builder, const Twine &text, Type *result,
                      Value *operand, StringRef constraints) {
  CallInst *call = builder.CreateCall(
      InlineAsm::get(
          FunctionType::get(result, operand->getType(), /*isVarArg=*/false),
          text.str(), constraints, /*hasSideEffects=*/false),
      operand);
  call->setDoesNotAccessMemory();
  return call;
}

/// From either text, ptxas makes one instruction that rounds and saturates.
/// With an unsigned `cvt.pack` it would fold in a ReLU, which an H100 rejects.
static void packBytes(Function &function) {
  using namespace PatternMatch;
  for (Instruction &cast : make_early_inc_range(instructions(function))) {
    Value *x = nullptr;
    auto rounded = m_Intrinsic<Intrinsic::roundeven>(m_Value(x));
    bool isSigned = match(&cast, m_Intrinsic<Intrinsic::fptosi_sat>(rounded));
    if ((!isSigned &&
         !match(&cast, m_Intrinsic<Intrinsic::fptoui_sat>(rounded))) ||
        !cast.getType()->isIntegerTy(8) || !x->getType()->isFloatTy())
      continue;
    IRBuilder<> builder(&cast);
    Value *word = callPtx(
        builder,
        isSigned
            ? "cvt.rni.s32.f32 $0, $1; cvt.pack.sat.s8.s32.b32 $0, $0, $0, 0;"
            : "cvt.rni.u8.f32 $0, $1;",
        builder.getInt32Ty(), x, "=r,r");
    // A conversion of the whole word is four times as fast as one of a byte.
    for (User *user : make_early_inc_range(cast.users()))
      if (!isSigned && isa<UIToFPInst>(user))
        user->setOperand(0, word);
    cast.replaceAllUsesWith(builder.CreateTrunc(word, cast.getType()));
    cast.eraseFromParent();
  }
}

/// Rounding one `bf16` takes a slow instruction, and a pair a quick one. A pair
/// whose low half is zero is also the high half as an `f32`.
static void roundBF16InPairs(Function &function) {
  for (Instruction &cast : make_early_inc_range(instructions(function))) {
    if (!isa<FPTruncInst>(cast) || !cast.getType()->isBFloatTy() ||
        !cast.getOperand(0)->getType()->isFloatTy())
      continue;
    IRBuilder<> builder(&cast);
    Value *pair = callPtx(builder, "cvt.rn.bf16x2.f32 $0, $1, 0f00000000;",
                          builder.getInt32Ty(), cast.getOperand(0), "=r,r");
    for (User *user : cast.users())
      if (isa<FPExtInst>(user) && user->getType()->isFloatTy())
        user->replaceAllUsesWith(builder.CreateBitCast(pair, user->getType()));
    // Code generation makes pairs of the elements of a vector.
    cast.replaceUsesWithIf(
        builder.CreateExtractElement(
            builder.CreateBitCast(pair,
                                  FixedVectorType::get(cast.getType(), 2)),
            1),
        [](Use &use) { return !isa<InsertElementInst>(use.getUser()); });
  }
}

/// ptxas takes a store of the low bits of a register for a conversion, if a
/// float instruction wrote the register. A move makes it plain bits.
static void moveBitsOutOfFloats(Function &function) {
  for (Instruction &cast : make_early_inc_range(instructions(function))) {
    if (!isa<BitCastInst>(cast) || cast.getType()->isFPOrFPVectorTy() ||
        !cast.getOperand(0)->getType()->isFloatingPointTy())
      continue;
    unsigned width = cast.getType()->getPrimitiveSizeInBits();
    StringRef constraints = width == 16   ? "=h,h"
                            : width == 32 ? "=r,r"
                                          : "=l,l";
    IRBuilder<> builder(&cast);
    Type *bits = builder.getIntNTy(width);
    cast.setOperand(0,
                    callPtx(builder, "mov.b" + Twine(width) + " $0, $1;", bits,
                            builder.CreateBitCast(cast.getOperand(0), bits),
                            constraints));
  }
}

Backend::Backend(mlir::wf::Target target, StringRef features)
    : isHost(describe(target).isEmulated) {
  static std::once_flag once;
  std::call_once(once, initializeTargets);

  Triple triple(isHost ? "x86_64-unknown-linux-gnu" : "nvptx64-nvidia-cuda");
  TargetOptions options;
  options.AllowFPOpFusion = FPOpFusion::Strict;
  std::string error;
  machine.reset(
      TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(
              triple, isHost ? "x86-64-v3" : describe(target).processor,
              isHost ? "" : describe(target).ptxVersion + features.str(),
              options, Reloc::PIC_, std::nullopt,
              isHost ? CodeGenOptLevel::None : CodeGenOptLevel::Default));
}

Error Backend::optimize(Module &module) {
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  if (Error error = isHost ? linkHostBuiltins(module) : linkLibdevice(module))
    return error;

  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  PassBuilder builder(machine.get());
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(components);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, components, modules);

  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes,
                                     isHost ? kHostPipeline : kCudaPipeline));
  return catchErrors(module.getContext(), [&] {
    passes.run(module, modules);
    if (isHost)
      return;
    for_each(module, narrowHighProducts);
    for_each(module, packBytes);
    for_each(module, roundBF16InPairs);
    for_each(module, moveBitsOutOfFloats);
  });
}

Expected<std::string> Backend::generateCode(Module &module) {
  SmallString<0> code;
  raw_svector_ostream os(code);
  legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, os, /*DwoOut=*/nullptr,
                               isHost ? CodeGenFileType::ObjectFile
                                      : CodeGenFileType::AssemblyFile);
  if (Error error =
          catchErrors(module.getContext(), [&] { passes.run(module); }))
    return error;
  return std::string(code);
}
