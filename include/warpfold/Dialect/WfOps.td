//===- WfOps.td - Ops of the wf dialect -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_WFOPS_TD
#define WARPFOLD_DIALECT_WFOPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "warpfold/Dialect/WfAttrs.td"
include "warpfold/Dialect/WfInterfaces.td"

def Wf_ValidTensors : NativeOpTrait<"ValidTensors"> {
  let cppNamespace = "::mlir::wf";
}

class Wf_TensorOp<string mnemonic, list<Trait> traits = []>
    : Wf_Op<mnemonic, !listconcat([Pure, Wf_ValidTensors], traits)> {
  string types = "attr-dict `:` functional-type(operands, results)";
}

defvar Inferred = InferTypeOpAdaptor;
defvar KeepsElements = AllElementTypesMatch<["input", "result"]>;

include "warpfold/Dialect/WfElementwiseOps.td"
include "warpfold/Dialect/WfLayoutOps.td"
include "warpfold/Dialect/WfIndexingOps.td"
include "warpfold/Dialect/WfReductionOps.td"
include "warpfold/Dialect/WfWindowOps.td"
include "warpfold/Dialect/WfSchedules.td"
include "warpfold/Dialect/WfLoweringOps.td"
include "warpfold/Dialect/WfHostOps.td"

#endif // WARPFOLD_DIALECT_WFOPS_TD
