//===- Layout.h - Strided tensors and copies between them -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_LAYOUT_H
#define WARPFOLD_RUNTIME_LAYOUT_H

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace warpfold::runtime {

/// The bytes from a tensor's lowest element to the end of its highest, counting
/// from the element at index zero.
struct Footprint {
  int64_t begin = 0, end = 0;
};

/// Returns nothing if the footprint overflows 64 bits.
std::optional<Footprint> computeFootprint(int64_t elementBytes,
                                          std::span<const int64_t> extents,
                                          std::span<const int64_t> strides);

/// False only if no two elements share an address. The footprint must fit.
bool mayOverlap(std::span<const int64_t> extents,
                std::span<const int64_t> strides);

/// Where a tensor's elements are.
struct Layout {
  int64_t elementBytes = 0;
  std::vector<int64_t> extents;
  /// In elements.
  std::vector<int64_t> strides;

  bool isEmpty() const;

  std::optional<Footprint> getFootprint() const {
    return computeFootprint(elementBytes, extents, strides);
  }

  /// Whether `other`, which has the same extents, puts each element in the same
  /// place.
  bool hasSameStrides(const Layout &other) const;

  bool mayOverlapItself() const { return mayOverlap(extents, strides); }
};

/// Whether two tensors take turns in memory without sharing a byte, as slices
/// along an inner axis do. `second` starts `distance` bytes after `first`.
bool interleave(const Layout &first, const Layout &second, int64_t distance);

/// A copy as a loop nest around one `memcpy`. Strides are in bytes.
struct CopyPlan {
  struct Axis {
    int64_t extent, toStride, fromStride;
  };

  /// Plans a copy between layouts of the same extents, none of them zero.
  void assign(const Layout &to, const Layout &from);

  int64_t runBytes = 0;
  /// Innermost first, in the order of the destination, and merged.
  std::vector<Axis> axes;
};

/// Calls `visit(to, from)` at each position of `axes`.
template <typename Visitor>
void forEachPosition(std::span<const CopyPlan::Axis> axes, std::byte *to,
                     const std::byte *from, const Visitor &visit) {
  if (axes.empty())
    return visit(to, from);
  const CopyPlan::Axis &outer = axes.back();
  for (int64_t i = 0; i < outer.extent; ++i)
    forEachPosition(axes.first(axes.size() - 1), to + i * outer.toStride,
                    from + i * outer.fromStride, visit);
}

void copyOnCpu(std::byte *to, const std::byte *from, const CopyPlan &plan);

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_LAYOUT_H
