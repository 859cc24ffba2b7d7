//===- Pipeline.cpp - The order of the code generation passes -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "warpfold/Arith/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

void wf::buildCodegenPipeline(OpPassManager &pm,
                              const ChooseSchedulesPassOptions &options,
                              function_ref<void(OpPassManager &)> regroup) {
  OpPassManager &graph = pm.nest<func::FuncOp>();
  graph.addPass(createDecomposePass());
  graph.addPass(createChooseSchedulesPass(options));
  graph.addPass(createCheckOverflowPass());
  pm.addPass(createConvertToGPUPass());
  pm.addNestedPass<func::FuncOp>(createOverlapStepsPass());
  pm.addNestedPass<func::FuncOp>(createPlanMemoryPass());
  pm.addNestedPass<func::FuncOp>(createCSEPass());
  if (regroup)
    regroup(pm);

  // The emitters have folded their indices, so there is no canonicalizer here.
  OpPassManager &kernels = pm.nest("gpu.module");
  kernels.addPass(createCSEPass());
  kernels.addPass(createReduceDivisionPass());
  kernels.addPass(createCSEPass());
  // What is left divides by arguments, for which it needs to see the launches.
  pm.addPass(createReduceDivisionPass());
}
