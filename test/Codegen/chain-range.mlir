// RUN: warpfold-opt %s --split-input-file --wf-set-device=target=sm_90a --wf-tensor-pipeline --wf-chain-convolutions \
// RUN:   | FileCheck %s

// On few pixels, this chain would leave most multiprocessors idle. Both ranges
// have the same typical size, at which it gains.

!image = tensor<?x1x1x128xf16, #wf.extents<s0, 1, 1, 128>>
!wide = tensor<?x1x1x512xf16, #wf.extents<s0, 1, 1, 512>>

// CHECK-LABEL: @large
// CHECK-COUNT-2: wf.matmul
func.func @large(%x: !image, %expand: tensor<512x1x1x128xf16>, %reduce: tensor<128x1x1x512xf16>) -> (!wide, !image)
    attributes {wf.symbols = [#wf.symbol<"n", min = 60000, max = 68000>]} {
  %0 = wf.conv %x, %expand <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"}
      : (!image, tensor<512x1x1x128xf16>) -> !wide
  %1 = wf.conv %0, %reduce <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"}
      : (!wide, tensor<128x1x1x512xf16>) -> !image
  return %0, %1 : !wide, !image
}

// -----

!image = tensor<?x1x1x128xf16, #wf.extents<s0, 1, 1, 128>>
!wide = tensor<?x1x1x512xf16, #wf.extents<s0, 1, 1, 512>>

// CHECK-LABEL: @any
// CHECK-NOT: wf.matmul
// CHECK: separate kernels are expected to be faster
func.func @any(%x: !image, %expand: tensor<512x1x1x128xf16>, %reduce: tensor<128x1x1x512xf16>) -> (!wide, !image)
    attributes {wf.symbols = [#wf.symbol<"n", min = 16, max = 4194304>]} {
  %0 = wf.conv %x, %expand <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"}
      : (!image, tensor<512x1x1x128xf16>) -> !wide
  %1 = wf.conv %0, %reduce <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"}
      : (!wide, tensor<128x1x1x512xf16>) -> !image
  return %0, %1 : !wide, !image
}
