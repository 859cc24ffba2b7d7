// RUN: warpfold-opt %s --wf-unflatten-transposes | FileCheck %s
// RUN: warpfold-opt %s --wf-unflatten-transposes --wf-choose-layouts | FileCheck %s --check-prefix=LAYOUTS

// CHECK-LABEL: @tokens_around_a_convolution
// CHECK-NEXT: wf.reshape %arg0 {{.*}} -> tensor<2x4x5x8xf16>
// CHECK-NEXT: wf.transpose {{.*}} [0, 3, 1, 2]
// CHECK: wf.transpose {{.*}} [0, 2, 3, 1]
// CHECK-NEXT: wf.reshape {{.*}} -> tensor<2x20x8xf16>
// LAYOUTS-LABEL: @tokens_around_a_convolution
// LAYOUTS-NOT: wf.transpose {{.*}}tensor<2x
// LAYOUTS: return
func.func @tokens_around_a_convolution(%x: tensor<2x20x8xf16>, %w: tensor<8x8x3x3xf16>, %b: tensor<8x1x1xf16>) -> tensor<2x20x8xf16> {
  %t = wf.transpose %x [0, 2, 1] : (tensor<2x20x8xf16>) -> tensor<2x8x20xf16>
  %image = wf.reshape %t : (tensor<2x8x20xf16>) -> tensor<2x8x4x5xf16>
  %c = wf.conv %image, %w <axes = [2, 3], size = [3, 3], pads_begin = [1, 1], pads_end = [1, 1]>
      {layout = "nchw", filter_layout = "oihw"} : (tensor<2x8x4x5xf16>, tensor<8x8x3x3xf16>) -> tensor<2x8x4x5xf16>
  %sum = wf.map %c, %b : (tensor<2x8x4x5xf16>, tensor<8x1x1xf16>) -> tensor<2x8x4x5xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %f = wf.reshape %sum : (tensor<2x8x4x5xf16>) -> tensor<2x8x20xf16>
  %y = wf.transpose %f [0, 2, 1] : (tensor<2x8x20xf16>) -> tensor<2x20x8xf16>
  return %y : tensor<2x20x8xf16>
}

// CHECK-LABEL: @a_reshape_that_also_splits
// CHECK: wf.reshape
// CHECK-NEXT: wf.transpose {{.*}} [0, 2, 1]
func.func @a_reshape_that_also_splits(%x: tensor<2x8x4x5xf16>, %w: tensor<8x8x3x3xf16>) -> tensor<2x10x16xf16> {
  %c = wf.conv %x, %w <axes = [2, 3], size = [3, 3], pads_begin = [1, 1], pads_end = [1, 1]>
      {layout = "nchw", filter_layout = "oihw"} : (tensor<2x8x4x5xf16>, tensor<8x8x3x3xf16>) -> tensor<2x8x4x5xf16>
  %f = wf.reshape %c : (tensor<2x8x4x5xf16>) -> tensor<2x16x10xf16>
  %y = wf.transpose %f [0, 2, 1] : (tensor<2x16x10xf16>) -> tensor<2x10x16xf16>
  return %y : tensor<2x10x16xf16>
}

// A matmul could take this transpose for nothing.
// CHECK-LABEL: @no_image
// CHECK-NEXT: wf.reshape
// CHECK-NEXT: wf.transpose {{.*}} [0, 2, 1]
func.func @no_image(%x: tensor<2x8x4x5xf16>) -> tensor<16x5x4xf16> {
  %f = wf.reshape %x : (tensor<2x8x4x5xf16>) -> tensor<16x4x5xf16>
  %y = wf.transpose %f [0, 2, 1] : (tensor<16x4x5xf16>) -> tensor<16x5x4xf16>
  return %y : tensor<16x5x4xf16>
}
