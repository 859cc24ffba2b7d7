//===- Factors.h - The operand loaders of a contraction -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_FACTORS_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_FACTORS_H

// A factor says which boxes of its tensor a step needs, and where an element of
// the matrix then lies in shared memory. Who copies the boxes, and which
// instructions multiply them, is decided elsewhere.

#include "Contraction/Tiles.h"

namespace mlir::wf {

/// One copy to shared memory, in the coordinates of a factor's view.
struct FactorBox {
  Point corner;
  /// Along the innermost axis, elements from here on read as zero.
  Index end;
  /// For a box of columns: its tap, and its tile of pixels.
  Point offsets = {};
  Index pixelTile = 0;
};

class Factor {
public:
  Factor(const Tiles &tiles, Buffer &buffer, bool isImage);
  virtual ~Factor() = default;

  virtual FactorBox locateBox(const Tile &tile, Index step,
                              Index number) const = 0;

  /// Gives the start of a row of `box` in the view.
  virtual Place locateRow(const FactorBox &box, Index row) const;

  /// Returns where an element lies in the panel, before the swizzle. `across`
  /// is a row or column of the tile, and `group` counts from the tile's first.
  virtual Index getAddress(Index across, Index depth, Index group) const = 0;

  /// Applies the panel's swizzle to an address in shared memory.
  Index swizzle(Index address) const {
    return panel.swizzle(tiles.kernel, address);
  }

  /// Returns its panel at `base`, for one group.
  SharedFactor at(Value shared, Index base, Index group = 0) const {
    return {shared, base, panel, isDepthMajor,
            [=, this](Index across, Index depth) {
              return getAddress(across, depth, group);
            }};
  }

  const Tiles &tiles;
  const Tiling &tiling;
  const Geometry &geometry;
  Buffer &buffer;
  const Panel panel;
  /// Whether the panel's rows run along the sum.
  const bool isDepthMajor;
  /// Whether 16 bytes of a row of the matrix may lie apart in the panel.
  bool isPacked = false;
  /// The tensor as if it had no gaps, and the shape of the boxes.
  TensorMap view;
  /// Whether the view's strides are those of memory. If not, they only number
  /// the elements.
  bool hasStrides = true;

protected:
  void setView(Point extents, ArrayRef<int64_t> box);
};

/// These give the rows and the columns of the product.
std::unique_ptr<Factor> createImageFactor(const Tiles &tiles, Buffer &buffer);
std::unique_ptr<Factor> createOtherFactor(const Tiles &tiles, Buffer &buffer);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_FACTORS_H
