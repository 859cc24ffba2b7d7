//===- TensorMap.cpp - Hopper's copy engine on the CPU --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/ElementTypes.h"
#include "runtime/Error.h"
#include "runtime/Host/AsyncUnit.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace warpfold;
using namespace warpfold::runtime;

static void roundToTf32(Piece &piece) {
  auto words = std::bit_cast<std::array<uint32_t, 4>>(piece.bytes);
  for (uint32_t &bits : words)
    bits = (bits & 0x7FFFFFFF) > 0x7F800000
               ? 0x7FFFE000
               : (bits + 0xFFF + (bits >> 13 & 1)) & ~0x1FFFU;
  piece.bytes = std::bit_cast<decltype(piece.bytes)>(words);
}

std::vector<Piece> runtime::readBox(const TensorMapCall &call, int64_t offset,
                                    const int64_t *coordinates) {
  const format::TensorMapT &map = *call.map;
  size_t rank = map.extents.size(), spatial = map.lower.size();
  auto elementBytes = int64_t(getInfo(map.type).getBytes());
  int64_t rowBytes = map.box[0] * elementBytes, rows = 1;
  for (uint32_t extent : std::span(map.box).subspan(1))
    rows *= extent;
  bool isSwizzled = std::has_single_bit(uint64_t(rowBytes));
  uint64_t alignment = reinterpret_cast<uintptr_t>(call.data) | rowBytes |
                       coordinates[0] * elementBytes;
  for (uint64_t stride : call.byteStrides)
    alignment |= stride;
  if (alignment % kPieceBytes != 0 || offset % 128 != 0 ||
      (isSwizzled && rowBytes > 128) || std::ranges::max(map.box) > 256)
    fail(WfErrorExecution, "the copy engine cannot bring a box of argument ",
         call.position, " to offset ", offset,
         ": it is misaligned or too long");

  std::vector<Piece> pieces;
  std::vector<int64_t> point(coordinates, coordinates + rank);
  auto rowEnd = int64_t(call.extents[0]) * elementBytes;
  for (int64_t row = 0; row < rows; ++row) {
    bool isInside = true;
    int64_t from = 0;
    for (size_t axis = 1; axis < rank; ++axis) {
      int64_t at =
          point[axis] + (axis <= spatial ? coordinates[rank + axis - 1] : 0);
      isInside &= uint64_t(at) < call.extents[axis];
      from += at * int64_t(call.byteStrides[axis - 1]);
    }
    for (int64_t done = 0; done < rowBytes; done += kPieceBytes) {
      int64_t to = offset + row * rowBytes + done;
      Piece &piece = pieces.emplace_back(
          Piece{isSwizzled ? swizzle(to, rowBytes) : to, kPieceBytes});
      int64_t at = point[0] * elementBytes + done;
      int64_t count = std::min(rowEnd - at, kPieceBytes);
      if (!isInside || at < 0 || count <= 0)
        continue;
      if (from + at + count > call.bytes)
        fail(WfErrorExecution, "out-of-bounds access at offset ", from + at,
             " of argument ", call.position, " (", call.bytes, " bytes)");
      std::memcpy(piece.bytes.data(), call.data + from + at, count);
      if (map.type == format::ElementType::F32 && !map.exact)
        roundToTf32(piece);
    }
    // A box goes round within itself, and columns within their corners.
    for (size_t axis = 1; axis < rank; ++axis) {
      bool isSpatial = axis <= spatial;
      point[axis] += isSpatial ? map.steps[axis - 1] : 1;
      if (isSpatial
              ? point[axis] < int64_t(call.extents[axis]) + map.upper[axis - 1]
              : spatial || point[axis] < coordinates[axis] + map.box[axis])
        break;
      point[axis] = isSpatial ? map.lower[axis - 1] : coordinates[axis];
    }
  }
  return pieces;
}
