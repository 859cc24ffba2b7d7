// RUN: warpfold-opt %s --wf-fold-constants | FileCheck %s

// CHECK-LABEL: @ceil_mode_drops_a_window_in_the_padding(
// CHECK-NEXT: dense<[2, 5]> : tensor<2xi8>
func.func @ceil_mode_drops_a_window_in_the_padding() -> tensor<2xi8> {
  %x = wf.constant dense<[1, 2, 3, 4, 5]> : tensor<5xi8>
  %y = wf.pool max %x <axes = [0], size = [3], strides = [3], pads_begin = [1], pads_end = [1], ceil_mode = true>
      : (tensor<5xi8>) -> tensor<2xi8>
  return %y : tensor<2xi8>
}

// CHECK-LABEL: @independent_pads(
// CHECK-NEXT: dense<[4.000000e+00, 5.571428{{[0-9]*}}, 4.000000e+00]> : tensor<3xf32>
func.func @independent_pads() -> tensor<3xf32> {
  %x = wf.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]> : tensor<9xf32>
  %y = wf.pool average %x <axes = [0], size = [7], strides = [3], pads_end = [3], ceil_mode = true> {count_include_pad}
      : (tensor<9xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL: @padding_left_out(
// CHECK-NEXT: dense<[0.000000e+00, 2.000000e+00, 3.000000e+00]> : tensor<3xf32>
func.func @padding_left_out() -> tensor<3xf32> {
  %x = wf.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %y = wf.pool average %x <axes = [0], size = [2], pads_begin = [2]>
      : (tensor<2xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL: @negative_divisor(
// CHECK-NEXT: dense<[-1.500000e+00, -3.000000e+00]> : tensor<2xf32>
func.func @negative_divisor() -> tensor<2xf32> {
  %x = wf.constant dense<[2.0, 4.0, 8.0]> : tensor<3xf32>
  %y = wf.pool average %x <axes = [0], size = [2]> {divisor = -4}
      : (tensor<3xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @one_rounding(
// CHECK-NEXT: dense<1.000000e+00> : tensor<1xf16>
func.func @one_rounding() -> tensor<1xf16> {
  %x = wf.constant dense<1.0> : tensor<65520xf16>
  %y = wf.pool average %x <axes = [0], adaptive = [1]>
      : (tensor<65520xf16>) -> tensor<1xf16>
  return %y : tensor<1xf16>
}

// CHECK-LABEL: @last_nan(
// CHECK-NEXT: dense<[0x7FC00000, 1.000000e+00]> : tensor<2xf32>
// CHECK-NEXT: dense<[2, 0]> : tensor<2xi8>
func.func @last_nan() -> (tensor<2xf32>, tensor<2xi8>) {
  %x = wf.constant dense<[0x7FC00000, 0x7F800000, 0x7FC00000, 0.0, 1.0, 1.0, 0.0, 0.0]> : tensor<8xf32>
  %y, %i = wf.pool max %x <axes = [0], size = [4], strides = [4]>
      : (tensor<8xf32>) -> (tensor<2xf32>, tensor<2xi8>)
  return %y, %i : tensor<2xf32>, tensor<2xi8>
}

// CHECK-LABEL: @all_minus_infinity(
// CHECK-NEXT: dense<0xFF800000> : tensor<2x2xf32>
// CHECK-NEXT{LITERAL}: dense<[[0, 2], [8, 10]]> : tensor<2x2xi64>
func.func @all_minus_infinity() -> (tensor<2x2xf32>, tensor<2x2xi64>) {
  %x = wf.constant dense<0xFF800000> : tensor<4x4xf32>
  %y, %i = wf.pool max %x <axes = [0, 1], size = [2, 2], strides = [2, 2]> {index_axes = array<i64: 0, 1>}
      : (tensor<4x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xi64>)
  return %y, %i : tensor<2x2xf32>, tensor<2x2xi64>
}

// CHECK-LABEL: @no_tap(
// CHECK-NEXT: dense<[7, -128, 5]> : tensor<3xi8>
// CHECK-NEXT: dense<[1, -1, 0]> : tensor<3xi8>
func.func @no_tap() -> (tensor<3xi8>, tensor<3xi8>) {
  %x = wf.constant dense<[5, 7]> : tensor<2xi8>
  %y, %i = wf.pool max %x <axes = [0], size = [2], dilations = [3], pads_begin = [2], pads_end = [2]>
      : (tensor<2xi8>) -> (tensor<3xi8>, tensor<3xi8>)
  return %y, %i : tensor<3xi8>, tensor<3xi8>
}

// CHECK-LABEL: @unsigned(
// CHECK-NEXT: dense<[200, 100]> : tensor<2xui8>
func.func @unsigned() -> tensor<2xui8> {
  %x = wf.constant dense<[200, 100, 3]> : tensor<3xui8>
  %y = wf.pool max %x <axes = [0], size = [2]>
      : (tensor<3xui8>) -> tensor<2xui8>
  return %y : tensor<2xui8>
}

// CHECK-LABEL: @ties(
// CHECK-NEXT: dense<1> : tensor<1x1xi32>
// CHECK-NEXT: dense<1> : tensor<1x1xi64>
func.func @ties() -> (tensor<1x1xi32>, tensor<1x1xi64>) {
  %x = wf.constant dense<[[0, 1], [1, 0]]> : tensor<2x2xi32>
  %y, %i = wf.pool max %x <axes = [0, 1], size = [2, 2]> {index_axes = array<i64: 0, 1>}
      : (tensor<2x2xi32>) -> (tensor<1x1xi32>, tensor<1x1xi64>)
  return %y, %i : tensor<1x1xi32>, tensor<1x1xi64>
}

// CHECK-LABEL: @indices_per_plane(
// CHECK-NEXT{LITERAL}: dense<[[[5, 7]], [[13, 15]]]> : tensor<2x1x2xi32>
// CHECK-NEXT{LITERAL}: dense<[[[5, 7]], [[5, 7]]]> : tensor<2x1x2xi64>
func.func @indices_per_plane() -> (tensor<2x1x2xi32>, tensor<2x1x2xi64>) {
  %x = wf.constant dense<[[[0, 1, 2, 3], [4, 5, 6, 7]], [[8, 9, 10, 11], [12, 13, 14, 15]]]> : tensor<2x2x4xi32>
  %y, %i = wf.pool max %x <axes = [1, 2], size = [2, 2], strides = [2, 2]> {index_axes = array<i64: 1, 2>}
      : (tensor<2x2x4xi32>) -> (tensor<2x1x2xi32>, tensor<2x1x2xi64>)
  return %y, %i : tensor<2x1x2xi32>, tensor<2x1x2xi64>
}

// CHECK-LABEL: @indices_over_all_axes(
// CHECK-NEXT{LITERAL}: dense<[[[5, 7]], [[13, 15]]]> : tensor<2x1x2xi32>
// CHECK-NEXT{LITERAL}: dense<[[[5, 7]], [[13, 15]]]> : tensor<2x1x2xi64>
func.func @indices_over_all_axes() -> (tensor<2x1x2xi32>, tensor<2x1x2xi64>) {
  %x = wf.constant dense<[[[0, 1, 2, 3], [4, 5, 6, 7]], [[8, 9, 10, 11], [12, 13, 14, 15]]]> : tensor<2x2x4xi32>
  %y, %i = wf.pool max %x <axes = [1, 2], size = [2, 2], strides = [2, 2]> {index_axes = array<i64: 0, 1, 2>}
      : (tensor<2x2x4xi32>) -> (tensor<2x1x2xi32>, tensor<2x1x2xi64>)
  return %y, %i : tensor<2x1x2xi32>, tensor<2x1x2xi64>
}

// CHECK-LABEL: @indices_column_major(
// CHECK-NEXT{LITERAL}: dense<[[[5, 7]], [[13, 15]]]> : tensor<2x1x2xi32>
// CHECK-NEXT{LITERAL}: dense<[[[3, 7]], [[11, 15]]]> : tensor<2x1x2xi64>
func.func @indices_column_major() -> (tensor<2x1x2xi32>, tensor<2x1x2xi64>) {
  %x = wf.constant dense<[[[0, 1, 2, 3], [4, 5, 6, 7]], [[8, 9, 10, 11], [12, 13, 14, 15]]]> : tensor<2x2x4xi32>
  %y, %i = wf.pool max %x <axes = [1, 2], size = [2, 2], strides = [2, 2]> {index_axes = array<i64: 0, 2, 1>}
      : (tensor<2x2x4xi32>) -> (tensor<2x1x2xi32>, tensor<2x1x2xi64>)
  return %y, %i : tensor<2x1x2xi32>, tensor<2x1x2xi64>
}

// CHECK-LABEL: @adaptive(
// CHECK-NEXT{LITERAL}: dense<[[6, 8, 9], [16, 18, 19], [21, 23, 24]]> : tensor<3x3xi32>
func.func @adaptive() -> tensor<3x3xi32> {
  %x = wf.constant dense<[[0, 1, 2, 3, 4], [5, 6, 7, 8, 9], [10, 11, 12, 13, 14], [15, 16, 17, 18, 19], [20, 21, 22, 23, 24]]> : tensor<5x5xi32>
  %y = wf.pool max %x <axes = [0, 1], adaptive = [3, 3]>
      : (tensor<5x5xi32>) -> tensor<3x3xi32>
  return %y : tensor<3x3xi32>
}

// CHECK-LABEL: @adaptive_grows(
// CHECK-NEXT: dense<[2.000000e+00, 3.000000e+00, 4.000000e+00]> : tensor<3xf32>
func.func @adaptive_grows() -> tensor<3xf32> {
  %x = wf.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %y = wf.pool average %x <axes = [0], adaptive = [3]>
      : (tensor<2xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL: @lp(
// CHECK-NEXT: dense<[0.000000e+00, 5.000000e+00]> : tensor<2xf32>
func.func @lp() -> tensor<2xf32> {
  %x = wf.constant dense<[0.0, 0.0, -3.0, 4.0]> : tensor<4xf32>
  %y = wf.pool lp %x <axes = [0], size = [2], strides = [2]> {p = 2.0}
      : (tensor<4xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @lp_gradient(
// CHECK-NEXT: dense<[0.000000e+00, 0.000000e+00, -6.000000e-01, 8.000000e-01]> : tensor<4xf32>
func.func @lp_gradient() -> tensor<4xf32> {
  %dy = wf.constant dense<1.0> : tensor<2xf32>
  %x = wf.constant dense<[0.0, 0.0, -3.0, 4.0]> : tensor<4xf32>
  %y = wf.pool_grad lp %dy input(%x) <axes = [0], size = [2], strides = [2]> {p = 2.0}
      : (tensor<2xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @average_gradient(
// CHECK-NEXT: dense<1.000000e+00> : tensor<4x4x2xf64>
func.func @average_gradient() -> tensor<4x4x2xf64> {
  %dy = wf.constant dense<1.0> : tensor<5x5x2xf64>
  %y = wf.pool_grad average %dy <axes = [0, 1], size = [2, 2], pads_begin = [1, 1], pads_end = [1, 1]> {count_include_pad}
      : (tensor<5x5x2xf64>) -> tensor<4x4x2xf64>
  return %y : tensor<4x4x2xf64>
}

// CHECK-LABEL: @first_maximum_takes_all(
// CHECK-NEXT{LITERAL}: dense<[[0.000000e+00, 1.000000e+00], [0.000000e+00, 0.000000e+00]]> : tensor<2x2xf32>
func.func @first_maximum_takes_all() -> tensor<2x2xf32> {
  %dy = wf.constant dense<1.0> : tensor<1x1xf32>
  %x = wf.constant dense<[[1.0, 2.0], [2.0, 2.0]]> : tensor<2x2xf32>
  %y = wf.pool_grad max %dy input(%x) <axes = [0, 1], size = [2, 2]>
      : (tensor<1x1xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// CHECK-LABEL: @index_outside_its_window(
// CHECK-NEXT: dense<[0.000000e+00, 3.000000e+00, 0.000000e+00, 0.000000e+00]> : tensor<4xf32>
func.func @index_outside_its_window() -> tensor<4xf32> {
  %dy = wf.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
  %at = wf.constant dense<[1, 1, 0]> : tensor<3xi64>
  %y = wf.pool_grad max %dy indices(%at) <axes = [0], size = [2]> {index_axes = array<i64: 0>}
      : (tensor<3xf32>, tensor<3xi64>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @tap_indices(
// CHECK-NEXT: dense<[0.000000e+00, 3.000000e+00, 0.000000e+00, 4.000000e+00]> : tensor<4xf32>
func.func @tap_indices() -> tensor<4xf32> {
  %dy = wf.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
  %at = wf.constant dense<[1, 0, 1]> : tensor<3xi8>
  %y = wf.pool_grad max %dy indices(%at) <axes = [0], size = [2]>
      : (tensor<3xf32>, tensor<3xi8>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// Positions run down the columns here, so 2 comes after 4.
// CHECK-LABEL: @unpool(
// CHECK-NEXT{LITERAL}: dense<[[1, 6], [2, 0]]> : tensor<2x2xi8>
func.func @unpool() -> tensor<2x2xi8> {
  %x = wf.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi8>
  %at = wf.constant dense<[[0, 1, -1], [1, 4, 2]]> : tensor<2x3xi64>
  %y = wf.unpool %x, %at {index_axes = array<i64: 1, 0>}
      : (tensor<2x3xi8>, tensor<2x3xi64>) -> tensor<2x2xi8>
  return %y : tensor<2x2xi8>
}

// CHECK-LABEL: @unpool_gradient(
// CHECK-NEXT: dense<[7, 0, 0, 7]> : tensor<4xi8>
func.func @unpool_gradient() -> tensor<4xi8> {
  %x = wf.constant dense<[5, 6, 7]> : tensor<3xi8>
  %at = wf.constant dense<[2, 3, -1, 2]> : tensor<4xi32>
  %y = wf.unpool_grad %x, %at {index_axes = array<i64: 0>}
      : (tensor<3xi8>, tensor<4xi32>) -> tensor<4xi8>
  return %y : tensor<4xi8>
}
