//===- Passes.td - Passes that lower kernels ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TARGET_PASSES_TD
#define WARPFOLD_TARGET_PASSES_TD

include "mlir/Pass/PassBase.td"

def SetDevicePass : Pass<"wf-set-device", "::mlir::ModuleOp"> {
  let summary = "Say which GPU the later passes plan for";
  let description = [{
    Sets the module's `wf.device` to a [target](tools.md#targets).
  }];
  let options = [
    Option<"target", "target", "::mlir::wf::Target", "Target::Host",
           "The target", "TargetNames()">,
  ];
  let dependentDialects = ["::mlir::wf::WfDialect"];
}

def MergeKernelsPass : Pass<"wf-merge-kernels", "::mlir::ModuleOp"> {
  let summary = "Keep one of each set of identical kernels";
  let description = [{
    Kernels of one `gpu.module` are identical if they differ only in names,
    labels and locations. A launch of a kernel that is removed takes over its
    `wf.label`.
  }];
}

def SplitKernelsPass : Pass<"wf-split-kernels", "::mlir::ModuleOp"> {
  let summary = "Divide kernels among modules that can compile in parallel";
  let description = [{
    Cuts each `gpu.module` that holds only kernels into runs of about
    `part-size` ops. The cuts depend on the IR alone, so the code is the same
    for any number of threads.
  }];
  let options = [
    Option<"partSize", "part-size", "unsigned", "2000",
           "The ops that repay the cost of starting LLVM and ptxas">,
  ];
}

def StartEarlyPass : Pass<"wf-start-early", "::mlir::ModuleOp"> {
  let summary = "Let short kernels start before the kernel before them ends";
  let description = [{
    From `sm_90a` on, a kernel that moves at most 8 MiB begins by waiting for the
    earlier kernels itself, so the runtime can overlap its launch with them. Its
    loads leave the read-only path, on which they could move above the wait. A
    kernel that loads after it has stored needs that path, and is left alone.
  }];
  let dependentDialects = ["::mlir::NVVM::NVVMDialect"];
}

defvar LoweredTiles = [
    "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::nvgpu::NVGPUDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect",
];

def LowerTilesPass : Pass<"wf-lower-tiles", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Turn tile ops into the instructions of the module's device";
  let description = [{
    Replaces each [tile op](tile-ops.md) with `nvgpu` and `nvvm` ops. It is the
    first thing that `wf-convert-to-nvvm` and `wf-emulate-gpu` do, and this pass
    shows that step alone.
  }];
  let dependentDialects = LoweredTiles;
}

def ConvertToNVVMPass : Pass<"wf-convert-to-nvvm", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Convert kernels to the LLVM and NVVM dialects";
  let description = [{
    Converts everything in a `gpu.module` in one step. Buffers become bare
    pointers and `index` becomes `i64`.

    A `math` op with one correct result, such as `math.sqrt`, becomes an LLVM
    intrinsic. Only the others call libdevice.
  }];
  let dependentDialects = LoweredTiles # ["::mlir::cf::ControlFlowDialect"];
}

def EmulateGPUPass : Pass<"wf-emulate-gpu", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Turn kernels into checked functions of one GPU thread";
  let description = [{
    Replaces each kernel with a function that follows `runtime/HostAbi.h`. Ids,
    shared memory, barriers and shuffles come from its `Thread` argument, and
    so do asynchronous copies and products.

    Each access is preceded by a check of its bounds and alignment:

    ```mlir
    call @wf_check(%thread, %argument, %address, %begin, %end,
                   %offset, %bytes, %alignment)
    %0 = vector.load %buffer[%i] {alignment = 16} : memref<64xf32>, vector<4xf32>
    ```
  }];
  let dependentDialects = LoweredTiles # ["::mlir::func::FuncDialect"];
}

def ConvertToHostPass : Pass<"wf-convert-to-host", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Convert emulated kernels to the LLVM dialect";
  let description = [{
    The counterpart of `wf-convert-to-nvvm` for the result of `wf-emulate-gpu`.
    It calls libm where that pass calls libdevice.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::vector::VectorDialect",
  ];
}

def SerializePass : Pass<"wf-serialize", "::mlir::ModuleOp"> {
  let summary = "Write a lowered module as a .wfm file";
  let description = [{
    Compiles the kernels to machine code, and records the function that has a
    `wf.signature` as a list of steps, with its integer arithmetic as a table of
    expressions. The IR does not change.
  }];
  let options = [
    Option<"target", "target", "::mlir::wf::Target", "Target::Host",
           "The target that the kernels were lowered for", "TargetNames()">,
    Option<"path", "path", "std::string", [{"a.wfm"}], "The file to write">,
  ];
}

#endif // WARPFOLD_TARGET_PASSES_TD
