// DEFINE: %{with} = sh %S/Inputs/schedule.sh %s
// DEFINE: %{run} = warpfold-run - --device=host --check

// RUN: %{with} 'blas<chunk = [3, 10, 6]>' > %t
// RUN: warpfold-opt %t --wf-to-gpu | FileCheck %s
// RUN: %{run} --symbol=n=5 < %t
// RUN: %{run} --symbol=n=4 < %t
// RUN: %{run} --symbol=n=1 < %t
// RUN: %{run} --symbol=n=0 < %t
// RUN: %{with} 'blas<chunk = [2, 3, 4]>' | %{run} --symbol=n=3
// RUN: %{with} 'blas<chunk = [2, 3, 4], depth = 2>' | %{run} --symbol=n=3
// RUN: %{with} 'blas<chunk = [2, 3, 4], depth = 4>' | not %{run} 2>&1 | FileCheck %s --check-prefix=DEEP
// DEEP: cannot cut its contracted axis into parts of 4

// One kernel makes each chunk of the columns in the same scratch.
// CHECK-LABEL: func.func @main
// CHECK: %[[SCRATCH:.*]] = memref.view {{.*}} to memref<90xf32>
// CHECK: gpu.launch_func @kernels::@[[ADDEND:[a-z0-9]+]]
// CHECK: gpu.launch_func @kernels::@[[COLUMNS:[a-z0-9]+]]
// CHECK: wf.gemm %[[SCRATCH]]{{.*}} {alpha = 2.0{{.*}}, beta = 5.0
// CHECK: gpu.launch_func @kernels::@[[COLUMNS]]
// CHECK: wf.gemm %[[SCRATCH]]
// CHECK-NEXT: return

!image = tensor<?x12xf32, #wf.extents<s0, 12>>
!columns = tensor<?x10x3xf32, #wf.extents<s0, 10, 3>>
!filter = tensor<3x6xf32>
!bias = tensor<6xf32>
!r = tensor<?x10x6xf32, #wf.extents<s0, 10, 6>>
func.func @main(%x: !image, %w: !filter, %bias: !bias) -> !r
    attributes {wf.symbols = [#wf.symbol<"n", min = 0, max = 5>]} {
  %y = wf.fusion %x, %w, %bias {schedule = #wf.SCHEDULE} : (!image, !filter, !bias) -> !r {
  ^bb0(%a: !image, %b: !filter, %c: !bias):
    %0 = wf.im2col %a <axes = [1], size = [3]> {tap_axis = 2} : (!image) -> !columns
    %1 = wf.matmul %0, %b, %c {alpha = 2.0, beta = 0.5} : (!columns, !filter, !bias) -> !r
    wf.yield %1 : !r
  }
  return %y : !r
}
