//===- MockCuda.h - A CUDA driver and a cuBLAS that need no GPU -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TEST_RUNTIME_MOCKCUDA_H
#define WARPFOLD_TEST_RUNTIME_MOCKCUDA_H

// The mock keeps device memory on the host, and does all work at once. It runs
// matrix products, the `add` of TestModule.h and the runtime's own kernels,
// and refuses other kernels. Use what is declared here while it is idle.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace warpfold::mock {

/// What every GPU is like. The variable named beside a field presets it.
struct Machine {
  int64_t driverVersion = 13000;          // MOCK_CUDA_VERSION
  int64_t capability = 90;                // MOCK_CUDA_CAPABILITY
  int64_t memoryBytes = int64_t{1} << 32; // MOCK_CUDA_MEMORY
  int64_t initStatus = 0;                 // MOCK_CUDA_INIT_STATUS
  int64_t sharedBytes = 227 * 1024;
  int multiprocessors = 132;
};

/// Fails one call. Those that only release or restore something never fail.
struct Fault {
  /// How many calls succeed first; negative for all.
  int64_t countdown = -1;
  /// The driver's. cuBLAS gives the nearest of its own.
  int status = 0;
  /// Unless it is empty, only this function counts. It is set to the one that
  /// failed.
  std::string function = {};
};

struct Log {
  int64_t cubinLoads = 0, ptxLoads = 0, graphLaunches = 0;
  /// Kernels that were launched, or put in a graph, to start early.
  int64_t earlyStarts = 0;
  /// Child graphs that were made to wait for two nodes.
  int64_t joins = 0;
  /// A copy from or to the host has not been waited for.
  bool isCopying = false;
  /// The functions that got a dead handle or address, or the wrong context.
  std::vector<std::string> misuses;
};

Machine &getMachine();
Fault &getFault();
Log &getLog();

/// Counts the live allocations and handles of a device, by their kind.
std::map<std::string, int> countLive(int device);

} // namespace warpfold::mock

#endif // WARPFOLD_TEST_RUNTIME_MOCKCUDA_H
