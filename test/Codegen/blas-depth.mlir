// A sum over a symbolic batch, as in a filter gradient, comes in parts.

// DEFINE: %{with} = sh %S/Inputs/schedule.sh %s
// DEFINE: %{run} = warpfold-run - --device=host --check

// RUN: %{with} 'blas<chunk = [6, 3], depth = 16>' > %t
// RUN: warpfold-opt %t --wf-to-gpu | FileCheck %s
// RUN: %{run} --symbol=n=4 < %t
// RUN: %{run} --symbol=n=1 < %t
// RUN: %{run} --symbol=n=0 < %t
// RUN: %{with} 'blas<chunk = [4, 2], depth = 7>' | %{run} --symbol=n=3

// CHECK: memref.view {{.*}} to memref<48xf32>
// CHECK: wf.gemm {{.*}} {allow_tf32, transpose_a}
// CHECK-COUNT-2: wf.gemm {{.*}} {allow_tf32, beta = 1.0
// CHECK-NEXT: return

!image = tensor<?x12xf32, #wf.extents<s0, 12>>
!windows = tensor<?x10x3xf32, #wf.extents<s0, 10, 3>>
!columns = tensor<?x3xf32, #wf.extents<s0 * 10, 3>>
!gradient = tensor<?x10x6xf32, #wf.extents<s0, 10, 6>>
!output = tensor<?x6xf32, #wf.extents<s0 * 10, 6>>
!r = tensor<6x3xf32>
func.func @main(%x: !image, %dy: !gradient) -> !r
    attributes {wf.symbols = [#wf.symbol<"n", min = 0, max = 4>]} {
  %rows = wf.reshape %dy : (!gradient) -> !output
  %y = wf.fusion %x, %rows {schedule = #wf.SCHEDULE} : (!image, !output) -> !r {
  ^bb0(%a: !image, %b: !output):
    %0 = wf.im2col %a <axes = [1], size = [3]> {tap_axis = 2} : (!image) -> !windows
    %1 = wf.reshape %0 : (!windows) -> !columns
    %2 = wf.matmul %b, %1 {transpose_lhs, allow_tf32} : (!output, !columns) -> !r
    wf.yield %2 : !r
  }
  return %y : !r
}
