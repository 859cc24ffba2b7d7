// RUN: warpfold-opt %s --split-input-file --wf-tensor-pipeline --wf-decompose --wf-choose-schedules --wf-to-gpu --wf-overlap-steps | FileCheck %s

// The cast needs only an input, so it comes first. The sum reads what the first
// product wrote, and no step waits for it.
// CHECK-LABEL: func.func @leaves
// CHECK: gpu.launch_func @kernels::@wf_cast_{{.*}} wf.overlaps = 4
// CHECK-NEXT: wf.gemm
// CHECK-NOT: wf.overlaps
// CHECK-NEXT: gpu.launch_func @kernels::@wf_sum_{{.*}} wf.overlaps = 2
// CHECK-NOT: wf.overlaps
// CHECK: return
!t = tensor<32x32xf64>
func.func @leaves(%x: !t, %w: !t) -> (!t, tensor<1x32xf64>, tensor<32x32xf32>) {
  %0 = wf.matmul %x, %x : (!t, !t) -> !t
  %sum = wf.reduce sum %0 [0] : (!t) -> tensor<1x32xf64>
  %cast = wf.cast %w : (!t) -> tensor<32x32xf32>
  %1 = wf.matmul %0, %x : (!t, !t) -> !t
  %2 = wf.matmul %1, %0 : (!t, !t) -> !t
  return %2, %sum, %cast : !t, tensor<1x32xf64>, tensor<32x32xf32>
}

// -----

// The third product needs room, so it waits for the sum that holds the first.
// CHECK-LABEL: func.func @room
// CHECK: gpu.launch_func @kernels::@wf_sum_{{.*}} wf.overlaps = 1
!t = tensor<32x32xf64>
func.func @room(%x: !t) -> (!t, tensor<1x32xf64>) {
  %0 = wf.matmul %x, %x : (!t, !t) -> !t
  %sum = wf.reduce sum %0 [0] : (!t) -> tensor<1x32xf64>
  %1 = wf.matmul %0, %x : (!t, !t) -> !t
  %2 = wf.matmul %1, %x : (!t, !t) -> !t
  %3 = wf.matmul %2, %x : (!t, !t) -> !t
  return %3, %sum : !t, tensor<1x32xf64>
}

// -----

// Calls of cuBLAS share a workspace, so they do not overlap each other.
// CHECK-LABEL: func.func @products
// CHECK-NOT: wf.overlaps
!t = tensor<32x32xf64>
func.func @products(%x: !t, %w: !t) -> (!t, !t) {
  %0 = wf.matmul %x, %x : (!t, !t) -> !t
  %leaf = wf.matmul %w, %w : (!t, !t) -> !t
  %1 = wf.matmul %0, %x : (!t, !t) -> !t
  return %1, %leaf : !t, !t
}
