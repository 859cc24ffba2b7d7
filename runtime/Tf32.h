//===- Tf32.h - NVIDIA's switch that turns TF32 off -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_TF32_H
#define WARPFOLD_RUNTIME_TF32_H

#include <cstdlib>
#include <string_view>

namespace warpfold {

/// Whether the environment overrides every permission to use TF32.
inline bool isTf32Forbidden() {
  const char *value = std::getenv("NVIDIA_TF32_OVERRIDE");
  return value && std::string_view(value) == "0";
}

} // namespace warpfold

#endif // WARPFOLD_RUNTIME_TF32_H
