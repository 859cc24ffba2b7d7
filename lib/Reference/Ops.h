//===- Ops.h - What each op computes --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_REFERENCE_OPS_H
#define WARPFOLD_LIB_REFERENCE_OPS_H

#include "warpfold/Dialect/WfOps.h"
#include "warpfold/Reference/Interpreter.h"

namespace mlir::wf::reference {

/// What an op sees as it runs.
struct Frame {
  const HostTensor &operator[](Value operand) const {
    return tensors.at(operand);
  }

  bool givesFloats() const { return isa<FloatType>(result.getElementType()); }

  const DenseMap<Value, HostTensor> &tensors;
  /// The type of the op's first result, with a static shape.
  RankedTensorType result;
};

FailureOr<HostTensor> compute(ConstantOp op, const Frame &frame);
HostTensor compute(CastOp op, const Frame &frame);
FailureOr<HostTensor> compute(MapOp op, const Frame &frame);
HostTensor compute(IotaOp op, const Frame &frame);
HostTensor compute(RandomOp op, const Frame &frame);

HostTensor compute(TransposeOp op, const Frame &frame);
HostTensor compute(ReshapeOp op, const Frame &frame);
HostTensor compute(BroadcastOp op, const Frame &frame);
HostTensor compute(SliceOp op, const Frame &frame);
HostTensor compute(PadOp op, const Frame &frame);
HostTensor compute(PadGradOp op, const Frame &frame);
HostTensor compute(ConcatOp op, const Frame &frame);

HostTensor compute(GatherOp op, const Frame &frame);
HostTensor compute(GatherElementsOp op, const Frame &frame);
HostTensor compute(ScatterOp op, const Frame &frame);
HostTensor compute(ScatterElementsOp op, const Frame &frame);

HostTensor compute(ReduceOp op, const Frame &frame);
std::vector<HostTensor> compute(MomentsOp op, const Frame &frame);
HostTensor compute(NormalizeOp op, const Frame &frame);
HostTensor compute(SoftmaxOp op, const Frame &frame);
HostTensor compute(MatmulOp op, const Frame &frame);

std::vector<HostTensor> compute(PoolOp op, const Frame &frame);
HostTensor compute(PoolGradOp op, const Frame &frame);
HostTensor compute(UnpoolOp op, const Frame &frame);
HostTensor compute(UnpoolGradOp op, const Frame &frame);

HostTensor compute(ResampleOp op, const Frame &frame);
HostTensor compute(ResampleGradOp op, const Frame &frame);

HostTensor compute(Im2colOp op, const Frame &frame);
HostTensor compute(Col2imOp op, const Frame &frame);
HostTensor compute(ConvOp op, const Frame &frame);
HostTensor compute(ConvInputGradOp op, const Frame &frame);
HostTensor compute(ConvFilterGradOp op, const Frame &frame);

} // namespace mlir::wf::reference

#endif // WARPFOLD_LIB_REFERENCE_OPS_H
