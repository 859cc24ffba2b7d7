//===- Precision.h - How large a tensor is, and how exact it must be ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_PRECISION_H
#define WARPFOLD_LIB_TRANSFORMS_PRECISION_H

#include "mlir/IR/Block.h"
#include "mlir/IR/Operation.h"

namespace mlir::wf {

/// An estimate that a value is about `scale * a^order`, where `a` is the size
/// of the network's activations. The default describes such an activation.
struct Magnitude {
  /// The order of what may be past the range of 16 bits, or infinite on
  /// purpose. It is narrowed only as the operand of a product.
  static constexpr double kSparedOrder = 1.5;
  /// Nothing is narrowed from this order on.
  static constexpr double kSquareOrder = 2;

  double scale = 1;
  double order = 1;
  /// Whether it is known never to be very negative, and never very positive.
  bool hasFloor = false, hasCeiling = false;

  /// Whether 16 bits hold it when the activations are about 1.
  bool hasModerateScale() const;
};

/// Estimates a result, given the estimates for the operands of its op.
/// Emits an error for an op that computes something unknown.
FailureOr<Magnitude>
estimateMagnitude(OpResult result, function_ref<Magnitude(Value)> getOperand);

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

#endif // WARPFOLD_LIB_TRANSFORMS_PRECISION_H
