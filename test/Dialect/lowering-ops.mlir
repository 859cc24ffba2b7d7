// RUN: warpfold-opt %s | warpfold-opt | FileCheck %s
// RUN: warpfold-opt %s --mlir-print-op-generic | warpfold-opt | FileCheck %s
// RUN: warpfold-opt %s --emit-bytecode | warpfold-opt | FileCheck %s

// CHECK-LABEL: @schedules
// CHECK-SAME: a = #wf.blas<chunk = [2, 3]>
// CHECK-SAME: b = #wf.loop<threads = 32, tile = [1, 4]>
// CHECK-SAME: c = #wf.scatter<threads = 64>
// CHECK-SAME: d = #wf.staged<threads = 32, box = [8], tile = [2], inputs = true, passes = [array<i64>, array<i64: 4>], outputs = true, shift = 32, group = [2]>
func.func private @schedules() attributes {
  a = #wf.blas<chunk = [2, 3]>,
  b = #wf.loop<tile = [1, 4], threads = 32>,
  c = #wf.scatter<threads = 64>,
  d = #wf.staged<threads = 32, box = [8], tile = [2], inputs = true, outputs = true,
                 passes = [array<i64>, array<i64: 4>], shift = 32, group = [2]>}

// CHECK-LABEL: @fusion
func.func @fusion(%x: tensor<4xf32>) {
  // CHECK-NEXT: wf.fusion %arg0 {notes = ["why"], schedule = #wf.loop<threads = 32>} : (tensor<4xf32>) -> tensor<4xf32> {
  %y = wf.fusion %x {notes = ["why"], schedule = #wf.loop<threads = 32>} : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    wf.yield %a : tensor<4xf32>
  }
  return
}

// CHECK-LABEL: @bands
func.func @bands(%x: tensor<4xf32>, %i: tensor<4xi32>) {
  // CHECK-NEXT: wf.band sum %arg0 {lanes = 2 : i64, taps = #wf.window<axes = [0], size = [4]>}
  %sums = wf.band sum %x {lanes = 2, taps = #wf.window<axes = [0], size = [4]>} : (tensor<4xf32>) -> tensor<2xf32>
  // CHECK-NEXT: wf.band min %arg0, %arg1 {first_nan, index_strides = array<i64: 1>, tap_indices, taps
  %y, %j = wf.band min %x, %i {taps = #wf.window<axes = [0], size = [2]>, index_strides = array<i64: 1>, tap_indices, first_nan}
      : (tensor<4xf32>, tensor<4xi32>) -> (tensor<3xf32>, tensor<3xi64>)
  // CHECK-NEXT: wf.invert_indices %arg1 {index_axes = array<i64: 0>} : (tensor<4xi32>) -> tensor<9xi32>
  %sources = wf.invert_indices %i {index_axes = array<i64: 0>} : (tensor<4xi32>) -> tensor<9xi32>
  return
}

// CHECK-LABEL: @gemm
func.func @gemm(%m: memref<16xf32>, %n: index) {
  // CHECK-NEXT: wf.gemm %arg0[%arg1, %arg1, %arg1], {{.*}} sizes(%arg1, %arg1, %arg1, %arg1) {beta = 1.000000e+00 : f64, transpose_a}
  wf.gemm %m[%n, %n, %n], %m[%n, %n, %n], %m[%n, %n, %n] sizes(%n, %n, %n, %n) {beta = 1.0, transpose_a}
      : memref<16xf32>, memref<16xf32>, memref<16xf32>
  return
}
