//===- Scalars.h - Arithmetic on single elements --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_OPS_SCALARS_H
#define WARPFOLD_LIB_CODEGEN_OPS_SCALARS_H

#include "Kernel/IndexBuilder.h"

namespace mlir::wf {

/// Converts between element types, as `wf.cast` defines it.
Value convert(IndexBuilder &builder, Value value, Type from, Type to);

/// These take integers or floats, and round once. No later compiler may fuse
/// them, since it would do so for some copies of a value and not for others.
Value add(IndexBuilder &builder, Value lhs, Value rhs);
Value multiply(IndexBuilder &builder, Value lhs, Value rhs);
Value multiplyAdd(IndexBuilder &builder, Value lhs, Value rhs, Value addend);

/// Returns the elements of each vector, and each scalar as it is.
SmallVector<Value> unpack(IndexBuilder &builder, ArrayRef<Value> packed);

/// Rounds floats to `element`, two with each instruction.
SmallVector<Value> roundInPairs(IndexBuilder &builder, ArrayRef<Value> values,
                                Type element);

/// Widens a float to the type in which it is summed.
Value widen(IndexBuilder &builder, Value value);

/// Returns the reciprocal of a float that holds a positive integer. It has the
/// same bits whether or not the compiler knows the integer.
Value invertCount(IndexBuilder &builder, Value count);

/// Emits a copy of an op from the body of a `wf.map`, defining what it leaves
/// undefined.
SmallVector<Value, 2> emitTotal(IndexBuilder &builder, Operation *op,
                                ValueRange operands);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_OPS_SCALARS_H
