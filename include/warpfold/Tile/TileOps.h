//===- TileOps.h - The parts of tensor-core kernels -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TILE_TILEOPS_H
#define WARPFOLD_TILE_TILEOPS_H

#include "warpfold/Devices.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::NVVM {
enum class MMATypes : uint32_t;
enum class WGMMATypes : uint32_t;
} // namespace mlir::NVVM

#include "warpfold/Tile/TileDialect.h.inc"
#include "warpfold/Tile/TileEnums.h.inc"

#define GET_TYPEDEF_CLASSES
#include "warpfold/Tile/TileTypes.h.inc"

#define GET_OP_CLASSES
#include "warpfold/Tile/TileOps.h.inc"

namespace mlir::wf::tile {

/// Replaces the tile ops in `root` with `nvgpu` and `nvvm` ops for `device`.
LogicalResult lowerTiles(Operation *root,
                         const warpfold::DeviceDescription &device);

/// Returns the name of LLVM's intrinsic for an `mma.sync` of 8-bit floats.
std::string nameFloat8Product(NVVM::MMATypes lhs, NVVM::MMATypes rhs);

/// What a `wgmma` with its left factor in registers does. It is lowered to
/// inline PTX, on which this rides for the host target to read.
struct RegisterProduct {
  static std::optional<RegisterProduct> get(Operation *op);
  void attachTo(Operation *op) const;

  NVVM::WGMMATypes lhs, rhs;
  bool isTransposed, adds;
};

} // namespace mlir::wf::tile

#endif // WARPFOLD_TILE_TILEOPS_H
