//===- StepNotes.cpp - What a profile says of each step -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes/StepNotes.h"

#include "Contraction/Geometry.h"
#include "warpfold/Dialect/Flops.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::wf;

static Location fuseLocations(FusionOp fusion) {
  SmallVector<Location> locations;
  fusion.getBody()->walk([&](Operation *op) {
    if (!op->hasTrait<OpTrait::IsTerminator>() &&
        !op->hasTrait<OpTrait::ConstantLike>())
      locations.push_back(op->getLoc());
  });
  locations.push_back(fusion.getLoc());
  return FusedLoc::get(fusion.getContext(), locations);
}

static AffineExpr countFlops(ConvOpInterface conv) {
  int64_t depth = conv.getFilterType().getNumElements() /
                  std::max<int64_t>(conv.getFilterExtent('o'), 1);
  return multiplyExtents(conv.getContext(), getExtents(conv.getOutputType())) *
         (2 * depth);
}

void wf::annotateSteps(FusionOp fusion, iterator_range<Block::iterator> emitted,
                       size_t numSymbols) {
  Location sources = fuseLocations(fusion);
  ConvOpInterface conv = findContraction(fusion);
  for (Operation &op : emitted) {
    if (!isa<GemmOp, gpu::LaunchFuncOp>(op))
      continue;
    op.setLoc(sources);
    // A launch with no shared memory only adds up the splits.
    if (conv && cast<gpu::LaunchFuncOp>(op).getDynamicSharedMemorySize()) {
      op.setAttr(kFlopsAttr, AffineMapAttr::get(AffineMap::get(
                                 0, numSymbols, countFlops(conv))));
      op.setAttr(kFlopTypeAttr, TypeAttr::get(conv.getElementType()));
    }
  }
}
