//===- Driver.cpp - From source text to a result --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Driver/Driver.h"

#include "Diagnostics.h"
#include "Nesting.h"
#include "Progress.h"
#include "Report.h"
#include "runtime/Environment.h"
#include "warpfold/Codegen/Passes.h"
#include "warpfold/Dialect/Graph.h"
#include "warpfold/Driver/Registration.h"
#include "warpfold/Target/Passes.h"
#include "warpfold/Tosa/Passes.h"
#include "warpfold/Transforms/Passes.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/ThreadPool.h"

using namespace mlir;
using namespace mlir::wf;

static ChooseSchedulesPassOptions
getScheduleOptions(const CompileOptions &given) {
  ChooseSchedulesPassOptions options;
  // Tests reach every schedule through this. It is not a stable interface.
  llvm::to_integer(std::getenv("WARPFOLD_SCHEDULE_CANDIDATE"),
                   options.candidate);
  options.candidate = given.candidate.value_or(options.candidate);
  return options;
}

namespace {
/// Runs a function on each graph, in the thread that runs the pipeline.
struct CallbackPass : PassWrapper<CallbackPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CallbackPass)

  explicit CallbackPass(std::function<LogicalResult(func::FuncOp)> callback)
      : callback(std::move(callback)) {}

  void runOnOperation() override {
    for (func::FuncOp graph : getOperation().getOps<func::FuncOp>())
      if (failed(callback(graph)))
        return signalPassFailure();
  }

  std::function<LogicalResult(func::FuncOp)> callback;
};
} // namespace

/// Allows it everywhere, or nowhere if the environment forbids it.
static LogicalResult settleTf32(func::FuncOp graph) {
  graph.walk([](ContractionOpInterface op) {
    if (op.getElementType().isF32())
      op.setAllowTf32(!warpfold::isTf32Forbidden());
  });
  return success();
}

static void buildGraphPipeline(OpPassManager &pm,
                               const CompileOptions &options) {
  pm.addPass(createSetDevicePass({options.target}));
  if (options.allowTf32 || warpfold::isTf32Forbidden())
    pm.addPass(std::make_unique<CallbackPass>(settleTf32));
  buildTensorPipeline(pm, options.fuse);
  // Tests ask for other candidates than the best, and want every kind of
  // kernel.
  bool always = getScheduleOptions(options).candidate != 0;
  if (!options.fuse)
    return;
  pm.addNestedPass<func::FuncOp>(createChainConvolutionsPass({always}));
  pm.addNestedPass<func::FuncOp>(createExtendProductsPass({always}));
  pm.addNestedPass<func::FuncOp>(createJoinRowSummariesPass());
}

void wf::buildSchedulingPipeline(OpPassManager &pm,
                                 const CompileOptions &options) {
  pm.addPass(createSetDevicePass({options.target}));
  OpPassManager &graph = pm.nest<func::FuncOp>();
  graph.addPass(createDecomposePass());
  graph.addPass(createChooseSchedulesPass(getScheduleOptions(options)));
}

void wf::buildKernelPipeline(OpPassManager &pm, const CompileOptions &options) {
  if (options.reschedule) {
    buildSchedulingPipeline(pm, options);
    pm.addPass(std::make_unique<CallbackPass>(options.reschedule));
  }
  // Each kernel is tidied once, and those of a module beside each other.
  buildCodegenPipeline(pm, getScheduleOptions(options),
                       [&](OpPassManager &emitted) {
                         emitted.addPass(createMergeKernelsPass());
                         if (options.stage == Stage::Module)
                           emitted.addPass(createSplitKernelsPass());
                       });
}

void wf::buildPipeline(OpPassManager &pm, Stage from,
                       const CompileOptions &options) {
  if (from == Stage::Tensor)
    buildGraphPipeline(pm, options);
  if (from == Stage::Tensor && options.stage >= Stage::GPU)
    buildKernelPipeline(pm, options);
  if (options.stage >= Stage::LLVM)
    buildTargetPipeline(pm, options.target,
                        /*split=*/options.stage == Stage::Module);
}

static LogicalResult checkNesting(const llvm::SourceMgr &sources,
                                  MLIRContext &context) {
  const llvm::MemoryBuffer &text =
      *sources.getMemoryBuffer(sources.getMainFileID());
  const char *place = findExcessNesting(text.getBuffer());
  if (!place)
    return success();
  auto [line, column] = sources.getLineAndColumn(SMLoc::getFromPointer(place));
  Location loc =
      FileLineColLoc::get(&context, text.getBufferIdentifier(), line, column);
  return emitError(loc, "the text is past the limit of ")
         << kMaxNesting << " levels of nesting";
}

/// Refuses what it can before any pass has spent time on it.
static LogicalResult checkFunction(func::FuncOp function) {
  constexpr unsigned kMaxOps = 250'000;
  if (!function.getBody().hasOneBlock())
    return function.emitError("expected a body of one block");
  if (function->hasAttr(kSignatureAttr))
    return success();
  if (llvm::hasNItemsOrMore(function.front().without_terminator(), kMaxOps + 1))
    return function.emitError("the graph is past the limit of ")
           << kMaxOps << " ops";
  return verifyGraph(function);
}

static LogicalResult
parseAndRun(llvm::MemoryBufferRef source, MLIRContext &context,
            function_ref<LogicalResult(func::FuncOp)> action) {
  // Parsing copies a source, so larger weights are passed by reference.
  constexpr size_t kMaxSourceBytes = size_t{8} << 30;

  StringRef text = source.getBuffer();
  if (text.size() > kMaxSourceBytes)
    return emitError(UnknownLoc::get(&context),
                     "the source is past the limit of 8 GiB");
  if (text.starts_with("WARPFOLD"))
    return emitError(UnknownLoc::get(&context),
                     "this is a compiled module, not a source");
  if (!isBytecode(source) && text.contains('\0'))
    return emitError(UnknownLoc::get(&context),
                     "this is not MLIR text in UTF-8");
  text.consume_front("\xEF\xBB\xBF");

  // The copy has the terminating zero that the lexer needs.
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(text, source.getBufferIdentifier()),
      SMLoc());
  if (!isBytecode(source) && failed(checkNesting(sources, context)))
    return failure();
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    return failure();

  // The builder verifies each op that this makes.
  PassManager conversion(module->getOperation()->getName());
  conversion.enableVerifier(false);
  conversion.addPass(createTosaToWfPass());
  if (failed(conversion.run(*module)))
    return failure();

  auto functions = llvm::to_vector(module->getOps<func::FuncOp>());
  if (functions.size() != 1)
    return module->emitError("expected one func.func, but found ")
           << functions.size();
  if (failed(checkFunction(functions.front())))
    return failure();
  return action(functions.front());
}

llvm::Error wf::withGraph(llvm::MemoryBufferRef source,
                          function_ref<LogicalResult(func::FuncOp)> action,
                          Weights weights) {
  DialectRegistry registry;
  registerDialects(registry);
  // Its threads start on demand and end with this call, so a caller may fork.
  llvm::DefaultThreadPool threads;
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.setThreadPool(threads);
  context.printOpOnDiagnostic(false);

  // Later errors follow from the first.
  std::optional<SourceError> first;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error && !first)
      first.emplace(diagnostic, source.getBufferIdentifier());
  });
  auto run = [&](func::FuncOp graph) {
    attachWeights(&context, std::move(weights));
    return action(graph);
  };
  if (succeeded(parseAndRun(source, context, run)))
    return llvm::Error::success();
  if (!first)
    return llvm::createStringError("compilation failed");
  return llvm::make_error<SourceError>(std::move(*first));
}

/// Runs the pipeline. Kernels are long, so those that Warpfold writes are
/// verified once as MLIR and once as LLVM IR, and not after every pass.
static LogicalResult lower(ModuleOp module, Stage from,
                           const CompileOptions &options, Progress &progress) {
  if (from == Stage::Tensor) {
    progress.enter(Progress::Fusing);
    PassManager graph(module->getName());
    buildGraphPipeline(graph, options);
    if (failed(graph.run(module)))
      return failure();
  }
  if (from == Stage::Tensor && options.stage >= Stage::GPU) {
    progress.enter(Progress::Emitting);
    PassManager codegen(module->getName());
    codegen.enableVerifier(false);
    buildKernelPipeline(codegen, options);
    if (failed(codegen.run(module)) || failed(verify(module)))
      return failure();
  }
  progress.enter(Progress::Lowering);
  PassManager target(module->getName());
  target.enableVerifier(from == Stage::GPU);
  buildPipeline(target, Stage::GPU, options);
  return target.run(module);
}

static FailureOr<Output> emit(ModuleOp module, Stage stage, Target target,
                              StringRef source) {
  if (stage == Stage::Module) {
    auto file = consumeModule(module, target, source);
    if (failed(file))
      return failure();
    return Output(std::move(*file));
  }
  if (stage == Stage::PTX)
    return translateToPTX(module, target);
  if (stage == Stage::LLVM)
    return translateToLLVMIR(module, target);
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os, OpPrintingFlags().assumeVerified());
  return Output(std::move(text));
}

llvm::Expected<Output> wf::compile(llvm::MemoryBufferRef source,
                                   const CompileOptions &options,
                                   Weights weights) {
  if (options.stage == Stage::PTX && describe(options.target).isEmulated)
    return llvm::createStringError(
        "the host target has no PTX; choose sm_80 or sm_90a");

  bool isWhole =
      weights.empty() && options.narrowing.precision == Precision::F32;
  StringRef wholeSource = isWhole ? source.getBuffer() : "";
  // Tuning prints lines of its own.
  Progress progress(options.showsProgress && !options.reschedule);
  FailureOr<Output> output;
  auto run = [&](func::FuncOp graph) -> LogicalResult {
    Stage from = graph->hasAttr(kSignatureAttr) ? Stage::GPU : Stage::Tensor;
    if (options.stage < from)
      return graph.emitError("the function is already past the wf stage");
    auto module = graph->getParentOfType<ModuleOp>();
    if (failed(narrow(graph, options.narrowing)) ||
        failed(lower(module, from, options, progress)))
      return failure();
    progress.enter(Progress::Assembling);
    output = emit(module, options.stage, options.target, wholeSource);
    return output;
  };
  if (llvm::Error error = withGraph(source, run, std::move(weights)))
    return error;
  return std::move(*output);
}

LogicalResult wf::narrow(func::FuncOp graph, const NarrowingOptions &options) {
  if (options.precision == Precision::F32)
    return success();
  PassManager pm(graph->getName());
  pm.addPass(createFoldQuantizationPass());
  pm.addPass(createFoldConstantsPass({.foldsScales = false}));
  pm.addPass(createNarrowPrecisionPass(
      {options.precision == Precision::BF16, llvm::to_vector(options.kept)}));
  return pm.run(graph);
}

llvm::Expected<std::string> wf::report(llvm::MemoryBufferRef source,
                                       CompileOptions options,
                                       ReportFormat format, Weights weights) {
  options.stage = Stage::GPU;
  std::string text;
  auto run = [&](func::FuncOp graph) -> LogicalResult {
    if (graph->hasAttr(kSignatureAttr))
      return graph.emitError("a report needs a graph on tensors, but the "
                             "function is at the gpu stage");
    if (failed(narrow(graph, options.narrowing)))
      return failure();
    PassManager pm(graph->getParentOp()->getName());
    buildPipeline(pm, Stage::Tensor, options);
    FailureOr<Report> report = gatherReport(graph, pm);
    if (failed(report))
      return failure();
    llvm::raw_string_ostream os(text);
    (format == ReportFormat::Dot ? printDot : printText)(*report, os);
    return success();
  };
  if (llvm::Error error = withGraph(source, run, std::move(weights)))
    return error;
  return text;
}
