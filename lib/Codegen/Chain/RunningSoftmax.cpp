//===- RunningSoftmax.cpp - A softmax that sees its rows in pieces --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chain/RunningSoftmax.h"

#include "Ops/Scalars.h"
#include "TensorCores/Panel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::wf;

/// Combines one row of a thread's fragments, in a few independent chains.
template <typename Op>
static Value combineRow(KernelBuilder &kernel, ArrayRef<Value> elements,
                        size_t row) {
  std::array<Value, 2> chains;
  for (auto [i, element] : llvm::enumerate(elements))
    if (Value &chain = chains[i % 2]; getFragmentRow(i) == row)
      chain = chain ? Op::create(kernel, chain, element) : element;
  return Op::create(kernel, chains[0], chains[1]);
}

template <typename Op>
Value RunningSoftmax::combineThreads(Value value) const {
  for (int32_t distance : {1, 2})
    value = Op::create(kernel, value,
                       gpu::ShuffleOp::create(kernel, value, distance,
                                              int32_t(kWarpThreads),
                                              gpu::ShuffleMode::XOR)
                           .getShuffleResult());
  return value;
}

/// One multiply-add would do, but it needs the product of `from` and the scale.
/// For a large score, the rounding of that alone could overflow the
/// exponential.
Value RunningSoftmax::exponentiate(Value score, Value from) const {
  Value distance = arith::SubFOp::create(kernel, score, from);
  return math::Exp2Op::create(
      kernel,
      multiply(kernel, distance,
               kernel.real(score.getType(), scale * llvm::numbers::log2e)),
      arith::FastMathFlags::afn);
}

Values RunningSoftmax::save() const {
  return {largest[0], largest[1], totals[0], totals[1]};
}

void RunningSoftmax::restore(ArrayRef<Value> state) {
  largest = {state[0], state[1]};
  totals = {state[2], state[3]};
}

void RunningSoftmax::update(MutableArrayRef<Value> scores) {
  Type f32 = kernel.getF32Type();
  std::array<Value, 2> origins;
  for (size_t row : {0, 1}) {
    Value before = largest[row];
    Value most = combineRow<arith::MaximumFOp>(kernel, scores, row);
    if (before)
      most = arith::MaximumFOp::create(kernel, before, most);
    largest[row] = combineThreads<arith::MaximumFOp>(most);
    // A row may be masked so far, and have its first real score later.
    Value isMasked =
        arith::CmpFOp::create(kernel, arith::CmpFPredicate::OEQ, largest[row],
                              kernel.real(f32, -INFINITY));
    origins[row] = arith::SelectOp::create(kernel, isMasked,
                                           kernel.real(f32, 0), largest[row]);
    if (before)
      corrections[row] = exponentiate(before, origins[row]);
  }
  for (auto [i, score] : llvm::enumerate(scores))
    score = matchPattern(score, m_NegInfFloat())
                ? kernel.real(f32, 0)
                : exponentiate(score, origins[getFragmentRow(i)]);
  for (auto [row, total] : llvm::enumerate(totals)) {
    Value own = combineRow<arith::AddFOp>(kernel, scores, row);
    total = total ? multiplyAdd(kernel, total, corrections[row], own) : own;
  }
}

void RunningSoftmax::rescale(MutableArrayRef<Value> sums) const {
  for (auto [i, sum] : llvm::enumerate(sums))
    sum = multiply(kernel, sum, corrections[getFragmentRow(i)]);
}

std::array<Value, 2> RunningSoftmax::getShares(bool zeroMasked) const {
  Type f32 = kernel.getF32Type();
  std::array<Value, 2> shares;
  for (auto [share, own] : llvm::zip_equal(shares, totals)) {
    Value total = combineThreads<arith::AddFOp>(own);
    Value isMasked = arith::CmpFOp::create(kernel, arith::CmpFPredicate::OEQ,
                                           total, kernel.real(f32, 0));
    Value reciprocal =
        arith::DivFOp::create(kernel, kernel.real(f32, 1), total);
    share = arith::SelectOp::create(
        kernel, isMasked, kernel.real(f32, zeroMasked ? 0 : NAN), reciprocal);
  }
  return shares;
}

std::array<Value, 2> RunningSoftmax::getLargestScores() const {
  Value factor = kernel.real(kernel.getF32Type(), scale);
  return {multiply(kernel, largest[0], factor),
          multiply(kernel, largest[1], factor)};
}
