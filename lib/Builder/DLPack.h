//===- DLPack.h - DLPack tensors for the interpreter ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_BUILDER_DLPACK_H
#define WARPFOLD_LIB_BUILDER_DLPACK_H

#include "warpfold/Reference/Interpreter.h"

#include <dlpack/dlpack.h>

namespace mlir::wf {

/// Copies input number `index`, or says at `loc` why it cannot.
FailureOr<HostTensor> importTensor(Location loc, size_t index,
                                   const DLTensor &tensor);

DLDataType getDLPackType(Type elementType);

/// Returns null for a type that Warpfold lacks.
Type findElementType(MLIRContext *context, DLDataType dtype);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_BUILDER_DLPACK_H
