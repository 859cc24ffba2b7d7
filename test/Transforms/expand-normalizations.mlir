// RUN: warpfold-opt %s --wf-expand-normalizations --cse | FileCheck %s

// CHECK-LABEL: @normalize
// CHECK: %[[MEAN:.*]], %[[VARIANCE:.*]] = wf.moments %arg0 [1]
// CHECK: %[[SCALE:.*]] = wf.map %[[VARIANCE]]
// CHECK: math.rsqrt
// CHECK: wf.map %{{.*}}, %[[MEAN]], %[[SCALE]] {{.*}} -> tensor<4x6xf32>
// CHECK: %[[Y:.*]] = wf.cast {{.*}} -> tensor<4x6xf16>
// CHECK-NOT: wf.moments
// CHECK: return %[[Y]], %[[VARIANCE]]
func.func @normalize(%x: tensor<4x6xf16>) -> (tensor<4x6xf16>, tensor<4x1xf32>) {
  %y = wf.normalize %x [1] {epsilon = 1.0e-5} : (tensor<4x6xf16>) -> tensor<4x6xf16>
  %mean, %variance = wf.moments %x [1] : (tensor<4x6xf16>) -> (tensor<4x1xf32>, tensor<4x1xf32>)
  return %y, %variance : tensor<4x6xf16>, tensor<4x1xf32>
}

// CHECK-LABEL: @softmax
// CHECK: wf.reduce max %arg0 [0]
// CHECK: math.exp
// CHECK: wf.reduce sum
// CHECK: arith.divf
func.func @softmax(%x: tensor<4x6xf32>) -> tensor<4x6xf32> {
  %y = wf.softmax %x [0] : (tensor<4x6xf32>) -> tensor<4x6xf32>
  return %y : tensor<4x6xf32>
}
