//===- Scalars.h - The ops in the body of a map ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_REFERENCE_SCALARS_H
#define WARPFOLD_LIB_REFERENCE_SCALARS_H

#include "mlir/IR/Value.h"
#include "llvm/ADT/APInt.h"

#include <functional>

namespace mlir::wf::reference {

/// Gives the bits of a result from the bits of its op's operands.
using ScalarFunction = std::function<APInt(ArrayRef<APInt>)>;

/// Returns null for an op that has no definition here.
ScalarFunction getScalarFunction(OpResult result);

} // namespace mlir::wf::reference

#endif // WARPFOLD_LIB_REFERENCE_SCALARS_H
