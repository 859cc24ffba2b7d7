//===- Calls.h - Steps with their addresses and sizes filled in -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CALLS_H
#define WARPFOLD_RUNTIME_CALLS_H

#include "runtime/HostAbi.h"
#include "runtime/Shapes.h"

#include <array>
#include <optional>
#include <variant>

namespace warpfold::runtime {

struct TensorMapCall {
  const format::TensorMapT *map;
  /// Which argument of the kernel it is.
  size_t position;
  std::byte *data;
  int64_t bytes;
  std::array<uint64_t, kMaxTensorMapRank> extents = {}, byteStrides = {};

  bool operator==(const TensorMapCall &) const = default;
};

struct LaunchCall {
  uint32_t kernel;
  std::array<uint32_t, 3> grid;
  std::vector<host::Argument> arguments;
  std::vector<TensorMapCall> tensorMaps = {};
  uint32_t overlaps = 0;

  bool operator==(const LaunchCall &) const = default;
};

/// A product as cuBLAS takes it: column-major, with strides in elements.
struct GemmCall {
  struct Operand {
    std::byte *data;
    int64_t leadingDimension, batchStride;
    bool transpose;

    bool operator==(const Operand &) const = default;
  };

  format::ElementType type;
  Operand a, b, c;
  int64_t m, n, k, batch;
  double alpha, beta;
  bool allowTf32;
  uint32_t overlaps = 0;

  bool operator==(const GemmCall &) const = default;
};

using Call = std::variant<LaunchCall, GemmCall>;

/// Whether a call has nothing to compute, and must be skipped.
bool isEmpty(const Call &call);

/// Where a call that is not empty runs, and after which others. Calls run in
/// two lanes, each in order: the main one, and one for those that overlap
/// others.
struct Turn {
  size_t position;
  bool isAside;
  /// The positions of the call before it in its lane, and of one in the other
  /// lane that it must wait for too.
  std::optional<size_t> previous = {}, awaited = {};
};

/// Gives the turns of some calls, which have ended only when both lanes have.
class Turns {
public:
  /// Unless `overlaps`, all calls are in the main lane.
  Turns(std::span<const Call> calls, bool overlaps)
      : calls(calls), overlaps(overlaps) {}

  std::optional<Turn> next();
  bool isAside(size_t position) const { return findWaiter(position) != kNone; }

private:
  static constexpr size_t kNone = SIZE_MAX;

  /// Returns the first position that must wait for a call aside.
  size_t findWaiter(size_t position) const;
  std::optional<size_t> awaitAside();

  std::span<const Call> calls;
  bool overlaps;
  size_t position = 0;
  std::array<std::optional<size_t>, 2> last = {};
  /// The last main call, unless a call aside has waited for it.
  std::optional<size_t> lastMain;
  /// The first position that must wait for a call aside that none has waited
  /// for.
  size_t deadline = kNone;
};

/// Where a run's storages are on the device.
struct Addresses {
  /// The inputs, then the outputs.
  std::vector<std::byte *> parameters;
  std::byte *workspace = nullptr;
  std::byte *constants = nullptr;
  std::byte *flags = nullptr;
  std::byte *state = nullptr;

  bool operator==(const Addresses &) const = default;
};

/// One call for each step of a module.
class CallList {
public:
  explicit CallList(const Module &module);

  /// Does nothing if neither has changed since the last update.
  void update(const Shapes &shapes, const Addresses &newAddresses);

  std::span<const Call> getCalls() const { return calls; }

  /// Changes whenever the calls may have.
  uint64_t getVersion() const { return version; }

private:
  std::byte *resolve(const format::Buffer &buffer, const Shapes &shapes) const;
  void resolve(const format::LaunchT &launch, const Shapes &shapes,
               LaunchCall &call) const;
  TensorMapCall resolve(const format::TensorMapT &map, size_t position,
                        const Shapes &shapes) const;
  GemmCall resolve(const format::GemmT &gemm, const Shapes &shapes) const;

  const Module &module;
  std::vector<Call> calls;
  Addresses addresses;
  uint64_t shapesVersion = 0;
  uint64_t version = 0;
};

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_CALLS_H
