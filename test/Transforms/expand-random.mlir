// RUN: warpfold-opt %s --wf-expand-random | FileCheck %s --implicit-check-not=wf.random

// CHECK-LABEL: @flat
// CHECK-NEXT: %[[POSITIONS:.*]] = wf.iota {axis = 0 : i64} : tensor<9xi64>
// CHECK-NEXT: wf.map %arg0, %arg1, %[[POSITIONS]] : {{.*}} -> tensor<9xui8>
func.func @flat(%seed: tensor<i64>, %offset: tensor<i64>) -> tensor<9xui8> {
  %y = wf.random uniform %seed, %offset {low = 1, high = 7} : tensor<9xui8>
  return %y : tensor<9xui8>
}

// CHECK-LABEL: @symbolic
// CHECK-NEXT: %[[FLAT:.*]] = wf.iota {axis = 0 : i64} : tensor<?xi64, #wf.extents<s0 * 6>>
// CHECK-NEXT: %[[POSITIONS:.*]] = wf.reshape %[[FLAT]] : {{.*}} -> tensor<?x6xi64, #wf.extents<s0, 6>>
// CHECK-NEXT: wf.map %arg1, %arg2, %[[POSITIONS]]
!rows = tensor<?x6xf16, #wf.extents<s0, 6>>
func.func @symbolic(%like: !rows, %seed: tensor<i64>, %offset: tensor<i64>) -> !rows
    attributes {wf.symbols = [#wf.symbol<"n", min = 0, max = 99>]} {
  %y = wf.random normal %seed, %offset : !rows
  return %y : !rows
}
