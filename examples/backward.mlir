// The backward pass of a max-pool followed by a bilinear resize. Both gradients
// are gathers, so every run gives the same bits.

!input = tensor<2x8x45x61xf32>
!pooled = tensor<2x8x22x30xf32>
!output = tensor<2x8x70x90xf32>

func.func @main(%x: !input {wf.name = "x"}, %dy: !output {wf.name = "dy"})
    -> (!input {wf.name = "dx"}) {
  %dp = wf.resample_grad %dy <axes = [2, 3], sizes = [70, 90], mode = linear>
      : (!output) -> !pooled
  %dx = wf.pool_grad max %dp input(%x)
      <axes = [2, 3], size = [3, 3], strides = [2, 2]>
      : (!pooled, !input) -> !input
  return %dx : !input
}
