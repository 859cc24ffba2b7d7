// RUN: warpfold-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @identity_windows
// CHECK-NEXT: %[[A:.*]] = wf.pool max %arg0 <axes = [2], size = [3]>
// CHECK-NEXT: %[[B:.*]] = wf.pool max %arg0 <axes = [2], adaptive = [3]>
// CHECK-NEXT: %[[C:.*]] = wf.pool lp %arg0 <axes = [2], size = [1]>
// CHECK-NEXT: %[[E:.*]] = wf.reshape %arg0
// CHECK-NEXT: return %[[A]], %[[B]], %[[C]], %arg0, %[[E]]
!x = tensor<3x4x8xf32>
func.func @identity_windows(%x: !x) -> (tensor<3x4x6xf32>, tensor<3x4x3xf32>, !x, !x, tensor<3x1x4x8xf32>) {
  %a = wf.pool max %x <axes = [1, 2], size = [1, 3]> : (!x) -> tensor<3x4x6xf32>
  %b = wf.pool max %x <axes = [1, 2], adaptive = [4, 3]> : (!x) -> tensor<3x4x3xf32>
  %c = wf.pool lp %x <axes = [1, 2], size = [1, 1]> {p = 2.0} : (!x) -> !x
  %d = wf.pool average %x <axes = [1, 2], size = [1, 1]> : (!x) -> !x
  %e = wf.im2col %x <axes = [2], size = [1]> {tap_axis = 1} : (!x) -> tensor<3x1x4x8xf32>
  return %a, %b, %c, %d, %e : tensor<3x4x6xf32>, tensor<3x4x3xf32>, !x, !x, tensor<3x1x4x8xf32>
}

// CHECK-LABEL: @even_adaptive
// CHECK-NEXT: wf.pool average %arg0 <axes = [1, 2], size = [4, 4], strides = [1, 4]>
// CHECK-NEXT: wf.pool_grad average %{{.*}} <axes = [1, 2], size = [4, 4], strides = [1, 4]>
func.func @even_adaptive(%x: !x) -> !x {
  %y = wf.pool average %x <axes = [1, 2], adaptive = [1, 2]> : (!x) -> tensor<3x1x2xf32>
  %dx = wf.pool_grad average %y <axes = [1, 2], adaptive = [1, 2]> : (tensor<3x1x2xf32>) -> !x
  return %dx : !x
}

// CHECK-LABEL: @identity_sampling
// CHECK-NEXT: %[[Y:.*]] = wf.resample %arg0 <axes = [1, 2], scales = [1.100000e+00, 2.000000e+00], mode = linear>
// CHECK-NEXT: return %[[Y]], %arg0
func.func @identity_sampling(%x: !x) -> (tensor<3x4x16xf32>, !x) {
  %y = wf.resample %x <axes = [0, 1, 2], scales = [1.0, 1.1, 2.0], mode = linear> : (!x) -> tensor<3x4x16xf32>
  %dx = wf.resample_grad %x <axes = [2], sizes = [8], mode = cubic> : (!x) -> !x
  return %y, %dx : tensor<3x4x16xf32>, !x
}

// CHECK-LABEL: @empty_transpose
// CHECK-NEXT: wf.reshape
func.func @empty_transpose(%x: tensor<2x0x3xf32>) -> tensor<3x0x2xf32> {
  %y = wf.transpose %x [2, 1, 0] : (tensor<2x0x3xf32>) -> tensor<3x0x2xf32>
  return %y : tensor<3x0x2xf32>
}
