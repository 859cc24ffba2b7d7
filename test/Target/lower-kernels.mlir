// RUN: warpfold-opt %s --wf-lower-kernels=target=sm_80 | warpfold-opt | FileCheck %s --check-prefix=NVVM
// RUN: warpfold-opt %s --pass-pipeline='builtin.module(gpu.module(wf-emulate-gpu))' | warpfold-opt | FileCheck %s --check-prefix=HOST

// The passes make the same module as the compiler, but for the kept source.
// RUN: warpfold-opt %S/../Tools/Inputs/transpose.mlir --wf-lower-kernels=target=host -o %t.mlir
// RUN: warpfold-opt %t.mlir --wf-serialize='target=host path=%t.wfm' -o /dev/null
// RUN: warpfold-run %t.wfm --output=%t.passes.npy
// RUN: warpfold-run %S/../Tools/Inputs/transpose.mlir --device=host --output=%t.compiler.npy
// RUN: cmp %t.passes.npy %t.compiler.npy
// RUN: not warpfold-opt %t.mlir --wf-serialize='target=sm_80 path=%t.wfm' 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: has not been lowered for this target

// NVVM:      llvm.func @roots(%{{.*}}: !llvm.ptr {llvm.noalias})
// NVVM-SAME:   nvvm.kernel
// NVVM:        nvvm.read.ptx.sreg.tid.x
// NVVM:        llvm.intr.sqrt
// NVVM:        llvm.call @__nv_cbrtf

// HOST:      func.func @roots(%{{.*}}: !llvm.ptr, %{{.*}}: !llvm.ptr)
// HOST:        call @wf_check
// HOST-NEXT:   memref.load
// HOST:        call @wf_check
// HOST-NEXT:   memref.store
gpu.module @kernels {
  gpu.func @roots(%y: memref<32xf32> {llvm.noalias}) kernel {
    %at = gpu.thread_id x
    %0 = memref.load %y[%at] : memref<32xf32>
    %1 = math.sqrt %0 : f32
    %2 = math.cbrt %1 : f32
    memref.store %2, %y[%at] : memref<32xf32>
    gpu.return
  }
}
