//===- Factors.cpp - The operand loaders of a contraction -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Factors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::wf;

Factor::Factor(const Tiles &tiles, ArrayRef<Buffer *> parts, bool isImage)
    : tiles(tiles), tiling(tiles.tiling), geometry(tiles.geometry),
      parts(parts), buffer(*parts.front()),
      panel(isImage ? tiling.getImagePanel() : tiling.getOtherPanel()),
      isDepthMajor((isImage ? geometry.image : geometry.other).isDepthMajor),
      shared(tiles.kernel.viewShared(getScalarType(buffer.getElementType()), 0,
                                     tiling.getSharedLayout().barriers)) {
  view.isExact = buffer.getElementType().isF32() &&
                 geometry.arithmetic != Geometry::Arithmetic::Native;
}

void Factor::setView(Point extents, ArrayRef<int64_t> box) {
  view.strides = getRowMajorStrides(extents);
  view.extents = std::move(extents);
  view.box.assign(box);
  hasStrides = buffer.isRowMajor();
}

Place Factor::locateRow(const FactorBox &box, Index row) const {
  Place place = {box.corner, {}};
  Point local = delinearize(row, toPoint(ArrayRef(view.box).drop_back()));
  for (auto [coordinate, step, extent] :
       llvm::zip(place.point, local, view.extents)) {
    coordinate = coordinate + step;
    place.inside = place.inside && Condition::within(coordinate, extent);
  }
  return place;
}

namespace {

/// A matrix that lies in memory as it is: either factor of a matmul, the image
/// of a pointwise convolution, or the gradient that a filter gradient sums.
class Matrix final : public Factor {
public:
  Matrix(const Tiles &tiles, ArrayRef<Buffer *> parts, bool isImage)
      : Factor(tiles, parts, isImage), isImage(isImage) {
    const Layout &layout = buffer.getLayout();
    if (!geometry.isMatmul()) {
      setView({tiles.getNumPixels(), layout.extents.back()},
              {panel.rows, panel.rowLength});
      return;
    }
    // Broadcast axes are left out, as the copy engine takes no stride of 0.
    size_t rank = layout.extents.size();
    SmallVector<size_t> axes;
    for (size_t axis = 0; axis < rank - 2; ++axis)
      if (layout.extents[axis] != 1 && layout.strides[axis] != 0) {
        axes.push_back(axis);
        batchAxes.push_back(axis + geometry.extents.matrices.size() + 2 - rank);
      }
    bool swaps =
        parts.size() == 1 &&
        getMatrixLayout(geometry.op->getOperand(!isImage)).isColumnMajor;
    axes.append({rank - 2 + swaps, rank - 1 - swaps});
    for (size_t axis : axes) {
      view.extents.push_back(layout.extents[axis]);
      view.strides.push_back(layout.strides[axis]);
    }
    view.box.assign(batchAxes.size(), 1);
    view.box.append({panel.rows, panel.rowLength});
  }

  FactorBox locateBox(const Tile &tile, Index step,
                      Index number) const override {
    Point corner = llvm::map_to_vector<6>(
        batchAxes, [&](size_t axis) { return tile.matrix[axis]; });
    Index across =
        isImage ? tile.rows * tiling.rows : tiles.getFirstColumn(tile);
    Index depth = (tile.firstStep + step) * tiling.depth;
    // Groups lie side by side along the contiguous axis.
    Index width = floorDiv(view.extents.back(), geometry.groups);
    Index first = tiles.getFirstGroup(tile) * width;
    corner.append(
        {isDepthMajor ? across : depth,
         first + (isDepthMajor ? depth : across) + number * panel.rowLength});
    return {corner, isImage ? first + width : view.extents.back()};
  }

  Index getAddress(Index across, Index depth, Index) const override {
    return isDepthMajor ? panel.locate(across, depth)
                        : panel.locate(depth, across);
  }

private:
  bool isImage;
  /// For each batch axis of the view, that of the product.
  SmallVector<size_t> batchAxes;
};

class ImageFactor : public Factor {
public:
  ImageFactor(const Tiles &tiles, Buffer &buffer)
      : Factor(tiles, &buffer, /*isImage=*/true) {}

  Index getAddress(Index across, Index depth, Index group) const final {
    return isDepthMajor ? locate(across, depth, group)
                        : locate(depth, across, group);
  }

protected:
  virtual Index locate(Index pixel, Index feature, Index group) const = 0;

  /// Returns a box that starts where `pixel` reads `channel` of its first tap.
  FactorBox startAt(const Tile &tile, Point pixel, Index channel) const {
    for (auto [coordinate, axis] :
         llvm::zip(llvm::drop_begin(pixel), geometry.axes))
      coordinate = coordinate * axis.stride + axis.origin;
    Index first = tiles.getFirstGroup(tile) * geometry.channels;
    pixel.push_back(first + channel);
    return {pixel, first + tiling.groups * geometry.channels};
  }
};

/// The columns themselves, with a box for each slab.
class Columns final : public ImageFactor {
public:
  Columns(const Tiles &tiles, Buffer &buffer) : ImageFactor(tiles, buffer) {
    setView(buffer.getLayout().extents, {panel.rows, panel.rowLength});
    for (const SpatialAxis &axis : geometry.axes) {
      view.steps.push_back(axis.stride);
      view.lower.push_back(axis.origin);
      view.upper.push_back(axis.overshoot.max);
    }
  }

  FactorBox locateBox(const Tile &tile, Index step,
                      Index number) const override {
    Slab slab = tiles.locateSlab(tile, step, number);
    Index pixelTile = tiles.getPixelTile(tile, step);
    FactorBox box =
        startAt(tile, tiles.locatePixel(pixelTile, 0).point, slab.channel);
    box.offsets = slab.offsets;
    box.pixelTile = pixelTile;
    return box;
  }

  Place locateRow(const FactorBox &box, Index row) const override {
    Place place = tiles.locatePixel(box.pixelTile, row);
    for (auto [coordinate, axis, offset] : llvm::zip_equal(
             llvm::drop_begin(place.point), geometry.axes, box.offsets)) {
      coordinate = coordinate * axis.stride + axis.origin + offset;
      place.inside =
          place.inside &&
          Condition::within(coordinate, tiles.kernel.getExtent(axis.image));
    }
    place.point.push_back(box.corner.back());
    return place;
  }

private:
  Index locate(Index pixel, Index feature, Index) const override {
    return panel.locate(pixel, feature);
  }
};

/// The part of the image that a patch reads. Each tap is a shifted view of it.
class Halo final : public ImageFactor {
public:
  Halo(const Tiles &tiles, Buffer &buffer) : ImageFactor(tiles, buffer) {
    isPacked = tiling.isPacked();
    Shape box = tiling.getHalo();
    box.push_back(tiling.channels * tiling.groups);
    Point extents = buffer.getLayout().extents;
    if (tiling.hasPackedRows()) {
      box.pop_back();
      extents.pop_back();
      box.back() = panel.rowLength;
      extents.back() = extents.back() * tiling.channels;
    }
    strides = getRowMajorStrides(toPoint(box));
    if (tiling.hasPackedRows())
      strides.back() = tiling.channels;
    box.insert(box.begin(), 1);
    setView(extents, box);
  }

  FactorBox locateBox(const Tile &tile, Index step, Index) const override {
    FactorBox box = startAt(
        tile, tiles.locatePixel(tiles.getPixelTile(tile, step), 0).point,
        tiles.locateSlab(tile, step, 0).channel);
    if (tiling.hasPackedRows()) {
      box.corner.pop_back();
      box.corner.back() =
          box.corner.back() * tiling.channels - tiling.getPackedLead();
      box.end = view.extents.back();
    }
    return box;
  }

private:
  Index locate(Index pixel, Index feature, Index group) const override {
    Index address = tiling.hasPackedRows() ? tiling.getPackedLead()
                                           : group * tiling.channels;
    Point tapExtents, tapStrides;
    for (auto [axis, coordinate, stride] :
         llvm::zip(geometry.axes, tiles.locateInPatch(pixel), strides)) {
      address = address + coordinate * stride * axis.stride;
      tapExtents.push_back(axis.numTaps);
      tapStrides.push_back(stride * axis.dilation);
    }
    // In a packed halo, the taps of a row are often one run of features.
    if (tiling.hasPackedRows() && tapStrides.back() == tiling.channels) {
      tapExtents.back() = tapExtents.back() * tiling.channels;
      tapStrides.back() = 1;
    } else {
      tapExtents.push_back(tiling.channels);
      tapStrides.push_back(1);
    }
    feature = confine(feature, product(tapExtents));
    return address + linearize(delinearize(feature, tapExtents), tapStrides);
  }

  Point strides;
};

/// A filter whose rows run along the sum, as groups, columns, taps and
/// channels.
class FilterRows final : public Factor {
public:
  FilterRows(const Tiles &tiles, ArrayRef<Buffer *> parts)
      : Factor(tiles, parts, /*isImage=*/false) {
    int64_t taps = geometry.numTaps;
    int64_t channels =
        geometry.padsOther ? geometry.other.pitch : geometry.channels;
    if (tiling.isPacked())
      channels *= std::exchange(taps, 1);
    setView({geometry.groups, geometry.columns, taps, channels},
            {tiling.groups, tiling.getColumnsPerGroup(), 1, panel.rowLength});
    // Here the groups divide the filter's last axis, not its first.
    if (geometry.kind == Geometry::Kind::InputGradient) {
      int64_t row = geometry.groups * channels;
      view.strides = {channels, taps * row, row, 1};
    }
  }

  FactorBox locateBox(const Tile &tile, Index step,
                      Index number) const override {
    Slab slab = tiling.isPacked() ? Slab{{}, 0, number * panel.rowLength}
                                  : tiles.locateSlab(tile, step, number);
    return {{tiles.getFirstGroup(tile), tiles.getFirstColumn(tile),
             slab.filterTap, slab.channel},
            view.extents.back()};
  }

  Index getAddress(Index across, Index depth, Index) const override {
    return panel.locate(across, confine(depth, panel.boxes * panel.rowLength));
  }
};

/// The forward filter as an input gradient needs it, with rows across the sum.
class FilterColumns final : public Factor {
public:
  FilterColumns(const Tiles &tiles, ArrayRef<Buffer *> parts)
      : Factor(tiles, parts, /*isImage=*/false),
        boxesPerSlab(tiling.columns / panel.rowLength) {
    setView({geometry.groups, geometry.channels, geometry.numTaps,
             geometry.padsOther ? geometry.other.pitch : geometry.columns},
            {1, panel.rows, 1, panel.rowLength});
  }

  FactorBox locateBox(const Tile &tile, Index step,
                      Index number) const override {
    Slab slab = tiles.locateSlab(tile, step, floorDiv(number, boxesPerSlab));
    return {{tiles.getFirstGroup(tile), slab.channel, slab.filterTap,
             tiles.getFirstColumn(tile) +
                 mod(number, boxesPerSlab) * panel.rowLength},
            geometry.columns};
  }

  Index getAddress(Index across, Index depth, Index) const override {
    depth = confine(depth, tiling.getSlabs() * panel.rows);
    Index box = floorDiv(depth, panel.rows) * boxesPerSlab +
                floorDiv(across, panel.rowLength);
    return box * panel.getBoxPitch() +
           mod(depth, panel.rows) * panel.rowLength +
           mod(across, panel.rowLength);
  }

private:
  int64_t boxesPerSlab;
};

/// The gradient at the patch that a filter gradient sums over.
class Patch final : public Factor {
public:
  Patch(const Tiles &tiles, ArrayRef<Buffer *> parts)
      : Factor(tiles, parts, /*isImage=*/false) {
    Shape box = {1};
    box.append(tiling.patch);
    box.push_back(panel.rowLength);
    setView(buffer.getLayout().extents, box);
  }

  FactorBox locateBox(const Tile &tile, Index step,
                      Index number) const override {
    Point corner = tiles.locatePixel(tiles.getPixelTile(tile, step), 0).point;
    corner.push_back(tiles.getFirstGroup(tile) * geometry.columns +
                     tiles.getFirstColumn(tile) + number * panel.rowLength);
    return {corner, view.extents.back()};
  }

  Index getAddress(Index across, Index depth, Index) const override {
    return panel.locate(linearize(tiles.locateInPatch(depth),
                                  getRowMajorStrides(toPoint(tiling.patch))),
                        across);
  }
};

} // namespace

std::unique_ptr<Factor> wf::createImageFactor(const Tiles &tiles,
                                              Buffer &buffer) {
  if (tiles.tiling.hasHalo())
    return std::make_unique<Halo>(tiles, buffer);
  if (tiles.geometry.isPointwise())
    return std::make_unique<Matrix>(tiles, &buffer, /*isImage=*/true);
  return std::make_unique<Columns>(tiles, buffer);
}

std::unique_ptr<Factor> wf::createOtherFactor(const Tiles &tiles,
                                              ArrayRef<Buffer *> parts) {
  if (tiles.geometry.sumsPixels() && tiles.tiling.hasHalo())
    return std::make_unique<Patch>(tiles, parts);
  if (tiles.geometry.sumsPixels() || tiles.geometry.isMatmul())
    return std::make_unique<Matrix>(tiles, parts, /*isImage=*/false);
  if (tiles.geometry.other.isDepthMajor)
    return std::make_unique<FilterRows>(tiles, parts);
  return std::make_unique<FilterColumns>(tiles, parts);
}
