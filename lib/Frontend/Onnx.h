//===- Onnx.h - The ONNX importer -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_FRONTEND_ONNX_H
#define WARPFOLD_LIB_FRONTEND_ONNX_H

// This folder knows Warpfold only through its public builder.

#include "warpfold/Builder.h"

#include <map>

namespace warpfold::onnx {

inline constexpr int64_t kMinOpset = 7;
inline constexpr int64_t kMaxOpset = 29;

struct ImportOptions {
  /// The model's file, or nothing if it has none.
  std::string path;
  /// By the names of inputs.
  std::map<std::string, Shape, std::less<>> shapes;
  /// What to convert `f32` to.
  ElementType precision = ElementType::F32;
};

/// Builds the model in `graph`, or says all that prevents it.
std::vector<Diagnostic> importModel(std::string_view bytes,
                                    const ImportOptions &options, Graph &graph);

} // namespace warpfold::onnx

#endif // WARPFOLD_LIB_FRONTEND_ONNX_H
