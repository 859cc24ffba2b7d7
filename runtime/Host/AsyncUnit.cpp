//===- AsyncUnit.cpp - Work that goes on beside the threads ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Host/AsyncUnit.h"

#include "runtime/Error.h"
#include "runtime/Host/TensorCores.h"

#include <algorithm>
#include <cstring>

using namespace warpfold;
using namespace warpfold::runtime;
using host::AsyncOp;

std::byte *AsyncUnit::access(int64_t offset, int64_t size) {
  if (offset < 0 || offset + size > std::ssize(shared))
    fail(WfErrorExecution, "out-of-bounds access at offset ", offset,
         " of shared memory (", shared.size(), " bytes)");
  return &shared[offset];
}

void AsyncUnit::start(const Piece &piece, std::vector<Piece> &pending) {
  std::memset(access(piece.offset, piece.size), 0xFF, piece.size);
  if (readers[piece.offset / kPieceBytes] != 0)
    fail(WfErrorExecution, "a copy overwrites offset ", piece.offset,
         " of shared memory, which a product that was not awaited reads");
  pending.push_back(piece);
}

void AsyncUnit::land(std::vector<Piece> &pieces) {
  for (const Piece &piece : pieces)
    std::memcpy(&shared[piece.offset], piece.bytes.data(), piece.size);
  pieces.clear();
}

/// A phase whose arrivals and bytes have all come ends only here, when its
/// barrier is next used.
AsyncUnit::Barrier &AsyncUnit::getBarrier(int64_t offset) {
  auto entry = barriers.find(offset);
  if (entry == barriers.end())
    fail(WfErrorExecution, "offset ", offset,
         " of shared memory is no barrier");
  Barrier &barrier = entry->second;
  if (barrier.missing == 0 && barrier.missingBytes == 0) {
    land(barrier.pieces);
    barrier.missing = barrier.count;
    ++barrier.phase;
  }
  return barrier;
}

/// Passes on all closed `groups` but the latest that may stay `pending`.
template <typename Group>
static void retire(std::vector<Group> &groups, int64_t pending, auto finish) {
  auto end = groups.end() - std::min(pending + 1, std::ssize(groups));
  std::for_each(groups.begin(), end, finish);
  groups.erase(groups.begin(), end);
}

bool AsyncUnit::execute(size_t thread, AsyncOp op, const int64_t *operands) {
  auto &[copies, products] = queues[thread];
  switch (op) {
  case AsyncOp::Copy: {
    Piece piece = {operands[0], operands[2]};
    std::copy_n(reinterpret_cast<const std::byte *>(operands[1]), operands[3],
                piece.bytes.data());
    start(piece, copies.back());
    break;
  }
  case AsyncOp::CommitCopies:
    copies.emplace_back();
    break;
  case AsyncOp::AwaitCopies:
    retire(copies, operands[0], [&](auto &group) { land(group); });
    break;
  case AsyncOp::CopyBox: {
    auto map = std::ranges::find(call.tensorMaps, size_t(operands[2]),
                                 &TensorMapCall::position);
    if (map == call.tensorMaps.end())
      fail(WfErrorExecution, "argument ", operands[2], " is no tensor map");
    Barrier &barrier = getBarrier(operands[1]);
    for (const Piece &piece : readBox(*map, operands[0], operands + 3)) {
      start(piece, barrier.pieces);
      barrier.missingBytes -= piece.size;
    }
    break;
  }
  case AsyncOp::InitBarrier:
    access(operands[0], sizeof(uint64_t));
    barriers[operands[0]] = {operands[1], operands[1]};
    break;
  case AsyncOp::Arrive: {
    Barrier &barrier = getBarrier(operands[0]);
    barrier.missingBytes += operands[1];
    --barrier.missing;
    break;
  }
  case AsyncOp::TrackCopies:
    for (std::vector<Piece> &group : copies) {
      std::ranges::copy(group,
                        std::back_inserter(getBarrier(operands[0]).pieces));
      group.clear();
    }
    break;
  case AsyncOp::AwaitBarrier:
    return getBarrier(operands[0]).phase % 2 != operands[1];
  case AsyncOp::CommitProducts:
    products.emplace_back();
    break;
  case AsyncOp::AwaitProducts:
    retire(products, operands[0], [&](auto &group) {
      for (int64_t piece : group)
        --readers[piece];
    });
    break;
  case AsyncOp::Multiply:
    break;
  }
  return true;
}

void AsyncUnit::multiply(size_t thread,
                         std::span<host::AsyncCall *const> lanes) {
  constexpr int64_t kRows = 16, kMaxColumns = 256, kMaxDepth = 32;
  const int64_t *operands = lanes.front()->operands;
  auto type = static_cast<host::MatrixOp>(operands[5]);
  auto bytes = int64_t(getFactorBytes(type));
  int64_t columns = operands[4], depth = 32 / bytes;

  // Follows the PTX manual's descriptor to one element.
  auto read = [&](const int64_t *factor, int64_t across, int64_t along) {
    auto field = [&](int bit) { return (factor[0] >> bit & 0x3FFF) << 4; };
    int64_t rowBytes = 256 >> (factor[0] >> 62 & 3);
    if (factor[1])
      std::swap(across, along);
    int64_t inRow = along * bytes;
    int64_t offset =
        swizzle(field(0) + across / 8 * field(32) + across % 8 * rowBytes +
                    inRow / rowBytes * field(16) + inRow % rowBytes,
                rowBytes);
    uint32_t bits = 0;
    std::memcpy(&bits, access(offset, bytes), bytes);
    if (offset % kPieceBytes == 0) {
      ++readers[offset / kPieceBytes];
      queues[thread].products.back().push_back(offset / kPieceBytes);
    }
    return widen(type, bits, /*isLeft=*/factor == operands);
  };

  float b[kMaxDepth][kMaxColumns];
  for (int64_t k = 0; k < depth; ++k)
    for (int64_t column = 0; column < columns; ++column)
      b[k][column] = read(operands + 2, column, k);
  auto first = int64_t(thread / host::kWarpSize % 4) * kRows;
  for (int64_t row = 0; row < kRows; ++row) {
    double sums[kMaxColumns] = {};
    for (int64_t k = 0; k < depth; ++k) {
      int64_t byte = k * bytes;
      const int64_t *registers =
          lanes[row % 8 * 4 + byte % 16 / 4]->operands + 6;
      float a = operands[1] == host::kInRegisters
                    ? widen(type,
                            uint32_t(registers[byte / 16 * 2 + row / 8]) >>
                                byte % 4 * 8,
                            /*isLeft=*/true)
                    : read(operands, first + row, k);
      for (int64_t column = 0; column < columns; ++column)
        sums[column] += double(a) * b[k][column];
    }
    for (int64_t column = 0; column < columns; ++column) {
      float &sum = lanes[row % 8 * 4 + column % 8 / 2]
                       ->sums[column / 8 * 4 + row / 8 * 2 + column % 2];
      accumulate(type, sum, sums[column]);
    }
  }
}
