// RUN: warpfold-opt %s --wf-fold-constants | FileCheck %s

// CHECK-LABEL: @slice(
// CHECK-NEXT{LITERAL}: dense<[[0, 5], [3, 1]]> : tensor<2x2xi8>
func.func @slice() -> tensor<2x2xi8> {
  %x = wf.constant dense<[[1, 5, 3], [5, 2, 0]]> : tensor<2x3xi8>
  %y = wf.slice %x {starts = array<i64: 1, 2>, steps = array<i64: -1, -2>}
      : (tensor<2x3xi8>) -> tensor<2x2xi8>
  return %y : tensor<2x2xi8>
}

// CHECK-LABEL: @pad_constant(
// CHECK-NEXT{LITERAL}: dense<[127, 1, 127, 2, 127, 3]> : tensor<6xi8>
func.func @pad_constant() -> tensor<6xi8> {
  %x = wf.constant dense<[1, 2, 3]> : tensor<3xi8>
  %y = wf.pad constant %x {begin = array<i64: 1>, end = array<i64: 0>, interior = array<i64: 1>, value = 300.0}
      : (tensor<3xi8>) -> tensor<6xi8>
  return %y : tensor<6xi8>
}

// CHECK-LABEL: @pad_reflect(
// CHECK-NEXT{LITERAL}: dense<[2, 3, 2, 1, 2, 3, 2, 1, 2]> : tensor<9xi8>
func.func @pad_reflect() -> tensor<9xi8> {
  %x = wf.constant dense<[1, 2, 3]> : tensor<3xi8>
  %y = wf.pad reflect %x {begin = array<i64: 3>, end = array<i64: 3>}
      : (tensor<3xi8>) -> tensor<9xi8>
  return %y : tensor<9xi8>
}

// CHECK-LABEL: @pad_edge(
// CHECK-NEXT{LITERAL}: dense<[1, 1, 1, 2, 3, 3]> : tensor<6xi8>
func.func @pad_edge() -> tensor<6xi8> {
  %x = wf.constant dense<[1, 2, 3]> : tensor<3xi8>
  %y = wf.pad edge %x {begin = array<i64: 2>, end = array<i64: 1>}
      : (tensor<3xi8>) -> tensor<6xi8>
  return %y : tensor<6xi8>
}

// CHECK-LABEL: @pad_wrap(
// CHECK-NEXT{LITERAL}: dense<[3, 1, 2, 3, 1, 2, 3, 1]> : tensor<8xi8>
func.func @pad_wrap() -> tensor<8xi8> {
  %x = wf.constant dense<[1, 2, 3]> : tensor<3xi8>
  %y = wf.pad wrap %x {begin = array<i64: 4>, end = array<i64: 1>}
      : (tensor<3xi8>) -> tensor<8xi8>
  return %y : tensor<8xi8>
}

// CHECK-LABEL: @pad_grad(
// CHECK-NEXT{LITERAL}: dense<[2.000000e+00, 5.000000e+00]> : tensor<2xf32>
func.func @pad_grad() -> tensor<2xf32> {
  %x = wf.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
  %y = wf.pad_grad wrap %x {begin = array<i64: 1>, end = array<i64: 0>}
      : (tensor<3xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @concat(
// CHECK-NEXT{LITERAL}: dense<[[1, 5, 3, 7], [5, 2, 0, 8]]> : tensor<2x4xi8>
func.func @concat() -> tensor<2x4xi8> {
  %a = wf.constant dense<[[1, 5, 3], [5, 2, 0]]> : tensor<2x3xi8>
  %b = wf.constant dense<[[7], [8]]> : tensor<2x1xi8>
  %y = wf.concat %a, %b {axis = 1}
      : (tensor<2x3xi8>, tensor<2x1xi8>) -> tensor<2x4xi8>
  return %y : tensor<2x4xi8>
}

// CHECK-LABEL: @gather(
// CHECK-NEXT{LITERAL}: dense<[[3, 0, 1], [0, 0, 5]]> : tensor<2x3xi8>
func.func @gather() -> tensor<2x3xi8> {
  %x = wf.constant dense<[[1, 5, 3], [5, 2, 0]]> : tensor<2x3xi8>
  %i = wf.constant dense<[-1, 3, 0]> : tensor<3xi32>
  %y = wf.gather %x, %i {axis = 1}
      : (tensor<2x3xi8>, tensor<3xi32>) -> tensor<2x3xi8>
  return %y : tensor<2x3xi8>
}

// CHECK-LABEL: @gather_elements(
// CHECK-NEXT{LITERAL}: dense<[[3], [5]]> : tensor<2x1xi8>
func.func @gather_elements() -> tensor<2x1xi8> {
  %x = wf.constant dense<[[1, 5, 3], [5, 2, 0]]> : tensor<2x3xi8>
  %i = wf.constant dense<[[2], [-3]]> : tensor<2x1xi32>
  %y = wf.gather_elements %x, %i {axis = 1}
      : (tensor<2x3xi8>, tensor<2x1xi32>) -> tensor<2x1xi8>
  return %y : tensor<2x1xi8>
}

// CHECK-LABEL: @scatter(
// CHECK-NEXT{LITERAL}: dense<[8, 2, 3]> : tensor<3xi8>
func.func @scatter() -> tensor<3xi8> {
  %x = wf.constant dense<[1, 2, 3]> : tensor<3xi8>
  %i = wf.constant dense<[0, -3, 3]> : tensor<3xi32>
  %u = wf.constant dense<[7, 8, 9]> : tensor<3xi8>
  %y = wf.scatter replace %x, %i, %u {axis = 0}
      : (tensor<3xi8>, tensor<3xi32>, tensor<3xi8>) -> tensor<3xi8>
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @scatter_elements(
// CHECK-NEXT{LITERAL}: dense<[16, 2, 3]> : tensor<3xi8>
func.func @scatter_elements() -> tensor<3xi8> {
  %x = wf.constant dense<[1, 2, 3]> : tensor<3xi8>
  %i = wf.constant dense<[0, -3, 3]> : tensor<3xi32>
  %u = wf.constant dense<[7, 8, 9]> : tensor<3xi8>
  %y = wf.scatter_elements add %x, %i, %u {axis = 0}
      : (tensor<3xi8>, tensor<3xi32>, tensor<3xi8>) -> tensor<3xi8>
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @sum(
// CHECK-NEXT{LITERAL}: dense<[[6, 7, 3]]> : tensor<1x3xi8>
func.func @sum() -> tensor<1x3xi8> {
  %x = wf.constant dense<[[1, 5, 3], [5, 2, 0]]> : tensor<2x3xi8>
  %y = wf.reduce sum %x [0]
      : (tensor<2x3xi8>) -> tensor<1x3xi8>
  return %y : tensor<1x3xi8>
}

// CHECK-LABEL: @argmax_in_the_order_of_axes(
// CHECK-NEXT{LITERAL}: dense<3> : tensor<1x1xi32>
func.func @argmax_in_the_order_of_axes() -> tensor<1x1xi32> {
  %x = wf.constant dense<[[1, 2, 5], [3, 5, 0]]> : tensor<2x3xi8>
  %y = wf.reduce argmax %x [1, 0]
      : (tensor<2x3xi8>) -> tensor<1x1xi32>
  return %y : tensor<1x1xi32>
}

// CHECK-LABEL: @scaled_matmul(
// CHECK-NEXT{LITERAL}: dense<1.900000e+01> : tensor<1x1xf32>
func.func @scaled_matmul() -> tensor<1x1xf32> {
  %a = wf.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %b = wf.constant dense<[[3.0], [4.0]]> : tensor<2x1xf32>
  %c = wf.constant dense<6.0> : tensor<f32>
  %y = wf.matmul %a, %b, %c {alpha = 2.0, beta = -0.5}
      : (tensor<1x2xf32>, tensor<2x1xf32>, tensor<f32>) -> tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}
