//===- Taps.cpp - Walks the taps of a window ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Taps.h"

using namespace mlir;
using namespace mlir::wf;

SmallVector<Values> Reads::evaluate(Evaluator &evaluator, Value tensor) const {
  SmallVector<Point> sources;
  for (ArrayRef<Read> ofPoint : reads)
    for (const Read &read : ofPoint)
      sources.push_back(read.source);
  Values all = evaluator.evaluate(tensor, sources);
  ArrayRef<Value> rest = all;
  return llvm::map_to_vector(reads, [&](ArrayRef<Read> ofPoint) {
    Values values(rest.take_front(ofPoint.size()));
    rest = rest.drop_front(ofPoint.size());
    return values;
  });
}

/// Replaces each read by one for each of `count` taps along one more axis.
static void expand(Evaluator &evaluator, const AxisBand &along, Index firstTap,
                   int64_t count, SmallVector<std::vector<Read>> &reads) {
  const Band &band = *along.band;
  DenseMap<Index, SmallVector<Tap>> rows;
  auto getRow = [&](Index output) -> ArrayRef<Tap> {
    auto [entry, isNew] = rows.try_emplace(output);
    if (!isNew)
      return entry->second;
    Index start = evaluator.getStart(band, output);
    for (int64_t i = 0; i < count; ++i) {
      Tap tap = band.getTap(evaluator.getKernel(), output, start, firstTap + i);
      tap.valid = tap.valid && Condition::less(firstTap + i, band.getNumTaps());
      if (!tap.valid.never())
        entry->second.push_back(tap);
    }
    return entry->second;
  };

  for (std::vector<Read> &ofPoint : reads) {
    std::vector<Read> expanded;
    for (const Read &read : ofPoint)
      for (const Tap &tap : getRow(read.source[along.axis])) {
        Read &next = expanded.emplace_back(read);
        next.source[along.axis] = tap.position;
        next.valid = read.valid && tap.valid;
        next.taps.push_back(tap);
      }
    ofPoint = std::move(expanded);
  }
}

static SmallVector<std::vector<Read>> startReads(ArrayRef<Point> points) {
  return llvm::map_to_vector(points, [](const Point &point) {
    return std::vector<Read>{{point, {}, {}}};
  });
}

Reads wf::listTaps(Evaluator &evaluator, Operation *op,
                   ArrayRef<Point> points) {
  SmallVector<std::vector<Read>> all = startReads(points);
  for (const AxisBand &along : evaluator.getAnalysis().getBands(op))
    expand(evaluator, along, 0, along.band->getNumTaps(), all);
  return Reads(std::move(all));
}

Values wf::foldTaps(Evaluator &evaluator, Operation *op, ArrayRef<Point> points,
                    const Values &initial,
                    function_ref<Values(Reads &, Values)> step) {
  ArrayRef<AxisBand> bands = evaluator.getAnalysis().getBands(op);
  if (llvm::any_of(bands, [](const AxisBand &along) {
        return along.band->getNumTaps() == 0 || along.band->getNumInputs() == 0;
      }))
    return initial;

  // Inner axes are the first to be unrolled.
  SmallVector<int64_t> perTurn(bands.size());
  int64_t nested = evaluator.countTaps(op->getOperand(0));
  for (size_t i = bands.size(); i-- > 0;) {
    perTurn[i] = getTapsPerTurn(*bands[i].band, nested, std::ssize(points));
    nested *= bands[i].band->getNumTaps();
  }

  SmallVector<Index> firstTaps;
  std::function<Values(Values)> nest = [&](Values carried) {
    size_t depth = firstTaps.size();
    if (depth < bands.size()) {
      KernelBuilder &kernel = evaluator.getKernel();
      const Band &band = *bands[depth].band;
      Index turns = perTurn[depth] == band.getNumTaps()
                        ? 1
                        : ceilDiv(band.countTaps(kernel), perTurn[depth]);
      return kernel.loop(turns, carried, [&](Index turn, Values inner) {
        firstTaps.push_back(turn * perTurn[depth]);
        inner = nest(std::move(inner));
        firstTaps.pop_back();
        return inner;
      });
    }

    SmallVector<std::vector<Read>> all = startReads(points);
    for (auto [along, first, count] : llvm::zip(bands, firstTaps, perTurn))
      expand(evaluator, along, first, count, all);
    Reads reads(std::move(all));
    return step(reads, std::move(carried));
  };
  return nest(initial);
}
