//===- MemoryWork.cpp - The cost of a tile's loads and stores -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tuning/TileWalk.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::detail;
using llvm::divideCeilSigned;

/// Groups the points into vectors, as `Buffer` would in a row-major `layout`.
Access TileWalk::getAccess(Value tensor, const Request &request,
                           ArrayRef<int64_t> layout, bool isStore) const {
  int64_t bytes = getElementBytes(tensor);
  // Rows in shared memory are as far from alignment as in the tensor.
  bool keepsAlignment =
      isa<BlockArgument>(tensor) ||
      llvm::is_contained(analysis.getFusion().getYielded(), tensor);
  ArrayRef<int64_t> aligned =
      keepsAlignment ? analysis.getShape(tensor) : layout;

  int64_t width = kVectorBytes / bytes;
  Sweep run;
  bool extendsRun = true;
  int64_t stride = 1;
  for (auto [sweep, extent] :
       llvm::reverse(llvm::zip(request.sweeps, aligned))) {
    if (sweep.step != 0)
      width = std::gcd(width, std::gcd(sweep.step, extent) * stride);
    if (extendsRun) {
      run = {run.count * sweep.count, stride * sweep.length, 0,
             sweep.overhangs};
      extendsRun = sweep.step == 0 && sweep.count == extent;
    }
    stride *= extent;
  }
  width =
      std::min<int64_t>(width, isStore ? llvm::bit_floor(uint64_t(run.length))
                                       : llvm::bit_ceil(uint64_t(run.length)));
  int64_t vectors =
      std::min(run.count, divideCeilSigned(run.length, width) +
                              int64_t(run.overhangs && width > 1 &&
                                      run.length % width != 1));

  Access access = {request.countPoints() / double(run.count) * double(vectors),
                   width * bytes,
                   {}};
  SmallVector<int64_t> strides = computeSuffixProduct(layout);
  for (const Shape &lane : lanes) {
    int64_t address = 0;
    for (auto [sweep, distance] : llvm::zip(request.sweeps, strides))
      if (sweep.source)
        address +=
            int64_t(double(lane[*sweep.source]) * sweep.ratio) * distance;
    access.addresses.push_back(address * bytes);
  }
  return access;
}

/// Returns how many pieces of `granule` bytes a warp touches. It may start
/// anywhere that its vectors can.
static double countPieces(const Access &access, int64_t granule) {
  SmallVector<int64_t, kWarpSize> addresses(access.addresses);
  llvm::sort(addresses);
  double pieces = 1;
  if (access.bytes == kVectorBytes) {
    for (auto [previous, next] :
         llvm::zip(addresses, llvm::drop_begin(addresses)))
      pieces += double(previous / granule != next / granule);
    return pieces;
  }
  for (auto [previous, next] :
       llvm::zip(addresses, llvm::drop_begin(addresses)))
    pieces += std::min(double(next - previous) / double(granule), 1.0);
  return pieces;
}

/// Returns how many turns the banks of shared memory take to serve a warp.
static double countWavefronts(const Access &access) {
  constexpr int64_t kRowBytes = 128;
  int64_t unit = std::max<int64_t>(access.bytes, 4);
  size_t together = kRowBytes / unit;
  int64_t wavefronts = 0;
  for (ArrayRef<int64_t> rest = access.addresses; !rest.empty();) {
    SmallVector<int64_t, kWarpSize> words;
    for (int64_t address : rest.take_front(together))
      words.push_back(address / unit);
    rest = rest.drop_front(words.size());
    llvm::sort(words);
    words.erase(llvm::unique(words), words.end());
    std::array<int64_t, kWarpSize> banks{};
    for (int64_t word : words)
      ++banks[word % together];
    wavefronts += *llvm::max_element(banks);
  }
  return double(wavefronts);
}

void TileWalk::load(Value tensor, const Request &request) {
  const Shape *box = findShared(tensor);
  Access access =
      getAccess(tensor, request, box ? *box : analysis.getShape(tensor), false);
  double count = access.count * request.turns;
  spend(work.accesses, access.count, request);
  if (access.bytes < 4)
    spend(work.arithmetic, access.count / 2, request);
  if (box) {
    double wavefronts = countWavefronts(access);
    // Columns that vectors are gathered along are skewed across the banks.
    bool isColumn =
        isa<BlockArgument>(tensor) &&
        llvm::any_of(ArrayRef(request.sweeps).drop_back(),
                     [&](const Sweep &sweep) {
                       return sweep.source == phase.box.size() - 1 &&
                              sweep.ratio == 1 && sweep.count > 1;
                     });
    if (phase.tile.empty() && isColumn)
      wavefronts = std::min(wavefronts, double(access.bytes + 4) / 4);
    work.wavefronts += count * wavefronts;
    spend(work.indexing, access.count / 4, request);
    work.sharedRegisters +=
        access.count * double(divideCeilSigned(access.bytes, 4));
    return;
  }
  spend(work.indexing, access.count, request);
  work.lines +=
      count * std::max(countPieces(access, 128), double(access.bytes) / 4);
  work.loadedSectors += count * countPieces(access, kSectorBytes);
  work.loadedRegisters +=
      access.count * double(divideCeilSigned(access.bytes, 4));
  work.waits = std::max(work.waits, request.turns);
  work.loads += count;
}

void TileWalk::store(Value tensor, const Request &request) {
  if (isa_and_present<BroadcastOp>(tensor.getDefiningOp()) &&
      !llvm::is_contained(getStoredResults(analysis.getFusion()), tensor))
    return;
  Shape layout = phase.storesToShared ? phase.box : analysis.getShape(tensor);
  if (!llvm::is_contained(analysis.getFusion().getYielded(), tensor))
    layout.back() = padRowOfPass(layout.back());
  Access access = getAccess(tensor, request, layout, true);
  if (phase.tile.empty()) {
    work.accesses += 1;
    work.lines += 4;
    work.storedSectors += 16;
    return;
  }
  spend(work.accesses, access.count, request);
  spend(work.indexing, access.count / 2, request);
  if (phase.storesToShared) {
    work.wavefronts += access.count * countWavefronts(access);
    return;
  }
  double sectors = countPieces(access, kSectorBytes);
  double filled = double(access.bytes * std::ssize(lanes)) / kSectorBytes;
  double count = access.count * request.turns;
  work.lines += count * countPieces(access, 128);
  work.storedSectors += count * sectors;
  work.partialSectors +=
      count * std::clamp(2 * (sectors - filled), 0.0, sectors);
}
