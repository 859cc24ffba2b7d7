// Its modules have symbols, constants, a workspace, kernels with barriers, a
// convolution on tensor cores, a cuBLAS call, checks and the state of a run.

!x = tensor<?x?x8x32xf16, #wf.extents<s0, s1 * 2, 8, 32>>
!pooled = tensor<?x?x4x32xf16, #wf.extents<s0, s1, 4, 32>>
!wide = tensor<?x?x4x32xf64, #wf.extents<s0, s1, 4, 32>>
!y = tensor<?x?x2x32xf64, #wf.extents<s0, s1, 2, 32>>

func.func @main(%x: !x, %w: tensor<32x3x3x32xf16>, %state: tensor<2xi64> {wf.run_state})
    -> (!y, tensor<2xi1> {wf.check = "the state is all ones"})
    attributes {wf.check_overflow,
                wf.symbols = [#wf.symbol<"batch", min = 1, max = 2>,
                              #wf.symbol<"height", min = 2, max = 16, multiple_of = 2>]} {
  %conv = wf.conv %x, %w
      <axes = [1, 2], size = [3, 3], pads_begin = [1, 1], pads_end = [1, 1]>
      {layout = "nhwc", filter_layout = "ohwi"} : (!x, tensor<32x3x3x32xf16>) -> !x
  %pooled = wf.pool max %conv <axes = [1, 2], size = [2, 2], strides = [2, 2]>
      : (!x) -> !pooled
  %wide = wf.cast %pooled : (!pooled) -> !wide
  %mix = wf.constant dense<[[1.0, 2.0, 0.0, -1.0], [0.5, 0.0, 3.0, 1.0]]> : tensor<2x4xf64>
  %y = wf.matmul %mix, %wide : (tensor<2x4xf64>, !wide) -> !y
  %holds = wf.map %state : (tensor<2xi64>) -> tensor<2xi1> {
  ^bb0(%word: i64):
    %ones = arith.constant -1 : i64
    %0 = arith.cmpi ne, %word, %ones : i64
    wf.yield %0 : i1
  }
  return %y, %holds : !y, tensor<2xi1>
}
