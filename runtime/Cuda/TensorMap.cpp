//===- TensorMap.cpp - Tensor maps for the copy engine --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Cuda/TensorMap.h"

#include "runtime/ElementTypes.h"

#include <algorithm>
#include <bit>

using namespace warpfold;
using namespace warpfold::runtime;
using namespace warpfold::runtime::cuda;

CUtensorMap cuda::encode(const Driver &driver, const TensorMapCall &call) {
  // The values of cuda.h's enums. Types are in the order of the format's.
  constexpr int kTypes[] = {/*FLOAT16=*/6, /*BFLOAT16=*/9, /*TFLOAT32=*/11};
  constexpr int kNoInterleave = 0, kPromoteTo128Bytes = 2, kFillWithZeros = 0;

  const format::TensorMapT &map = *call.map;
  uint32_t rank = map.extents.size();
  CUtensorMap encoded = {};
  if (std::ranges::count(std::span(call.extents).first(rank), 0))
    return encoded;

  int type = kTypes[static_cast<size_t>(map.type)];
  // Swizzles of 32, 64 and 128 bytes are numbered from 1.
  uint64_t rowBytes = map.box.front() * getInfo(map.type).getBytes();
  auto swizzle =
      std::has_single_bit(rowBytes) ? int(std::bit_width(rowBytes / 32)) : 0;
  std::array<uint32_t, kMaxTensorMapRank> steps;
  steps.fill(1);
  std::ranges::copy(map.steps, steps.begin() + 1);
  if (map.lower.empty())
    driver.tensorMapEncodeTiled(&encoded, type, rank, call.data,
                                call.extents.data(), call.byteStrides.data(),
                                map.box.data(), steps.data(), kNoInterleave,
                                swizzle, kPromoteTo128Bytes, kFillWithZeros);
  else
    driver.tensorMapEncodeIm2col(&encoded, type, rank, call.data,
                                 call.extents.data(), call.byteStrides.data(),
                                 map.lower.data(), map.upper.data(), map.box[0],
                                 map.box[1], steps.data(), kNoInterleave,
                                 swizzle, kPromoteTo128Bytes, kFillWithZeros);
  return encoded;
}
