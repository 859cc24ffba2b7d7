//===- Pipeline.cpp - The order of the tensor passes ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

void wf::buildTensorPipeline(OpPassManager &pm, bool fuse) {
  OpPassManager &graph = pm.nest<func::FuncOp>();
  graph.addPass(createFoldQuantizationPass());
  graph.addPass(createExpandQuantizationPass());
  // Products are seen to share an operand only once its copies are one value.
  graph.addPass(createCanonicalizerPass());
  graph.addPass(createCSEPass());
  graph.addPass(createMergeProductsPass());
  graph.addPass(createSplitProductsPass());
  graph.addPass(createCommuteRowMovesPass());
  if (fuse)
    graph.addPass(createFindChainsPass());
  graph.addPass(createExpandNormalizationsPass());
  graph.addPass(createCanonicalizerPass());
  graph.addPass(createRefineShapesPass());
  graph.addPass(createCanonicalizerPass());
  graph.addPass(createUnflattenTransposesPass());
  graph.addPass(createChooseLayoutsPass());
  // Scales reach a filter only while its convolution is one op.
  graph.addPass(createFoldConstantsPass());
  graph.addPass(createFoldUpsamplingPass());
  if (fuse)
    graph.addPass(createMergeConvolutionsPass());
  // Only now does no transpose lie between an MLP and its residual sum.
  if (fuse)
    graph.addPass(createFindChainsPass({/*findsLayers=*/true}));
  graph.addPass(createConvToDepthwisePass());
  graph.addPass(createFlattenPatchesPass());
  graph.addPass(createPrepareContractionsPass());
  graph.addPass(createConvToIm2colPass({/*keepContractions=*/true}));
  // Neighbouring transposes combine only until reshapes come between them.
  graph.addPass(createCanonicalizerPass());
  graph.addPass(createFoldConstantsPass());
  graph.addPass(createExpandRandomPass());
  graph.addPass(createExpandScansPass());
  graph.addPass(createExpandOpsPass());
  graph.addPass(createCanonicalizerPass());
  graph.addPass(createCSEPass());
  // From here on, equal fusions may write different places and must stay apart.
  graph.addPass(createFusePass({fuse}));
  graph.addPass(createCollapseLayoutPass());
}
