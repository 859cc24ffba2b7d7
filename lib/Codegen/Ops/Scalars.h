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

/// These take integers or floats. A product and a sum of floats may fuse.
Value add(IndexBuilder &builder, Value lhs, Value rhs);
Value multiply(IndexBuilder &builder, Value lhs, Value rhs);

/// Emits a copy of an op from the body of a `wf.map`, defining what it leaves
/// undefined.
SmallVector<Value, 2> emitTotal(IndexBuilder &builder, Operation *op,
                                ValueRange operands);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_OPS_SCALARS_H
