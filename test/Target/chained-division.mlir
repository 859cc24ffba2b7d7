// The high half of a 64-bit product is where CUDA 13.0's ptxas goes wrong.
// RUN: warpfold-opt %s --wf-reduce-division | warpfold-compile - --emit=ptx --target=sm_80 | FileCheck %s --implicit-check-not=mul.lo.s64
// CHECK: mul.hi.u32

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @divide(%x: memref<1xi32>, %y: memref<1xi32>) kernel {
      %first = arith.constant 0 : index
      %three = arith.constant 3 : i32
      %seven = arith.constant 7 : i32
      %0 = memref.load %x[%first] : memref<1xi32>
      %1 = arith.divui %0, %seven : i32
      %2 = arith.divui %1, %three : i32
      %3 = arith.muli %1, %2 : i32
      memref.store %3, %y[%first] : memref<1xi32>
      gpu.return
    }
  }

  func.func @main(%x: memref<1xi32>, %y: memref<1xi32>)
      attributes {wf.signature = (tensor<1xi32>) -> tensor<1xi32>} {
    %one = arith.constant 1 : index
    gpu.launch_func @kernels::@divide blocks in (%one, %one, %one) threads in (%one, %one, %one)
        args(%x : memref<1xi32>, %y : memref<1xi32>)
    return
  }
}
