//===- Replay.cpp - Running calls as CUDA graphs --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Cuda/Replay.h"

#include <algorithm>

using namespace warpfold::runtime;
using namespace warpfold::runtime::cuda;

bool cuda::canUpdate(std::span<const Call> before,
                     std::span<const Call> after) {
  return std::ranges::equal(before, after, [](const Call &a, const Call &b) {
    return std::holds_alternative<LaunchCall>(a) ? isEmpty(a) == isEmpty(b)
                                                 : a == b;
  });
}

// Kernels are added as nodes rather than captured, because a capture fails if
// any thread of the process synchronises the device meanwhile.
Graph::Graph(Launcher &launcher, std::span<const Call> newCalls, bool overlaps)
    : launcher(launcher), calls(newCalls.begin(), newCalls.end()),
      nodes(calls.size()) {
  const Device &device = launcher.device;
  const Driver &driver = device.driver;
  Device::SetupScope scope(device);
  CUgraph created = nullptr;
  driver.graphCreate(&created, 0);
  graph = device.own(created, driver.graphDestroy);

  for (Turns turns(calls, overlaps); auto next = turns.next();) {
    const Turn &turn = *next;
    CUgraphNode &node = nodes[turn.position];
    bool isEarly = overlaps && launcher.startsEarly(calls, turn);
    std::vector<CUgraphNode> before;
    for (std::optional<size_t> position : {turn.previous, turn.awaited})
      if (position)
        before.push_back(nodes[*position]);
    const Call &call = calls[turn.position];
    if (const auto *launch = std::get_if<LaunchCall>(&call)) {
      KernelParams params = launcher.getParams(*launch);
      driver.graphAddKernelNode(&node, created, before.data(),
                                isEarly ? 0 : before.size(), &params);
      if (EarlyStartEdge edge; isEarly)
        driver.graphAddDependencies(created, before.data(), &node, &edge, 1);
    } else {
      Owned<CUgraph> child = launcher.capture(std::get<GemmCall>(call));
      driver.graphAddChildGraphNode(&node, created, before.data(),
                                    before.size(), child.get());
    }
  }

  CUgraphExec instantiated = nullptr;
  driver.graphInstantiate(&instantiated, created, 0);
  executable = device.own(instantiated, driver.graphExecDestroy);
}

void Graph::update(std::span<const Call> newCalls) {
  for (size_t i = 0; i < calls.size(); ++i) {
    if (!nodes[i] || calls[i] == newCalls[i])
      continue;
    KernelParams params = launcher.getParams(std::get<LaunchCall>(newCalls[i]));
    launcher.device.driver.graphExecSetKernelParams(executable.get(), nodes[i],
                                                    &params);
    calls[i] = newCalls[i];
  }
}

void Graph::launch(CUstream stream) const {
  launcher.device.driver.graphLaunch(executable.get(), stream);
}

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
