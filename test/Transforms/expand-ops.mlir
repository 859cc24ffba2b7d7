// RUN: warpfold-opt %s --wf-expand-ops | FileCheck %s

// CHECK-LABEL: @lp
// CHECK: wf.cast %arg0 {{.*}} -> tensor<8xf32>
// CHECK: math.absf
// CHECK: wf.pool average {{.*}} {divisor = 1 : i64}
// CHECK: math.sqrt
// CHECK: wf.cast {{.*}} -> tensor<4xf16>
func.func @lp(%x: tensor<8xf16>) -> tensor<4xf16> {
  %y = wf.pool lp %x <axes = [0], size = [2], strides = [2]> {p = 2.0} : (tensor<8xf16>) -> tensor<4xf16>
  return %y : tensor<4xf16>
}

// CHECK-LABEL: @max_gradient
// CHECK: %{{.*}}, %[[TAPS:.*]] = wf.pool max %arg1 {{.*}} -> (tensor<4xf32>, tensor<4xi8>)
// CHECK: wf.pool_grad max %arg0 indices{{.}}%[[TAPS]]
func.func @max_gradient(%dy: tensor<4xf32>, %x: tensor<8xf32>) -> tensor<8xf32> {
  %dx = wf.pool_grad max %dy input(%x) <axes = [0], size = [2], strides = [2]>
      : (tensor<4xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %dx : tensor<8xf32>
}

// CHECK-LABEL: @unpool
// CHECK: %[[SOURCES:.*]] = wf.invert_indices %arg1 {{.*}} -> tensor<8xi32>
// CHECK: wf.unpool_grad %arg0, %[[SOURCES]]
func.func @unpool(%x: tensor<4xf32>, %i: tensor<4xi64>) -> tensor<8xf32> {
  %y = wf.unpool %x, %i {index_axes = array<i64: 0>} : (tensor<4xf32>, tensor<4xi64>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @argmax
// CHECK-NEXT: wf.reduce argmax %arg0 [0]
// CHECK-NEXT: %[[POSITIONS:.*]] = wf.iota
// CHECK-NEXT: %[[BEST:.*]] = wf.reduce max %arg0 [1]
// CHECK-NEXT: %[[TIED:.*]] = wf.map %[[POSITIONS]], %arg0, %[[BEST]]
// CHECK: wf.reduce min %[[TIED]] [1]
func.func @argmax(%x: tensor<64x65xf32>) -> (tensor<1x65xi64>, tensor<64x1xi64>) {
  %short = wf.reduce argmax %x [0] : (tensor<64x65xf32>) -> tensor<1x65xi64>
  %long = wf.reduce argmax %x [1] : (tensor<64x65xf32>) -> tensor<64x1xi64>
  return %short, %long : tensor<1x65xi64>, tensor<64x1xi64>
}

// CHECK-LABEL: @scatter
// CHECK: wf.scatter add {{.*}} -> tensor<4xf32>
// CHECK: wf.scatter replace {{.*}} -> tensor<4xf16>
func.func @scatter(%x: tensor<4xf16>, %i: tensor<4xi32>) -> tensor<4xf16> {
  %0 = wf.scatter add %x, %i, %x {axis = 0} : (tensor<4xf16>, tensor<4xi32>, tensor<4xf16>) -> tensor<4xf16>
  %1 = wf.scatter replace %0, %i, %x {axis = 0} : (tensor<4xf16>, tensor<4xi32>, tensor<4xf16>) -> tensor<4xf16>
  return %1 : tensor<4xf16>
}

// CHECK-LABEL: @pad_gradient
// CHECK-NEXT: wf.slice %arg0 {starts = array<i64: 1>, steps = array<i64: 2>}
func.func @pad_gradient(%dy: tensor<8xf32>) -> tensor<3xf32> {
  %dx = wf.pad_grad constant %dy {begin = array<i64: 1>, end = array<i64: 2>, interior = array<i64: 1>}
      : (tensor<8xf32>) -> tensor<3xf32>
  return %dx : tensor<3xf32>
}

!t = tensor<1xf32>
// CHECK-LABEL: @many_parts
// CHECK-NEXT: %[[FIRST:.*]] = wf.concat {{.*}} -> tensor<16xf32>
// CHECK-NEXT: wf.concat %[[FIRST]], %arg1
func.func @many_parts(%x: !t, %y: !t) -> tensor<17xf32> {
  %all = wf.concat %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %y {axis = 0}
      : (!t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t) -> tensor<17xf32>
  return %all : tensor<17xf32>
}
