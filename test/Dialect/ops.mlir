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
  // CHECK: wf.conv_input_grad %{{.*}}, %arg1 <axes = [1], size = [3]> {allow_tf32, filter_layout = "owi", groups = 2 : i64, layout = "nwc"}
  %dx = wf.conv_input_grad %b, %w <axes = [1], size = [3]> {layout = "nwc", filter_layout = "owi", groups = 2, allow_tf32}
      : (tensor<1x3x6xf16>, tensor<6x3x2xf16>) -> tensor<1x2x4xf16>
  // CHECK: wf.conv_filter_grad %arg0, %{{.*}} <axes = [1], size = [3]> {filter_layout = "owi", groups = 2 : i64, layout = "nwc"}
  %dw = wf.conv_filter_grad %x, %b <axes = [1], size = [3]> {layout = "nwc", filter_layout = "owi", groups = 2}
      : (tensor<1x5x4xf16>, tensor<1x3x6xf16>) -> tensor<6x3x2xf16>
  // CHECK: wf.matmul %arg0, %arg0 {transpose_lhs} : {{.*}} -> tensor<1x4x4xf16>
  %c = wf.matmul %x, %x {transpose_lhs} : (tensor<1x5x4xf16>, tensor<1x5x4xf16>) -> tensor<1x4x4xf16>
  return
}

// CHECK-LABEL: @fills
func.func @fills(%seed: tensor<i64>, %offset: tensor<i64>) {
  // CHECK: wf.iota {axis = 1 : i64} : tensor<4x6xi32>
  %columns = wf.iota {axis = 1} : tensor<4x6xi32>
  // CHECK: wf.random normal %arg0, %arg1 : tensor<4x6xf32>
  %noise = wf.random normal %seed, %offset : tensor<4x6xf32>
  // CHECK: wf.random uniform %arg0, %arg1 {high = 256 : i64, low = 0 : i64} : tensor<9xui8>
  %bytes = wf.random uniform %seed, %offset {low = 0, high = 256} : tensor<9xui8>
  return
}

// CHECK-LABEL: @rearrange
func.func @rearrange(%x: tensor<4x6xf32>) {
  // CHECK: wf.broadcast %arg0 : (tensor<4x6xf32>) -> tensor<2x4x6xf32>
  %b = wf.broadcast %x : (tensor<4x6xf32>) -> tensor<2x4x6xf32>
  // CHECK: wf.slice %arg0 {starts = array<i64: 1, 5>, steps = array<i64: 2, -1>}
  %s = wf.slice %x {starts = array<i64: 1, 5>, steps = array<i64: 2, -1>}
      : (tensor<4x6xf32>) -> tensor<2x6xf32>
  // CHECK: wf.pad constant %arg0 {{.*}} interior = array<i64: 1, 0>, value = 1.500000e+00 : f32}
  %p = wf.pad constant %x {begin = array<i64: 0, 2>, end = array<i64: 0, 1>,
                           interior = array<i64: 1, 0>, value = 1.5 : f32}
      : (tensor<4x6xf32>) -> tensor<7x9xf32>
  // CHECK: wf.pad_grad reflect %arg0 {begin = array<i64: 0, 2>, end = array<i64: 0, 1>}
  %g = wf.pad_grad reflect %x {begin = array<i64: 0, 2>, end = array<i64: 0, 1>}
      : (tensor<4x6xf32>) -> tensor<4x3xf32>
  // CHECK: wf.concat %arg0, %{{.*}} {axis = 1 : i64}
  %c = wf.concat %x, %g {axis = 1} : (tensor<4x6xf32>, tensor<4x3xf32>) -> tensor<4x9xf32>
  return
}

// CHECK-LABEL: @index
func.func @index(%x: tensor<4x6xf32>, %i: tensor<4x1xi64>) {
  // CHECK: %[[ROWS:.*]] = wf.gather %arg0, %arg1 {axis = 0 : i64}
  %rows = wf.gather %x, %i {axis = 0} : (tensor<4x6xf32>, tensor<4x1xi64>) -> tensor<4x1x6xf32>
  // CHECK: wf.scatter add %arg0, %arg1, %[[ROWS]] {axis = 0 : i64}
  %sums = wf.scatter add %x, %i, %rows {axis = 0}
      : (tensor<4x6xf32>, tensor<4x1xi64>, tensor<4x1x6xf32>) -> tensor<4x6xf32>
  // CHECK: %[[SOME:.*]] = wf.gather_elements %arg0, %arg1 {axis = 1 : i64}
  %some = wf.gather_elements %x, %i {axis = 1}
      : (tensor<4x6xf32>, tensor<4x1xi64>) -> tensor<4x1xf32>
  // CHECK: wf.scatter_elements replace %arg0, %arg1, %[[SOME]] {axis = 1 : i64}
  %same = wf.scatter_elements replace %x, %i, %some {axis = 1}
      : (tensor<4x6xf32>, tensor<4x1xi64>, tensor<4x1xf32>) -> tensor<4x6xf32>
  return
}

// CHECK-LABEL: @reduce
func.func @reduce(%x: tensor<8x16xf32>) {
  // CHECK: %[[SUMS:.*]] = wf.reduce sum %arg0 [1] : (tensor<8x16xf32>) -> tensor<8x1xf32>
  %sums = wf.reduce sum %x [1] : (tensor<8x16xf32>) -> tensor<8x1xf32>
  // CHECK: wf.reduce argmax %arg0 [1, 0] : (tensor<8x16xf32>) -> tensor<1x1xi8>
  %best = wf.reduce argmax %x [1, 0] : (tensor<8x16xf32>) -> tensor<1x1xi8>
  // CHECK: wf.matmul %arg0, %arg0, %[[SUMS]] {alpha = 2.000000e+00 : f64, beta = 5.000000e-01 : f64, transpose_rhs}
  %y = wf.matmul %x, %x, %sums {alpha = 2.0, beta = 0.5, transpose_rhs}
      : (tensor<8x16xf32>, tensor<8x16xf32>, tensor<8x1xf32>) -> tensor<8x8xf32>
  return
}
