//===- RowMoments.h - Moments of rows that lanes share --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_TENSORCORES_ROWMOMENTS_H
#define WARPFOLD_LIB_CODEGEN_TENSORCORES_ROWMOMENTS_H

#include "Kernel/KernelBuilder.h"

namespace mlir::wf {

/// Returns the mean and the variance of a row of `length` floats. It lies in an
/// aligned group of `lanes` lanes, in whose first it begins. This lane has
/// `elements` of it, or none unless it `takesPart`.
std::array<Value, 2> computeRowMoments(KernelBuilder &kernel,
                                       ArrayRef<Value> elements, int64_t length,
                                       int64_t lanes,
                                       const Condition &takesPart = {});

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TENSORCORES_ROWMOMENTS_H
