//===- LoneFusion.h - A fusion as a graph of its own ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_AUTOTUNE_LONEFUSION_H
#define WARPFOLD_LIB_AUTOTUNE_LONEFUSION_H

#include "warpfold/Dialect/WfOps.h"
#include "warpfold/Driver/Driver.h"

#include <vector>

namespace mlir::wf {

/// A copy of a fusion that belongs to no context, so any thread may compile it.
/// Schedules are passed as text.
class LoneFusion {
public:
  explicit LoneFusion(FusionOp fusion);

  /// Returns 16 hexadecimal digits, which are the same for equal fusions in any
  /// graph.
  std::string getFingerprint() const;

  /// Returns up to `count` schedules from the top of the ranking.
  llvm::Expected<std::vector<std::string>> rank(CompileOptions options,
                                                unsigned count) const;

  /// Says why the fusion cannot follow `schedule`, if it cannot.
  llvm::Error check(StringRef schedule, const CompileOptions &options) const;

  /// Returns a .wfm file.
  llvm::Expected<std::string> compile(StringRef schedule,
                                      const CompileOptions &options) const;

  /// Its ops and its result, in a few words.
  std::string summary;
  /// Of the graph's inputs and outputs, with each symbol at its largest.
  SmallVector<SmallVector<int64_t>> shapes;
  double bytes = 0;

private:
  llvm::Error
  withCopy(function_ref<LogicalResult(ModuleOp, FusionOp)> action) const;

  std::string source;
};

/// Returns `wanted`, or else the thread's current GPU, if it can be used.
llvm::Expected<int32_t> chooseGPU(std::optional<int32_t> wanted);

/// Returns the seconds that each of `modules` takes on random floats and zero
/// integers. They are .wfm files with one target and one signature. `shapes`
/// has the shape of each input and then of each output.
llvm::Expected<std::vector<double>>
timeModules(ArrayRef<std::string> modules,
            ArrayRef<SmallVector<int64_t>> shapes, int32_t device);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_AUTOTUNE_LONEFUSION_H
