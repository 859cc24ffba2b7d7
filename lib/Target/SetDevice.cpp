//===- SetDevice.cpp - Names the GPU that a module is for -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/WfAttrs.h"
#include "warpfold/Target/Passes.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::wf {
#define GEN_PASS_DEF_SETDEVICEPASS
#include "warpfold/Target/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {
struct SetDevice : wf::impl::SetDevicePassBase<SetDevice> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->setAttr(
        kDeviceAttr, DeviceAttr::get(&getContext(), describe(target).name));
  }
};
} // namespace
