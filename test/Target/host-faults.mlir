// The host target stops at an access that a GPU might let pass.

// DEFINE: %{run} = warpfold-run %s --device=host
// RUN: %{run} --symbol=global=12 --symbol=shared=4 --symbol=copied=12 | FileCheck %s --check-prefix=FINE
// RUN: not %{run} --symbol=global=16 --symbol=shared=4 --symbol=copied=0 2>&1 | FileCheck %s --check-prefix=PAST
// RUN: not %{run} --symbol=global=2 --symbol=shared=4 --symbol=copied=0 2>&1 | FileCheck %s --check-prefix=SKEWED
// RUN: not %{run} --symbol=global=0 --symbol=shared=8 --symbol=copied=0 2>&1 | FileCheck %s --check-prefix=VIEW
// RUN: not %{run} --symbol=global=0 --symbol=shared=4 --symbol=copied=1 2>&1 | FileCheck %s --check-prefix=COPY

// FINE: output0: f32[16]
// PAST: error: kernel 'probe', block (0, 0, 0), thread (0, 0, 0): out-of-bounds access at offset 64 of argument 0 (64 bytes)
// SKEWED: misaligned access at offset 8 of argument 0
// VIEW: out-of-bounds access at offset 32 of shared memory
// COPY: misaligned access at offset 4 of argument 0

!floats = memref<16xf32>
!shared = memref<?xi8, #gpu.address_space<workgroup>>
!tile = memref<8xf32, #gpu.address_space<workgroup>>

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @probe(%y: !floats, %global: index, %local: index, %copied: index) kernel {
      %c0 = arith.constant 0 : index
      %shared = gpu.dynamic_shared_memory : !shared
      %tile = memref.view %shared[%c0][] : !shared to !tile
      %copy = nvgpu.device_async_copy %y[%copied], %tile[%c0], 4 : !floats to !tile
      %v = vector.load %tile[%local] {alignment = 16} : !tile, vector<4xf32>
      vector.store %v, %y[%global] {alignment = 16} : !floats, vector<4xf32>
      gpu.return
    }
  }
  // The input is there to give the symbols, which serve as indices.
  func.func @main(%x: memref<4096xi8>, %y: !floats, %global: index, %local: index, %copied: index)
      attributes {
        wf.signature = (tensor<?x?x?xi8, #wf.extents<s0, s1, s2>>) -> tensor<16xf32>,
        wf.symbols = [#wf.symbol<"global", min = 0, max = 16>,
                      #wf.symbol<"shared", min = 0, max = 16>,
                      #wf.symbol<"copied", min = 0, max = 16>]} {
    %c1 = arith.constant 1 : index
    %bytes = arith.constant 1024 : i32
    gpu.launch_func @kernels::@probe blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        dynamic_shared_memory_size %bytes
        args(%y : !floats, %global : index, %local : index, %copied : index)
    return
  }
}
