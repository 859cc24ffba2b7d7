//===- Backend.h - LLVM IR to machine code --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TARGET_BACKEND_H
#define WARPFOLD_LIB_TARGET_BACKEND_H

#include "warpfold/Target/Target.h"
#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

#include <memory>
#include <string>

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::wf {

/// Takes a module of kernels through LLVM for one target.
class Backend {
public:
  explicit Backend(Target target);

  /// Links in the functions that `module` calls, and optimises it. Only its
  /// kernels may have external linkage.
  llvm::Error optimize(llvm::Module &module);

  /// Returns PTX, or on the host an object file.
  llvm::Expected<std::string> generateCode(llvm::Module &module);

private:
  bool isHost;
  std::unique_ptr<llvm::TargetMachine> machine;
};

/// Returns the cubin for `ptx`, which is empty if there is no `ptxas`.
llvm::Expected<std::string> assemblePTX(StringRef ptx, Target target);

/// Returns a shared object that needs only libc and libm.
llvm::Expected<std::string> linkSharedObject(ArrayRef<std::string> objects);

/// Says which `ptxas` and libdevice a compilation would use.
llvm::Expected<std::string> describeToolchain();

inline constexpr StringLiteral kLibdevice = "nvvm/libdevice/libdevice.10.bc";

/// Looks for `path` in each folder that may hold CUDA.
std::optional<std::string> findCudaFile(StringRef path);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TARGET_BACKEND_H
