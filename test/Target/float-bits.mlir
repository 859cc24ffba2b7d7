// ptxas would convert the sum to an integer, if the store read its register.
// RUN: warpfold-compile %s --emit=ptx --target=sm_80 | FileCheck %s
// CHECK: add.rn.f32 [[SUM:%r[0-9]+]],
// CHECK: mov.b32 [[BITS:%r[0-9]+]], [[SUM]];
// CHECK: st.global.b8 [{{.*}}], [[BITS]];

func.func @main(%x: tensor<1xf32>) -> tensor<1xi8> {
  %y = wf.map %x : (tensor<1xf32>) -> tensor<1xi8> {
  ^bb0(%a: f32):
    %sum = arith.addf %a, %a : f32
    %bits = arith.bitcast %sum : f32 to i32
    %low = arith.trunci %bits : i32 to i8
    wf.yield %low : i8
  }
  return %y : tensor<1xi8>
}
