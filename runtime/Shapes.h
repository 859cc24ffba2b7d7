//===- Shapes.h - A module's sizes for one call ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_SHAPES_H
#define WARPFOLD_RUNTIME_SHAPES_H

#include "runtime/Layout.h"
#include "runtime/Module.h"

namespace warpfold::runtime {

/// The values of a module's expressions for the inputs last bound. Every step
/// has been checked to stay inside its buffers with these values.
class Shapes {
public:
  explicit Shapes(const Module &module);

  /// Checks the inputs' types and shapes, and takes the symbols from them.
  void bindInputs(std::span<const DLTensor> inputs);

  void checkOutputCount(size_t count) const;
  void checkOutputs(std::span<const DLTensor> outputs) const;

  /// Evaluates the expressions for the current symbols, and checks the results.
  void evaluate();

  int64_t operator[](uint32_t expr) const { return values[expr]; }

  /// Returns the layout that the kernels expect of a parameter.
  const Layout &getLayout(size_t position) const { return layouts[position]; }

  /// Returns the size of that layout.
  int64_t getBytes(size_t position) const { return layoutBytes[position]; }

  int64_t getWorkspaceBytes() const {
    return values[module.contents.workspace_bytes];
  }

  /// Changes whenever the values do.
  uint64_t getVersion() const { return version; }

private:
  void bindSymbols(const Parameter &parameter, const DLTensor &input);
  void checkExtents(size_t position, const DLTensor &tensor) const;
  void evaluateLayout(size_t position);
  void checkBuffer(const format::Buffer &buffer, size_t step) const;
  void checkLaunch(const format::LaunchT &launch, size_t step) const;
  void checkGemm(const format::GemmT &gemm, size_t step) const;

  const Module &module;
  std::vector<int64_t> symbols;
  /// The input that gave each symbol its value in this call.
  std::vector<const Parameter *> symbolSources;
  std::vector<int64_t> values;
  std::vector<Layout> layouts;
  std::vector<int64_t> layoutBytes;
  /// Whether `values` belong to `symbols` and passed their checks.
  bool isCurrent = false;
  uint64_t version = 0;
};

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_SHAPES_H
