//===- Gemm.cpp - cuBLAS's matrix product on the CPU ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Host/HostCalls.h"

#include <algorithm>
#include <bit>
#include <cmath>

using namespace warpfold;
using namespace warpfold::runtime;

namespace {

/// The compiler's `__bf16` needs conversions that libgcc has only from GCC 13.
class BFloat16 {
public:
  /// Rounds to nearest even.
  explicit BFloat16(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    bits =
        std::isnan(value) ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }

private:
  uint16_t bits;
};

/// One column-major matrix of a batch, after its transposition.
template <typename Element>
class MatrixView {
public:
  MatrixView(const GemmCall::Operand &operand, int64_t index)
      : data(reinterpret_cast<Element *>(operand.data)),
        start(index * operand.batchStride),
        rowStride(operand.transpose ? operand.leadingDimension : 1),
        columnStride(operand.transpose ? 1 : operand.leadingDimension) {}

  Element &operator()(int64_t row, int64_t column) const {
    return data[start + row * rowStride + column * columnStride];
  }

private:
  Element *data;
  int64_t start, rowStride, columnStride;
};

} // namespace

/// Widens all of B, and A a panel of rows at a time, so that the inner loop
/// reads both in order and keeps a piece of C's column in registers.
template <typename Element, typename Sum>
static void multiply(const GemmCall &call, int64_t index) {
  constexpr int64_t kPanelRows = 128 / sizeof(Sum);
  thread_local std::vector<Sum> panel;
  thread_local std::vector<Sum> wideB;
  const int64_t k = call.k;
  panel.resize(k * kPanelRows);
  wideB.resize(k * call.n);

  MatrixView<Element> a(call.a, index), b(call.b, index), c(call.c, index);
  for (int64_t j = 0; j < call.n; ++j)
    for (int64_t p = 0; p < k; ++p)
      wideB[j * k + p] = static_cast<Sum>(b(p, j));

  auto alpha = static_cast<Sum>(call.alpha), beta = static_cast<Sum>(call.beta);
  Sum *columns = panel.data();
  for (int64_t first = 0; first < call.m; first += kPanelRows) {
    int64_t rows = std::min(kPanelRows, call.m - first);
    for (int64_t p = 0; p < k; ++p)
      for (int64_t i = 0; i < kPanelRows; ++i)
        columns[p * kPanelRows + i] =
            i < rows ? static_cast<Sum>(a(first + i, p)) : 0;
    for (int64_t j = 0; j < call.n; ++j) {
      const Sum *weights = wideB.data() + j * k;
      Sum sums[kPanelRows] = {};
      for (int64_t p = 0; p < k; ++p)
#pragma GCC unroll 32
        for (int64_t i = 0; i < kPanelRows; ++i)
          sums[i] += columns[p * kPanelRows + i] * weights[p];
      for (int64_t i = 0; i < rows; ++i) {
        Element &result = c(first + i, j);
        Sum value = alpha * sums[i];
        if (beta != 0)
          value += beta * static_cast<Sum>(result);
        result = static_cast<Element>(value);
      }
    }
  }
}

void runtime::runGemmOnCpu(const GemmCall &call) {
  for (int64_t index = 0; index < call.batch; ++index) {
    if (call.type == format::ElementType::F16)
      multiply<_Float16, float>(call, index);
    else if (call.type == format::ElementType::BF16)
      multiply<BFloat16, float>(call, index);
    else if (call.type == format::ElementType::F32)
      multiply<float, float>(call, index);
    else
      multiply<double, double>(call, index);
  }
}
