//===- ScheduleInterface.td - What every schedule answers -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_SCHEDULES_SCHEDULEINTERFACE_TD
#define WARPFOLD_LIB_CODEGEN_SCHEDULES_SCHEDULEINTERFACE_TD

include "mlir/IR/Interfaces.td"

def ScheduleAttrInterface : AttrInterface<"ScheduleAttrInterface"> {
  let cppNamespace = "::mlir::wf";
  let description = [{
    A way for threads to share the work of a fusion.
  }];
  defvar Analysis = "const FusionAnalysis &";
  let methods = [
    InterfaceMethod<"Says why the fusion cannot follow it, or returns nothing.",
                    "::llvm::StringRef", "findFault", (ins Analysis:$analysis)>,
    InterfaceMethod<"Returns its cost model, which may be null.",
                    "Estimator", "getEstimator", (ins Analysis:$analysis)>,
    InterfaceMethod<"Emits the fusion's kernels, and their launches.",
                    "::llvm::LogicalResult", "emit",
                    (ins "const PlacedFusion &":$placed)>];
}

#endif // WARPFOLD_LIB_CODEGEN_SCHEDULES_SCHEDULEINTERFACE_TD
