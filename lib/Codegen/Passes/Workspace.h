//===- Workspace.h - Plans where temporaries lie --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_PASSES_WORKSPACE_H
#define WARPFOLD_LIB_CODEGEN_PASSES_WORKSPACE_H

#include "Kernel/Index.h"

namespace mlir::wf {

/// A tensor that is needed from one step to another, both included.
struct Lifetime {
  Index bytes;
  unsigned first, last;
};

struct WorkspacePlan {
  /// For each lifetime.
  SmallVector<Index> offsets;
  Index bytes;
  /// The most that is ever alive at once, when every symbol is at its largest.
  int64_t liveBytes = 0;
};

/// Places the largest tensors first, each in the lowest gap that those alive
/// with it leave. The order that this finds for the largest shapes holds for
/// all.
WorkspacePlan planWorkspace(ArrayRef<Lifetime> lifetimes);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_PASSES_WORKSPACE_H
