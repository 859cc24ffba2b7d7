//===- Environment.h - Where CUDA is, and what it may do ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_ENVIRONMENT_H
#define WARPFOLD_RUNTIME_ENVIRONMENT_H

#include <cstdlib>
#include <dlfcn.h>
#include <filesystem>
#include <string_view>
#include <vector>

namespace warpfold {

using Folders = std::vector<std::filesystem::path>;

/// Returns where pip puts NVIDIA's wheels, going by this binary's place in
/// site-packages/warpfold/lib. Hidden, so that each binary locates itself.
[[gnu::visibility("hidden")]] inline std::filesystem::path getWheelFolder() {
  Dl_info self;
  if (!dladdr(reinterpret_cast<void *>(&getWheelFolder), &self))
    return {};
  std::filesystem::path binary = self.dli_fname;
  return (binary.parent_path() / "../../nvidia").lexically_normal();
}

/// Returns `first`, the folders that the environment names, and then `last`.
inline Folders surroundCudaHome(Folders first, const Folders &last) {
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const char *root = std::getenv(variable); root && *root)
      first.emplace_back(root);
  first.insert(first.end(), last.begin(), last.end());
  return first;
}

/// Returns the folders to search for `bin/ptxas` and `nvvm/libdevice`. Those
/// that the package depends on come first, as CUDA_HOME may be of any age.
[[gnu::visibility("hidden")]] inline Folders getToolRoots() {
  return surroundCudaHome({getWheelFolder() / "cu13"}, {"/usr/local/cuda"});
}

/// Returns the folders to search for cuBLAS. Its wheel for CUDA 12 has its own.
[[gnu::visibility("hidden")]] inline Folders getLibraryRoots() {
  std::filesystem::path wheels = getWheelFolder();
  return surroundCudaHome(
      {}, {wheels / "cu13", wheels / "cublas", "/usr/local/cuda"});
}

/// Whether the environment overrides every permission to use TF32.
inline bool isTf32Forbidden() {
  const char *value = std::getenv("NVIDIA_TF32_OVERRIDE");
  return value && std::string_view(value) == "0";
}

} // namespace warpfold

#endif // WARPFOLD_RUNTIME_ENVIRONMENT_H
