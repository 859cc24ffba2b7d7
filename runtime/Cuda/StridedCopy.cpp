//===- StridedCopy.cpp - Copies between layouts on a GPU ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Cuda/StridedCopy.h"

#include <algorithm>

using namespace warpfold::runtime;
using namespace warpfold::runtime::cuda;

/// Made from StridedCopy.mlir by the build.
static constexpr char kPtx[] =
#include "StridedCopy.ptx.inc"
    ;

static constexpr size_t kMaxRank = 8;
static constexpr unsigned kBlockThreads = 256;
static constexpr int64_t kMaxBlocks = 1 << 16;

/// Returns the widest word, up to 8 bytes, to which every run is aligned.
static int64_t getWordBytes(const std::byte *to, const std::byte *from,
                            const CopyPlan &plan) {
  int64_t bits = 8 | plan.runBytes | reinterpret_cast<intptr_t>(to) |
                 reinterpret_cast<intptr_t>(from);
  for (const CopyPlan::Axis &axis : plan.axes)
    bits |= axis.toStride | axis.fromStride;
  return bits & -bits;
}

void cuda::copyStrided(const Device &device, std::byte *to,
                       const std::byte *from, const CopyPlan &plan,
                       CUstream stream) {
  int64_t wordBytes = getWordBytes(to, from, plan);
  CopyPlan::Axis axes[kMaxRank] = {};
  size_t rank = 0;
  if (plan.runBytes > wordBytes)
    axes[rank++] = {plan.runBytes / wordBytes, wordBytes, wordBytes};
  std::span<const CopyPlan::Axis> outer = plan.axes;
  for (; rank < kMaxRank && !outer.empty(); outer = outer.subspan(1))
    axes[rank++] = outer.front();

  int64_t numWords = 1;
  for (size_t i = 0; i < rank; ++i)
    numWords *= axes[i].extent;
  auto numBlocks = static_cast<unsigned>(
      std::min((numWords - 1) / kBlockThreads + 1, kMaxBlocks));
  CUfunction kernel = device.getKernel(kPtx, "strided_copy");

  // Axes past the kernel's rank take one launch for each position.
  forEachPosition(outer, to, from,
                  [&](std::byte *toPart, const std::byte *fromPart) {
                    void *arguments[] = {&toPart,    &fromPart, &numWords,
                                         &wordBytes, &rank,     axes};
                    device.driver.launch({.function = kernel,
                                          .grid = {numBlocks, 1, 1},
                                          .block = {kBlockThreads, 1, 1},
                                          .sharedBytes = 0,
                                          .arguments = arguments},
                                         stream);
                  });
}
