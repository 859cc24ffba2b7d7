// The first layers of a ResNet, channels last: convolution, bias, ReLU, max-pool.

!image = tensor<1x96x96x3xf16>
!filter = tensor<32x7x7x3xf16>
!bias = tensor<32xf16>
!features = tensor<1x48x48x32xf16>
!pooled = tensor<1x24x24x32xf16>

func.func @main(%image: !image {wf.name = "image"},
                %filter: !filter {wf.name = "filter"},
                %bias: !bias {wf.name = "bias"}) -> !pooled {
  %sums = wf.conv %image, %filter
      <axes = [1, 2], size = [7, 7], strides = [2, 2],
       pads_begin = [3, 3], pads_end = [3, 3]>
      {layout = "nhwc", filter_layout = "ohwi"} : (!image, !filter) -> !features

  %features = wf.map %sums, %bias : (!features, !bias) -> !features {
  ^bb0(%sum: f16, %offset: f16):
    %zero = arith.constant 0.0 : f16
    %shifted = arith.addf %sum, %offset : f16
    %rectified = arith.maximumf %shifted, %zero : f16
    wf.yield %rectified : f16
  }

  %pooled = wf.pool max %features
      <axes = [1, 2], size = [3, 3], strides = [2, 2],
       pads_begin = [1, 1], pads_end = [1, 1]> : (!features) -> !pooled
  return %pooled : !pooled
}
