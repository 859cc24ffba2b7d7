// DEFINE: %{chain} = warpfold-opt %s --wf-tensor-pipeline --wf-chain-convolutions=always
// RUN: %{chain} | FileCheck %s
// RUN: %{chain} | warpfold-run - --device=host --check
// RUN: %{chain} | warpfold-compile - --target=host_sm_90a -o %t.wfm && warpfold-run %t.wfm --check

!image = tensor<2x9x7x16xf16>
!wide = tensor<2x9x7x64xf16>

// The 3x3 is the head, and the pointwise layers become the chain's products.
// CHECK: %[[BOTH:.*]]:2 = wf.fusion
// CHECK: wf.conv
// CHECK-NOT: wf.fusion
// CHECK-COUNT-2: wf.matmul
// CHECK-NOT: wf.fusion
func.func @main(%x: !image, %head: tensor<16x3x3x16xf16>, %expand: tensor<64x1x1x16xf16>,
                %reduce: tensor<16x1x1x64xf16>, %residual: !wide) -> (!wide, !image) {
  %0 = wf.conv %x, %head <axes = [1, 2], size = [3, 3], pads_begin = [1, 1], pads_end = [1, 1]>
      {layout = "nhwc", filter_layout = "ohwi"} : (!image, tensor<16x3x3x16xf16>) -> !image
  %1 = wf.conv %0, %expand <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"}
      : (!image, tensor<64x1x1x16xf16>) -> !wide
  %2 = wf.map %1, %residual : (!wide, !wide) -> !wide {
  ^bb0(%a: f16, %b: f16):
    %sum = arith.addf %a, %b : f16
    wf.yield %sum : f16
  }
  %3 = wf.conv %2, %reduce <axes = [1, 2], size = [1, 1]> {layout = "nhwc", filter_layout = "ohwi"}
      : (!wide, tensor<16x1x1x64xf16>) -> !image
  return %2, %3 : !wide, !image
}
