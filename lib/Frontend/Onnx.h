//===- Onnx.h - The ONNX importer -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_FRONTEND_ONNX_H
#define WARPFOLD_LIB_FRONTEND_ONNX_H

// This folder knows Warpfold only through its public builder.

#include "Frontend/ShapeOptions.h"
#include "warpfold/Builder.h"

#include <functional>

namespace warpfold::onnx {

inline constexpr int64_t kMinOpset = 7;
inline constexpr int64_t kMaxOpset = 29;

struct ImportOptions {
  /// The model's file, or nothing if it has none.
  std::string path;
  /// Is told of each part of the model's bytes that is no longer needed. The
  /// graph refers to them until then.
  std::function<void(std::string_view)> release = [](std::string_view) {};
  ShapeOptions shapes;
  /// Whether `f32` results may be rounded to 16 bits, which hides the error of
  /// an approximation.
  bool willBeNarrowed = false;
  /// Makes an output of each `f32` that a node computes at run time, in place
  /// of the model's own. The last notes then name their nodes.
  bool exposesNodes = false;
};

struct Imported {
  Graph graph = {};
  /// All that prevents the graph from being whole.
  std::vector<Diagnostic> diagnostics = {};
  std::vector<std::string> notes = {};
};

Imported importModel(std::string_view bytes, const ImportOptions &options);

} // namespace warpfold::onnx

#endif // WARPFOLD_LIB_FRONTEND_ONNX_H
