//===- MergeConvolutions.cpp - One convolution in place of two ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/Graph.h"
#include "warpfold/Transforms/Passes.h"
namespace mlir::wf {
#define GEN_PASS_DEF_MERGECONVOLUTIONSPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf
using namespace mlir;
using namespace mlir::wf;
namespace {
struct MergeConvolutionsPass
    : wf::impl::MergeConvolutionsPassBase<MergeConvolutionsPass> {
  void runOnOperation() override {}
};
} // namespace
