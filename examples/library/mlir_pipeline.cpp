// An MLIR project that builds a module in its own context, runs Warpfold's
// pipeline on it, and writes the compiled module to standard output.

#include <warpfold/Dialect/WfOps.h>
#include <warpfold/Driver/Registration.h>
#include <warpfold/Target/Target.h>

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>

using namespace mlir;

static OwningOpRef<ModuleOp> buildTranspose(MLIRContext &context) {
  OpBuilder builder(&context);
  Location loc = builder.getUnknownLoc();
  auto module = ModuleOp::create(loc);
  builder.setInsertionPointToEnd(module.getBody());
  Type f32 = builder.getF32Type();
  auto function = func::FuncOp::create(
      builder, loc, "main",
      builder.getFunctionType(RankedTensorType::get({2, 3}, f32),
                              RankedTensorType::get({3, 2}, f32)));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  Value y = wf::TransposeOp::create(builder, loc, function.getArgument(0),
                                    ArrayRef<int64_t>{1, 0});
  func::ReturnOp::create(builder, loc, y);
  return module;
}

int main() {
  DialectRegistry registry;
  wf::registerDialects(registry);
  wf::registerPasses();
  MLIRContext context(registry);
  context.loadDialect<func::FuncDialect, wf::WfDialect>();

  OwningOpRef<ModuleOp> module = buildTranspose(context);
  PassManager passes(&context);
  if (failed(parsePassPipeline("wf-compile{target=host}", passes)) ||
      failed(passes.run(*module)))
    return 1;
  FailureOr<std::string> file = wf::serializeModule(*module, wf::Target::Host);
  if (failed(file))
    return 1;
  llvm::outs() << *file;
}
