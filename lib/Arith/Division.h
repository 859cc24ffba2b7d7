//===- Division.h - Division by a constant or by an argument --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_ARITH_DIVISION_H
#define WARPFOLD_LIB_ARITH_DIVISION_H

#include "mlir/Analysis/DataFlowFramework.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Operation.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace mlir::wf {

enum class QuotientRounding { TowardZero, Down, Up };

/// What a division op computes.
struct DivisionKind {
  bool isSigned;
  QuotientRounding rounding;
  bool isRemainder;
};

/// Inclusive bounds. They are signed numbers of `getExactWidth` bits, so that
/// signed and unsigned values, and sums of a few, compare as integers do.
struct Interval {
  APInt min;
  APInt max;

  bool fitsUnsigned(unsigned width) const {
    return min.isNonNegative() && max.isIntN(width);
  }
  bool fitsSigned(unsigned width) const {
    return min.isSignedIntN(width) && max.isSignedIntN(width);
  }
};

/// Returns the width of the bounds of a value of `width` bits.
inline unsigned getExactWidth(unsigned width) {
  return std::max(width, 64U) + 3;
}

/// Returns the quotient if it is the same for all operands in the intervals.
std::optional<APInt> decideQuotient(const Interval &numerator,
                                    const Interval &divisor,
                                    QuotientRounding rounding);

/// Creates a scalar or splat from the low bits of `value`.
Value createIntegerConstant(ImplicitLocOpBuilder &builder, Type type,
                            const APInt &value);

/// Divides `numerator`, which lies in `range`, with no division op and in the
/// numerator's own type. `divisor` has the width of the bounds.
Value divideByConstant(ImplicitLocOpBuilder &builder, DivisionKind kind,
                       Value numerator, const Interval &range,
                       const APInt &divisor);

/// Makes each unsigned division by an argument, in the kernels that `root`
/// holds and launches, a multiplication by further arguments that their
/// launches compute.
void reduceArgumentDivisions(Operation *root);

/// Runs upstream's integer range analysis on only the ops that the operands of
/// interest depend on, which in a kernel are few.
class OperandRanges {
public:
  /// `scope` holds `ops` and is isolated from above.
  LogicalResult analyze(Operation *scope, ArrayRef<Operation *> ops);

  ConstantIntRanges lookup(Value operand) const;

private:
  DataFlowSolver solver{DataFlowConfig().setInterprocedural(false)};
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_ARITH_DIVISION_H
