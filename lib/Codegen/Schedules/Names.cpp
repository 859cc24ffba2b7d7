//===- Names.cpp - Names for kernels --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Schedules/Schedules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::wf;

namespace {
/// How much a word says about a kernel.
enum class Rank : uint8_t { TensorOp, Function, Arithmetic, Conversion };
} // namespace

/// Names a band for the op that it came from.
static std::string nameBand(BandOp band) {
  bool isWindow = isa<WindowAttr>(band.getTaps());
  if (band.getTransposed())
    return isWindow ? "pool_grad" : "resample_grad";
  if (!isWindow)
    return "resample";
  bool reduces = band.getResult().getType().getDimSize(band.getAxis()) ==
                 int64_t(band.getLanes());
  return (stringifyEnum(band.getKind()) + (reduces ? "" : "_pool")).str();
}

static std::pair<std::string, Rank> nameOp(Operation *op) {
  StringRef name = op->getName().stripDialect();
  if (auto band = dyn_cast<BandOp>(op))
    return {nameBand(band), Rank::TensorOp};
  if (isa<WfDialect>(op->getDialect()))
    return {name.str(), isa<CastOp>(op) ? Rank::Conversion : Rank::TensorOp};
  if (isa<arith::MaximumFOp>(op) &&
      matchPattern(op->getOperand(1), m_AnyZeroFloat()))
    return {"relu", Rank::Function};
  if (isa<CastOpInterface>(op))
    return {"cast", Rank::Conversion};
  if (!isa<arith::ArithDialect>(op->getDialect()))
    return {name.str(), Rank::Function};
  // Its last letters only give a type.
  name.consume_back("si") || name.consume_back("ui") ||
      name.consume_back("i") || name.consume_back("f");
  return {name.str(), Rank::Arithmetic};
}

std::string wf::nameFusion(FusionOp fusion) {
  constexpr size_t kMaxWords = 5;
  if (std::optional<Chain> chain = Chain::get(fusion))
    return std::string(chain->convolution ? "conv_" : "") +
           (chain->moments ? "norm_" : "") +
           (chain->projection ? "matmul_" : "") +
           (chain->softmax ? "attention" : "matmul_chain");
  llvm::MapVector<std::string, Rank, std::map<std::string, unsigned>> words;
  fusion.getBody()->walk([&](Operation *op) {
    if (op->getNumResults() != 0 && op->getNumRegions() == 0 &&
        !op->hasTrait<OpTrait::ConstantLike>() &&
        !isa<BroadcastOp, ReshapeOp>(op))
      words.insert(nameOp(op));
  });
  // The last of the words that say least goes first. A cast stays only alone.
  while (words.size() > 1) {
    auto least = llvm::max_element(llvm::reverse(words), llvm::less_second());
    if (words.size() <= kMaxWords && least->second != Rank::Conversion)
      break;
    words.erase(std::prev(least.base()));
  }
  return words.empty() ? "copy"
                       : llvm::join(llvm::make_first_range(words), "_");
}
