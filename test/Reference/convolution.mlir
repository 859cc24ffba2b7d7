// RUN: warpfold-opt %s --wf-fold-constants | FileCheck %s

// CHECK-LABEL: @im2col(
// CHECK-NEXT{LITERAL}: dense<[[0, 2], [2, 4]]> : tensor<2x2xi8>
func.func @im2col() -> tensor<2x2xi8> {
  %x = wf.constant dense<[1, 2, 3, 4]> : tensor<4xi8>
  %y = wf.im2col %x <axes = [0], size = [2], strides = [2], dilations = [2], pads_begin = [1]> {tap_axis = 1}
      : (tensor<4xi8>) -> tensor<2x2xi8>
  return %y : tensor<2x2xi8>
}

// CHECK-LABEL: @col2im(
// CHECK-NEXT: dense<4.000000e+00> : tensor<3x4x8xf32>
func.func @col2im() -> tensor<3x4x8xf32> {
  %x = wf.constant dense<1.0> : tensor<3x4x5x9xf32>
  %y = wf.col2im %x <axes = [1, 2], size = [2, 2], pads_begin = [1, 1], pads_end = [1, 1]> {tap_axis = 1}
      : (tensor<3x4x5x9xf32>) -> tensor<3x4x8xf32>
  return %y : tensor<3x4x8xf32>
}

// CHECK-LABEL: @dilated(
// CHECK-NEXT{LITERAL}: dense<[[[2, 2, 3, 3, 2, 2]]]> : tensor<1x1x6xi32>
func.func @dilated() -> tensor<1x1x6xi32> {
  %x = wf.constant dense<1> : tensor<1x1x6xi32>
  %w = wf.constant dense<1> : tensor<1x1x3xi32>
  %y = wf.conv %x, %w <axes = [2], size = [3], dilations = [2], pads_begin = [2], pads_end = [2]> {layout = "ncw", filter_layout = "oiw"}
      : (tensor<1x1x6xi32>, tensor<1x1x3xi32>) -> tensor<1x1x6xi32>
  return %y : tensor<1x1x6xi32>
}

// CHECK-LABEL: @groups(
// CHECK-NEXT{LITERAL}: dense<[[[11, 21, 22, 42]]]> : tensor<1x1x4xi32>
func.func @groups() -> tensor<1x1x4xi32> {
  %x = wf.constant dense<[[[1, 2], [1, 2]]]> : tensor<1x2x2xi32>
  %w = wf.constant dense<[[[1, 1, 1, 1]], [[10, 20, 10, 20]]]> : tensor<2x1x4xi32>
  %y = wf.conv %x, %w <axes = [1], size = [2]> {layout = "nwc", filter_layout = "wio", groups = 2}
      : (tensor<1x2x2xi32>, tensor<2x1x4xi32>) -> tensor<1x1x4xi32>
  return %y : tensor<1x1x4xi32>
}

// CHECK-LABEL: @matmul_broadcasts(
// CHECK-NEXT{LITERAL}: dense<[[[21, 100]], [[43, 300]]]> : tensor<2x1x2xi32>
func.func @matmul_broadcasts() -> tensor<2x1x2xi32> {
  %x = wf.constant dense<[[[1, 2]], [[3, 4]]]> : tensor<2x1x2xi32>
  %w = wf.constant dense<[[1, 10], [100, 0]]> : tensor<2x2xi32>
  %y = wf.matmul %x, %w {transpose_rhs}
      : (tensor<2x1x2xi32>, tensor<2x2xi32>) -> tensor<2x1x2xi32>
  return %y : tensor<2x1x2xi32>
}

// CHECK-LABEL: @matmul_wraps(
// CHECK-NEXT: dense<44> : tensor<1x1xi8>
func.func @matmul_wraps() -> tensor<1x1xi8> {
  %x = wf.constant dense<[[100], [100]]> : tensor<2x1xi8>
  %w = wf.constant dense<[[1], [2]]> : tensor<2x1xi8>
  %y = wf.matmul %x, %w {transpose_lhs}
      : (tensor<2x1xi8>, tensor<2x1xi8>) -> tensor<1x1xi8>
  return %y : tensor<1x1xi8>
}

// CHECK-LABEL: @matmul_of_nothing(
// CHECK-NEXT: dense<0.000000e+00> : tensor<3x2x3xf32>
func.func @matmul_of_nothing() -> tensor<3x2x3xf32> {
  %x = wf.constant dense<> : tensor<3x2x0xf32>
  %w = wf.constant dense<> : tensor<3x0x3xf32>
  %y = wf.matmul %x, %w
      : (tensor<3x2x0xf32>, tensor<3x0x3xf32>) -> tensor<3x2x3xf32>
  return %y : tensor<3x2x3xf32>
}

// The last element is output padding.
// CHECK-LABEL: @input_gradient
// CHECK-NEXT{LITERAL}: dense<[[[1.000000e+01, 1.020000e+02, 2.000000e+01, 2.000000e+02, 0.000000e+00]]]>
func.func @input_gradient() -> tensor<1x1x5xf32> {
  %dy = wf.constant dense<[[[1.0, 2.0]]]> : tensor<1x1x2xf32>
  %w = wf.constant dense<[[[1.0, 10.0, 100.0]]]> : tensor<1x1x3xf32>
  %dx = wf.conv_input_grad %dy, %w <axes = [2], size = [3], strides = [2], pads_begin = [1]> {layout = "ncw", filter_layout = "oiw"}
      : (tensor<1x1x2xf32>, tensor<1x1x3xf32>) -> tensor<1x1x5xf32>
  return %dx : tensor<1x1x5xf32>
}

// CHECK-LABEL: @filter_gradient
// CHECK-NEXT{LITERAL}: dense<[[[2.000000e+01, 3.100000e+01]]]>
func.func @filter_gradient() -> tensor<1x1x2xf32> {
  %x = wf.constant dense<[[[1.0, 2.0, 3.0]]]> : tensor<1x1x3xf32>
  %dy = wf.constant dense<[[[1.0, 10.0]]]> : tensor<1x1x2xf32>
  %dw = wf.conv_filter_grad %x, %dy <axes = [2], size = [2], strides = [2], pads_begin = [1]> {layout = "ncw", filter_layout = "oiw"}
      : (tensor<1x1x3xf32>, tensor<1x1x2xf32>) -> tensor<1x1x2xf32>
  return %dw : tensor<1x1x2xf32>
}
