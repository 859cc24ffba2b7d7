// RUN: warpfold-opt %s --wf-tensor-pipeline --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

// Every new op keeps its source's location.

// CHECK-LABEL: @main
// CHECK: wf.fusion
// CHECK: wf.transpose %{{.*}} [1, 0] {{.*}} -> tensor<3x64xf64> loc("planes")
// CHECK: wf.fusion
// CHECK: wf.im2col {{.*}} -> tensor<3x9x6x6xf64> loc("edges")
// CHECK-NEXT: wf.reshape {{.*}} -> tensor<1x27x36xf64> loc("edges")
// CHECK-NEXT: wf.matmul {{.*}} loc("edges")
// CHECK-NOT: wf.fusion
func.func @main(%x: tensor<1x8x8x3xf64>, %w: tensor<8x3x3x3xf64>) -> tensor<1x8x6x6xf64> {
  %t = wf.transpose %x [0, 3, 1, 2] : (tensor<1x8x8x3xf64>) -> tensor<1x3x8x8xf64> loc("planes")
  %y = wf.conv %t, %w <axes = [2, 3], size = [3, 3]> {layout = "nchw", filter_layout = "oihw"}
      : (tensor<1x3x8x8xf64>, tensor<8x3x3x3xf64>) -> tensor<1x8x6x6xf64> loc("edges")
  return %y : tensor<1x8x6x6xf64>
}
