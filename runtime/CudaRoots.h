//===- CudaRoots.h - Where CUDA's files are looked for --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CUDAROOTS_H
#define WARPFOLD_RUNTIME_CUDAROOTS_H

#include <cstdlib>
#include <dlfcn.h>
#include <filesystem>
#include <vector>

namespace warpfold {

/// Returns the folders that may hold `bin/ptxas`, `nvvm/libdevice` and cuBLAS,
/// in the order to try them. Hidden, so that each binary locates itself.
[[gnu::visibility("hidden")]] inline std::vector<std::filesystem::path>
getCudaRoots() {
  std::vector<std::filesystem::path> roots;
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const char *root = std::getenv(variable); root && *root)
      roots.emplace_back(root);

  // From site-packages/warpfold/{bin,lib}/<this binary> to NVIDIA's wheels.
  Dl_info self;
  if (dladdr(reinterpret_cast<void *>(&getCudaRoots), &self)) {
    std::filesystem::path binary = self.dli_fname;
    roots.push_back(
        (binary.parent_path() / "../../nvidia/cu13").lexically_normal());
  }

  roots.emplace_back("/usr/local/cuda");
  return roots;
}

} // namespace warpfold

#endif // WARPFOLD_RUNTIME_CUDAROOTS_H
