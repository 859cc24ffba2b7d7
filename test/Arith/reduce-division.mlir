// RUN: warpfold-opt %s --wf-reduce-division --cse | FileCheck %s

// CHECK-LABEL: @decided
// CHECK: %[[N:.*]] = arith.andi
// CHECK: %[[ZERO:.*]] = arith.constant 0
// CHECK: return %[[ZERO]], %[[N]]
func.func @decided(%x: i32) -> (i32, i32) {
  %c7 = arith.constant 7 : i32
  %c9 = arith.constant 9 : i32
  %n = arith.andi %x, %c7 : i32
  %q = arith.divui %n, %c9 : i32
  %r = arith.remsi %n, %c9 : i32
  return %q, %r : i32, i32
}

// CHECK-LABEL: @power_of_two
// CHECK-DAG: %[[Q:.*]] = arith.shrui %arg0, %c3
// CHECK-DAG: %[[R:.*]] = arith.andi %arg0, %c7
// CHECK-DAG: %[[F:.*]] = arith.shrsi %arg0, %c3
// CHECK: return %[[Q]], %[[R]], %[[F]]
func.func @power_of_two(%n: index) -> (index, index, index) {
  %c8 = arith.constant 8 : index
  %q = arith.divui %n, %c8 : index
  %r = arith.remui %n, %c8 : index
  %f = arith.floordivsi %n, %c8 : index
  return %q, %r, %f : index, index, index
}

// CHECK-LABEL: @small_numerator
// CHECK: %[[N:.*]] = arith.andi
// CHECK: %[[P:.*]] = arith.muli %[[N]], %c1171_i32 overflow<nuw>
// CHECK: %[[Q:.*]] = arith.shrui %[[P]], %c13_i32
// CHECK: %[[W:.*]] = arith.muli %[[Q]], %c7_i32
// CHECK: %[[R:.*]] = arith.subi %[[N]], %[[W]]
// CHECK: return %[[Q]], %[[R]]
func.func @small_numerator(%x: i32) -> (i32, i32) {
  %c7 = arith.constant 7 : i32
  %c1023 = arith.constant 1023 : i32
  %n = arith.andi %x, %c1023 : i32
  %q = arith.divsi %n, %c7 : i32
  %r = arith.remsi %n, %c7 : i32
  return %q, %r : i32, i32
}

// CHECK-LABEL: @two_quotients
// CHECK: %[[N:.*]] = arith.andi
// CHECK: %[[LESS:.*]] = arith.addi %[[N]], %c-20_i32
// CHECK: %[[R:.*]] = arith.minui %[[N]], %[[LESS]]
// CHECK: return %[[R]]
func.func @two_quotients(%x: i32) -> i32 {
  %c20 = arith.constant 20 : i32
  %c31 = arith.constant 31 : i32
  %n = arith.andi %x, %c31 : i32
  %r = arith.remui %n, %c20 : i32
  return %r : i32
}

// CHECK-LABEL: @narrowed
// CHECK: %[[N:.*]] = arith.trunci %{{.*}} : i64 to i32
// CHECK: %{{.*}}, %[[HIGH:.*]] = arith.mului_extended %[[N]], %{{.*}} : i32
// CHECK: %[[Q:.*]] = arith.extui %[[HIGH]] : i32 to i64
// CHECK: return %[[Q]]
func.func @narrowed(%x: i24) -> i64 {
  %c7 = arith.constant 7 : i64
  %n = arith.extui %x : i24 to i64
  %q = arith.divui %n, %c7 : i64
  return %q : i64
}

// CHECK-LABEL: @induction_variable
// CHECK: scf.for %[[I:.*]] = %{{.*}} iter_args
// CHECK: %[[N:.*]] = arith.index_castui %[[I]] : index to i32
// CHECK: arith.muli %[[N]], %c43_i32
func.func @induction_variable(%m: memref<?xf32>, %init: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c99 = arith.constant 99 : index
  %sum = scf.for %i = %c0 to %c99 step %c1 iter_args(%a = %init) -> f32 {
    %q = arith.divui %i, %c3 : index
    %v = memref.load %m[%q] : memref<?xf32>
    %b = arith.addf %a, %v : f32
    scf.yield %b : f32
  }
  return %sum : f32
}

// The bound may be past 127.
// CHECK-LABEL: @unsigned_loop
// CHECK: scf.for unsigned %[[I:.*]] = %
// CHECK: arith.shrui %[[I]], %c7_i8
func.func @unsigned_loop(%m: memref<i8>, %end: i8) {
  %c0 = arith.constant 0 : i8
  %c1 = arith.constant 1 : i8
  %c128 = arith.constant 128 : i8
  scf.for unsigned %i = %c0 to %end step %c1 : i8 {
    %q = arith.divui %i, %c128 : i8
    memref.store %q, %m[] : memref<i8>
  }
  return
}

// The first quotient is -64, which upstream's analysis takes for 64.
// CHECK-LABEL: @ceiling_of_lowest
// CHECK: %[[Q:.*]] = arith.shrsi %{{.*}}, %c6_i8
// CHECK: return %[[Q]]
func.func @ceiling_of_lowest(%x: i8) -> i8 {
  %c2 = arith.constant 2 : i8
  %c64 = arith.constant 64 : i8
  %cm128 = arith.constant -128 : i8
  %n = arith.minsi %x, %cm128 : i8
  %half = arith.ceildivsi %n, %c2 : i8
  %q = arith.divsi %half, %c64 : i8
  return %q : i8
}

gpu.module @kernels {
  // CHECK-LABEL: @ids
  // CHECK: %[[THREAD:.*]] = gpu.thread_id
  // CHECK: %[[BLOCK:.*]] = gpu.block_id
  // CHECK: %[[N:.*]] = arith.index_castui %[[BLOCK]] : index to i32
  // CHECK: arith.muli %[[N]], %c43_i32
  // CHECK: memref.store %{{.*}}, %arg0[%[[THREAD]]]
  gpu.func @ids(%m: memref<?xindex>) kernel attributes {
      known_block_size = array<i32: 96, 1, 1>,
      known_grid_size = array<i32: 99, 1, 1>} {
    %c3 = arith.constant 3 : index
    %c96 = arith.constant 96 : index
    %thread = gpu.thread_id x
    %block = gpu.block_id x
    %r = arith.remui %thread, %c96 : index
    %q = arith.divui %block, %c3 : index
    memref.store %q, %m[%r] : memref<?xindex>
    gpu.return
  }
}

// CHECK-LABEL: @splat
// CHECK: arith.extsi %arg0 : vector<4xi8> to vector<4xi32>
// CHECK-NOT: arith.remsi
// CHECK: arith.trunci %{{.*}} : vector<4xi32> to vector<4xi8>
func.func @splat(%n: vector<4xi8>) -> vector<4xi8> {
  %d = arith.constant dense<-5> : vector<4xi8>
  %r = arith.remsi %n, %d : vector<4xi8>
  return %r : vector<4xi8>
}

// CHECK-LABEL: @lanes
// CHECK: %[[TWO:.*]] = arith.constant dense<2> : vector<3xi32>
// CHECK: %[[Q:.*]] = arith.shrui %arg0, %[[TWO]]
// CHECK: %[[MASK:.*]] = arith.constant dense<[false, true, false]>
// CHECK: %[[ALL:.*]] = arith.select %[[MASK]], %[[Q]], %arg0
// CHECK: return %[[ALL]]
func.func @lanes(%n: vector<3xi32>) -> vector<3xi32> {
  %d = arith.constant dense<[1, 4, 1]> : vector<3xi32>
  %q = arith.divui %n, %d : vector<3xi32>
  return %q : vector<3xi32>
}

// CHECK-LABEL: @wide
// CHECK-NOT: arith.divui
// CHECK: arith.mului_extended %{{.*}} : i128
func.func @wide(%n: i128) -> i128 {
  %d = arith.constant 10 : i128
  %q = arith.divui %n, %d : i128
  return %q : i128
}

// CHECK-LABEL: @never_called
// CHECK: arith.shrui
func.func private @never_called(%n: i32) -> i32 {
  %c1 = arith.constant 1 : i32
  %d = arith.addi %c1, %c1 : i32
  %q = arith.divui %n, %d : i32
  return %q : i32
}

// CHECK-LABEL: @variable_decided
// CHECK: %[[N:.*]] = arith.extui %arg0
// CHECK: return %[[N]]
func.func @variable_decided(%x: i8, %y: i32) -> i32 {
  %c256 = arith.constant 256 : i32
  %n = arith.extui %x : i8 to i32
  %d = arith.maxui %y, %c256 : i32
  %r = arith.remui %n, %d : i32
  return %r : i32
}

// CHECK-LABEL: @variable_narrowed
// CHECK: arith.divui %{{.*}} : i32
// CHECK: arith.floordivsi %{{.*}} : i32
func.func @variable_narrowed(%x: i32, %y: i32, %z: i16) -> (i64, i64) {
  %n = arith.extui %x : i32 to i64
  %d = arith.extui %y : i32 to i64
  %s = arith.extsi %z : i16 to i64
  %t = arith.extsi %y : i32 to i64
  %p = arith.floordivsi %n, %d : i64
  %q = arith.floordivsi %s, %t : i64
  return %p, %q : i64, i64
}

// The lowest i32 over -1 does not fit.
// CHECK-LABEL: @variable_kept
// CHECK: arith.divsi %{{.*}} : i64
// CHECK: arith.divui %arg0, %arg1 : i32
func.func @variable_kept(%x: i32, %y: i32) -> (i64, i32) {
  %n = arith.extsi %x : i32 to i64
  %d = arith.extsi %y : i32 to i64
  %p = arith.divsi %n, %d : i64
  %q = arith.divui %x, %y : i32
  return %p, %q : i64, i32
}

// A value carried round a loop keeps growing, and one chosen by a branch takes
// both ranges.
// CHECK-LABEL: @control_flow
// CHECK: %[[SUM:.*]] = scf.for
// CHECK: %[[EITHER:.*]] = scf.if
// CHECK: %[[P:.*]] = arith.shrui %[[SUM]]
// CHECK: %[[Q:.*]] = arith.shrui %[[EITHER]]
// CHECK: return %[[P]], %[[Q]], %[[EITHER]]
func.func @control_flow(%end: i32, %choice: i1) -> (i32, i32, i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  %c9 = arith.constant 9 : i32
  %sum = scf.for %i = %c0 to %end step %c1 iter_args(%a = %c0) -> i32 : i32 {
    %b = arith.addi %a, %c1 : i32
    scf.yield %b : i32
  }
  %either = scf.if %choice -> i32 {
    scf.yield %c1 : i32
  } else {
    %b = arith.addi %c0, %c8 : i32
    scf.yield %b : i32
  }
  %p = arith.divui %sum, %c8 : i32
  %q = arith.divui %either, %c8 : i32
  %r = arith.remui %either, %c9 : i32
  return %p, %q, %r : i32, i32, i32
}

// CHECK-LABEL: @branches
// CHECK: ^bb1(%[[N:.*]]: i32):
// CHECK: %[[Q:.*]] = arith.shrui %[[N]]
// CHECK: return %[[Q]], %[[N]]
func.func @branches(%choice: i1) -> (i32, i32) {
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  %c9 = arith.constant 9 : i32
  cf.cond_br %choice, ^join(%c1 : i32), ^later
^join(%n: i32):
  %q = arith.divui %n, %c8 : i32
  %r = arith.remui %n, %c9 : i32
  return %q, %r : i32, i32
^later:
  %b = arith.muli %c1, %c8 : i32
  cf.br ^join(%b : i32)
}
