//===- Weights.cpp - Large constants beside a source ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Driver/Driver.h"

#include "warpfold/Dialect/WfOps.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::wf;

Weights wf::detachWeights(Operation *graph) {
  // A module keeps a source of up to this size, which must then be whole.
  constexpr size_t kMaxAttachedBytes = size_t{1} << 20;
  std::map<std::string, AsmResourceBlob *> blobs;
  size_t bytes = 0;
  graph->walk([&](ConstantOp op) {
    if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue()))
      if (auto handle = resource.getRawHandle();
          blobs.emplace(handle.getKey(), handle.getBlob()).second)
        bytes += resource.getData().size();
  });
  Weights weights;
  if (bytes > kMaxAttachedBytes)
    for (auto &[name, blob] : blobs)
      weights[name] = std::exchange(
          *blob, UnmanagedAsmResourceBlob::allocateWithAlign({}, 1));
  return weights;
}

void wf::attachWeights(MLIRContext *context, Weights weights) {
  auto &resources = DenseResourceElementsHandle::getManagerInterface(context);
  for (auto &[name, blob] : weights)
    resources.update(name, std::move(blob));
}
