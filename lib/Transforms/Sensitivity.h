//===- Sensitivity.h - How exact a tensor must be -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_SENSITIVITY_H
#define WARPFOLD_LIB_TRANSFORMS_SENSITIVITY_H

#include "mlir/IR/Block.h"

namespace mlir::wf {

/// What the users of a value ask of it. Each asks more than the one before.
enum class Sensitivity : uint8_t {
  /// A small relative error stays small.
  None,
  /// A user magnifies the smallest values or differences. The result of a
  /// product or a reduction will do, but it must not be rounded again.
  Range,
  /// A user reads the low digits, so even a product must keep them.
  Digits,
};

/// Values that are left out have no sensitivity.
DenseMap<Value, Sensitivity> findSensitivities(Block &graph);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TRANSFORMS_SENSITIVITY_H
