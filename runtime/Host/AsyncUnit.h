//===- AsyncUnit.h - Work that goes on beside the threads -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A copy poisons its target at once, and lands only when something waits for
// it. So a kernel that lacks a wait reads poison.

#ifndef WARPFOLD_RUNTIME_HOST_ASYNCUNIT_H
#define WARPFOLD_RUNTIME_HOST_ASYNCUNIT_H

#include "runtime/Calls.h"

#include <map>

namespace warpfold::runtime {

/// The unit of swizzles, and the most that one thread copies.
inline constexpr int64_t kPieceBytes = 16;

/// Bytes on their way to shared memory.
struct Piece {
  int64_t offset, size;
  std::array<std::byte, kPieceBytes> bytes = {};
};

/// The number of each 128-byte line permutes the pieces of rows.
inline int64_t swizzle(int64_t offset, int64_t rowBytes) {
  return offset ^ (offset >> 3 & (rowBytes - kPieceBytes));
}

/// Does what the copy engine does. `coordinates` has the box's corner, and then
/// any offsets of a tap.
std::vector<Piece> readBox(const TensorMapCall &call, int64_t offset,
                           const int64_t *coordinates);

/// The copies, products and `mbarrier`s of one block. Misuse throws.
class AsyncUnit {
public:
  AsyncUnit(std::span<std::byte> shared, size_t threads, const LaunchCall &call)
      : shared(shared), call(call), queues(threads),
        readers(shared.size() / kPieceBytes + 1) {}

  /// Returns false if the thread must wait for others, and then ask again.
  bool execute(size_t thread, host::AsyncOp op, const int64_t *operands);
  /// Runs `Multiply` for the warp that starts at `thread`.
  void multiply(size_t thread, std::span<host::AsyncCall *const> lanes);

private:
  struct Barrier {
    int64_t count = 0, missing = 0, missingBytes = 0, phase = 0;
    std::vector<Piece> pieces = {};
  };
  /// The last group of each is still open.
  struct Queues {
    std::vector<std::vector<Piece>> copies{1};
    /// The pieces of shared memory that products read.
    std::vector<std::vector<int64_t>> products{1};
  };

  std::byte *access(int64_t offset, int64_t size);
  void start(const Piece &piece, std::vector<Piece> &pending);
  void land(std::vector<Piece> &pieces);
  Barrier &getBarrier(int64_t offset);

  std::span<std::byte> shared;
  const LaunchCall &call;
  std::vector<Queues> queues;
  std::map<int64_t, Barrier> barriers;
  /// How many unfinished products read each piece of shared memory.
  std::vector<int> readers;
};

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_HOST_ASYNCUNIT_H
