//===- Projection.h - Attention that projects its own tokens --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tile is one head of one window. Its block keeps to that head, whose weights
// stay in shared memory.
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CHAIN_PROJECTION_H
#define WARPFOLD_LIB_CODEGEN_CHAIN_PROJECTION_H

#include "Chain/Products.h"

namespace mlir::wf {

/// Returns the number of heads, if the chain's queries, keys and values are
/// runs of columns that only the head decides, in the rows of the same tokens.
/// The matrices must take the heads in turn. Otherwise returns 0.
int64_t countHeads(const Chain &chain);

/// Returns the token and the column of the projection that give an element of
/// `factor`.
Point traceToProjection(const SymbolicExtents &sizes, const Chain &chain,
                        Value factor, const Point &point);

/// Has a warp project its tokens. It returns the queries, and puts the keys and
/// the values in their slots for the step with this `count`.
Registers project(const FusionKernel &emitter, const ChainTiling &tiling,
                  const Streams &streams, Index warp, const ChainTile &tile,
                  Value count);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CHAIN_PROJECTION_H
