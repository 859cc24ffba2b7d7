//===- Graph.h - A list of calls as one CUDA graph ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CUDA_GRAPH_H
#define WARPFOLD_RUNTIME_CUDA_GRAPH_H

#include "runtime/Cuda/Launcher.h"

#include <span>
#include <vector>

namespace warpfold::runtime::cuda {

/// Whether a graph of `before` can be updated to `after`, which has the same
/// steps. A kernel's node takes new arguments, but cuBLAS's nodes are opaque.
bool canUpdate(std::span<const Call> before, std::span<const Call> after);

/// Runs its calls one after another. The device's context must be current.
class Graph {
public:
  /// Without `overlaps`, no kernel starts early.
  Graph(Launcher &launcher, std::span<const Call> calls, bool overlaps = true);

  std::span<const Call> getCalls() const { return calls; }

  /// Touches only the nodes that differ. `canUpdate` must hold.
  void update(std::span<const Call> newCalls);

  void launch(CUstream stream) const;

private:
  Launcher &launcher;
  std::vector<Call> calls;
  /// Null for an empty call.
  std::vector<CUgraphNode> nodes;
  /// Kept because updates name its nodes.
  Owned<CUgraph> graph;
  Owned<CUgraphExec> executable;
};

} // namespace warpfold::runtime::cuda

#endif // WARPFOLD_RUNTIME_CUDA_GRAPH_H
