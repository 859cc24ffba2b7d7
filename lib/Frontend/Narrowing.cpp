//===- Narrowing.cpp - The shapes that a model allows ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frontend/InputShapes.h"

#include "Frontend/Errors.h"

#include <numeric>

using namespace warpfold;
using namespace warpfold::onnx;

/// Makes a multiple of `factor` of each dimension that has room for two.
static Dimensions restrictAll(Dimensions dimensions, int64_t factor) {
  for (auto &[name, bounds] : dimensions) {
    Bounds coarse =
        Bounds{bounds.min, bounds.max, std::lcm(bounds.multiple, factor)}
            .aligned();
    if (coarse.min < coarse.max)
      bounds = coarse;
  }
  return dimensions;
}

/// Gives back what values of one dimension it can, while `isEnough` holds.
static void widenBounds(Bounds &bounds, const Bounds &given,
                        const std::function<bool()> &isEnough) {
  const Bounds coarse = bounds;
  int64_t factor = coarse.multiple / given.multiple;
  for (int64_t divisor = 1; divisor <= factor; ++divisor) {
    bounds = {coarse.min, given.max, given.multiple * divisor};
    if (divisor == factor || (factor % divisor == 0 && isEnough()))
      break;
  }

  // In multiples. The lowest comes first, since it usually does.
  int64_t step = bounds.multiple, enough = bounds.min / step;
  int64_t tooFew = (given.min + step - 1) / step - 1;
  for (int64_t count = tooFew + 1; count < enough && count > tooFew;
       count = std::midpoint(tooFew, enough)) {
    bounds.min = count * step;
    (isEnough() ? enough : tooFew) = count;
  }
  bounds.min = enough * step;
}

Dimensions onnx::narrow(const Dimensions &given, int64_t reached,
                        const Progress &getProgress) {
  constexpr int64_t kMaxMultiple = 512;
  Dimensions best = given;
  for (int64_t odd : {1, 3, 5, 7, 9}) {
    for (int64_t factor = odd; factor <= kMaxMultiple && reached != kAllNodes;
         factor *= 2) {
      Dimensions coarse = restrictAll(given, factor);
      if (factor == 1 || coarse == given)
        continue;
      if (int64_t progress = getProgress(coarse); progress > reached) {
        best = coarse;
        reached = progress;
      }
    }
  }
  for (auto &[name, bounds] : best)
    if (bounds != given.at(name))
      widenBounds(bounds, given.at(name),
                  [&] { return getProgress(best) >= reached; });
  return best;
}

std::vector<std::string> onnx::describeNarrowing(const Dimensions &given,
                                                 const Dimensions &narrowed) {
  std::vector<std::string> notes;
  for (const auto &[name, bounds] : narrowed) {
    Bounds asked = given.at(name);
    std::string needs;
    if (bounds.multiple != asked.multiple)
      needs = join("a multiple of ", bounds.multiple);
    asked.multiple = bounds.multiple;
    if (bounds.min > asked.aligned().min)
      needs += join(needs.empty() ? "" : " and ", "at least ", bounds.min);
    if (!needs.empty())
      notes.push_back(join("'", name, "' must be ", needs,
                           " for this model, so the module takes no other"));
  }
  return notes;
}
