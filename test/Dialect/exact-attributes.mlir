// Each number must come back from text and from bytecode with all its bits.

// RUN: warpfold-opt %s | warpfold-opt | FileCheck %s
// RUN: warpfold-opt %s --emit-bytecode --emit-bytecode-version=4 | warpfold-opt | FileCheck %s

// CHECK-LABEL: @sampling
// CHECK: scales = [0.69999998807907104]
// CHECK-SAME: cubic_coefficient = -0.60000000000000009
// CHECK-SAME: roi = [0.1000000001, 0.33333333333333331]
// CHECK-SAME: extrapolation_value = 0x7FF8000000000001
// CHECK-SAME: f32_scales = true
func.func @sampling(%x: tensor<640xf32>) -> tensor<448xf32> {
  %y = wf.resample %x <axes = [0], scales = [0.69999998807907104], mode = cubic,
      coordinates = tf_crop_and_resize, cubic_coefficient = -0.60000000000000009,
      roi = [0.1000000001, 0.33333333333333331],
      extrapolation_value = 0x7FF8000000000001 : f64, f32_scales = true>
      : (tensor<640xf32>) -> tensor<448xf32>
  return %y : tensor<448xf32>
}

// CHECK-LABEL: @ops
// CHECK: wf.matmul {{.*}} {alpha = 1.0000000000000002 : f64, beta = -0.000000e+00 : f64}
// CHECK: wf.pool lp {{.*}} {p = 2.0000000000000004 : f64}
// CHECK: wf.pad constant {{.*}} value = 0.30000000000000004 : f64
// CHECK: wf.normalize {{.*}} {epsilon = 9.9999997473787516E-6 : f64}
func.func @ops(%x: tensor<2x2xf64>) -> tensor<2x2xf64> {
  %m = wf.matmul %x, %x, %x {alpha = 1.0000000000000002, beta = -0.0}
      : (tensor<2x2xf64>, tensor<2x2xf64>, tensor<2x2xf64>) -> tensor<2x2xf64>
  %p = wf.pool lp %m <axes = [0], size = [2]> {p = 2.0000000000000004}
      : (tensor<2x2xf64>) -> tensor<1x2xf64>
  %q = wf.pad constant %p {begin = array<i64: 1, 0>, end = array<i64: 0, 0>, value = 0.30000000000000004}
      : (tensor<1x2xf64>) -> tensor<2x2xf64>
  %y = wf.normalize %q [1] {epsilon = 9.9999997473787516E-6} : (tensor<2x2xf64>) -> tensor<2x2xf64>
  return %y : tensor<2x2xf64>
}
