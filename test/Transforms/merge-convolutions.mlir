// RUN: warpfold-opt %s --wf-merge-convolutions | FileCheck %s

!image = tensor<1x4x4x16xf16>
!filter = tensor<16x1x1x16xf16>

// CHECK-LABEL: @read_by_convolutions
// CHECK: %[[BOTH:.*]] = wf.conv %arg0, {{.*}} -> tensor<1x4x4x32xf16>
// CHECK-DAG: wf.slice %[[BOTH]] {starts = array<i64: 0, 0, 0, 0>
// CHECK-DAG: wf.slice %[[BOTH]] {starts = array<i64: 0, 0, 0, 16>
func.func @read_by_convolutions(%x: !image, %w: !filter) -> (!image, !image) {
  %u = wf.constant dense<1.0> : !filter
  %v = wf.constant dense<2.0> : !filter
  %a = wf.conv %x, %u <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"} : (!image, !filter) -> !image
  %b = wf.conv %x, %v <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"} : (!image, !filter) -> !image
  %c = wf.conv %a, %w <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"} : (!image, !filter) -> !image
  %d = wf.conv %b, %w <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"} : (!image, !filter) -> !image
  return %c, %d : !image, !image
}

// CHECK-LABEL: @the_slices_would_be_copies
// CHECK-COUNT-2: wf.conv %arg0, {{.*}} -> tensor<1x4x4x16xf16>
func.func @the_slices_would_be_copies(%x: !image) -> (!image, !image) {
  %u = wf.constant dense<1.0> : !filter
  %v = wf.constant dense<2.0> : !filter
  %a = wf.conv %x, %u <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"} : (!image, !filter) -> !image
  %b = wf.conv %x, %v <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"} : (!image, !filter) -> !image
  return %a, %b : !image, !image
}
