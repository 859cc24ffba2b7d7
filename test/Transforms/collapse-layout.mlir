// RUN: warpfold-opt %s --wf-collapse-layout | FileCheck %s
// RUN: warpfold-opt %s --wf-collapse-layout > %t
// RUN: warpfold-opt %t --wf-collapse-layout | diff - %t

// CHECK-LABEL: @batched_transpose
// CHECK-NEXT: %[[X:.*]] = wf.reshape %arg0 : {{.*}} -> tensor<2x3x20xf32>
// CHECK-NEXT: %[[T:.*]] = wf.transpose %[[X]] [0, 2, 1] : {{.*}} -> tensor<2x20x3xf32>
// CHECK-NEXT: %[[Y:.*]] = wf.reshape %[[T]] : {{.*}} -> tensor<2x4x5x3xf32>
// CHECK-NEXT: return %[[Y]]
func.func @batched_transpose(%x: tensor<2x3x4x5xf32>) -> tensor<2x4x5x3xf32> {
  %y = wf.transpose %x [0, 2, 3, 1] : (tensor<2x3x4x5xf32>) -> tensor<2x4x5x3xf32>
  return %y : tensor<2x4x5x3xf32>
}

// CHECK-LABEL: @units_between
// CHECK: wf.transpose %{{.*}} [1, 0] : (tensor<6x5xi8>)
func.func @units_between(%x: tensor<2x1x3x5x1xi8>) -> tensor<1x5x2x1x3xi8> {
  %y = wf.transpose %x [1, 3, 0, 4, 2] : (tensor<2x1x3x5x1xi8>) -> tensor<1x5x2x1x3xi8>
  return %y : tensor<1x5x2x1x3xi8>
}

// CHECK-LABEL: @only_units_move
// CHECK-NOT: wf.transpose
// CHECK: return
func.func @only_units_move(%x: tensor<1x3x4xf32>) -> tensor<3x1x4xf32> {
  %y = wf.transpose %x [1, 0, 2] : (tensor<1x3x4xf32>) -> tensor<3x1x4xf32>
  return %y : tensor<3x1x4xf32>
}

// CHECK-LABEL: @minimal
// CHECK-NEXT: wf.transpose %arg0 [2, 1, 0]
// CHECK-NEXT: return
func.func @minimal(%x: tensor<2x3x4xf32>) -> tensor<4x3x2xf32> {
  %y = wf.transpose %x [2, 1, 0] : (tensor<2x3x4xf32>) -> tensor<4x3x2xf32>
  return %y : tensor<4x3x2xf32>
}

// CHECK-LABEL: @symbolic
// CHECK: wf.transpose %{{.*}} [1, 0] : (tensor<?x3xui8, #wf.extents<s0 * s1, 3>>)
!hwc = tensor<?x?x3xui8, #wf.extents<s0, s1, 3>>
!chw = tensor<3x?x?xui8, #wf.extents<3, s0, s1>>
func.func @symbolic(%x: !hwc) -> !chw attributes {wf.symbols = [
    #wf.symbol<"h", min = 0, max = 99>, #wf.symbol<"w", min = 1, max = 99>]} {
  %y = wf.transpose %x [2, 0, 1] : (!hwc) -> !chw
  return %y : !chw
}

// CHECK-LABEL: @elementwise
// CHECK: wf.map {{.*}} : (tensor<2x3x20xf32>, tensor<1x3x1xf32>) -> tensor<2x3x20xf32>
// CHECK: wf.cast {{.*}} : (tensor<120xf32>) -> tensor<120xf16>
func.func @elementwise(%x: tensor<2x3x4x5xf32>, %bias: tensor<3x1x1xf32>) -> tensor<2x3x4x5xf16> {
  %y = wf.map %x, %bias : (tensor<2x3x4x5xf32>, tensor<3x1x1xf32>) -> tensor<2x3x4x5xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    wf.yield %sum : f32
  }
  %z = wf.cast %y : (tensor<2x3x4x5xf32>) -> tensor<2x3x4x5xf16>
  return %z : tensor<2x3x4x5xf16>
}

// CHECK-LABEL: @pool_indices
// CHECK: wf.pool max %{{.*}} <axes = [1, 2], size = [2, 2]> {index_axes = array<i64: 1, 2>} : (tensor<6x4x4xf32>)
// CHECK: wf.pool max %{{.*}} <axes = [1, 2], size = [2, 2]> {index_axes = array<i64: 0, 1, 2>} : (tensor<6x4x4xf32>)
// CHECK: wf.pool max %arg0 <axes = [2, 3], size = [2, 2]> {index_axes = array<i64: 1, 0, 2, 3>}
func.func @pool_indices(%x: tensor<2x3x4x4xf32>) {
  %a:2 = wf.pool max %x <axes = [2, 3], size = [2, 2]> {index_axes = array<i64: 2, 3>}
      : (tensor<2x3x4x4xf32>) -> (tensor<2x3x3x3xf32>, tensor<2x3x3x3xi64>)
  %b:2 = wf.pool max %x <axes = [2, 3], size = [2, 2]> {index_axes = array<i64: 0, 1, 2, 3>}
      : (tensor<2x3x4x4xf32>) -> (tensor<2x3x3x3xf32>, tensor<2x3x3x3xi64>)
  %c:2 = wf.pool max %x <axes = [2, 3], size = [2, 2]> {index_axes = array<i64: 1, 0, 2, 3>}
      : (tensor<2x3x4x4xf32>) -> (tensor<2x3x3x3xf32>, tensor<2x3x3x3xi64>)
  return
}

// CHECK-LABEL: @global_pool
// CHECK: wf.pool average %{{.*}} <axes = [1], size = [49]> : (tensor<6x49xf32>) -> tensor<6x1xf32>
// CHECK: wf.pool_grad average %{{.*}} <axes = [1], size = [49]> : (tensor<6x1xf32>) -> tensor<6x49xf32>
// The taps of this one run down the columns.
// CHECK: wf.pool max %{{.*}} <axes = [2, 1], size = [7, 7]>
func.func @global_pool(%x: tensor<2x3x7x7xf32>) {
  %y = wf.pool average %x <axes = [2, 3], size = [7, 7]> : (tensor<2x3x7x7xf32>) -> tensor<2x3x1x1xf32>
  %dx = wf.pool_grad average %y <axes = [2, 3], size = [7, 7]> : (tensor<2x3x1x1xf32>) -> tensor<2x3x7x7xf32>
  %m:2 = wf.pool max %x <axes = [3, 2], size = [7, 7]>
      : (tensor<2x3x7x7xf32>) -> (tensor<2x3x1x1xf32>, tensor<2x3x1x1xi8>)
  return
}

// CHECK-LABEL: @sampling
// CHECK: wf.resample %{{.*}} <axes = [1], scales = [2.000000e+00], mode = linear> : (tensor<24x5xf32>)
// CHECK: wf.resample_grad %{{.*}} <axes = [1, 2], scales = [1.100000e+00, 2.000000e+00], mode = linear> : (tensor<6x4x10xf32>)
func.func @sampling(%x: tensor<2x3x4x5xf32>) {
  %y = wf.resample %x <axes = [3], scales = [2.0], mode = linear>
      : (tensor<2x3x4x5xf32>) -> tensor<2x3x4x10xf32>
  %dx = wf.resample_grad %y <axes = [2, 3], scales = [1.1, 2.0], mode = linear>
      : (tensor<2x3x4x10xf32>) -> tensor<2x3x4x5xf32>
  return
}

// CHECK-LABEL: @slice_and_pad
// CHECK: wf.slice {{.*}} {starts = array<i64: 0, 4>, steps = array<i64: 1, -1>} : (tensor<24x5xf32>)
// CHECK: wf.pad constant {{.*}} {begin = array<i64: 0, 1, 0>, end = array<i64: 0, 0, 0>, interior = array<i64: 0, 2, 0>} : (tensor<2x3x20xf32>)
// CHECK: wf.concat {{.*}} {axis = 1 : i64} : (tensor<6x4x5xf32>, tensor<6x4x5xf32>)
// CHECK: wf.iota {axis = 0 : i64} : tensor<3x20xi32>
func.func @slice_and_pad(%x: tensor<2x3x4x5xf32>) {
  %a = wf.slice %x {starts = array<i64: 0, 0, 0, 4>, steps = array<i64: 1, 1, 1, -1>}
      : (tensor<2x3x4x5xf32>) -> tensor<2x3x4x5xf32>
  %b = wf.pad constant %x {begin = array<i64: 0, 1, 0, 0>, end = array<i64: 0, 0, 0, 0>, interior = array<i64: 0, 2, 0, 0>}
      : (tensor<2x3x4x5xf32>) -> tensor<2x8x4x5xf32>
  %c = wf.concat %x, %x {axis = 2} : (tensor<2x3x4x5xf32>, tensor<2x3x4x5xf32>) -> tensor<2x3x8x5xf32>
  %d = wf.iota {axis = 1} : tensor<1x3x4x5xi32>
  return
}

// CHECK-LABEL: @lookups
// CHECK: wf.gather {{.*}} {axis = 1 : i64} : (tensor<6x4x5xf32>, tensor<42xi32>) -> tensor<6x42x5xf32>
// CHECK: wf.scatter add {{.*}} {axis = 1 : i64} : (tensor<6x4x5xf32>, tensor<42xi32>, tensor<6x42x5xf32>)
func.func @lookups(%x: tensor<2x3x4x5xf32>, %i: tensor<6x7xi32>) {
  %y = wf.gather %x, %i {axis = 2} : (tensor<2x3x4x5xf32>, tensor<6x7xi32>) -> tensor<2x3x6x7x5xf32>
  %z = wf.scatter add %x, %i, %y {axis = 2}
      : (tensor<2x3x4x5xf32>, tensor<6x7xi32>, tensor<2x3x6x7x5xf32>) -> tensor<2x3x4x5xf32>
  return
}

// CHECK-LABEL: @reductions
// CHECK: wf.reduce sum %{{.*}} [1] : (tensor<6x20xf32>)
// CHECK: wf.reduce argmax %{{.*}} [2, 1] : (tensor<6x4x5xf32>)
func.func @reductions(%x: tensor<2x3x4x5xf32>) {
  %y = wf.reduce sum %x [3, 2] : (tensor<2x3x4x5xf32>) -> tensor<2x3x1x1xf32>
  %i = wf.reduce argmax %x [3, 2] : (tensor<2x3x4x5xf32>) -> tensor<2x3x1x1xi32>
  return
}

// CHECK-LABEL: @columns
// CHECK: wf.im2col %{{.*}} <axes = [1], size = [3]> {tap_axis = 1 : i64} : (tensor<8x9xf32>) -> tensor<8x3x7xf32>
// CHECK: wf.col2im %{{.*}} <axes = [2], size = [3]> {tap_axis = 1 : i64} : (tensor<2x3x4x7xf32>) -> tensor<2x4x9xf32>
func.func @columns(%x: tensor<1x2x4x9xf32>, %c: tensor<1x2x3x4x7xf32>) {
  %a = wf.im2col %x <axes = [3], size = [3]> {tap_axis = 3} : (tensor<1x2x4x9xf32>) -> tensor<1x2x4x3x7xf32>
  %b = wf.col2im %c <axes = [3], size = [3]> {tap_axis = 2} : (tensor<1x2x3x4x7xf32>) -> tensor<1x2x4x9xf32>
  return
}

// CHECK-LABEL: @unpool
// CHECK: wf.unpool {{.*}} {index_axes = array<i64: 1>} : (tensor<6x4xf32>, tensor<6x4xi64>) -> tensor<6x16xf32>
// CHECK: wf.unpool_grad {{.*}} {index_axes = array<i64: 2, 1>} : (tensor<6x4x4xf32>, tensor<6x2x2xi64>)
func.func @unpool(%y: tensor<2x3x2x2xf32>, %i: tensor<2x3x2x2xi64>) {
  %x = wf.unpool %y, %i {index_axes = array<i64: 2, 3>}
      : (tensor<2x3x2x2xf32>, tensor<2x3x2x2xi64>) -> tensor<2x3x4x4xf32>
  %dy = wf.unpool_grad %x, %i {index_axes = array<i64: 3, 2>}
      : (tensor<2x3x4x4xf32>, tensor<2x3x2x2xi64>) -> tensor<2x3x2x2xf32>
  return
}

// CHECK-LABEL: @unpool_over_a_symbol
// CHECK: wf.unpool {{.*}} {index_axes = array<i64: 0, 1>} {{.*}} -> tensor<?x16xf32, #wf.extents<s0, 16>>
!values = tensor<?x2x2xf32, #wf.extents<s0, 2, 2>>
!indices = tensor<?x2x2xi64, #wf.extents<s0, 2, 2>>
func.func @unpool_over_a_symbol(%y: !values, %i: !indices)
    attributes {wf.symbols = [#wf.symbol<"batch", min = 1, max = 9>]} {
  %x = wf.unpool %y, %i {index_axes = array<i64: 0, 1, 2>}
      : (!values, !indices) -> tensor<?x4x4xf32, #wf.extents<s0, 4, 4>>
  return
}

// CHECK-LABEL: @empty
// CHECK: wf.pool max {{.*}} : (tensor<0x4xf32>) -> tensor<0x3xf32>
func.func @empty(%x: tensor<0x3x4xf32>) {
  %y = wf.pool max %x <axes = [2], size = [2]> : (tensor<0x3x4xf32>) -> tensor<0x3x3xf32>
  return
}
