// RUN: warpfold-opt %s --wf-start-early | FileCheck %s

module attributes {gpu.container_module} {
  gpu.module @kernels {
    // CHECK-LABEL: gpu.func @short
    // CHECK-NOT: llvm.readonly
    // CHECK-NEXT: nvvm.griddepcontrol wait
    // CHECK-NEXT: nvvm.griddepcontrol launch_dependents
    gpu.func @short(%x: memref<f32> {llvm.readonly}, %y: memref<f32>) kernel {
      %0 = memref.load %x[] : memref<f32>
      memref.store %0, %y[] : memref<f32>
      gpu.return
    }

    // CHECK-LABEL: gpu.func @long
    // CHECK-SAME: llvm.readonly
    // CHECK-NOT: nvvm.griddepcontrol
    gpu.func @long(%x: memref<f32> {llvm.readonly}, %y: memref<f32>) kernel {
      gpu.return
    }

    gpu.func @marching(%x: memref<f32> {llvm.readonly}, %y: memref<f32>) kernel {
      %0 = memref.load %x[] : memref<f32>
      memref.store %0, %y[] : memref<f32>
      %1 = memref.load %x[] : memref<f32>
      gpu.return
    }
  }

  func.func @main(%x: memref<f32>, %y: memref<f32>) {
    %one = arith.constant 1 : index
    gpu.launch_func @kernels::@long blocks in (%one, %one, %one) threads in (%one, %one, %one)
        args(%x : memref<f32>, %y : memref<f32>) {wf.bytes_moved = affine_map<() -> (9000000)>}
    gpu.launch_func @kernels::@short blocks in (%one, %one, %one) threads in (%one, %one, %one)
        args(%x : memref<f32>, %y : memref<f32>) {wf.bytes_moved = affine_map<() -> (8)>}
    gpu.launch_func @kernels::@marching blocks in (%one, %one, %one) threads in (%one, %one, %one)
        args(%x : memref<f32>, %y : memref<f32>) {wf.bytes_moved = affine_map<() -> (8)>}
    return
  }
}
