//===- Products.h - A chain's products, by either instruction -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CHAIN_PRODUCTS_H
#define WARPFOLD_LIB_CODEGEN_CHAIN_PRODUCTS_H

#include "Chain/Streams.h"

namespace mlir::wf {

/// A thread's sums, in fragments of four. With `wgmma` they are not yet
/// `values`, but `pending`.
struct Sums {
  Values values = {};
  Value pending = nullptr;
};

/// The registers that hold a left factor, for each of its parts.
using Registers = SmallVector<Values, 3>;

/// Multiplies the 16 rows of one warp.
class Products {
public:
  /// `warp` counts among those that multiply.
  Products(KernelBuilder &kernel, const ChainTiling &tiling,
           const Streams &streams, Index warp)
      : kernel(kernel), tiling(tiling), streams(streams), warp(warp),
        unit(tiling.shape.getDepthUnit()) {}

  /// Waits for a chunk of a first product's factors. `count` is that of steps.
  void awaitChunk(size_t first, Value count, int64_t chunk) const;
  /// Starts a first product whose first chunk has come, and releases all chunks
  /// but the last. `held` is the count of tiles, and `head` what any head
  /// gives.
  Sums startFirst(size_t first, Value held, Value count,
                  const Registers &head) const;
  /// Returns its sums, and releases what only it reads.
  Values finishFirst(size_t first, const Sums &sums, Value count,
                     int64_t pending) const;

  void awaitSecond(size_t second, Value count) const;
  /// Starts to add a second product to `sums`, which may be empty.
  Sums startSecond(size_t second, const Values &sums, const Registers &lhs,
                   Value count) const;
  Values finishSecond(size_t second, const Sums &sums, Value count) const;

  /// Loads the registers of a left factor, for `depth` columns of a stream's
  /// piece. Its rows start `shift` rows into that.
  Values loadRows(size_t stream, Index turn, int64_t depth,
                  int64_t shift = 0) const;

  using Piece = function_ref<SharedFactor(int64_t part)>;
  /// The left factor is from `lhsDepth` on in `registers`, or else in `lhs`.
  struct Factors {
    Operation *product;
    const Registers *registers;
    Piece lhs, rhs;
    int64_t lhsDepth, depth, columns;
  };

  /// Starts to add any product to `sums`, which may be empty.
  Sums start(const Values &sums, const Factors &factors) const;
  Values finish(const Sums &sums, int64_t pending) const;

private:
  Values loadLhs(const SharedFactor &piece, int64_t shift, int64_t depth) const;
  ArrayRef<Value> getRegisters(const Factors &factors, int64_t part,
                               int64_t depth) const;
  Values multiplyByWarps(Values sums, const Factors &factors) const;
  Value multiplyByWarpgroups(const Values &sums, const Factors &factors) const;
  void releaseChunk(size_t first, Value count, int64_t chunk) const;

  KernelBuilder &kernel;
  const ChainTiling &tiling;
  const Streams &streams;
  Index warp;
  /// The depth of one instruction.
  int64_t unit;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CHAIN_PRODUCTS_H
