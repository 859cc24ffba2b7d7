//===- Autotune.h - Schedules chosen by their measured times --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_AUTOTUNE_AUTOTUNE_H
#define WARPFOLD_LIB_AUTOTUNE_AUTOTUNE_H

#include "warpfold/Driver/Driver.h"

namespace mlir::wf {

struct TuningOptions {
  /// The tuning file.
  std::optional<std::string> path;
  /// Whether to time the fusions that have no record, and add their records.
  bool autotune = false;
  /// The GPU to time on. The default is the calling thread's current one.
  std::optional<int32_t> device;
  /// Autotuning stops once this file descriptor can be read, or is hung up.
  int interrupt = -1;
};

/// Makes a compilation with `options` follow `tuning`. Its progress and remarks
/// go to standard error.
llvm::Error addTuning(CompileOptions &options, const TuningOptions &tuning);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_AUTOTUNE_AUTOTUNE_H
