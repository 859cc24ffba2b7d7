// RUN: warpfold-opt %s --wf-serialize=path=%t.wfm --split-input-file --verify-diagnostics

// expected-error @below {{takes a buffer for each input and output}}
func.func @main(%x: memref<4xf32>)
    attributes {wf.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  return
}

// -----

func.func @main() attributes {wf.signature = () -> ()} {
  %0 = memref.alloc() : memref<16xi8>
  // expected-error @below {{must be a flat array of i8}}
  %1 = memref.alloc() : memref<16xf32>
  return
}

// -----

func.func @main(%x: memref<f32>) attributes {wf.signature = (tensor<f32>) -> ()} {
  // expected-error @below {{cannot be recorded in a module}}
  %0 = memref.load %x[] : memref<f32>
  return
}

// -----

// expected-error @below {{must be a constant with all of its bytes}}
memref.global "private" @variable : memref<4xf32> = uninitialized
func.func @main() attributes {wf.signature = () -> ()} {
  %0 = memref.get_global @variable : memref<4xf32>
  return
}

// -----

// expected-error @below {{a module holds at most 1 TiB of constants}}
memref.global "private" constant @huge : memref<300000000000xf32> = dense<1.0>
func.func @main() attributes {wf.signature = () -> ()} {
  %0 = memref.get_global @huge : memref<300000000000xf32>
  return
}
