//===- Target.h - From kernels to code and modules ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TARGET_TARGET_H
#define WARPFOLD_TARGET_TARGET_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/CommandLine.h"

#include <optional>
#include <string>

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace mlir::wf {

enum class Target { Host, Sm80, Sm90a };

/// The names of the targets, for a pass option.
inline llvm::cl::ValuesClass getTargetNames() {
  return llvm::cl::values(
      clEnumValN(Target::Host, "host", "The CPU, with every access checked"),
      clEnumValN(Target::Sm80, "sm_80", "Ampere and later GPUs"),
      clEnumValN(Target::Sm90a, "sm_90a", "Hopper GPUs"));
}

// Each of these takes the result of `buildTargetPipeline` for the same target,
// and reports a failure as a diagnostic.

/// Returns the kernels as optimised LLVM IR.
FailureOr<std::string> translateToLLVMIR(ModuleOp module, Target target);

/// Returns the kernels as PTX.
FailureOr<std::string> translateToPTX(ModuleOp module, Target target);

/// Returns the bytes of a .wfm file, which keeps `source` if that is small.
FailureOr<std::string> serializeModule(ModuleOp module, Target target,
                                       StringRef source = {});

} // namespace mlir::wf

#endif // WARPFOLD_TARGET_TARGET_H
