//===- Graph.cpp - A list of calls as one CUDA graph ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Cuda/Graph.h"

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

  const CUgraphNode *previous = nullptr;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (isEmpty(calls[i]))
      continue;
    bool isEarly = overlaps && launcher.startsEarly(calls, i);
    size_t numPrevious = previous && !isEarly ? 1 : 0;
    if (const auto *launch = std::get_if<LaunchCall>(&calls[i])) {
      KernelParams params = launcher.getParams(*launch);
      driver.graphAddKernelNode(&nodes[i], created, previous, numPrevious,
                                &params);
      if (EarlyStartEdge edge; isEarly)
        driver.graphAddDependencies(created, previous, &nodes[i], &edge, 1);
    } else {
      Owned<CUgraph> child = launcher.capture(std::get<GemmCall>(calls[i]));
      driver.graphAddChildGraphNode(&nodes[i], created, previous, numPrevious,
                                    child.get());
    }
    previous = &nodes[i];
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
