//===- Narrowing.h - The shapes that a model allows -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_FRONTEND_NARROWING_H
#define WARPFOLD_LIB_FRONTEND_NARROWING_H

#include "Frontend/ShapeOptions.h"

#include <functional>

namespace warpfold::onnx {

/// Says how many nodes come before the first that these bounds do not suit.
using Progress = std::function<int64_t(const Dimensions &)>;

inline constexpr int64_t kAllNodes = INT64_MAX;

/// Finds the least multiples, and then the least lower bounds, with which the
/// import gets furthest. `reached` is the progress with `given`.
Dimensions narrow(const Dimensions &given, int64_t reached,
                  const Progress &getProgress);

/// Tells a user of each dimension that has lost some values.
std::vector<std::string> describeNarrowing(const Dimensions &given,
                                           const Dimensions &narrowed);

} // namespace warpfold::onnx

#endif // WARPFOLD_LIB_FRONTEND_NARROWING_H
