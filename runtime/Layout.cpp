//===- Layout.cpp - Strided tensors and copies between them ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Layout.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

using namespace warpfold;
using namespace warpfold::runtime;

static bool hasZero(std::span<const int64_t> extents) {
  return std::find(extents.begin(), extents.end(), 0) != extents.end();
}

std::optional<Footprint>
runtime::computeFootprint(int64_t elementBytes,
                          std::span<const int64_t> extents,
                          std::span<const int64_t> strides) {
  if (hasZero(extents))
    return Footprint{};
  Footprint footprint{0, elementBytes};
  for (size_t i = 0; i < extents.size(); ++i) {
    int64_t &side = strides[i] < 0 ? footprint.begin : footprint.end;
    int64_t reach, size;
    if (__builtin_mul_overflow(extents[i] - 1, strides[i], &reach) ||
        __builtin_mul_overflow(reach, elementBytes, &reach) ||
        __builtin_add_overflow(side, reach, &side) ||
        __builtin_sub_overflow(footprint.end, footprint.begin, &size))
      return std::nullopt;
  }
  return footprint;
}

bool Layout::isEmpty() const { return hasZero(extents); }

bool Layout::hasSameStrides(const Layout &other) const {
  for (size_t i = 0; i < extents.size(); ++i)
    if (extents[i] > 1 && strides[i] != other.strides[i])
      return isEmpty();
  return true;
}

bool runtime::mayOverlap(std::span<const int64_t> extents,
                         std::span<const int64_t> strides) {
  if (hasZero(extents))
    return false;
  // Each axis must step past all that the axes with smaller strides reach.
  auto order = [&](size_t i) { return std::pair(std::abs(strides[i]), i); };
  for (size_t i = 0; i < extents.size(); ++i) {
    if (extents[i] == 1)
      continue;
    int64_t reach = 0;
    for (size_t j = 0; j < extents.size(); ++j)
      if (extents[j] > 1 && order(j) < order(i))
        reach += (extents[j] - 1) * std::abs(strides[j]);
    if (std::abs(strides[i]) <= reach)
      return true;
  }
  return false;
}

/// Returns the footprint without the axes that step by multiples of `period`.
static Footprint getFootprintModulo(const Layout &layout, int64_t period) {
  Footprint footprint{0, layout.elementBytes};
  for (size_t i = 0; i < layout.extents.size(); ++i) {
    int64_t step =
        layout.extents[i] > 1 ? layout.strides[i] * layout.elementBytes : 0;
    if (step % period != 0)
      (step < 0 ? footprint.begin : footprint.end) +=
          (layout.extents[i] - 1) * step;
  }
  return footprint;
}

bool runtime::interleave(const Layout &first, const Layout &second,
                         int64_t distance) {
  auto areApartModulo = [&](int64_t period) {
    Footprint a = getFootprintModulo(first, period);
    Footprint b = getFootprintModulo(second, period);
    auto start =
        static_cast<int64_t>((__int128{distance} + b.begin - a.begin) % period);
    if (start < 0)
      start += period;
    return a.end - a.begin <= start && b.end - b.begin <= period - start;
  };
  for (const Layout *layout : {&first, &second})
    for (size_t i = 0; i < layout->extents.size(); ++i)
      if (layout->extents[i] > 1 && layout->strides[i] != 0 &&
          areApartModulo(std::abs(layout->strides[i]) * layout->elementBytes))
        return true;
  return false;
}

void CopyPlan::assign(const Layout &to, const Layout &from) {
  axes.clear();
  for (size_t i = 0; i < to.extents.size(); ++i)
    if (to.extents[i] > 1)
      axes.push_back({to.extents[i], to.strides[i] * to.elementBytes,
                      from.strides[i] * to.elementBytes});
  std::ranges::sort(axes, {},
                    [](const Axis &axis) { return std::abs(axis.toStride); });

  // The bytes of an element are the innermost axis, which grows into the run.
  axes.insert(axes.begin(), {to.elementBytes, 1, 1});
  auto inner = axes.begin();
  for (const Axis &axis : std::span(axes).subspan(1)) {
    if (axis.toStride == inner->extent * inner->toStride &&
        axis.fromStride == inner->extent * inner->fromStride)
      inner->extent *= axis.extent;
    else
      *++inner = axis;
  }
  axes.erase(inner + 1, axes.end());
  runBytes = axes.front().extent;
  axes.erase(axes.begin());
}

void runtime::copyOnCpu(std::byte *to, const std::byte *from,
                        const CopyPlan &plan) {
  forEachPosition(plan.axes, to, from,
                  [&](std::byte *toRun, const std::byte *fromRun) {
                    std::memcpy(toRun, fromRun, plan.runBytes);
                  });
}
