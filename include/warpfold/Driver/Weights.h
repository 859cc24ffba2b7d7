//===- Weights.h - Large constants beside a source ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DRIVER_WEIGHTS_H
#define WARPFOLD_DRIVER_WEIGHTS_H

#include "mlir/IR/AsmState.h"

#include <map>

namespace mlir::wf {

/// The contents of a source's resources, by name. They go from one context to
/// the next with no copy, and whoever has them may free them.
using Weights = std::map<std::string, AsmResourceBlob>;

/// Leaves the resources of `graph` empty, unless they are small.
Weights detachWeights(Operation *graph);

/// `context` must have the graph that they were detached from, or its source.
void attachWeights(MLIRContext *context, Weights weights);

} // namespace mlir::wf

#endif // WARPFOLD_DRIVER_WEIGHTS_H
