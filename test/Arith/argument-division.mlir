// RUN: warpfold-opt %s --wf-reduce-division | FileCheck %s

module attributes {gpu.container_module} {
  gpu.module @kernels {
    // A quotient and a remainder share one reciprocal.
    // CHECK: gpu.func @split(%[[N:.*]]: i32, %[[D:.*]]: i32, %{{.*}}: memref<2xi32>,
    // CHECK-SAME: %[[M:.*]]: i32, %[[FIRST:.*]]: i32, %[[LAST:.*]]: i32) kernel
    // CHECK: %{{.*}}, %[[HIGH:.*]] = arith.mului_extended %{{.*}}, %[[M]]
    // CHECK: %[[REST:.*]] = arith.subi %{{.*}}, %[[HIGH]]
    // CHECK: %[[HALF:.*]] = arith.shrui %[[REST]], %[[FIRST]]
    // CHECK: %[[SUM:.*]] = arith.addi %[[HALF]], %[[HIGH]]
    // CHECK: arith.shrui %[[SUM]], %[[LAST]]
    // CHECK-NOT: arith.{{div|rem}}ui
    // CHECK: gpu.return
    gpu.func @split(%n: i32, %d: i32, %out: memref<2xi32>) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %q = arith.divui %n, %d : i32
      %r = arith.remui %n, %d : i32
      memref.store %q, %out[%c0] : memref<2xi32>
      memref.store %r, %out[%c1] : memref<2xi32>
      gpu.return
    }

    // Nothing could pass this one a reciprocal.
    // CHECK: gpu.func @unlaunched
    // CHECK: arith.divui
    gpu.func @unlaunched(%n: i32, %d: i32) kernel {
      %q = arith.divui %n, %d : i32
      gpu.return
    }
  }

  // CHECK: func.func @main
  // CHECK: arith.divui %{{.*}}, %c7
  // CHECK: math.ctlz
  // CHECK: gpu.launch_func {{.*}} memref<2xi32>, %{{.*}} : i32, %{{.*}} : i32, %{{.*}} : i32)
  func.func @main(%n: i32, %week: i32, %out: memref<2xi32>) {
    %c1 = arith.constant 1 : index
    %c7 = arith.constant 7 : i32
    %d = arith.divui %week, %c7 : i32
    gpu.launch_func @kernels::@split blocks in (%c1, %c1, %c1)
        threads in (%c1, %c1, %c1) args(%n : i32, %d : i32, %out : memref<2xi32>)
    return
  }
}
