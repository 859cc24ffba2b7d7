// RUN: warpfold-opt %s --wf-conv-to-im2col --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @channels_last
// CHECK-NEXT: %[[C:.*]] = wf.im2col %arg0 <axes = [1, 2], size = [3, 2], strides = [2, 1], dilations = [1, 2], pads_begin = [1, 0], pads_end = [0, 2]> {tap_axis = 3 : i64} {{.*}} -> tensor<2x4x9x6x4xf16>
// CHECK-NEXT: %[[L:.*]] = wf.reshape %[[C]] {{.*}} -> tensor<72x24xf16>
// CHECK-NEXT: %[[R:.*]] = wf.reshape %arg1 {{.*}} -> tensor<8x24xf16>
// CHECK-NEXT: %[[P:.*]] = wf.matmul %[[L]], %[[R]] {transpose_rhs}
// CHECK-NEXT: %[[Y:.*]] = wf.reshape %[[P]]
// CHECK-NEXT: return %[[Y]]
func.func @channels_last(%x: tensor<2x9x9x4xf16>, %w: tensor<8x3x2x4xf16>) -> tensor<2x4x9x8xf16> {
  %y = wf.conv %x, %w <axes = [1, 2], size = [3, 2], strides = [2, 1], dilations = [1, 2],
                       pads_begin = [1, 0], pads_end = [0, 2]>
      {layout = "nhwc", filter_layout = "ohwi"} : (tensor<2x9x9x4xf16>, tensor<8x3x2x4xf16>) -> tensor<2x4x9x8xf16>
  return %y : tensor<2x4x9x8xf16>
}

// CHECK-LABEL: @grouped
// CHECK-NEXT: %[[C:.*]] = wf.im2col %arg0 {{.*}} {tap_axis = 2 : i64} {{.*}} -> tensor<5x4x9x6x6xf32>
// CHECK-NEXT: %[[R:.*]] = wf.reshape %[[C]] {{.*}} -> tensor<5x2x18x36xf32>
// CHECK-NEXT: %[[L:.*]] = wf.reshape %arg1 {{.*}} -> tensor<2x3x18xf32>
// CHECK-NEXT: wf.matmul %[[L]], %[[R]] : {{.*}} -> tensor<5x2x3x36xf32>
func.func @grouped(%x: tensor<5x4x8x8xf32>, %w: tensor<6x2x3x3xf32>) -> tensor<5x6x6x6xf32> {
  %y = wf.conv %x, %w <axes = [2, 3], size = [3, 3]> {layout = "nchw", filter_layout = "oihw", groups = 2}
      : (tensor<5x4x8x8xf32>, tensor<6x2x3x3xf32>) -> tensor<5x6x6x6xf32>
  return %y : tensor<5x6x6x6xf32>
}

// CHECK-LABEL: @pointwise
// CHECK-NOT: wf.im2col
// CHECK: wf.matmul {{.*}} : (tensor<6x4xf32>, tensor<5x4x64xf32>)
func.func @pointwise(%x: tensor<5x4x8x8xf32>, %w: tensor<6x4x1x1xf32>) -> tensor<5x6x8x8xf32> {
  %y = wf.conv %x, %w <axes = [2, 3], size = [1, 1]> {layout = "nchw", filter_layout = "oihw"}
      : (tensor<5x4x8x8xf32>, tensor<6x4x1x1xf32>) -> tensor<5x6x8x8xf32>
  return %y : tensor<5x6x8x8xf32>
}

// CHECK-LABEL: @grouped_channels_last
// CHECK-NEXT: %[[X:.*]] = wf.transpose %arg0 [0, 2, 1]
// CHECK-NEXT: %[[C:.*]] = wf.im2col %[[X]] <axes = [2], size = [3]>
// CHECK-NEXT: wf.transpose %arg1 [2, 1, 0]
// CHECK-NEXT: %[[R:.*]] = wf.reshape %[[C]]
// CHECK: wf.matmul %{{.*}}, %[[R]]
// CHECK: %[[Y:.*]] = wf.transpose %{{.*}} [0, 2, 1]
// CHECK-NEXT: return %[[Y]]
func.func @grouped_channels_last(%x: tensor<5x9x4xf32>, %w: tensor<3x2x6xf32>) -> tensor<5x7x6xf32> {
  %y = wf.conv %x, %w <axes = [1], size = [3]> {layout = "nwc", filter_layout = "wio", groups = 2}
      : (tensor<5x9x4xf32>, tensor<3x2x6xf32>) -> tensor<5x7x6xf32>
  return %y : tensor<5x7x6xf32>
}

// CHECK-LABEL: @symbolic_batch
// CHECK: wf.matmul {{.*}} -> tensor<?x6xf32, #wf.extents<s0 * 7, 6>>
!x = tensor<?x9x4xf32, #wf.extents<s0, 9, 4>>
!y = tensor<?x7x6xf32, #wf.extents<s0, 7, 6>>
func.func @symbolic_batch(%x: !x, %w: tensor<6x3x4xf32>) -> !y
    attributes {wf.symbols = [#wf.symbol<"batch", min = 0, max = 64>]} {
  %y = wf.conv %x, %w <axes = [1], size = [3]> {layout = "nwc", filter_layout = "owi"} : (!x, tensor<6x3x4xf32>) -> !y
  return %y : !y
}

// CHECK-LABEL: @filter_gradient
// CHECK: wf.im2col %arg0 {{.*}} -> tensor<5x7x3x4xf32>
// CHECK: wf.matmul {{.*}} {allow_tf32, transpose_lhs} : (tensor<35x6xf32>, tensor<35x12xf32>)
func.func @filter_gradient(%x: tensor<5x9x4xf32>, %dy: tensor<5x7x6xf32>) -> tensor<6x3x4xf32> {
  %dw = wf.conv_filter_grad %x, %dy <axes = [1], size = [3]> {layout = "nwc", filter_layout = "owi", allow_tf32}
      : (tensor<5x9x4xf32>, tensor<5x7x6xf32>) -> tensor<6x3x4xf32>
  return %dw : tensor<6x3x4xf32>
}

// CHECK-LABEL: @input_gradient_by_taps
// CHECK-NOT: wf.im2col
// CHECK: wf.matmul {{.*}} -> tensor<20x12xf32>
// CHECK: wf.col2im %{{.*}} <axes = [1], size = [3], strides = [2]>
func.func @input_gradient_by_taps(%dy: tensor<5x4x6xf32>, %w: tensor<6x3x4xf32>) -> tensor<5x9x4xf32> {
  %dx = wf.conv_input_grad %dy, %w <axes = [1], size = [3], strides = [2]> {layout = "nwc", filter_layout = "owi"}
      : (tensor<5x4x6xf32>, tensor<6x3x4xf32>) -> tensor<5x9x4xf32>
  return %dx : tensor<5x9x4xf32>
}

// Even inputs take taps 0 and 2, and odd ones tap 1.
// CHECK-LABEL: @input_gradient_by_phases
// CHECK: wf.matmul {{.*}} : (tensor<25x12xf16>, tensor<4x12xf16>)
// CHECK: wf.matmul {{.*}} : (tensor<25x6xf16>, tensor<4x6xf16>)
// CHECK: wf.concat
// CHECK: wf.col2im %{{.*}} <axes = [1], size = [2], strides = [2], pads_end = [1]>
func.func @input_gradient_by_phases(%dy: tensor<5x4x6xf16>, %w: tensor<6x3x4xf16>) -> tensor<5x9x4xf16> {
  %dx = wf.conv_input_grad %dy, %w <axes = [1], size = [3], strides = [2]> {layout = "nwc", filter_layout = "owi"}
      : (tensor<5x4x6xf16>, tensor<6x3x4xf16>) -> tensor<5x9x4xf16>
  return %dx : tensor<5x9x4xf16>
}

// -----

func.func @too_large(%x: tensor<1x1x1099511627776xf16>, %w: tensor<1x1x3xf16>) {
  // expected-error @below {{has too large a matrix of columns}}
  %y = wf.conv %x, %w <axes = [2], size = [3]> {layout = "ncw", filter_layout = "oiw"}
      : (tensor<1x1x1099511627776xf16>, tensor<1x1x3xf16>) -> tensor<1x1x1099511627774xf16>
  return
}
