// RUN: warpfold-opt %s --wf-fuse --wf-decompose | FileCheck %s

// The axis that shrinks goes first, and 16-bit sums are widened.
// CHECK-LABEL: @average
// CHECK: wf.cast {{.*}} -> tensor<8x8xf32>
// CHECK-NEXT: wf.band mean {{.*}}axes = [1]{{.*}} -> tensor<8x4xf32>
// CHECK-NEXT: wf.band mean {{.*}}axes = [0]{{.*}} -> tensor<7x4xf32>
// CHECK-NEXT: wf.cast {{.*}} -> tensor<7x4xf16>
func.func @average(%x: tensor<8x8xf16>) -> tensor<7x4xf16> {
  %y = wf.pool average %x <axes = [0, 1], size = [2, 2], strides = [1, 2]> : (tensor<8x8xf16>) -> tensor<7x4xf16>
  return %y : tensor<7x4xf16>
}

// CHECK-LABEL: @gradient
// CHECK: wf.band sum {{.*}}#wf.sampling<{{.*}}transposed{{.*}} -> tensor<4xf32>
func.func @gradient(%dy: tensor<8xf32>) -> tensor<4xf32> {
  %dx = wf.resample_grad %dy <axes = [0], sizes = [8], mode = linear> : (tensor<8xf32>) -> tensor<4xf32>
  return %dx : tensor<4xf32>
}

// The last of the axes goes first, so that the first extreme wins.
// CHECK-LABEL: @argmin
// CHECK: %[[BEST:.*]], %[[WHERE:.*]] = wf.band min {{.*}}first_nan, index_strides = array<i64: 1, 0>
// CHECK-NEXT: wf.band min %[[BEST]], %[[WHERE]] {first_nan, index_strides = array<i64: 0, 3>
func.func @argmin(%x: tensor<3x5xf32>) -> tensor<1x1xi64> {
  %y = wf.reduce argmin %x [1, 0] : (tensor<3x5xf32>) -> tensor<1x1xi64>
  return %y : tensor<1x1xi64>
}

// CHECK-LABEL: @long_row
// CHECK: wf.band product {{.*}}lanes = [[LANES:[0-9]+]] {{.*}} -> tensor<[[LANES]]xf32>
// CHECK: wf.band product {{.*}} -> tensor<1xf32>
func.func @long_row(%x: tensor<5000xf32>) -> tensor<1xf32> {
  %y = wf.reduce product %x [0] : (tensor<5000xf32>) -> tensor<1xf32>
  return %y : tensor<1xf32>
}
