//===- Replay.cpp - Deciding when to run calls as graphs ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Cuda/Replay.h"

#include <algorithm>
#include <functional>

using namespace warpfold::runtime;
using namespace warpfold::runtime::cuda;

void Replay::noteChanges(std::span<const Call> calls) {
  gemms.resize(calls.size());
  changed.resize(calls.size());
  for (size_t i = 0; i < calls.size(); ++i) {
    if (const auto *gemm = std::get_if<GemmCall>(&calls[i])) {
      if (gemms[i] && *gemms[i] != *gemm)
        changed[i] = true;
      gemms[i] = *gemm;
    }
  }
}

/// Returns whether every piece could take its new calls.
bool Replay::updatePieces(std::span<const Call> calls) {
  for (auto &[begin, graph] : pieces) {
    std::span<const Call> own = calls.subspan(begin, graph.getCalls().size());
    if (!canUpdate(graph.getCalls(), own))
      return false;
    graph.update(own);
  }
  return !pieces.empty();
}

void Replay::buildPieces(std::span<const Call> calls) {
  for (size_t begin = 0, end = 0; begin < calls.size(); begin = ++end) {
    while (end < calls.size() && !leftOut[end])
      ++end;
    std::span<const Call> own = calls.subspan(begin, end - begin);
    if (std::ranges::count_if(own, std::not_fn(isEmpty)) >= 2)
      pieces.push_back({begin, Graph(launcher, own)});
  }
}

/// Builds new pieces, unless the old ones are the best for the recent runs.
void Replay::reconsider(std::span<const Call> calls) {
  if (!isCurrent || changed != leftOut) {
    isCurrent = false;
    pieces.clear();
    leftOut = changed;
    leavesAnyOut = std::ranges::count(leftOut, true) > 0;
    try {
      buildPieces(calls);
    } catch (const WfError &error) {
      pieces.clear();
      if (error.code != WfErrorOutOfMemory)
        throw;
      // Direct launches need no memory, and serve until the next try.
      patience *= 2;
    }
    isCurrent = !pieces.empty();
    // Building costs many launches, so each time the next waits twice as long.
    if (isCurrent)
      patience *= 2;
  }
  changed.assign(changed.size(), false);
  waited = 0;
}

void Replay::run(const CallList &list, CUstream stream) {
  std::span<const Call> calls = list.getCalls();
  if (version != list.getVersion()) {
    version.reset();
    noteChanges(calls);
    isCurrent = updatePieces(calls);
    version = list.getVersion();
  }
  if ((!isCurrent || leavesAnyOut) && waited++ >= patience)
    reconsider(calls);

  size_t next = 0;
  auto launchUpTo = [&](size_t end) {
    launcher.enqueue(calls.subspan(next, end - next), stream);
    next = end;
  };
  if (isCurrent) {
    for (const auto &[begin, graph] : pieces) {
      launchUpTo(begin);
      graph.launch(stream);
      next += graph.getCalls().size();
    }
  }
  launchUpTo(calls.size());
}
