// RUN: warpfold-opt %s --wf-fuse | FileCheck %s --implicit-check-not=wf.fusion

!t = tensor<16x8xf32>
!w = tensor<3x8xf32>
!row = tensor<1x8xf32>

// CHECK-LABEL: @an_epilogue_stays_with_its_convolution
// CHECK-NEXT: wf.fusion
// CHECK: wf.cast
// CHECK-NEXT: wf.depthwise
// CHECK-NEXT: wf.map
// CHECK: wf.fusion
// CHECK: wf.transpose
// CHECK-NEXT: wf.depthwise
func.func @an_epilogue_stays_with_its_convolution(%x: tensor<16x8xf16>, %w: !w, %v: tensor<8x3xf32>) -> !t {
  %0 = wf.cast %x : (tensor<16x8xf16>) -> !t
  %1 = wf.depthwise %0, %w <axes = [0], size = [3], pads_begin = [1], pads_end = [1]> : (!t, !w) -> !t
  %2 = wf.map %1 : (!t) -> !t {
  ^bb0(%a: f32):
    %b = math.absf %a : f32
    wf.yield %b : f32
  }
  %3 = wf.transpose %v [1, 0] : (tensor<8x3xf32>) -> !w
  %4 = wf.depthwise %2, %3 <axes = [0], size = [3], pads_begin = [1], pads_end = [1]> : (!t, !w) -> !t
  return %4 : !t
}

// CHECK-LABEL: @other_windows_stay_apart
// CHECK-NEXT: wf.fusion
// CHECK: wf.pool max
// CHECK: wf.fusion {{.*}}"wf.pool: the halos of a depthwise convolution would compute it again"
// CHECK: wf.fusion {{.*}}"wf.depthwise: a depthwise convolution needs tiles of its own"
func.func @other_windows_stay_apart(%x: !t, %w: !w) -> !row {
  %0 = wf.pool max %x <axes = [0], size = [3], pads_begin = [1], pads_end = [1]> : (!t) -> !t
  %1 = wf.depthwise %0, %w <axes = [0], size = [3], pads_begin = [1], pads_end = [1]> : (!t, !w) -> !t
  %2 = wf.reduce sum %1 [0] : (!t) -> !row
  return %2 : !row
}

// CHECK-LABEL: @weights_are_computed_once
// CHECK-NEXT: wf.fusion
// CHECK: wf.fusion {{.*}}"wf.map: each thread would compute its weights again"
func.func @weights_are_computed_once(%x: !t, %w: !w) -> !t {
  %0 = wf.map %w : (!w) -> !w {
  ^bb0(%a: f32):
    %b = math.exp %a : f32
    wf.yield %b : f32
  }
  %1 = wf.depthwise %x, %0 <axes = [0], size = [3], pads_begin = [1], pads_end = [1]> : (!t, !w) -> !t
  return %1 : !t
}
