// RUN: warpfold-opt %s --wf-lower-kernels=target=host --split-input-file --verify-diagnostics

gpu.module @kernels {
  gpu.func @rounds(%x: memref<1xf32>, %y: memref<1xf16>) kernel {
    %c0 = arith.constant 0 : index
    %0 = memref.load %x[%c0] : memref<1xf32>
    // expected-error @below {{can only round to the nearest even}}
    %1 = arith.truncf %0 toward_zero : f32 to f16
    memref.store %1, %y[%c0] : memref<1xf16>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @below {{a kernel cannot take a 'memref<?xf32>'}}
  gpu.func @dynamic(%x: memref<?xf32>) kernel {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @unchecked(%x: memref<4xf32>, %y: memref<4xf32>) kernel {
    // expected-error @below {{is not supported by the host target}}
    memref.copy %x, %y : memref<4xf32> to memref<4xf32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @below {{is not a kernel}}
  gpu.func @helper() {
    gpu.return
  }
}
