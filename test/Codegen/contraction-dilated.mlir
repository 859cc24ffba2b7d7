// The first tiles skip every tap, and later ones some. One tile has the end of
// the first image and the start of the second.
// RUN: warpfold-run %s --device=host --check

!image = tensor<2x37x41x24xf16>
!filter = tensor<16x3x3x24xf16>
!r = tensor<2x40x39x16xf16>
func.func @main(%x: !image, %w: !filter) -> !r {
  %y = wf.fusion %x, %w
      {schedule = #wf.contraction<tile = [64, 16, 32], warps = [4, 1], channels = 16, stages = 3, blocks = 7>}
      : (!image, !filter) -> !r {
  ^bb0(%a: !image, %b: !filter):
    %0 = wf.conv %a, %b <axes = [1, 2], size = [3, 3], strides = [2, 1], dilations = [14, 1],
                         pads_begin = [45, 0], pads_end = [25, 0]>
        {layout = "nhwc", filter_layout = "ohwi"} : (!image, !filter) -> !r
    wf.yield %0 : !r
  }
  return %y : !r
}
