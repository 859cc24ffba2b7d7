//===- Partials.cpp - Reductions of a convolution's pixels ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Schedules/Partials.h"

#include "Ops/Real.h"
#include "Ops/Scalars.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace mlir::wf;

/// A thread merges so many partials from memory, and then a few threads merge
/// so many from shared memory, up to twice.
static constexpr int64_t kFirstRun = 16, kLaterRun = 8;
static constexpr int64_t kPartialsPerMerge = kFirstRun * kLaterRun * kLaterRun;

/// Returns the `results` and the `pixels` of a `PixelReduction`.
static std::pair<AffineExpr, AffineExpr> countPixels(ReductionOpInterface op,
                                                     AffineExpr channels) {
  Extents extents = getExtents(op->getOperand(0));
  ArrayRef<int64_t> axes = op.getAxes();
  auto multiply = [&](int64_t begin, int64_t end) {
    return multiplyExtents(op->getContext(),
                           ArrayRef(extents).slice(begin, end - begin));
  };
  if (axes.empty())
    return {};
  int64_t begin = *llvm::min_element(axes), end = begin + std::ssize(axes);
  if (*llvm::max_element(axes) + 1 != end ||
      multiply(end, std::ssize(extents)) != channels)
    return {};
  return {multiply(0, begin), multiply(begin, end)};
}

PixelReduction PixelReduction::get(Value product) {
  AffineExpr channels = getExtents(product).back();
  auto ops = llvm::to_vector<2>(
      product.getParentBlock()->getOps<ReductionOpInterface>());
  auto counts = llvm::map_to_vector(
      ops, [&](ReductionOpInterface op) { return countPixels(op, channels); });
  if (ops.empty() || !llvm::all_equal(counts))
    return {ops};
  return {ops, counts.front().first, counts.front().second, channels};
}

StringRef PixelReduction::findFault() const {
  // Each takes a register for each element of a vector.
  constexpr size_t kMaxSums = 3;
  auto fits = [&](Operation *op) {
    auto sum = dyn_cast<ReduceOp>(op);
    return (sum ? sum.getKind() == ReduceKind::Sum : ops.size() == 1) &&
           getElementTypeOrSelf(op->getResult(0)).isF32();
  };
  if (!pixels || ops.size() > kMaxSums || !llvm::all_of(ops, fits) ||
      getRange(pixels, getSymbols(ops.front())).min < 1)
    return "an epilogue has moments or up to three sums, over the same pixels "
           "and in f32";
  return {};
}

double PixelReduction::estimateMerging(double count, double bytes,
                                       const Machine &machine) {
  const CostWeights &w = machine.weights;
  double merges = std::ceil(std::log2(count) / std::log2(kPartialsPerMerge));
  return w.mergeLaunch * std::max(merges, 1.0) +
         machine.toMicroseconds(machine.toCycles(w.mergeByte * bytes));
}

//===----------------------------------------------------------------------===//
// Partials
//===----------------------------------------------------------------------===//

Partial Partial::getEmpty(KernelBuilder &kernel,
                          const PixelReduction &reduction, int64_t width) {
  Value zero = kernel.real(kernel.getF32Type(), 0);
  Values zeros(reduction.ops.size() * width, zero);
  return reduction.isMoments() ? Partial{zeros, zeros, zero} : Partial{zeros};
}

void Partial::add(KernelBuilder &kernel, ArrayRef<Value> terms,
                  const Condition &inside) {
  Type f32 = kernel.getF32Type();
  Value zero = kernel.real(f32, 0);
  Partial row = {llvm::map_to_vector(terms, [&](Value value) {
    return kernel.select(inside, convert(kernel, value, value.getType(), f32),
                         zero);
  })};
  row.count = kernel.select(inside, kernel.real(f32, 1), zero);
  merge(kernel, row);
}

Values Partial::pack() const {
  Values values = firsts;
  values.append(squares);
  if (count)
    values.push_back(count);
  return values;
}

Partial Partial::unpack(ArrayRef<Value> values) const {
  return {Values(values.take_front(firsts.size())),
          Values(values.slice(firsts.size(), squares.size())),
          count ? values.back() : Value()};
}

void Partial::merge(KernelBuilder &kernel, const Partial &other) {
  if (!count) {
    for (auto [sum, term] : llvm::zip_equal(firsts, other.firsts))
      sum = wf::add(kernel, sum, term);
    return;
  }
  Real own = {&kernel, count}, added = {&kernel, other.count};
  Real total = own + added, one = own.constant(1);
  // The first mean must be taken exactly, for equal elements to stay equal.
  Real share = own.select(
      1, one, added * Real{&kernel, invertCount(kernel, total.value)});
  Real weight = own * share;
  for (auto [i, mean] : llvm::enumerate(firsts)) {
    Real distance = Real{&kernel, other.firsts[i]} - Real{&kernel, mean};
    mean = multiplyAdd(kernel, distance.value, share.value, mean);
    squares[i] = multiplyAdd(kernel, (distance * weight).value, distance.value,
                             squares[i]);
    if (!other.squares.empty())
      squares[i] = wf::add(kernel, squares[i], other.squares[i]);
  }
  count = total.value;
}

PartialStorage::PartialStorage(Program &program,
                               const PixelReduction &reduction,
                               AffineExpr count, Index isNeeded)
    : count(count), isMoments(reduction.isMoments()) {
  Builder builder(count.getContext());
  Extents extents = {reduction.results, count, reduction.channels};
  auto allocate = [&] {
    Type type = getTensorType(extents, builder.getF32Type());
    tensors.emplace_back(
        program.allocate(type, product(program.getExtents(type)) * isNeeded),
        type);
  };
  for (size_t i = 0; i < reduction.ops.size(); ++i)
    allocate();
  if (!isMoments)
    return;
  allocate();
  extents.back() = builder.getAffineConstantExpr(1);
  allocate();
}

PartialWriter::PartialWriter(KernelBuilder &kernel,
                             const PartialStorage &storage)
    : kernel(kernel) {
  for (auto [place, type] : storage.tensors)
    buffers.push_back(&kernel.addOutput(place, type));
}

void PartialWriter::store(const Partial &partial, Index row,
                          Index channel) const {
  Index start = row * buffers[0]->getLayout().extents.back() + channel;
  size_t numFirsts = partial.count ? 1 : buffers.size(),
         width = partial.firsts.size() / numFirsts;
  auto addresses = llvm::map_to_vector(llvm::seq(int64_t(width)),
                                       [&](int64_t i) { return start + i; });
  for (size_t i = 0; i < numFirsts; ++i)
    buffers[i]->storeAt(addresses,
                        ArrayRef(partial.firsts).slice(i * width, width));
  if (!partial.count)
    return;
  buffers[1]->storeAt(addresses, partial.squares);
  kernel.when(Condition::less(channel, 1),
              [&] { buffers[2]->storeAt(row, partial.count); });
}

//===----------------------------------------------------------------------===//
// Among tiles
//===----------------------------------------------------------------------===//

Partial wf::mergeInPairs(KernelBuilder &kernel, SmallVector<Partial> run) {
  for (size_t distance = 1; distance < run.size(); distance *= 2)
    for (size_t i = 0; i + distance < run.size(); i += 2 * distance)
      run[i].merge(kernel, run[i + distance]);
  return run.front();
}

/// Merges `length` partials of one channel, from `first` on. `buffers` has
/// those that `Partial::pack` gives.
static Partial mergeRun(KernelBuilder &kernel, ArrayRef<Buffer *> buffers,
                        bool isMoments, const Point &first, int64_t length) {
  Index count = buffers.front()->getLayout().extents[1];
  Value zero = kernel.real(kernel.getF32Type(), 0);
  SmallVector<Partial> run;
  for (const Point &point :
       listPoints(first, {1, std::min(count.getMax(), length), 1})) {
    Values all = llvm::map_to_vector(buffers, [&](Buffer *buffer) {
      return kernel.select(Condition::less(point[1], count),
                           buffer->load(point), zero);
    });
    run.push_back(isMoments ? Partial{{all[0]}, {all[1]}, all[2]}
                            : Partial{all});
  }
  return mergeInPairs(kernel, std::move(run));
}

/// A block has `width` threads for each of `runs` partials. Gives `finish` the
/// merger of each column of those, on the first threads.
static void mergeInBlock(KernelBuilder &kernel, const Partial &own,
                         int64_t runs, int64_t width,
                         function_ref<void(const Partial &)> finish) {
  if (runs == 1)
    return finish(own);
  Index thread = kernel.getThreadId();
  auto share = [&](const Partial &like, int64_t count) {
    return llvm::map_to_vector(like.pack(), [&](Value value) {
      return &kernel.addShared(
          value.getType(), Layout::rowMajor({1, count, width}), count * width);
    });
  };
  auto put = [&](ArrayRef<Buffer *> buffers, const Partial &partial) {
    for (auto [buffer, value] : llvm::zip_equal(buffers, partial.pack()))
      buffer->storeAt(thread, value);
  };
  SmallVector<Buffer *> buffers = share(own, runs);
  put(buffers, own);
  while (runs > 1) {
    runs = llvm::divideCeilSigned(runs, kLaterRun);
    SmallVector<Buffer *> next =
        runs > 1 ? share(own, runs) : SmallVector<Buffer *>();
    kernel.barrier();
    kernel.when(Condition::less(thread, runs * width), [&] {
      Partial merged =
          mergeRun(kernel, buffers, bool(own.count),
                   {0, floorDiv(thread, width) * kLaterRun, mod(thread, width)},
                   kLaterRun);
      runs > 1 ? put(next, merged) : finish(merged);
    });
    buffers = next;
  }
}

/// Stores what the reductions give, in those results of the fusion that take
/// it.
static void storeResults(const PlacedFusion &placed, KernelBuilder &kernel,
                         const PixelReduction &reduction, const Partial &whole,
                         Index address) {
  Values values = whole.firsts;
  if (whole.count)
    values.push_back(multiply(kernel, whole.squares.front(),
                              invertCount(kernel, whole.count)));
  for (auto [yielded, storage] : llvm::zip_equal(
           placed.analysis.getFusion().getYielded(), placed.outputs))
    for (auto [i, op] : llvm::enumerate(reduction.ops))
      if (auto result = dyn_cast<OpResult>(skipReshapes(yielded));
          result && result.getOwner() == op)
        kernel.addOutput(storage, result.getType())
            .storeAt(address, values[i + result.getResultNumber()]);
}

void wf::emitMerges(const PlacedFusion &placed, const PixelReduction &reduction,
                    PartialStorage partials,
                    function_ref<Index(Index)> isNeeded) {
  constexpr int64_t kLeastThreads = 64, kSectorFloats = kSectorBytes / 4;
  Program &program = placed.program;
  AffineExpr pixels = multiplyExtents(reduction.pixels.getContext(),
                                      {reduction.results, reduction.pixels});
  for (bool isLast = false; !isLast;) {
    int64_t most = program.getExtent(partials.count).getMax();
    isLast = most <= kPartialsPerMerge;
    auto runs = int64_t(std::bit_ceil(uint64_t(
        llvm::divideCeilSigned(std::min(most, kPartialsPerMerge), kFirstRun))));
    int64_t width = std::max(kLeastThreads / runs, kSectorFloats);
    KernelBuilder kernel(program, reduction.ops.front()->getLoc(),
                         runs * width);
    kernel.setNeeded(isNeeded(kernel.getExtent(pixels)));
    Type read = partials.tensors.front().second;
    AffineExpr bytes = multiplyExtents(read.getContext(), getExtents(read)) *
                       reduction.getPartialBytes();
    std::optional<PartialStorage> merged;
    if (!isLast)
      merged.emplace(program, reduction,
                     simplifyExtent(partials.count.ceilDiv(kPartialsPerMerge)),
                     isNeeded(program.getExtent(pixels)));
    Point extents = kernel.getExtents(read);
    extents[1] = merged ? kernel.getExtent(merged->count) : 1;
    Index total = product(extents), thread = kernel.getThreadId();
    Index id = kernel.spreadOverBlocks(ceilDiv(total, width)) * width +
               mod(thread, width);
    Point first = delinearize(confine(id, total), extents);
    first[1] =
        first[1] * kPartialsPerMerge + floorDiv(thread, width) * kFirstRun;
    auto buffers =
        llvm::map_to_vector(partials.tensors, [&](const auto &tensor) {
          return &kernel.addInput(tensor.first, tensor.second);
        });
    mergeInBlock(
        kernel, mergeRun(kernel, buffers, partials.isMoments, first, kFirstRun),
        runs, width, [&](const Partial &whole) {
          kernel.when(Condition::less(id, total), [&] {
            if (merged)
              PartialWriter(kernel, *merged)
                  .store(whole, floorDiv(id, extents[2]), first[2]);
            else
              storeResults(placed, kernel, reduction, whole, id);
          });
        });
    kernel.launch("merge_partials", bytes);
    partials = merged.value_or(partials);
  }
}
