// RUN: warpfold-opt %s | warpfold-opt | FileCheck %s
// RUN: warpfold-opt %s --mlir-print-op-generic | warpfold-opt | FileCheck %s
// RUN: warpfold-opt %s --emit-bytecode | warpfold-opt | FileCheck %s

// CHECK-LABEL: @signature
// CHECK-SAME: tensor<?x?x3xui8, #wf.extents<s0, s1, 3>> {wf.alignment = 1 : i64, wf.name = "image"}
// CHECK-SAME: {wf.strides = array<i64: 0, 2>}
// CHECK-SAME: [#wf.symbol<"h", min = 0, max = 99>, #wf.symbol<"w", min = 8, max = 64, multiple_of = 8>]
// CHECK: wf.reshape %arg0 : {{.*}} -> tensor<?xui8, #wf.extents<(s0 * s1) * 3>>
!image = tensor<?x?x3xui8, #wf.extents<s0, s1, 3>>
func.func @signature(%x: !image {wf.name = "image", wf.alignment = 1},
                     %rows: tensor<4x4xf32> {wf.strides = array<i64: 0, 2>})
    attributes {wf.symbols = [#wf.symbol<"h", min = 0, max = 99>,
                              #wf.symbol<"w", min = 8, max = 64, multiple_of = 8>]} {
  %y = wf.reshape %x : (!image) -> tensor<?xui8, #wf.extents<3 * s1 * s0>>
  return
}

// CHECK-LABEL: @elementwise
func.func @elementwise(%x: tensor<2x3xui8>) {
  // CHECK: %[[W:.*]] = wf.constant dense<[1, 2, 255]> : tensor<3xui8>
  %w = wf.constant dense<[1, 2, 255]> : tensor<3xui8>
  // CHECK: wf.cast %arg0 : (tensor<2x3xui8>) -> tensor<2x3xbf16>
  %c = wf.cast %x : (tensor<2x3xui8>) -> tensor<2x3xbf16>
  // CHECK: wf.transpose %arg0 [1, 0] : (tensor<2x3xui8>) -> tensor<3x2xui8>
  %t = wf.transpose %x [1, 0] : (tensor<2x3xui8>) -> tensor<3x2xui8>
  // CHECK: wf.map %arg0, %[[W]] : (tensor<2x3xui8>, tensor<3xui8>) -> tensor<2x3xi1> {
  // CHECK-NEXT: ^bb0(%{{.*}}: i8, %{{.*}}: i8):
  // CHECK-NEXT: %[[R:.*]] = arith.cmpi ult
  // CHECK-NEXT: wf.yield %[[R]] : i1
  %m = wf.map %x, %w : (tensor<2x3xui8>, tensor<3xui8>) -> tensor<2x3xi1> {
  ^bb0(%a: i8, %b: i8):
    %less = arith.cmpi ult, %a, %b : i8
    wf.yield %less : i1
  }
  return
}

// CHECK-LABEL: @pooling
func.func @pooling(%x: tensor<2x8xf32>, %dy: tensor<2x4xf32>, %i: tensor<2x4xi64>) {
  // CHECK: wf.pool average %arg0 <axes = [1], size = [3], strides = [2], dilations = [2], pads_begin = [1], pads_end = [2], ceil_mode = true> {count_include_pad, divisor = 2 : i64}
  %a = wf.pool average %x <axes = [1], size = [3], strides = [2], dilations = [2], pads_begin = [1],
                           pads_end = [2], ceil_mode = true> {count_include_pad, divisor = 2}
      : (tensor<2x8xf32>) -> tensor<2x4xf32>
  // CHECK: wf.pool max %arg0 <axes = [1], adaptive = [4]> {index_axes = array<i64: 0, 1>} : (tensor<2x8xf32>) -> (tensor<2x4xf32>, tensor<2x4xi8>)
  %b:2 = wf.pool max %x <axes = [1], adaptive = [4]> {index_axes = array<i64: 0, 1>}
      : (tensor<2x8xf32>) -> (tensor<2x4xf32>, tensor<2x4xi8>)
  // CHECK: wf.pool_grad lp %arg1 input(%arg0) <axes = [1], size = [5]> {p = 1.500000e+00 : f64}
  %c = wf.pool_grad lp %dy input(%x) <axes = [1], size = [5]> {p = 1.5}
      : (tensor<2x4xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
  // CHECK: wf.pool_grad max %arg1 indices(%arg2) <axes = [1], size = [5]> :
  %d = wf.pool_grad max %dy indices(%i) <axes = [1], size = [5]>
      : (tensor<2x4xf32>, tensor<2x4xi64>) -> tensor<2x8xf32>
  // CHECK: wf.unpool %arg1, %arg2 {index_axes = array<i64: 1>}
  %e = wf.unpool %dy, %i {index_axes = array<i64: 1>} : (tensor<2x4xf32>, tensor<2x4xi64>) -> tensor<2x8xf32>
  // CHECK: wf.unpool_grad %arg0, %arg2 {index_axes = array<i64: 1>}
  %f = wf.unpool_grad %x, %i {index_axes = array<i64: 1>} : (tensor<2x8xf32>, tensor<2x4xi64>) -> tensor<2x4xf32>
  return
}

// CHECK-LABEL: @resampling
func.func @resampling(%x: tensor<8xf32>) {
  // CHECK: wf.resample %arg0 <axes = [0], scales = [2.500000e+00], mode = nearest, coordinates = asymmetric, rounding = floor, f32_coordinates = true>
  %a = wf.resample %x <axes = [0], scales = [2.5], mode = nearest, coordinates = asymmetric,
                       rounding = floor, f32_coordinates = true> : (tensor<8xf32>) -> tensor<20xf32>
  // CHECK: wf.resample %arg0 <axes = [0], sizes = [3], mode = cubic, cubic_coefficient = -5.000000e-01 : f64, exclude_outside = true, antialias = true>
  %b = wf.resample %x <axes = [0], sizes = [3], mode = cubic, cubic_coefficient = -0.5,
                       exclude_outside = true, antialias = true> : (tensor<8xf32>) -> tensor<3xf32>
  // CHECK: wf.resample_grad %arg0 <axes = [0], sizes = [8], mode = linear, coordinates = tf_crop_and_resize, roi = [0.000000e+00, 2.000000e+00], extrapolation_value = 1.000000e+00 : f64>
  %c = wf.resample_grad %x <axes = [0], sizes = [8], mode = linear, coordinates = tf_crop_and_resize,
                            roi = [0.0, 2.0], extrapolation_value = 1.0> : (tensor<8xf32>) -> tensor<5xf32>
  return
}

// CHECK-LABEL: @convolution
func.func @convolution(%x: tensor<1x5x4xf16>, %w: tensor<6x3x2xf16>) {
  // CHECK: %[[C:.*]] = wf.im2col %arg0 <axes = [1], size = [2]> {tap_axis = 2 : i64}
  %columns = wf.im2col %x <axes = [1], size = [2]> {tap_axis = 2} : (tensor<1x5x4xf16>) -> tensor<1x4x2x4xf16>
  // CHECK: wf.col2im %[[C]] <axes = [1], size = [2]> {tap_axis = 2 : i64}
  %a = wf.col2im %columns <axes = [1], size = [2]> {tap_axis = 2} : (tensor<1x4x2x4xf16>) -> tensor<1x5x4xf16>
  // CHECK: wf.conv %arg0, %arg1 <axes = [1], size = [3]> {filter_layout = "owi", groups = 2 : i64, layout = "nwc"}
  %b = wf.conv %x, %w <axes = [1], size = [3]> {layout = "nwc", filter_layout = "owi", groups = 2}
      : (tensor<1x5x4xf16>, tensor<6x3x2xf16>) -> tensor<1x3x6xf16>
  // CHECK: wf.matmul %arg0, %arg0 {transpose_lhs} : {{.*}} -> tensor<1x4x4xf16>
  %c = wf.matmul %x, %x {transpose_lhs} : (tensor<1x5x4xf16>, tensor<1x5x4xf16>) -> tensor<1x4x4xf16>
  return
}
