//===- Elements.h - Single elements, held as their bits -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_REFERENCE_ELEMENTS_H
#define WARPFOLD_LIB_REFERENCE_ELEMENTS_H

#include "warpfold/Reference/Interpreter.h"

#include "mlir/IR/Value.h"
#include "llvm/ADT/APInt.h"

namespace mlir::wf::reference {

/// Returns a tensor of zeros.
HostTensor makeTensor(RankedTensorType type);

APInt getElement(const HostTensor &tensor, size_t position);
void setElement(HostTensor &tensor, size_t position, const APInt &bits);

/// Extends by the sign, unless `type` is unsigned or `i1`.
int64_t toInteger(const APInt &bits, Type type);

double toReal(const APInt &bits, Type type);

/// Converts as `wf.cast` does.
APInt fromReal(double value, Type type);

/// Truncates and saturates. NaN becomes 0.
APInt saturate(double value, unsigned width, bool isUnsigned);

/// Gives the bits of a result from the bits of its op's operands.
using ScalarFunction = std::function<APInt(ArrayRef<APInt>)>;

/// Returns null for an op that has no definition here.
ScalarFunction getScalarFunction(OpResult result);

} // namespace mlir::wf::reference

#endif // WARPFOLD_LIB_REFERENCE_ELEMENTS_H
