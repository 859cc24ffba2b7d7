// DEFINE: %{with} = sh %S/Inputs/schedule.sh %s
// DEFINE: %{run} = warpfold-run - --device=host --check

// RUN: %{with} 'staged<threads = 32, box = [4, 8], tile = [1, 4], inputs = true, passes = [array<i64: 2, 1>], outputs = true>' > %t
// RUN: warpfold-opt %t --wf-decompose --wf-to-gpu | FileCheck %s
// RUN: %{run} < %t
// RUN: %{with} 'staged<threads = 32, box = [3, 5], inputs = true, group = [2, 2]>' | %{run}
// RUN: %{with} 'staged<threads = 7, box = [2, 23], tile = [2, 3], passes = [array<i64: 1, 4>, array<i64: 3, 1>]>' | %{run}

// CHECK-LABEL: gpu.func
// CHECK: nvgpu.device_async_copy
// CHECK: nvgpu.device_async_wait
// CHECK-COUNT-3: gpu.barrier
// CHECK: vector.store {{.*}}, %arg2[
// CHECK: gpu.launch_func {{.*}} dynamic_shared_memory_size

// Ops that move elements lie before, between and after the bands.
func.func @main(%x: tensor<30x9xf32>, %y: tensor<30x13xf32>) -> tensor<13x23xf32> {
  %z = wf.fusion %x, %y {schedule = #wf.SCHEDULE} : (tensor<30x9xf32>, tensor<30x13xf32>) -> tensor<13x23xf32> {
  ^bb0(%a: tensor<30x9xf32>, %b: tensor<30x13xf32>):
    %0 = wf.concat %a, %b {axis = 1} : (tensor<30x9xf32>, tensor<30x13xf32>) -> tensor<30x22xf32>
    %1 = wf.pool average %0 <axes = [0], size = [3]> : (tensor<30x22xf32>) -> tensor<28x22xf32>
    %2 = wf.pad constant %1 {begin = array<i64: 0, 3>, end = array<i64: 0, 1>} : (tensor<28x22xf32>) -> tensor<28x26xf32>
    %3 = wf.pool max %2 <axes = [1], size = [2]> : (tensor<28x26xf32>) -> tensor<28x25xf32>
    %4 = wf.slice %3 {starts = array<i64: 26, 1>, steps = array<i64: -2, 1>} : (tensor<28x25xf32>) -> tensor<13x23xf32>
    wf.yield %4 : tensor<13x23xf32>
  }
  return %z : tensor<13x23xf32>
}
