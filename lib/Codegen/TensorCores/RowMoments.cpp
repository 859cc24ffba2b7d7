//===- RowMoments.cpp - Moments of rows that lanes share ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorCores/RowMoments.h"

#include "Ops/Scalars.h"
#include "TensorCores/Panel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::wf;

std::array<Value, 2> wf::computeRowMoments(KernelBuilder &kernel,
                                           ArrayRef<Value> elements,
                                           int64_t length, int64_t lanes,
                                           const Condition &takesPart) {
  Type f32 = kernel.getF32Type(), i32 = kernel.getI32Type();
  auto shuffle = [&](Value value, Index lane, gpu::ShuffleMode mode) {
    return gpu::ShuffleOp::create(kernel, value, kernel.emit(lane, i32),
                                  kernel.integer(i32, kWarpThreads), mode)
        .getShuffleResult();
  };
  Value zero = kernel.real(f32, 0);
  auto average = [&](Value from, bool squares) {
    std::array sums = {zero, zero};
    for (auto [i, element] : llvm::enumerate(elements)) {
      Value distance = arith::SubFOp::create(kernel, element, from);
      Value &sum = sums[i % 2];
      sum = squares ? multiplyAdd(kernel, distance, distance, sum)
                    : add(kernel, sum, distance);
    }
    Value sum = kernel.select(takesPart, add(kernel, sums[0], sums[1]), zero);
    for (int64_t distance = 1; distance < lanes; distance *= 2)
      sum = add(kernel, sum, shuffle(sum, distance, gpu::ShuffleMode::XOR));
    return multiply(kernel, sum, kernel.real(f32, 1 / double(length)));
  };
  // Measured from one of them, equal elements have exactly their mean.
  Index lane = mod(kernel.getThreadId(), kWarpThreads);
  Value first = shuffle(elements.front(), floorDiv(lane, lanes) * lanes,
                        gpu::ShuffleMode::IDX);
  Value mean = add(kernel, first, average(first, /*squares=*/false));
  return {mean, average(mean, /*squares=*/true)};
}
