//===- Registration.h - The dialects and passes in use --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DRIVER_REGISTRATION_H
#define WARPFOLD_DRIVER_REGISTRATION_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::wf {

/// Adds the dialects of every stage, from tensors to LLVM.
void registerDialects(DialectRegistry &registry);

/// Registers Warpfold's passes and pipelines.
void registerPasses();

} // namespace mlir::wf

#endif // WARPFOLD_DRIVER_REGISTRATION_H
