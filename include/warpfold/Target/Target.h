//===- Target.h - From kernels to code and modules ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TARGET_TARGET_H
#define WARPFOLD_TARGET_TARGET_H

#include "warpfold/Devices.h"

#include "mlir/Support/LLVM.h"
#include "llvm/Support/CommandLine.h"

#include <memory>
#include <string>

namespace llvm {
class MemoryBuffer;
} // namespace llvm

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace mlir::wf {

using warpfold::Target;

/// Gives an option of a pass the names of the targets.
struct TargetNames {
  template <typename Option>
  void apply(Option &option) const {
    for (const warpfold::DeviceDescription &device : warpfold::kDevices)
      option.getParser().addLiteralOption(
          device.name, static_cast<Target>(&device - warpfold::kDevices), "");
    option.getParser().addLiteralOption("sm_90", Target::Sm90a, "");
  }
};

// Each of these takes the result of `buildTargetPipeline` for the same target,
// and reports a failure as a diagnostic.

/// Returns the kernels as optimised LLVM IR.
FailureOr<std::string> translateToLLVMIR(ModuleOp module, Target target);

/// Returns the kernels as PTX.
FailureOr<std::string> translateToPTX(ModuleOp module, Target target);

/// Returns the bytes of a .wfm file, which keeps `source` if that is small.
FailureOr<std::string> serializeModule(ModuleOp module, Target target,
                                       StringRef source = {});

/// The same, but frees each resource of `module` as it moves to the file. The
/// bytes are aligned for `wfModuleLoadLentMemory`.
FailureOr<std::unique_ptr<llvm::MemoryBuffer>>
consumeModule(ModuleOp module, Target target, StringRef source = {});

} // namespace mlir::wf

#endif // WARPFOLD_TARGET_TARGET_H
