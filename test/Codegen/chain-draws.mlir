// RUN: warpfold-compile %s --target=sm_90a --report -o %t.wfm | FileCheck %s

// A chain of about 30 microseconds draws its tiles, as a convolution that long
// does, if the graph has other kernels.
// CHECK: #wf.chain<{{.*}}draws = true

!image = tensor<64x28x28x128xf16>
!wide = tensor<64x28x28x512xf16>

func.func @main(%x: !image, %expand: tensor<512x1x1x128xf16>, %reduce: tensor<128x1x1x512xf16>,
                %other: tensor<8x4xf16>) -> (!wide, !image, tensor<4x8xf16>) {
  %0 = wf.conv %x, %expand <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"}
      : (!image, tensor<512x1x1x128xf16>) -> !wide
  %1 = wf.conv %0, %reduce <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"}
      : (!wide, tensor<128x1x1x512xf16>) -> !image
  %2 = wf.transpose %other [1, 0] : (tensor<8x4xf16>) -> tensor<4x8xf16>
  return %0, %1, %2 : !wide, !image, tensor<4x8xf16>
}
