//===- Head.cpp - What the head of a chain starts from --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chain/Head.h"

#include "Ops/Scalars.h"

using namespace mlir;
using namespace mlir::wf;

static Values convolve(KernelBuilder &kernel, const ChainTiling &tiling,
                       const Streams &streams, size_t image, Index warp,
                       const ChainTile &tile) {
  const HeadWindow &window = tiling.shape.getWindow();
  Products products(kernel, tiling, streams, warp);
  size_t filter = image + 1;
  int64_t columns = tiling.streams[filter].panel.rows;
  Point extents = kernel.getExtents(tiling.streams[image].tensor);
  extents.pop_back();
  Index row = tile.row + warp * kFragmentRows +
              floorDiv(mod(kernel.getThreadId(), kWarpThreads), 4);
  std::array pixels = {delinearize(row, extents),
                       delinearize(row + 8, extents)};

  // A thread's two rows have every other register.
  auto maskPadding = [&](Values &registers, ArrayRef<Index> offsets) {
    for (auto [i, value] : llvm::enumerate(registers)) {
      Condition inside;
      for (auto [axis, offset] : llvm::enumerate(offsets))
        inside = inside && Condition::within(pixels[i % 2][axis + 1] + offset,
                                             extents[axis + 1]);
      value = kernel.select(inside, value, kernel.zero(value.getType()));
    }
  };
  auto addOuterTap = [&](Index outer, const Values &earlier) {
    Sums sums = {earlier};
    std::optional<Index> running;
    auto finish = [&] {
      Values values = products.finish(sums, /*pending=*/0);
      if (running)
        streams.getRing(filter).release(*running);
      return values;
    };
    for (int64_t chunk = 0; chunk < window.getNumChunks(); ++chunk) {
      int64_t depth =
          std::min(window.chunk, window.channels - chunk * window.chunk);
      Index turn = streams.getHeadTurn(image, tile, outer, chunk);
      streams.getRing(image).await(turn);
      for (int64_t inner = 0; inner < window.inner.size; ++inner) {
        // These loads overlap the product of the tap before.
        int64_t shift = inner * window.inner.dilation;
        Registers lhs = {products.loadRows(image, turn, depth, shift)};
        Point offsets = streams.getOuterOffsets(outer);
        offsets.push_back(shift - window.inner.padBegin);
        Values sofar = finish();
        maskPadding(lhs.front(), offsets);
        Index next = streams.getHeadTurn(filter, tile, outer, chunk, inner);
        streams.getRing(filter).await(next);
        auto piece = [&](int64_t) {
          return streams.getPiece(filter, next, 0, /*isDepthMajor=*/true);
        };
        sums = products.start(sofar, {tiling.shape.chain.convolution, &lhs,
                                      nullptr, piece, 0, depth, columns});
        running = next;
      }
      streams.getRing(image).release(turn);
    }
    return finish();
  };
  Values zeros(columns / 2, kernel.zero(tiling.shape.chain.getSumType()));
  return roundInPairs(kernel,
                      kernel.loop(window.numOuterTaps, zeros, addOuterTap),
                      getElementTypeOrSelf(tiling.shape.chain.headInput));
}

Values wf::getHeadInput(KernelBuilder &kernel, const ChainTiling &tiling,
                        const Streams &streams, Index warp,
                        const ChainTile &tile) {
  size_t stream =
      llvm::find_if(tiling.streams, std::mem_fn(&Stream::isInHead)) -
      tiling.streams.begin();
  if (tiling.shape.window)
    return convolve(kernel, tiling, streams, stream, warp, tile);
  Index turn = streams.getHeadTurn(stream, tile);
  streams.getRing(stream).await(turn);
  Values registers = Products(kernel, tiling, streams, warp)
                         .loadRows(stream, turn, tiling.streams[stream].width);
  streams.getRing(stream).release(turn);
  return unpack(kernel, registers);
}
