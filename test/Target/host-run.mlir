// Runs every kind of step on the host target, and compares with NumPy.

// REQUIRES: numpy
// RUN: rm -rf %t && split-file %s %t && cd %t
// RUN: %python make.py
// RUN: warpfold-compile graph.mlir --target=host -o graph.wfm
// RUN: warpfold-run graph.wfm --input=x.npy --output=y.npy --output=sums.npy
// RUN: %python compare.py
// RUN: warpfold-compile graph.mlir --target=sm_80 -o sm_80.wfm
// RUN: warpfold-compile graph.mlir --target=sm_90a -o sm_90a.wfm

//--- make.py
import numpy as np

np.save("x.npy", np.random.default_rng(0).integers(-9, 9, (64, 4)).astype("f4"))

//--- compare.py
import numpy as np

x = np.load("x.npy")
flipped = x.reshape(2, 32, 4)[:, ::-1].reshape(64, 4)
weights = np.arange(1, 9).reshape(4, 2)
np.testing.assert_array_equal(np.load("y.npy"), flipped @ weights)
np.testing.assert_array_equal(np.load("sums.npy"), x[:, 0].reshape(2, 32).sum(1))

//--- graph.mlir
!rows = memref<256xf32>
!shared = memref<?xi8, #gpu.address_space<workgroup>>
!tile = memref<128xf32, #gpu.address_space<workgroup>>

module attributes {gpu.container_module} {
  memref.global "private" constant @weights : memref<8xf32> =
      dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]>

  gpu.module @kernels {
    // Each block reverses its 32 rows through shared memory.
    gpu.func @flip(%x: !rows, %y: !rows) kernel {
      %c4 = arith.constant 4 : index
      %c16 = arith.constant 16 : index
      %c124 = arith.constant 124 : index
      %c128 = arith.constant 128 : index
      %block = gpu.block_id x
      %thread = gpu.thread_id x
      %local = arith.muli %thread, %c4 : index
      %first = arith.muli %block, %c128 : index
      %global = arith.addi %first, %local : index
      %shared = gpu.dynamic_shared_memory : !shared
      %tile = memref.view %shared[%c16][] : !shared to !tile
      %copy = nvgpu.device_async_copy %x[%global], %tile[%local], 4 : !rows to !tile
      %group = nvgpu.device_async_create_group %copy
      nvgpu.device_async_wait %group
      gpu.barrier
      %mirror = arith.subi %c124, %local : index
      %row = vector.load %tile[%mirror] {alignment = 16} : !tile, vector<4xf32>
      vector.store %row, %y[%global] {alignment = 16} : !rows, vector<4xf32>
      gpu.return
    }

    // Each warp sums the first column of its rows.
    gpu.func @sum(%x: !rows, %sums: memref<2xf32>) kernel {
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %c32 = arith.constant 32 : index
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %five = arith.constant 5 : i32
      %width = arith.constant 32 : i32
      %thread = gpu.thread_id x
      %at = arith.muli %thread, %c4 : index
      %value = memref.load %x[%at] : !rows
      %sum = scf.for %i = %zero to %five step %one iter_args(%own = %value) -> f32 : i32 {
        %mask = arith.shli %one, %i : i32
        %other, %valid = gpu.shuffle xor %own, %mask, %width : f32
        %both = arith.addf %own, %other : f32
        scf.yield %both : f32
      }
      %lane = gpu.lane_id
      %leads = arith.cmpi eq, %lane, %c0 : index
      scf.if %leads {
        %warp = arith.divui %thread, %c32 : index
        memref.store %sum, %sums[%warp] : memref<2xf32>
      }
      gpu.return
    }
  }

  func.func @main(%x: !rows, %y: memref<128xf32>, %sums: memref<2xf32>) attributes {
      wf.signature = (tensor<64x4xf32>) -> (tensor<64x2xf32>, tensor<2xf32>)} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    %c32 = arith.constant 32 : index
    %c64 = arith.constant 64 : index
    %c256 = arith.constant 256 : index
    %bytes = arith.constant 528 : i32
    %workspace = memref.alloc() : memref<1280xi8>
    %flipped = memref.view %workspace[%c256][] : memref<1280xi8> to !rows
    %weights = memref.get_global @weights : memref<8xf32>
    gpu.launch_func @kernels::@flip blocks in (%c2, %c1, %c1) threads in (%c32, %c1, %c1)
        dynamic_shared_memory_size %bytes args(%x : !rows, %flipped : !rows)
    wf.gemm %flipped[%c0, %c4, %c0], %weights[%c0, %c2, %c0], %y[%c0, %c2, %c0]
        sizes(%c1, %c64, %c2, %c4) : !rows, memref<8xf32>, memref<128xf32>
    // Four times the product, less three times what y holds, changes nothing.
    wf.gemm %flipped[%c0, %c4, %c0], %weights[%c0, %c2, %c0], %y[%c0, %c2, %c0]
        sizes(%c1, %c64, %c2, %c4) {alpha = 4.0, beta = -3.0}
        : !rows, memref<8xf32>, memref<128xf32>
    gpu.launch_func @kernels::@sum blocks in (%c1, %c1, %c1) threads in (%c64, %c1, %c1)
        args(%x : !rows, %sums : memref<2xf32>)
    return
  }
}
