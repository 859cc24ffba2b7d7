//===- Interpreter.h - The definition of each op --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_REFERENCE_INTERPRETER_H
#define WARPFOLD_REFERENCE_INTERPRETER_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/BuiltinTypes.h"

#include <vector>

namespace mlir::func {
class FuncOp;
} // namespace mlir::func

namespace mlir::wf {

/// The most elements that the interpreter gives one tensor.
inline constexpr int64_t kMaxInterpretedElements = int64_t{1} << 28;

/// A tensor in CPU memory.
struct HostTensor {
  /// Has a static shape.
  RankedTensorType type;
  /// Row-major, with a byte for each `i1`.
  std::vector<char> bytes;
};

/// Runs a verified graph, whose symbols take their values from the inputs.
/// Sums of floats are kept in `f64`. A failure comes with a diagnostic.
FailureOr<std::vector<HostTensor>> evaluate(func::FuncOp graph,
                                            std::vector<HostTensor> inputs);

/// Runs one verified op with static shapes, whose operands are `wf.constant`s.
FailureOr<SmallVector<ElementsAttr>> evaluateOnConstants(Operation *op);

} // namespace mlir::wf

#endif // WARPFOLD_REFERENCE_INTERPRETER_H
