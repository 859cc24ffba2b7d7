//===- Chain.h - Products that feed products ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_CHAIN_H
#define WARPFOLD_DIALECT_CHAIN_H

#include "warpfold/Dialect/WfOps.h"

#include "mlir/IR/TypeUtilities.h"

namespace mlir::wf {

/// The most that a chain's first products sum, and its second products'
/// columns.
inline constexpr int64_t kMaxChainWidth = 512;
/// A chain's products of bytes have a multiple of this many columns.
inline constexpr int64_t kByteChainUnit = 64;

/// The parts of a fusion in which products feed products. All its products have
/// the same batch and rows. Either all are in `f32`, or all widen bytes to one
/// type.
///
/// The first products multiply [batch, rows, depth] by [batch, span, depth].
/// Their *scores* go through maps and at most one softmax. The second products
/// multiply those by [batch, span, columns], which may be transposed.
///
/// A *head* may compute the left factor of one first product. It has maps, and
/// a convolution before them or the moments of each row among them.
///
/// In attention, the head may instead be the *projection* of some tokens, which
/// gives all three factors through maps and then views.
struct Chain {
  /// Gives nothing unless `fusion` has that form.
  static std::optional<Chain> get(FusionOp fusion);

  /// What a value is computed from, by elementwise ops alone.
  enum class Source : uint8_t {
    /// The head: whole rows, and one number for each row.
    Head,
    Moments,
    Scores,
    Probabilities,
    /// A second product.
    Sums,
    /// The largest of each row, of the softmax's input and of its result.
    LargestScore,
    LargestProbability,
    /// The sum of some scores over the outer part of the batch.
    Total
  };

  /// A result of the fusion is `value`, moved by each of `views` in turn.
  struct Result {
    Value value;
    Source source;
    /// The last op on the way to `value` that is not elementwise.
    Operation *origin;
    SmallVector<Value> views = {};
  };

  /// Returns an operand of a product, before any cast that widens it.
  Value getFactor(Value operand) const;

  bool hasBytes() const { return elementType.isInteger(); }
  Type getSumType() const {
    return getElementTypeOrSelf(firsts.front()->getResult(0));
  }

  /// Returns the queries, the keys and the values of attention.
  std::array<Value, 3> getAttended() const;

  /// Says whether the schedule computes `op` by itself, with no emitter.
  bool isCore(Operation *op) const {
    return isa<MatmulOp>(op) || op == softmax || op == total || op == moments ||
           llvm::is_contained(maxima, op);
  }

  SmallVector<MatmulOp, 2> firsts, seconds;
  /// The first product that has a head, and the head's other parts. Its maps
  /// start from `headInput`, which is any convolution's result as matrices.
  MatmulOp headed;
  ConvOp convolution;
  MomentsOp moments;
  Value headInput;
  /// A product of two matrices, and the last of the maps after it.
  MatmulOp projection;
  Value projected;
  SoftmaxOp softmax;
  SmallVector<ReduceOp, 2> maxima;
  /// It sums the first axis of a reshape of scores to [outer, inner, rows,
  /// span].
  ReduceOp total;
  SmallVector<Result, 3> results;
  /// The values that could be further results.
  DenseSet<Value> storable;
  /// The narrowest type that holds every factor, which is `i8` for any bytes.
  Type elementType;
};

/// A concat that rotates a tensor. Element `i` of the axis is element
/// `(i + shift) mod extent` of the input.
struct Roll {
  /// `op` may be null.
  static std::optional<Roll> get(Operation *op);

  Value input;
  int64_t axis, shift, extent;
};

/// Returns what `tensor` rearranges, if it is a reshape, a transpose or a roll.
Value getRearranged(Value tensor);

/// Returns the tensor that rearrangements and slices make `tensor` of.
Value skipViews(Value tensor);

/// Returns the factor if `op`, which may be null, only multiplies its one input
/// by a finite constant other than zero.
std::optional<double> getScale(Operation *op);

} // namespace mlir::wf

#endif // WARPFOLD_DIALECT_CHAIN_H
