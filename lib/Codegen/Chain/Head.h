//===- Head.h - What the head of a chain starts from ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CHAIN_HEAD_H
#define WARPFOLD_LIB_CODEGEN_CHAIN_HEAD_H

#include "Chain/Products.h"

namespace mlir::wf {

/// Returns a thread's fragments of the chain's `headInput`, for one tile. They
/// are loaded, or are the rounded sums of the head's convolution.
Values getHeadInput(KernelBuilder &kernel, const ChainTiling &tiling,
                    const Streams &streams, Index warp, const ChainTile &tile);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CHAIN_HEAD_H
