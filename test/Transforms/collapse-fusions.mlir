// RUN: warpfold-opt %s --wf-collapse-layout > %t
// RUN: FileCheck %s < %t
// RUN: warpfold-opt %t --wf-collapse-layout | diff - %t

// CHECK-LABEL: @preprocess
// CHECK-NEXT: wf.reshape %arg0 {{.*}} -> tensor<8x8x3xui8>
// CHECK-NEXT: wf.fusion %{{.*}}, %arg1 : (tensor<8x8x3xui8>, tensor<3x1x1xf32>) -> tensor<3x4x4xf32>
// CHECK-NEXT: ^bb0
// CHECK-NEXT: wf.transpose %{{.*}} [2, 0, 1]
// CHECK-NEXT: wf.cast
// CHECK-NEXT: wf.resample %{{.*}} <axes = [1, 2]
// CHECK-NEXT: wf.map
// CHECK: wf.reshape {{.*}} -> tensor<1x3x4x4xf32>
// CHECK-NEXT: return
func.func @preprocess(%x: tensor<1x8x8x3xui8>, %mean: tensor<3x1x1xf32>) -> tensor<1x3x4x4xf32> {
  %y = wf.fusion %x, %mean : (tensor<1x8x8x3xui8>, tensor<3x1x1xf32>) -> tensor<1x3x4x4xf32> {
  ^bb0(%image: tensor<1x8x8x3xui8>, %m: tensor<3x1x1xf32>):
    %0 = wf.transpose %image [0, 3, 1, 2] : (tensor<1x8x8x3xui8>) -> tensor<1x3x8x8xui8>
    %1 = wf.cast %0 : (tensor<1x3x8x8xui8>) -> tensor<1x3x8x8xf32>
    %2 = wf.resample %1 <axes = [2, 3], sizes = [4, 4], mode = linear> : (tensor<1x3x8x8xf32>) -> tensor<1x3x4x4xf32>
    %3 = wf.map %2, %m : (tensor<1x3x4x4xf32>, tensor<3x1x1xf32>) -> tensor<1x3x4x4xf32> {
    ^bb0(%a: f32, %b: f32):
      %d = arith.subf %a, %b : f32
      wf.yield %d : f32
    }
    wf.yield %3 : tensor<1x3x4x4xf32>
  }
  return %y : tensor<1x3x4x4xf32>
}

!x = tensor<2x3x4x5xf32>

// CHECK-LABEL: @normalise
// CHECK: wf.fusion {{.*}} : (tensor<6x20xf32>, tensor<1x20xf32>) -> tensor<6x20xf32>
// CHECK-NEXT: ^bb0(%[[X:.*]]: tensor<6x20xf32>, %[[G:.*]]: tensor<1x20xf32>)
// CHECK-NEXT: %[[S:.*]] = wf.reduce sum %[[X]] [1]
// CHECK-NEXT: %[[K:.*]] = wf.constant dense<2.000000e+01> : tensor<1x1xf32>
// CHECK-NEXT: wf.map %[[X]], %[[S]], %[[K]], %[[G]]
func.func @normalise(%x: !x, %gain: tensor<4x5xf32>) -> !x {
  %y = wf.fusion %x, %gain : (!x, tensor<4x5xf32>) -> !x {
  ^bb0(%in: !x, %g: tensor<4x5xf32>):
    %count = wf.constant dense<20.0> : tensor<f32>
    %sum = wf.reduce sum %in [2, 3] : (!x) -> tensor<2x3x1x1xf32>
    %out = wf.map %in, %sum, %count, %g : (!x, tensor<2x3x1x1xf32>, tensor<f32>, tensor<4x5xf32>) -> !x {
    ^bb0(%a: f32, %s: f32, %n: f32, %k: f32):
      %mean = arith.divf %s, %n : f32
      %d = arith.subf %a, %mean : f32
      %p = arith.mulf %d, %k : f32
      wf.yield %p : f32
    }
    wf.yield %out : !x
  }
  return %y : !x
}

// Alone, the cast would have one axis.
// CHECK-LABEL: @results_keep_one_shape
// CHECK: wf.fusion {{.*}} -> (tensor<24x5xf16>, tensor<24x5xf32>)
func.func @results_keep_one_shape(%x: !x) {
  %y:2 = wf.fusion %x : (!x) -> (tensor<2x3x4x5xf16>, !x) {
  ^bb0(%in: !x):
    %0 = wf.cast %in : (!x) -> tensor<2x3x4x5xf16>
    %1 = wf.pool max %in <axes = [3], size = [2], pads_end = [1]> : (!x) -> !x
    wf.yield %0, %1 : tensor<2x3x4x5xf16>, !x
  }
  return
}

// CHECK-LABEL: @reshapes_inside
// CHECK-NEXT: wf.reshape %arg0 {{.*}} -> tensor<6x20xf32>
// CHECK-NEXT: wf.fusion {{.*}} -> tensor<120xf16>
// CHECK-NEXT: ^bb0
// CHECK-NEXT: wf.transpose %{{.*}} [1, 0]
// CHECK-NEXT: wf.reshape {{.*}} (tensor<20x6xf32>) -> tensor<120xf32>
// CHECK-NEXT: wf.cast
// CHECK-NEXT: wf.cast
// CHECK-NEXT: wf.yield
func.func @reshapes_inside(%x: tensor<120xf32>) {
  %y = wf.fusion %x : (tensor<120xf32>) -> tensor<2x3x4x5xf16> {
  ^bb0(%in: tensor<120xf32>):
    %0 = wf.reshape %in : (tensor<120xf32>) -> !x
    %1 = wf.transpose %0 [2, 3, 0, 1] : (!x) -> tensor<4x5x2x3xf32>
    %2 = wf.reshape %1 : (tensor<4x5x2x3xf32>) -> tensor<10x12xf32>
    %3 = wf.cast %2 : (tensor<10x12xf32>) -> tensor<10x12xf64>
    %4 = wf.reshape %3 : (tensor<10x12xf64>) -> tensor<12x10xf64>
    %5 = wf.cast %4 : (tensor<12x10xf64>) -> tensor<12x10xf16>
    %6 = wf.reshape %5 : (tensor<12x10xf16>) -> tensor<2x3x4x5xf16>
    wf.yield %6 : tensor<2x3x4x5xf16>
  }
  return
}

// CHECK-LABEL: @matmul
// CHECK: wf.im2col {{.*}} (tensor<4x9xf32>) -> tensor<4x3x7xf32>
// CHECK-NEXT: wf.reshape {{.*}} -> tensor<1x12x7xf32>
// CHECK-NEXT: wf.matmul {{.*}} (tensor<8x12xf32>, tensor<1x12x7xf32>) -> tensor<1x8x7xf32>
func.func @matmul(%x: tensor<1x4x9xf32>, %w: tensor<8x12xf32>) {
  %y = wf.fusion %x, %w : (tensor<1x4x9xf32>, tensor<8x12xf32>) -> tensor<1x8x7xf32> {
  ^bb0(%in: tensor<1x4x9xf32>, %filter: tensor<8x12xf32>):
    %0 = wf.im2col %in <axes = [2], size = [3]> {tap_axis = 2} : (tensor<1x4x9xf32>) -> tensor<1x4x3x7xf32>
    %1 = wf.reshape %0 : (tensor<1x4x3x7xf32>) -> tensor<1x12x7xf32>
    %2 = wf.matmul %filter, %1 : (tensor<8x12xf32>, tensor<1x12x7xf32>) -> tensor<1x8x7xf32>
    wf.yield %2 : tensor<1x8x7xf32>
  }
  return
}

// CHECK-LABEL: @strided
// CHECK-NEXT: wf.fusion %arg0 : (tensor<4x6xf32>) -> tensor<24xf16>
// CHECK-NEXT: ^bb0
// CHECK-NEXT: wf.reshape
// CHECK-NEXT: wf.cast
func.func @strided(%x: tensor<4x6xf32> {wf.strides = array<i64: 8, 1>}) {
  %y = wf.fusion %x : (tensor<4x6xf32>) -> tensor<4x6xf16> {
  ^bb0(%in: tensor<4x6xf32>):
    %0 = wf.cast %in : (tensor<4x6xf32>) -> tensor<4x6xf16>
    wf.yield %0 : tensor<4x6xf16>
  }
  return
}

// CHECK-LABEL: @copy
// CHECK: wf.fusion {{.*}} : (tensor<12xf32>) -> tensor<12xf32>
// CHECK-NEXT: ^bb0(%[[X:.*]]: tensor
// CHECK-NEXT: wf.yield %[[X]]
func.func @copy(%x: tensor<1x3x4xf32>) {
  %y = wf.fusion %x : (tensor<1x3x4xf32>) -> tensor<3x1x4xf32> {
  ^bb0(%in: tensor<1x3x4xf32>):
    %0 = wf.transpose %in [1, 0, 2] : (tensor<1x3x4xf32>) -> tensor<3x1x4xf32>
    wf.yield %0 : tensor<3x1x4xf32>
  }
  return
}

// CHECK-LABEL: @already_lowered
// CHECK-NOT: wf.reshape
func.func @already_lowered(%x: !x) {
  %a = wf.fusion %x {schedule = #wf.loop<threads = 128>} : (!x) -> !x {
  ^bb0(%in: !x):
    wf.yield %in : !x
  }
  %b = wf.fusion %x : (!x) -> tensor<2x3x4x4xf32> {
  ^bb0(%in: !x):
    %0 = wf.band max %in {taps = #wf.window<axes = [3], size = [2]>} : (!x) -> tensor<2x3x4x4xf32>
    wf.yield %0 : tensor<2x3x4x4xf32>
  }
  return
}
