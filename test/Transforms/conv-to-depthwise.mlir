// RUN: warpfold-opt %s --wf-conv-to-depthwise | FileCheck %s

// CHECK-LABEL: @channels_last
// CHECK-NEXT: %[[W:.*]] = wf.transpose %arg1 [1, 2, 3, 0] : {{.*}} -> tensor<1x3x3x8xf16>
// CHECK-NEXT: wf.depthwise %arg0, %[[W]] <axes = [1, 2], size = [3, 3], strides = [2, 2]> : {{.*}} -> tensor<2x4x4x8xf16>
// CHECK-NEXT: return
func.func @channels_last(%x: tensor<2x9x9x8xf16>, %w: tensor<8x1x3x3xf16>) -> tensor<2x4x4x8xf16> {
  %y = wf.conv %x, %w <axes = [1, 2], size = [3, 3], strides = [2, 2]>
      {layout = "nhwc", filter_layout = "oihw", groups = 8}
      : (tensor<2x9x9x8xf16>, tensor<8x1x3x3xf16>) -> tensor<2x4x4x8xf16>
  return %y : tensor<2x4x4x8xf16>
}

// CHECK-LABEL: @multiplier
// CHECK: wf.broadcast {{.*}} : (tensor<2x4x1x9xf32>) -> tensor<2x4x3x9xf32>
// CHECK: wf.depthwise {{.*}} <axes = [3], size = [3]> : (tensor<2x4x3x9xf32>, tensor<1x4x3x3xf32>) -> tensor<2x4x3x7xf32>
// CHECK-NEXT: wf.reshape {{.*}} -> tensor<2x12x7xf32>
func.func @multiplier(%x: tensor<2x4x9xf32>, %w: tensor<12x1x3xf32>) -> tensor<2x12x7xf32> {
  %y = wf.conv %x, %w <axes = [2], size = [3]> {layout = "ncw", filter_layout = "oiw", groups = 4}
      : (tensor<2x4x9xf32>, tensor<12x1x3xf32>) -> tensor<2x12x7xf32>
  return %y : tensor<2x12x7xf32>
}

// CHECK-LABEL: @the_multiplier_is_summed_in_f32
// CHECK: wf.depthwise {{.*}} {transposed} : {{.*}} -> tensor<2x4x3x10xf32>
// CHECK-NEXT: wf.reduce sum {{.*}} [2]
// CHECK-NEXT: wf.cast {{.*}} -> tensor<2x4x1x10xbf16>
func.func @the_multiplier_is_summed_in_f32(%dy: tensor<2x12x7xbf16>, %w: tensor<12x1x3xbf16>) -> tensor<2x4x10xbf16> {
  %dx = wf.conv_input_grad %dy, %w <axes = [2], size = [3]> {layout = "ncw", filter_layout = "oiw", groups = 4}
      : (tensor<2x12x7xbf16>, tensor<12x1x3xbf16>) -> tensor<2x4x10xbf16>
  return %dx : tensor<2x4x10xbf16>
}

// CHECK-LABEL: @parts_are_next_to_what_is_contiguous
// CHECK: wf.depthwise_filter_grad {{.*}} {part_axis = 0 : i64} : {{.*}} -> tensor<4x1x3x8xf32>
// CHECK-NEXT: wf.reduce sum {{.*}} [0]
// CHECK: wf.depthwise_filter_grad {{.*}} {part_axis = 3 : i64} : {{.*}} -> tensor<1x8x3x4xf32>
// CHECK-NEXT: wf.reduce sum {{.*}} [3]
func.func @parts_are_next_to_what_is_contiguous(%x: tensor<2x130x8xf16>, %dy: tensor<2x128x8xf16>,
    %u: tensor<2x8x130xf16>, %dv: tensor<2x8x128xf16>) -> (tensor<8x1x3xf16>, tensor<8x1x3xf16>) {
  %last = wf.conv_filter_grad %x, %dy <axes = [1], size = [3]> {layout = "nwc", filter_layout = "oiw", groups = 8}
      : (tensor<2x130x8xf16>, tensor<2x128x8xf16>) -> tensor<8x1x3xf16>
  %first = wf.conv_filter_grad %u, %dv <axes = [2], size = [3]> {layout = "ncw", filter_layout = "oiw", groups = 8}
      : (tensor<2x8x130xf16>, tensor<2x8x128xf16>) -> tensor<8x1x3xf16>
  return %last, %first : tensor<8x1x3xf16>, tensor<8x1x3xf16>
}

// CHECK-LABEL: @others_stay
// CHECK-COUNT-3: = wf.conv %
func.func @others_stay(%x: tensor<2x4x9xf32>, %grouped: tensor<4x2x3xf32>, %lone: tensor<2x1x9xf32>,
    %many: tensor<32x1x3xf32>, %i: tensor<2x4x9xi32>, %j: tensor<4x1x3xi32>) {
  %0 = wf.conv %x, %grouped <axes = [2], size = [3]> {layout = "ncw", filter_layout = "oiw", groups = 2}
      : (tensor<2x4x9xf32>, tensor<4x2x3xf32>) -> tensor<2x4x7xf32>
  %1 = wf.conv %lone, %many <axes = [2], size = [3]> {layout = "ncw", filter_layout = "oiw"}
      : (tensor<2x1x9xf32>, tensor<32x1x3xf32>) -> tensor<2x32x7xf32>
  %2 = wf.conv %i, %j <axes = [2], size = [3]> {layout = "ncw", filter_layout = "oiw", groups = 4}
      : (tensor<2x4x9xi32>, tensor<4x1x3xi32>) -> tensor<2x4x7xi32>
  return
}
