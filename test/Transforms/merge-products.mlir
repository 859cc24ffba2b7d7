// RUN: warpfold-opt %s --wf-merge-products | FileCheck %s

// CHECK-LABEL: @the_bias_comes_before_the_slices
// CHECK: %[[W:.*]] = wf.concat {{.*}} {axis = 1 : i64} {{.*}} -> tensor<8x16xf16>
// CHECK: %[[B:.*]] = wf.concat {{.*}} -> tensor<16xf16>
// CHECK: %[[P:.*]] = wf.matmul %{{.*}}, %[[W]] {{.*}} -> tensor<10x16xf16>
// CHECK-NEXT: %[[Y:.*]] = wf.map %[[P]], %[[B]]
// CHECK: wf.slice %[[Y]] {starts = array<i64: 0, 0>
// CHECK: wf.slice %[[Y]] {starts = array<i64: 0, 8>
// CHECK-NEXT: wf.reshape
// CHECK-NEXT: wf.matmul
// CHECK-NEXT: return
func.func @the_bias_comes_before_the_slices(%x: tensor<2x5x8xf16>) -> tensor<2x5x5xf16> {
  %wq = wf.constant dense<1.0> : tensor<8x8xf16>
  %q0 = wf.matmul %x, %wq : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
  %bq = wf.constant dense<3.0> : tensor<8xf16>
  %q = wf.map %q0, %bq : (tensor<2x5x8xf16>, tensor<8xf16>) -> tensor<2x5x8xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %wk = wf.constant dense<2.0> : tensor<8x8xf16>
  %k0 = wf.matmul %x, %wk : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
  %bk = wf.constant dense<4.0> : tensor<8xf16>
  %k = wf.map %k0, %bk : (tensor<2x5x8xf16>, tensor<8xf16>) -> tensor<2x5x8xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %s = wf.matmul %q, %k {transpose_rhs} : (tensor<2x5x8xf16>, tensor<2x5x8xf16>) -> tensor<2x5x5xf16>
  return %s : tensor<2x5x5xf16>
}

// CHECK-LABEL: @a_scaling_stays_with_its_reader
// CHECK-COUNT-2: wf.slice
// CHECK: arith.mulf
func.func @a_scaling_stays_with_its_reader(%x: tensor<2x5x8xf16>) -> tensor<2x5x5xf16> {
  %wq = wf.constant dense<1.0> : tensor<8x8xf16>
  %q = wf.matmul %x, %wq : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
  %wk = wf.constant dense<2.0> : tensor<8x8xf16>
  %k = wf.matmul %x, %wk : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
  %c = wf.constant dense<0.5> : tensor<f16>
  %scaled = wf.map %q, %c : (tensor<2x5x8xf16>, tensor<f16>) -> tensor<2x5x8xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.mulf %left, %right : f16
    wf.yield %value : f16
  }
  %s = wf.matmul %scaled, %k {transpose_rhs} : (tensor<2x5x8xf16>, tensor<2x5x8xf16>) -> tensor<2x5x5xf16>
  return %s : tensor<2x5x5xf16>
}

// CHECK-LABEL: @arguments_are_joined_for_many_rows
// CHECK: wf.concat %arg1, %arg2
func.func @arguments_are_joined_for_many_rows(%x: tensor<2x64x8xf16>, %wq: tensor<8x8xf16>, %wk: tensor<8x8xf16>) -> tensor<2x64x64xf16> {
  %q = wf.matmul %x, %wq : (tensor<2x64x8xf16>, tensor<8x8xf16>) -> tensor<2x64x8xf16>
  %k = wf.matmul %x, %wk : (tensor<2x64x8xf16>, tensor<8x8xf16>) -> tensor<2x64x8xf16>
  %s = wf.matmul %q, %k {transpose_rhs} : (tensor<2x64x8xf16>, tensor<2x64x8xf16>) -> tensor<2x64x64xf16>
  return %s : tensor<2x64x64xf16>
}

// CHECK-LABEL: @arguments_are_not_joined_for_few_rows
// CHECK-NOT: wf.concat
// CHECK: return
func.func @arguments_are_not_joined_for_few_rows(%x: tensor<2x63x8xf16>, %wq: tensor<8x8xf16>, %wk: tensor<8x8xf16>) -> tensor<2x63x63xf16> {
  %q = wf.matmul %x, %wq : (tensor<2x63x8xf16>, tensor<8x8xf16>) -> tensor<2x63x8xf16>
  %k = wf.matmul %x, %wk : (tensor<2x63x8xf16>, tensor<8x8xf16>) -> tensor<2x63x8xf16>
  %s = wf.matmul %q, %k {transpose_rhs} : (tensor<2x63x8xf16>, tensor<2x63x8xf16>) -> tensor<2x63x63xf16>
  return %s : tensor<2x63x63xf16>
}

// CHECK-LABEL: @other_maps_keep_them_apart
// CHECK-NOT: wf.concat
// CHECK: return
func.func @other_maps_keep_them_apart(%x: tensor<2x5x8xf16>) -> tensor<2x5x5xf16> {
  %wq = wf.constant dense<1.0> : tensor<8x8xf16>
  %q0 = wf.matmul %x, %wq : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
  %bq = wf.constant dense<3.0> : tensor<8xf16>
  %q = wf.map %q0, %bq : (tensor<2x5x8xf16>, tensor<8xf16>) -> tensor<2x5x8xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %wk = wf.constant dense<2.0> : tensor<8x8xf16>
  %k0 = wf.matmul %x, %wk : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
  %bk = wf.constant dense<4.0> : tensor<8xf16>
  %k = wf.map %k0, %bk : (tensor<2x5x8xf16>, tensor<8xf16>) -> tensor<2x5x8xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.subf %left, %right : f16
    wf.yield %value : f16
  }
  %s = wf.matmul %q, %k {transpose_rhs} : (tensor<2x5x8xf16>, tensor<2x5x8xf16>) -> tensor<2x5x5xf16>
  return %s : tensor<2x5x5xf16>
}

// CHECK-LABEL: @a_result_would_need_a_copy
// CHECK-NOT: wf.concat
// CHECK: return
func.func @a_result_would_need_a_copy(%x: tensor<2x5x8xf16>) -> (tensor<2x5x5xf16>, tensor<2x5x8xf16>) {
  %wq = wf.constant dense<1.0> : tensor<8x8xf16>
  %q = wf.matmul %x, %wq : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
  %wk = wf.constant dense<2.0> : tensor<8x8xf16>
  %k = wf.matmul %x, %wk : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
  %s = wf.matmul %q, %k {transpose_rhs} : (tensor<2x5x8xf16>, tensor<2x5x8xf16>) -> tensor<2x5x5xf16>
  return %s, %q : tensor<2x5x5xf16>, tensor<2x5x8xf16>
}

// CHECK-LABEL: @an_epilogue_would_lose_its_fusion
// CHECK-NOT: wf.concat
// CHECK: return
func.func @an_epilogue_would_lose_its_fusion(%x: tensor<2x5x8xf16>) -> tensor<2x5x5xf16> {
  %wq = wf.constant dense<1.0> : tensor<8x8xf16>
  %q = wf.matmul %x, %wq : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
  %wk = wf.constant dense<2.0> : tensor<8x8xf16>
  %k = wf.matmul %x, %wk : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
  %sum = wf.map %q, %x : (tensor<2x5x8xf16>, tensor<2x5x8xf16>) -> tensor<2x5x8xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %s = wf.matmul %sum, %k {transpose_rhs} : (tensor<2x5x8xf16>, tensor<2x5x8xf16>) -> tensor<2x5x5xf16>
  return %s : tensor<2x5x5xf16>
}

// CHECK-LABEL: @slices_would_not_be_aligned
// CHECK-NOT: wf.concat
// CHECK: return
func.func @slices_would_not_be_aligned(%x: tensor<2x5x8xf16>) -> tensor<2x5x5xf16> {
  %wq = wf.constant dense<1.0> : tensor<8x6xf16>
  %q = wf.matmul %x, %wq : (tensor<2x5x8xf16>, tensor<8x6xf16>) -> tensor<2x5x6xf16>
  %wk = wf.constant dense<2.0> : tensor<8x6xf16>
  %k = wf.matmul %x, %wk : (tensor<2x5x8xf16>, tensor<8x6xf16>) -> tensor<2x5x6xf16>
  %s = wf.matmul %q, %k {transpose_rhs} : (tensor<2x5x6xf16>, tensor<2x5x6xf16>) -> tensor<2x5x5xf16>
  return %s : tensor<2x5x5xf16>
}
