// RUN: warpfold-opt %s --wf-merge-kernels | FileCheck %s
// RUN: warpfold-opt %s --wf-merge-kernels --wf-split-kernels=part-size=7 \
// RUN:   | FileCheck %s --check-prefix=SPLIT
// RUN: warpfold-run %s --device=host --bench | FileCheck %s --check-prefix=LABELS

// Several modules give the same results as one.
// RUN: warpfold-run %s --output=%t.whole.npy
// RUN: warpfold-opt %s --wf-split-kernels=part-size=1 | warpfold-run - --output=%t.parts.npy
// RUN: cmp %t.whole.npy %t.parts.npy

// CHECK:      gpu.func @first
// CHECK-NOT:  gpu.func @labelled
// CHECK-NOT:  gpu.func @unlabelled
// CHECK:      gpu.func @other_constant
// CHECK:      gpu.func @other_order
// CHECK:      gpu.func @other_attribute
// CHECK:      gpu.launch_func @kernels::@first
// CHECK-NEXT: gpu.launch_func @kernels::@first {{.*}} {wf.label = "two"}
// CHECK-NEXT: gpu.launch_func @kernels::@first {{.*}} {wf.label = "unlabelled"}
// CHECK-NEXT: gpu.launch_func @kernels::@other_constant

// SPLIT:     gpu.module @kernels {
// SPLIT:       gpu.func @first
// SPLIT:     gpu.module @[[SECOND:.*]] {
// SPLIT-NEXT:  gpu.func @other_constant
// SPLIT:     gpu.launch_func @[[SECOND]]::@other_constant

// LABELS:      one
// LABELS-NEXT: two
// LABELS-NEXT: unlabelled
// LABELS-NEXT: other_constant

!t = memref<1xf32>
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @first(%x: !t, %y: !t) kernel attributes {wf.label = "one"} {
      %i = gpu.thread_id x
      %a = memref.load %x[%i] : !t
      %b = arith.constant 1.0 : f32
      %r = arith.subf %a, %b : f32
      memref.store %r, %y[%i] : !t
      gpu.return
    }
    gpu.func @labelled(%x: !t, %y: !t) kernel attributes {wf.label = "two"} {
      %i = gpu.thread_id x
      %a = memref.load %x[%i] : !t
      %b = arith.constant 1.0 : f32
      %r = arith.subf %a, %b : f32
      memref.store %r, %y[%i] : !t
      gpu.return
    }
    gpu.func @unlabelled(%x: !t, %y: !t) kernel {
      %i = gpu.thread_id x
      %a = memref.load %x[%i] : !t
      %b = arith.constant 1.0 : f32
      %r = arith.subf %a, %b : f32
      memref.store %r, %y[%i] : !t
      gpu.return
    }
    gpu.func @other_constant(%x: !t, %y: !t) kernel {
      %i = gpu.thread_id x
      %a = memref.load %x[%i] : !t
      %b = arith.constant 2.0 : f32
      %r = arith.subf %a, %b : f32
      memref.store %r, %y[%i] : !t
      gpu.return
    }
    gpu.func @other_order(%x: !t, %y: !t) kernel {
      %i = gpu.thread_id x
      %a = memref.load %x[%i] : !t
      %b = arith.constant 1.0 : f32
      %r = arith.subf %b, %a : f32
      memref.store %r, %y[%i] : !t
      gpu.return
    }
    gpu.func @other_attribute(%x: !t, %y: !t) kernel
        attributes {known_block_size = array<i32: 1, 1, 1>} {
      %i = gpu.thread_id x
      %a = memref.load %x[%i] : !t
      %b = arith.constant 1.0 : f32
      %r = arith.subf %a, %b : f32
      memref.store %r, %y[%i] : !t
      gpu.return
    }
  }

  func.func @main(%x: !t, %y: !t) attributes {
      wf.signature = (tensor<1xf32>) -> tensor<1xf32>} {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@first blocks in (%c1, %c1, %c1)
        threads in (%c1, %c1, %c1) args(%x : !t, %y : !t)
    gpu.launch_func @kernels::@labelled blocks in (%c1, %c1, %c1)
        threads in (%c1, %c1, %c1) args(%y : !t, %y : !t)
    gpu.launch_func @kernels::@unlabelled blocks in (%c1, %c1, %c1)
        threads in (%c1, %c1, %c1) args(%y : !t, %y : !t)
    gpu.launch_func @kernels::@other_constant blocks in (%c1, %c1, %c1)
        threads in (%c1, %c1, %c1) args(%y : !t, %y : !t)
    gpu.launch_func @kernels::@other_order blocks in (%c1, %c1, %c1)
        threads in (%c1, %c1, %c1) args(%y : !t, %y : !t)
    gpu.launch_func @kernels::@other_attribute blocks in (%c1, %c1, %c1)
        threads in (%c1, %c1, %c1) args(%y : !t, %y : !t)
    return
  }
}
