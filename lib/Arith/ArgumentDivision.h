//===- ArgumentDivision.h - Division by a kernel's argument ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_ARITH_ARGUMENTDIVISION_H
#define WARPFOLD_LIB_ARITH_ARGUMENTDIVISION_H

#include "mlir/IR/Operation.h"

namespace mlir::wf {

/// Makes each unsigned division by an argument, in the kernels that `root`
/// holds and launches, a multiplication by further arguments that their
/// launches compute.
void reduceArgumentDivisions(Operation *root);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_ARITH_ARGUMENTDIVISION_H
