// RUN: warpfold-opt %s --wf-tensor-pipeline --wf-codegen | FileCheck %s

// The check is a flag that the kernel of the cast sets, and takes no kernel.
// CHECK: gpu.func
// CHECK: arith.maxnumf {{.*}} : vector<2xf16>
// CHECK: memref.store {{.*}} : memref<1xi32>
// CHECK-NOT: gpu.func
// CHECK: func.func @main
// CHECK-SAME: memref<1xi32> {wf.check = "a value overflows f16 at 'narrow'
func.func @main(%x: tensor<1048576xf32>) -> tensor<1048576xf16> attributes {wf.check_overflow} {
  %y = wf.cast %x : (tensor<1048576xf32>) -> tensor<1048576xf16> loc("narrow")
  return %y : tensor<1048576xf16>
}
