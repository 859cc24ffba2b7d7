//===- Graph.h - Functions of wf ops, and their fusions -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_GRAPH_H
#define WARPFOLD_DIALECT_GRAPH_H

#include "warpfold/Dialect/WfOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::wf {

/// The most that the columns of a convolution take at a time.
inline constexpr int64_t kMaxColumnBytes = 128 << 20;

/// Checks that `function` is a graph: `wf` ops on tensors, in one block, with
/// arguments that give every symbol its value.
LogicalResult verifyGraph(func::FuncOp function);

/// Returns bytecode that later releases can read.
FailureOr<std::string> writeSource(ModuleOp module);

/// Says whether `tensor` has no elements, whatever the symbols are.
bool isEmpty(Value tensor);

/// Says whether no tensor of `fusion` has a symbolic extent.
bool isStatic(FusionOp fusion);

/// Returns the `wf.strides` of a function's argument, or null.
DenseI64ArrayAttr getArgumentStrides(Value tensor);

/// Says whether the rows of matrices are contiguous and apart, as cuBLAS needs.
bool hasDenseRows(Value matrices);

/// How the matrices of a tensor lie in memory.
struct MatrixLayout {
  /// Whether the columns are contiguous, and not the rows.
  bool isColumnMajor = false;
  /// Each contiguous run starts on a multiple of this many elements.
  int64_t pitch = 1;
};
/// `matrices` may be an input of a fusion.
MatrixLayout getMatrixLayout(Value matrices);

/// Returns the tensor whose memory `tensor` is, under any reshapes.
Value skipReshapes(Value tensor);

/// Returns the results of `op` that something reads.
SmallVector<Value> getUsedResults(Operation *op);

/// Says whether `op` is a matmul, or a convolution in any of its forms.
bool isProduct(Operation *op);

/// Says whether `op`, which may be null, fuses as one of `Kinds`.
template <FusionKind... Kinds>
bool fusesAs(Operation *op) {
  auto tensorOp = dyn_cast_if_present<TensorOpInterface>(op);
  return tensorOp && ((tensorOp.getFusionKind() == Kinds) || ...);
}
inline constexpr auto isElementwise = fusesAs<FusionKind::Elementwise>;
inline constexpr auto storesAtComputedPlaces = fusesAs<FusionKind::Scatter>;

/// Says whether `use` gives a warp's positions or spans, and not its values.
inline bool givesPlaces(OpOperand &use) {
  return isa<WarpOpInterface>(use.getOwner()) && use.getOperandNumber() != 0;
}

/// Says whether `use` is read at places that data decides.
inline bool isGathered(OpOperand &use) {
  return fusesAs<FusionKind::Gather>(use.getOwner()) &&
         use.getOperandNumber() == 0;
}

/// Says whether a result of a fusion is returned as a `wf.check`.
bool isCheck(Value result);

/// Says whether Warpfold's tensor-core kernels can compute `op`, once
/// `wf-prepare-contractions` has given it their form.
bool suitsTensorCores(ContractionOpInterface op);

/// Says whether `op`, which may be null, is such a contraction in that form.
bool usesTensorCores(Operation *op);

/// Says whether `fusion` has such a contraction, is a chain, or reduces a
/// depthwise convolution. Its schedule then computes any reductions itself.
bool hasOwnTiles(FusionOp fusion);

/// Says whether `op` is a matmul that they do not compute.
bool isPlainMatmul(Operation *op);

/// Says whether `op` is the gradient of a max pool whose windows overlap so
/// much that it is quicker to scatter than to gather.
bool isWideMaxPoolGradient(Operation *op);

/// Says whether a reshape only adds or drops axes of extent 1.
bool keepsAxes(ReshapeOp op);

/// Builds a fusion that computes `results`. `getInput` returns what to pass for
/// a value, or null to have its op copied into the fusion.
FusionOp outlineFusion(OpBuilder &builder, Location loc, ValueRange results,
                       function_ref<Value(Value)> getInput);

/// Gives regions that differ only in their locations the same hash.
llvm::hash_code hashRegion(Region &region);

/// A tensor that lies within another as rows of `length` elements, `pitch`
/// apart.
struct Rows {
  int64_t offset = 0;
  int64_t length = 0;
  int64_t pitch = 0;

  bool hasGaps() const { return length != pitch; }

  /// Says whether each row is whole inner axes of `tensor`, so that every axis
  /// has a stride.
  bool giveStridesTo(Type tensor) const;

  /// Returns where a tensor lies that is `inner` within the one that these rows
  /// hold, if rows can describe that.
  std::optional<Rows> nest(std::optional<Rows> inner) const;
};

/// Returns where an operand lies in the result of its concat, or a result in
/// the operand of its slice, if rows can describe that.
std::optional<Rows> getRows(ConcatOp op, unsigned operand);
std::optional<Rows> getRows(SliceOp op);

} // namespace mlir::wf

#endif // WARPFOLD_DIALECT_GRAPH_H
