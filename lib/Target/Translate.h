//===- Translate.h - Lowered kernels to images ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TARGET_TRANSLATE_H
#define WARPFOLD_LIB_TARGET_TRANSLATE_H

#include "runtime/Module_generated.h"
#include "warpfold/Target/Target.h"

#include "llvm/ADT/DenseMap.h"

namespace mlir {
class Operation;
namespace gpu {
class GPUModuleOp;
} // namespace gpu
} // namespace mlir

namespace mlir::wf {

/// The name that each lowered kernel has in its image. Any that is not like
/// those of `wf-to-gpu` becomes a number, so that it is safe in PTX and a
/// linker.
using EntryNames = DenseMap<Operation *, std::string>;

EntryNames nameEntries(ModuleOp module);

/// Compiles modules of lowered kernels, in parallel, to the code that a .wfm
/// file carries: an image for each, or on the host one image for all.
FailureOr<std::vector<warpfold::format::ImageT>>
compileImages(ArrayRef<gpu::GPUModuleOp> parts, const EntryNames &names,
              Target target);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TARGET_TRANSLATE_H
