//===- LoneFusion.cpp - A fusion as a graph of its own --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LoneFusion.h"

#include "warpfold/Dialect/Graph.h"
#include "warpfold/Target/Passes.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::wf;

/// Gives `graph` these symbols under plain names, and an empty argument that
/// sets each.
static void declareSymbols(func::FuncOp graph, ArrayRef<SymbolAttr> symbols) {
  Builder builder(graph);
  SmallVector<Attribute> declared;
  for (auto [position, symbol] : llvm::enumerate(symbols)) {
    declared.push_back(SymbolAttr::get(
        builder.getContext(), builder.getStringAttr("s" + Twine(position)),
        symbol.getMin(), symbol.getMax(), symbol.getMultipleOf()));
    Type type = getTensorType(
        {getDimension(symbols, position), builder.getAffineConstantExpr(0)},
        builder.getI8Type());
    (void)graph.insertArgument(graph.getNumArguments(), type, {},
                               graph.getLoc());
  }
  graph->setAttr(kSymbolsAttr, builder.getArrayAttr(declared));
}

static OwningOpRef<func::FuncOp> isolate(FusionOp fusion) {
  OpBuilder builder(fusion.getContext());
  Location loc = fusion.getLoc();
  auto graph =
      func::FuncOp::create(loc, "main",
                           builder.getFunctionType(fusion.getOperandTypes(),
                                                   fusion.getResultTypes()));
  builder.setInsertionPointToEnd(graph.addEntryBlock());
  auto copy = cast<FusionOp>(builder.clone(*fusion));
  copy->setOperands(graph.getArguments());
  copy.removeScheduleAttr();
  copy.removeNotesAttr();
  func::ReturnOp::create(builder, loc, copy.getResults());

  auto outer = fusion->getParentOfType<func::FuncOp>();
  for (auto [position, input] : llvm::enumerate(fusion.getInputs()))
    if (auto argument = dyn_cast<BlockArgument>(skipReshapes(input)))
      for (StringRef name : {kAlignmentAttr, kStridesAttr})
        if (Attribute value = outer.getArgAttr(argument.getArgNumber(), name))
          graph.setArgAttr(position, name, value);

  if (!isStatic(fusion))
    declareSymbols(graph, getSymbols(fusion));
  return graph;
}

static std::string summarise(FusionOp fusion) {
  SetVector<StringRef> names;
  for (Operation &op : fusion.getBody()->without_terminator())
    if (!isa<ConstantOp, ReshapeOp>(op))
      names.insert(op.getName().stripDialect());
  Type result = fusion.getResultTypes().front();
  SmallVector<int64_t> shape = getTypicalShape(result, getSymbols(fusion));
  return llvm::formatv("{0} {1}[{2}]", llvm::join(names, "+"),
                       getElementTypeOrSelf(result),
                       llvm::make_range(shape.begin(), shape.end()));
}

LoneFusion::LoneFusion(FusionOp fusion) : summary(summarise(fusion)) {
  OwningOpRef<func::FuncOp> graph = isolate(fusion);
  for (Type type : llvm::concat<const Type>(graph->getArgumentTypes(),
                                            graph->getResultTypes())) {
    shapes.push_back(getTypicalShape(type, getSymbols(fusion)));
    bytes += double(llvm::product_of(shapes.back()) *
                    getElementBytes(getElementTypeOrSelf(type)));
  }
  llvm::raw_string_ostream os(source);
  graph->print(os, OpPrintingFlags().assumeVerified().useLocalScope());
}

std::string LoneFusion::getFingerprint() const {
  return llvm::utohexstr(llvm::xxh3_64bits(source), /*LowerCase=*/true,
                         /*Width=*/16);
}

static FusionOp getFusion(ModuleOp module) {
  func::FuncOp graph = *module.getOps<func::FuncOp>().begin();
  return *graph.getOps<FusionOp>().begin();
}

llvm::Error LoneFusion::withCopy(
    function_ref<LogicalResult(ModuleOp, FusionOp)> action) const {
  // The caller knows the place, so only the reason is kept.
  std::string reason;
  llvm::Error error = withGraph({source, summary}, [&](func::FuncOp graph) {
    ScopedDiagnosticHandler handler(graph.getContext(),
                                    [&](Diagnostic &diagnostic) {
                                      if (reason.empty())
                                        reason = diagnostic.str();
                                    });
    auto module = graph->getParentOfType<ModuleOp>();
    return action(module, getFusion(module));
  });
  if (!error || reason.empty())
    return error;
  llvm::consumeError(std::move(error));
  return llvm::createStringError(Twine(reason));
}

static LogicalResult schedule(ModuleOp module, const CompileOptions &options) {
  PassManager pm(module->getName());
  buildSchedulingPipeline(pm, options);
  return pm.run(module);
}

static LogicalResult setSchedule(FusionOp fusion, StringRef text) {
  Attribute parsed = parseAttribute(text, fusion.getContext());
  if (!parsed)
    return failure();
  fusion.setScheduleAttr(parsed);
  return verify(fusion);
}

llvm::Expected<std::vector<std::string>>
LoneFusion::rank(CompileOptions options, unsigned count) const {
  std::vector<std::string> schedules;
  auto run = [&](ModuleOp module, FusionOp) -> LogicalResult {
    for (unsigned place = 0; place < count; ++place) {
      options.candidate = place;
      OwningOpRef<ModuleOp> copy = module.clone();
      if (failed(schedule(*copy, options)))
        return failure();
      std::string text =
          llvm::formatv("{0}", getFusion(*copy).getScheduleAttr());
      // A short ranking wraps around.
      if (place != 0 && text == schedules.front())
        break;
      schedules.push_back(text);
    }
    return success();
  };
  if (llvm::Error error = withCopy(run))
    return error;
  return schedules;
}

llvm::Error LoneFusion::check(StringRef text,
                              const CompileOptions &options) const {
  return withCopy([&](ModuleOp module, FusionOp fusion) {
    return success(succeeded(setSchedule(fusion, text)) &&
                   succeeded(schedule(module, options)));
  });
}

llvm::Expected<std::string>
LoneFusion::compile(StringRef text, const CompileOptions &options) const {
  FailureOr<std::string> output;
  auto run = [&](ModuleOp module, FusionOp fusion) -> LogicalResult {
    PassManager pm(module->getName());
    pm.enableVerifier(false);
    pm.addPass(createSetDevicePass({options.target}));
    buildKernelPipeline(pm, options);
    buildPipeline(pm, Stage::GPU, options);
    if (failed(setSchedule(fusion, text)) || failed(pm.run(module)))
      return failure();
    output = serializeModule(module, options.target);
    return output;
  };
  if (llvm::Error error = withCopy(run))
    return error;
  return std::move(*output);
}
