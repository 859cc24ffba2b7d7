// NCHW to NHWC, for a batch whose size each call gives.

!nchw = tensor<?x24x28x28xf16, #wf.extents<s0, 24, 28, 28>>
!nhwc = tensor<?x28x28x24xf16, #wf.extents<s0, 28, 28, 24>>

func.func @main(%x: !nchw {wf.name = "images"}) -> !nhwc
    attributes {wf.symbols = [#wf.symbol<"batch", min = 1, max = 4096>]} {
  %y = wf.transpose %x [0, 2, 3, 1] : (!nchw) -> !nhwc
  return %y : !nhwc
}
