//===- Workspace.cpp - Plans where temporaries lie ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes/Workspace.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace mlir::wf;

template <typename Key>
static SmallVector<size_t> sortBy(size_t count, Key getKey) {
  auto order = llvm::to_vector(llvm::seq(count));
  llvm::sort(order, [&](size_t lhs, size_t rhs) {
    return std::pair(getKey(lhs), lhs) < std::pair(getKey(rhs), rhs);
  });
  return order;
}

WorkspacePlan wf::planWorkspace(ArrayRef<Lifetime> lifetimes) {
  constexpr int64_t kAlignment = 256;
  size_t count = lifetimes.size();
  auto sizes = llvm::map_to_vector(lifetimes, [&](const Lifetime &each) {
    return ceilDiv(each.bytes, kAlignment) * kAlignment;
  });

  WorkspacePlan plan;
  SmallVector<SmallVector<size_t>> rivals(count);
  SmallVector<size_t> alive;
  for (size_t next :
       sortBy(count, [&](size_t i) { return lifetimes[i].first; })) {
    llvm::erase_if(alive, [&](size_t i) {
      return lifetimes[i].last < lifetimes[next].first;
    });
    int64_t live = lifetimes[next].bytes.getMax();
    for (size_t other : alive) {
      rivals[next].push_back(other);
      rivals[other].push_back(next);
      live += lifetimes[other].bytes.getMax();
    }
    alive.push_back(next);
    plan.liveBytes = std::max(plan.liveBytes, live);
  }

  constexpr int64_t kUnplaced = INT64_MAX;
  SmallVector<int64_t> lowest(count, kUnplaced);
  for (size_t next :
       sortBy(count, [&](size_t i) { return -sizes[i].getMax(); })) {
    llvm::sort(rivals[next], [&](size_t lhs, size_t rhs) {
      return lowest[lhs] < lowest[rhs];
    });
    int64_t offset = 0;
    for (size_t other : rivals[next])
      if (lowest[other] < offset + sizes[next].getMax())
        offset = std::max(offset, lowest[other] + sizes[other].getMax());
    lowest[next] = offset;
  }

  // Each tensor rests on those below it, whatever their sizes turn out to be.
  plan.offsets.resize(count);
  BitVector isSettled(count);
  for (size_t next : sortBy(count, [&](size_t i) {
         return std::pair(lowest[i], sizes[i].getMax());
       })) {
    for (size_t other : rivals[next])
      if (isSettled[other])
        plan.offsets[next] =
            maximum(plan.offsets[next], plan.offsets[other] + sizes[other]);
    isSettled.set(next);
    plan.bytes = maximum(plan.bytes, plan.offsets[next] + sizes[next]);
  }
  return plan;
}
