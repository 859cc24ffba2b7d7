//===- Tiles.cpp - Where a contraction's tiles lie ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Tiles.h"

using namespace mlir;
using namespace mlir::wf;

Tiles::Tiles(KernelBuilder &kernel, const Tiling &tiling, bool isBackwards)
    : kernel(kernel), tiling(tiling), geometry(tiling.geometry),
      isBackwards(isBackwards) {
  for (AffineExpr extent : geometry.extents.matrices)
    matrices.push_back(kernel.getExtent(extent));
  pixelExtents = {kernel.getExtent(geometry.extents.batch)};
  for (const SpatialAxis &axis : geometry.axes)
    pixelExtents.push_back(kernel.getExtent(axis.pixels));
  columns = kernel.getExtent(geometry.extents.columns);
  numPixelTiles = product(matrices) * getPixelTilesPerMatrix();
  numFeatureTiles =
      geometry.isMatmul()
          ? ceilDiv(kernel.getExtent(geometry.extents.channels), tiling.depth)
          : tiling.getNumFeatureTiles();
  numColumnTiles = geometry.groups / tiling.groups *
                   ceilDiv(columns, tiling.getColumnsPerGroup());
  numTiles = tiling.splits * numColumnTiles *
             (geometry.sumsPixels() ? numFeatureTiles : numPixelTiles);
  // Blocks keep their columns, and `decode` turns the pixels round.
  kernel.setBackwards(false);
  block = kernel.spreadOverBlocks(minimum(numTiles, tiling.blocks));
}

Point Tiles::getPatchCounts() const {
  Point counts = pixelExtents;
  for (auto [count, extent] :
       llvm::zip_equal(llvm::drop_begin(counts), tiling.patch))
    count = ceilDiv(count, extent);
  return counts;
}

Index Tiles::getPixelTilesPerMatrix() const {
  return tiling.hasHalo() ? product(getPatchCounts())
                          : ceilDiv(getNumPixels(), tiling.getPixels());
}

Point Tiles::getTapExtents() const {
  return llvm::map_to_vector<6>(geometry.axes, [](const SpatialAxis &axis) {
    return Index(axis.numTaps);
  });
}

Index Tiles::lookUp(ArrayRef<int32_t> table, Index position) const {
  auto elements = cast<ElementsAttr>(kernel.getI32TensorAttr(table));
  return kernel.wrap(kernel.getTable(elements).load(Point{position}), 0,
                     *llvm::max_element(table));
}

/// Blocks that run together share what they read of the image.
Tile Tiles::decode(Index number) const {
  Tile tile;
  tile.columns = mod(number, numColumnTiles);
  number = floorDiv(number, numColumnTiles);
  Index total = numFeatureTiles;
  if (geometry.sumsPixels()) {
    tile.rows = mod(number, numFeatureTiles);
    tile.split = floorDiv(number, numFeatureTiles);
    total = numPixelTiles;
  } else {
    tile.rows = floorDiv(number, tiling.splits);
    tile.split = mod(number, tiling.splits);
    if (isBackwards)
      tile.rows = kernel.wrap(
          kernel.emit(numPixelTiles - 1 - tile.rows,
                      kernel.getIntegerType(
                          llvm::isInt<32>(numPixelTiles.getMax()) ? 32 : 64)),
          0, numPixelTiles.getMax() - 1);
    if (!matrices.empty()) {
      Index perMatrix = getPixelTilesPerMatrix();
      tile.matrix = delinearize(floorDiv(tile.rows, perMatrix), matrices);
      tile.rows = mod(tile.rows, perMatrix);
    }
  }
  Index share = ceilDiv(total, tiling.splits);
  tile.firstStep = tile.split * share;
  tile.numSteps = maximum(minimum(share, total - tile.firstStep), 0);
  if (tiling.skipsPadding())
    skipPadding(tile);
  return tile;
}

void Tiles::skipPadding(Tile &tile) const {
  const SpatialAxis &outer = geometry.axes.front();
  Index perLayer = product(ArrayRef(pixelExtents).drop_front(2));
  Index start = mod(tile.rows * tiling.rows, perLayer * outer.numPixels);
  Index last = floorDiv(start + tiling.rows - 1, perLayer);
  // A tile that runs on into the next image has its first layer too.
  Index first = floorDiv(start, perLayer) *
                (1 - minimum(floorDiv(last, outer.numPixels), 1));
  last = minimum(last, outer.numPixels - 1);
  Index begin =
      maximum(ceilDiv(-outer.origin - last * outer.stride, outer.dilation), 0);
  Index end =
      minimum(ceilDiv(outer.imageExtent - outer.origin - first * outer.stride,
                      outer.dilation),
              outer.numTaps);
  int64_t perTap = tiling.getNumFeatureTiles() / outer.numTaps;
  tile.firstStep = begin * perTap;
  tile.numSteps = maximum(end - begin, 0) * perTap;
}

Values Tiles::visit(Index number, const Values &initial, Body body) const {
  Tile tile = decode(kernel.assume(number, 0, numTiles.getMax() - 1));
  if (geometry.getNumPhases() == 1)
    return body(tile, initial);
  // Phases differ in length, so a block takes them all, for balance.
  return kernel.loop(
      geometry.getNumPhases(), initial, [&](Index phase, Values values) {
        tile.phase = phase;
        tile.firstTap = lookUp(geometry.phaseStarts, phase);
        Index taps = kernel.assume(lookUp(geometry.phaseStarts, phase + 1) -
                                       tile.firstTap,
                                   0, geometry.numTaps);
        tile.numSteps =
            floorDiv(taps * tiling.getSlabsPerTap(), tiling.getSlabs());
        return body(tile, std::move(values));
      });
}

Index Tiles::getPixelTile(const Tile &tile, Index step) const {
  return geometry.sumsPixels() ? tile.firstStep + step : tile.rows;
}

Point Tiles::locateInPatch(Index pixel) const {
  Point point = delinearize(pixel, toPoint(tiling.getPatchDigits()));
  point.back() = point.back() + point.front() * 8;
  point.erase(point.begin());
  return point;
}

SmallVector<Index> Tiles::listWindow(Index window) const {
  if (!geometry.pool)
    return {window};
  Shape digits = tiling.getPatchDigits(), sizes = {1};
  sizes.append(geometry.poolSizes);
  Point strides = getRowMajorStrides(toPoint(digits));
  for (auto [extent, size] : llvm::zip_equal(digits, sizes))
    extent /= size;
  Point corner = delinearize(window, toPoint(digits));
  for (auto [coordinate, size] : llvm::zip_equal(corner, sizes))
    coordinate = coordinate * size;
  return llvm::map_to_vector(
      listPoints(corner, sizes),
      [&](const Point &point) { return linearize(point, strides); });
}

Place Tiles::locatePixel(Index pixelTile, Index pixel) const {
  if (!tiling.hasHalo()) {
    pixel = pixelTile * tiling.getPixels() + pixel;
    // Once ranges show it inside, addresses need not take it apart.
    return {delinearize(confine(pixel, getNumPixels()), pixelExtents),
            Condition::less(pixel, getNumPixels())};
  }
  Point point = delinearize(pixelTile, getPatchCounts());
  for (auto [coordinate, extent, local] : llvm::zip_equal(
           llvm::drop_begin(point), tiling.patch, locateInPatch(pixel)))
    coordinate = coordinate * extent + local;
  return {point, Condition::within(ArrayRef(point).drop_front(),
                                   ArrayRef(pixelExtents).drop_front())};
}

Slab Tiles::locateSlab(const Tile &tile, Index step, Index slab) const {
  Index featureTile = geometry.sumsPixels() ? tile.rows : tile.firstStep + step;
  slab = featureTile * tiling.getSlabs() + slab;
  Index perTap = tiling.getSlabsPerTap();
  if (geometry.getNumPhases() != 1) {
    Index width = std::ssize(geometry.axes) + 1;
    Index row = (tile.firstTap + floorDiv(slab, perTap)) * width;
    Point offsets;
    for (int64_t axis = 0; axis < width.getOffset(); ++axis)
      offsets.push_back(lookUp(geometry.tapTable, row + axis));
    Index filterTap = offsets.pop_back_val();
    return {offsets, filterTap, mod(slab, perTap) * tiling.channels};
  }

  // With taps inside and channels outside, steps in a row read the same lines.
  slab = confine(slab, perTap * geometry.numTaps);
  int64_t outside = tiling.skipsPadding() ? geometry.axes.front().numTaps : 1;
  int64_t inside = geometry.numTaps / outside;
  Point digits = delinearize(slab, {outside, perTap, inside});
  Index tap = digits[0] * inside + digits[2];
  Point offsets = delinearize(tap, getTapExtents());
  for (auto [offset, axis] : llvm::zip_equal(offsets, geometry.axes))
    offset = offset * axis.dilation;
  if (geometry.kind == Geometry::Kind::InputGradient)
    tap = geometry.numTaps - 1 - tap;
  return {offsets, tap, digits[1] * tiling.channels};
}

Index Tiles::getFirstGroup(const Tile &tile) const {
  if (geometry.groups == 1)
    return 0;
  Index perGroup = ceilDiv(columns, tiling.getColumnsPerGroup());
  return floorDiv(tile.columns, perGroup) * tiling.groups;
}

Index Tiles::getFirstColumn(const Tile &tile) const {
  Index perGroup = ceilDiv(columns, tiling.getColumnsPerGroup());
  return mod(tile.columns, perGroup) * tiling.getColumnsPerGroup();
}

Place Tiles::locateResult(const Tile &tile, Index row, Index column) const {
  Index group =
      getFirstGroup(tile) + floorDiv(column, tiling.getColumnsPerGroup());
  column = getFirstColumn(tile) + mod(column, tiling.getColumnsPerGroup());
  Condition inside = Condition::less(column, columns);
  column = group * columns + column;

  if (geometry.sumsPixels()) {
    Index number = floorDiv(row, tiling.channels);
    Slab slab = locateSlab(tile, 0, number);
    Index channel = slab.channel + mod(row, tiling.channels);
    Point point = delinearize(slab.filterTap, getTapExtents());
    point.insert(point.begin(), column);
    point.push_back(channel);
    return {point,
            inside && Condition::less(channel, geometry.channels) &&
                Condition::less(number, tiling.getSlabs()) &&
                Condition::less(tile.rows * tiling.getSlabs() + number,
                                tiling.getSlabsPerTap() * geometry.numTaps)};
  }

  Place place = locatePixel(tile.rows, row);
  place.point.insert(place.point.begin(), tile.matrix.begin(),
                     tile.matrix.end());
  place.point.push_back(column);
  place.inside = place.inside && inside;
  Point extents = kernel.getExtents(geometry.op->getResult(0).getType());
  Index phase = tile.phase;
  for (size_t axis = geometry.axes.size(); axis > 0; --axis) {
    int64_t stride = geometry.axes[axis - 1].numPhases;
    if (stride == 1)
      continue;
    place.point[axis] = place.point[axis] * stride + mod(phase, stride);
    place.inside =
        place.inside && Condition::less(place.point[axis], extents[axis]);
    phase = floorDiv(phase, stride);
  }
  return place;
}
