//===- Replay.h - Running calls as CUDA graphs ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CUDA_REPLAY_H
#define WARPFOLD_RUNTIME_CUDA_REPLAY_H

#include "runtime/Cuda/Launcher.h"

#include <deque>

namespace warpfold::runtime::cuda {

/// Whether a graph of `before` can be updated to `after`, which has the same
/// steps. A kernel's node takes new arguments, but cuBLAS's nodes are opaque.
bool canUpdate(std::span<const Call> before, std::span<const Call> after);

/// Runs its calls in their lanes. The device's context must be current.
class Graph {
public:
  /// Without `overlaps`, each call starts when the one before it has ended.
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

/// Runs one context's calls, as one graph once they repeat.
///
/// A cuBLAS call whose arguments keep changing is made directly, between graphs
/// of the other calls. Capturing it anew for each run would cost more, and
/// would fail whenever another thread synchronised the device meanwhile.
class Replay {
public:
  explicit Replay(Launcher &launcher) : launcher(launcher) {}

  /// The device's context must be current.
  void run(const CallList &list, CUstream stream);

private:
  /// A graph of the calls from position `begin` on.
  struct Piece {
    size_t begin;
    Graph graph;
  };

  void noteChanges(std::span<const Call> calls);
  bool updatePieces(std::span<const Call> calls);
  void buildPieces(std::span<const Call> calls);
  void reconsider(std::span<const Call> calls);

  Launcher &launcher;
  std::deque<Piece> pieces;
  /// The list's version at the last run, and whether `pieces` hold its calls.
  std::optional<uint64_t> version;
  bool isCurrent = false;

  /// By position: the last run's cuBLAS calls, which of them have changed since
  /// the last `reconsider`, and which `pieces` leave out for that reason.
  std::vector<std::optional<GemmCall>> gemms;
  std::vector<bool> changed, leftOut;
  bool leavesAnyOut = false;

  uint64_t waited = 0, patience = 1;
};

} // namespace warpfold::runtime::cuda

#endif // WARPFOLD_RUNTIME_CUDA_REPLAY_H
