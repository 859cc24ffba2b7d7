//===- Translate.h - Lowered kernels to images ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TARGET_TRANSLATE_H
#define WARPFOLD_LIB_TARGET_TRANSLATE_H

#include "runtime/Module_generated.h"
#include "warpfold/Target/Target.h"

namespace mlir::gpu {
class GPUModuleOp;
} // namespace mlir::gpu

namespace mlir::wf {

/// Compiles lowered kernels to the code that a module carries.
FailureOr<warpfold::format::ImageT> compileImage(gpu::GPUModuleOp kernels,
                                                 Target target);

/// Returns the name that a kernel has in its image. It is made from the
/// kernel's position, so that no text of the source reaches PTX or a linker.
std::string getEntryName(Operation *kernel);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TARGET_TRANSLATE_H
