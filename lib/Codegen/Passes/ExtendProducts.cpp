//===- ExtendProducts.cpp - Prologues and reductions for products ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Contraction/Contraction.h"
#include "Passes/Extender.h"
#include "Tuning/CostModel.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::wf {
#define GEN_PASS_DEF_EXTENDPRODUCTSPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

bool wf::isProductFusion(FusionOp fusion) {
  return fusion && !fusion.getScheduleAttr() && findContraction(fusion) &&
         findContractionFault(fusion).empty();
}

bool wf::mapsRows(FusionOp fusion) {
  if (!fusion || fusion.getScheduleAttr() ||
      llvm::hasNItemsOrMore(fusion.getOps<MomentsOp>(), 2))
    return false;
  return llvm::all_of(
      fusion.getBody()->without_terminator(), [](Operation &op) {
        if (auto moments = dyn_cast<MomentsOp>(op))
          return moments.getAxes() == ArrayRef{getRank(moments.getInput()) - 1};
        return isElementwise(&op) ||
               isa<BroadcastOp, ConstantOp, ReshapeOp>(op);
      });
}

double Extender::estimatePass(Value tensor) {
  Machine machine = Machine::get(graph);
  int64_t bytes =
      llvm::product_of(getTypicalShape(tensor.getType(), getSymbols(graph))) *
      getElementBytes(tensor);
  return machine.toMicroseconds(machine.toCycles(double(bytes)));
}

double Extender::estimateKernel(Value tensor) {
  return Machine::get(graph).weights.launch + 2 * estimatePass(tensor);
}

StringRef Extender::judge(FusionOp product, FusionOp extended, double saved) {
  if (std::isinf(times.get(extended)))
    return "no tile of the product suits it";
  if (!always && times.get(extended) >= times.get(product) + saved)
    return "a kernel of its own is expected to be faster";
  return {};
}

bool Extender::choose(FusionOp product, FusionOp extended, double saved,
                      StringRef obstacle, StringRef what) {
  if (obstacle.empty())
    obstacle = judge(product, extended, saved);
  if (obstacle.empty()) {
    replaceFusion(product, extended.getResults());
    return true;
  }
  eraseWithInputs(extended);
  addNote(product, what + ": " + obstacle);
  return false;
}

void Extender::choose(FusionOp product, Joint &joint, double saved,
                      StringRef obstacle, StringRef what) {
  if (obstacle.empty() && joint.isTooLate())
    obstacle = "other kernels need the tensor between them";
  if (obstacle.empty())
    obstacle = judge(product, joint.fusion, saved);
  if (obstacle.empty())
    return joint.commit();
  joint.discard();
  addNote(product, what + ": " + obstacle);
}

namespace {
struct ExtendProductsPass
    : wf::impl::ExtendProductsPassBase<ExtendProductsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp graph = getOperation();
    if (failed(verifyGraph(graph)))
      return signalPassFailure();
    Extender extender(graph, always);
    auto run = [&](void (Extender::*step)(FusionOp)) {
      for (FusionOp fusion : llvm::to_vector(graph.getOps<FusionOp>()))
        if (!fusion.getScheduleAttr())
          (extender.*step)(fusion);
    };
    // A norm's maps can be a prologue once its moments have left them.
    for (auto step : {&Extender::takeReductions, &Extender::takePool,
                      &Extender::takeProjection, &Extender::takeHead,
                      &Extender::takeMaps, &Extender::takePrologue})
      run(step);
  }
};
} // namespace
