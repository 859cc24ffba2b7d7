//===- ScheduleInterface.cpp - What every schedule answers ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Schedules/Schedules.h"
#include "warpfold/Codegen/Passes.h"

using namespace mlir;
using namespace mlir::wf;

#include "ScheduleInterface.cpp.inc"

namespace {
/// Finds each answer among the overloads for the schedule's attribute.
template <typename Attr>
struct Model : ScheduleAttrInterface::ExternalModel<Model<Attr>, Attr> {
  StringRef findFault(Attribute self, const FusionAnalysis &analysis) const {
    return wf::findFault(analysis, cast<Attr>(self));
  }
  Estimator getEstimator(Attribute self, const FusionAnalysis &analysis) const {
    return wf::getEstimator(analysis, cast<Attr>(self));
  }
  LogicalResult emit(Attribute self, const PlacedFusion &placed) const {
    return emitSchedule(placed, cast<Attr>(self));
  }
};
} // namespace

template <typename... Attrs>
static void attachModels(MLIRContext *context, WfDialect *) {
  (Attrs::template attachInterface<Model<Attrs>>(*context), ...);
}

void wf::registerScheduleModels(DialectRegistry &registry) {
  registry.addExtension(
      attachModels<BlasAttr, ChainAttr, ContractionAttr, DepthwiseAttr,
                   LoopAttr, PatchAttr, ScatterAttr, StagedAttr>);
}

FailureOr<ScheduleAttrInterface>
wf::getSchedule(const FusionAnalysis &analysis) {
  FusionOp fusion = analysis.getFusion();
  if (!fusion.getScheduleAttr())
    return fusion.emitOpError("needs a schedule; run wf-choose-schedules");
  auto schedule = dyn_cast<ScheduleAttrInterface>(fusion.getScheduleAttr());
  StringRef fault = "it lacks ScheduleAttrInterface";
  if (analysis.getChain() && !isa<ChainAttr>(fusion.getScheduleAttr()))
    fault = "a chain of products needs a #wf.chain";
  else if (schedule)
    fault = schedule.findFault(analysis);
  if (!fault.empty())
    return fusion.emitOpError("cannot follow its schedule: ") << fault;
  return schedule;
}
