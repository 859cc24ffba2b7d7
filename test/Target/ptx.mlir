// RUN: warpfold-compile %s --target=sm_80 --emit=ptx | FileCheck %s --implicit-check-not=.local
// RUN: warpfold-compile %s --target=sm_90a --emit=ptx -o %t.ptx
// RUN: FileCheck %s --check-prefixes=CHECK,SM90 --implicit-check-not=.local < %t.ptx
// RUN: %if ptxas %{ ptxas -arch sm_90a %t.ptx -o %t.cubin %}

!bytes = memref<65536xi8>
!halves = memref<65536xf16>
!brains = memref<65536xbf16>
!floats = memref<65536xf32>
!shared = memref<?xi8, #gpu.address_space<workgroup>>
!tile = memref<1024xf16, #gpu.address_space<workgroup>>

// SM90:  .target sm_90a
// CHECK: .extern .shared .align 1024 .b8 wf_shared[];
module attributes {gpu.container_module} {
gpu.module @kernels {

// Lanes that are taken apart and put together still move as whole vectors.
// CHECK-LABEL: .entry wf_kernel_0
// CHECK:       .maxntid 256
// CHECK-NOT:   mul.lo.s64
// CHECK:       ld.global.nc.v4.b32
// CHECK-NOT:   ld.global
// CHECK-COUNT-4: prmt.b32
// CHECK-NOT:   prmt.b32
// CHECK:       st.global.v4.b32
// CHECK-NEXT:  ret
gpu.func @reverse_bytes(%x: !bytes {llvm.noalias, llvm.readonly}, %y: !bytes {llvm.noalias})
    kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
  %c48 = arith.constant 48 : i32
  %thread = gpu.thread_id x upper_bound 256
  %0 = arith.index_cast %thread : index to i32
  %1 = arith.muli %0, %c48 : i32
  %at = arith.index_cast %1 : i32 to index
  %v = vector.load %x[%at] {alignment = 16} : !bytes, vector<16xi8>
  %e:16 = vector.to_elements %v : vector<16xi8>
  %w = vector.from_elements %e#15, %e#14, %e#13, %e#12, %e#11, %e#10, %e#9, %e#8,
      %e#7, %e#6, %e#5, %e#4, %e#3, %e#2, %e#1, %e#0 : vector<16xi8>
  vector.store %w, %y[%at] {alignment = 16} : !bytes, vector<16xi8>
  gpu.return
}

// Each word takes its bytes from four others.
// CHECK-LABEL: .entry wf_kernel_1
// CHECK:       ld.global.nc.v4.b32
// CHECK-NOT:   ld.global
// CHECK:       st.global.v4.b32
// CHECK-NEXT:  ret
gpu.func @transpose_bytes(%x: !bytes {llvm.noalias, llvm.readonly}, %y: !bytes {llvm.noalias}) kernel {
  %at = arith.constant 0 : index
  %v = vector.load %x[%at] {alignment = 16} : !bytes, vector<16xi8>
  %e:16 = vector.to_elements %v : vector<16xi8>
  %w = vector.from_elements %e#0, %e#4, %e#8, %e#12, %e#1, %e#5, %e#9, %e#13,
      %e#2, %e#6, %e#10, %e#14, %e#3, %e#7, %e#11, %e#15 : vector<16xi8>
  vector.store %w, %y[%at] {alignment = 16} : !bytes, vector<16xi8>
  gpu.return
}

// CHECK-LABEL: .entry wf_kernel_2
// CHECK-COUNT-2: ld.global.nc.v4.b32
// CHECK-NOT:   ld.global
// CHECK:       st.global.v4.b32
// CHECK-NEXT:  ret
gpu.func @interleave_halves(%x: !halves {llvm.noalias, llvm.readonly}, %y: !halves {llvm.noalias}) kernel {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %u = vector.load %x[%c0] {alignment = 16} : !halves, vector<8xf16>
  %v = vector.load %x[%c64] {alignment = 16} : !halves, vector<8xf16>
  %a:8 = vector.to_elements %u : vector<8xf16>
  %b:8 = vector.to_elements %v : vector<8xf16>
  %w = vector.from_elements %a#0, %b#0, %a#3, %b#3, %a#4, %b#5, %a#7, %b#6 : vector<8xf16>
  vector.store %w, %y[%c0] {alignment = 16} : !halves, vector<8xf16>
  gpu.return
}

// CHECK-LABEL: .entry wf_kernel_3
// CHECK:       ld.global.nc.v4.b32
// CHECK-COUNT-4: max.NaN.f16x2
// CHECK:       ld.global.nc.v2.b32
// CHECK-COUNT-2: max.NaN.bf16x2
gpu.func @packed(%x: !halves {llvm.noalias, llvm.readonly}, %y: !halves {llvm.noalias},
                 %p: !brains {llvm.noalias, llvm.readonly}, %q: !brains {llvm.noalias}) kernel {
  %c0 = arith.constant 0 : index
  %zeros = arith.constant dense<0.0> : vector<8xf16>
  %v = vector.load %x[%c0] {alignment = 16} : !halves, vector<8xf16>
  %w = arith.maximumf %v, %zeros : vector<8xf16>
  vector.store %w, %y[%c0] {alignment = 16} : !halves, vector<8xf16>
  %ones = arith.constant dense<1.0> : vector<4xbf16>
  %r = vector.load %p[%c0] {alignment = 8} : !brains, vector<4xbf16>
  %s = arith.maximumf %r, %ones : vector<4xbf16>
  vector.store %s, %q[%c0] {alignment = 8} : !brains, vector<4xbf16>
  gpu.return
}

// Only a product and a sum that both allow it are fused.
// CHECK-LABEL: .entry wf_kernel_4
// CHECK:       fma.rn.f32
// CHECK:       mul.rn.f32
// CHECK:       add.rn.f32
// CHECK:       sqrt.rn.f32
gpu.func @contract(%y: !floats) kernel {
  %at = gpu.thread_id x
  %v = memref.load %y[%at] : !floats
  %0 = arith.mulf %v, %v fastmath<contract> : f32
  %1 = arith.addf %0, %v fastmath<contract> : f32
  %2 = arith.mulf %1, %1 : f32
  %3 = arith.addf %2, %v : f32
  %4 = math.sqrt %3 : f32
  memref.store %4, %y[%at] : !floats
  gpu.return
}

// CHECK-LABEL: .entry wf_kernel_5
// CHECK:       cp.async.cg.shared.global
// CHECK:       cp.async.commit_group
// CHECK:       cp.async.wait_group 0
// CHECK:       bar.sync
// CHECK:       ld.shared.v4.b32
// CHECK:       st.global.v4.b32
gpu.func @staged(%x: !halves {llvm.noalias, llvm.readonly}, %y: !halves {llvm.noalias}) kernel {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %thread = gpu.thread_id x upper_bound 128
  %at = arith.muli %thread, %c8 : index
  %shared = gpu.dynamic_shared_memory : !shared
  %tile = memref.view %shared[%c0][] : !shared to !tile
  %copy = nvgpu.device_async_copy %x[%at], %tile[%at], 8 {bypassL1} : !halves to !tile
  %group = nvgpu.device_async_create_group %copy
  nvgpu.device_async_wait %group
  gpu.barrier
  %v = vector.load %tile[%c8] {alignment = 16} : !tile, vector<8xf16>
  vector.store %v, %y[%at] {alignment = 16} : !halves, vector<8xf16>
  gpu.return
}

// A load stays wide when only some of its lanes are used.
// CHECK-LABEL: .entry wf_kernel_6
// CHECK:       ld.global.nc.v4.b32
// CHECK-NOT:   ld.global
// CHECK:       st.global.v4.b32
gpu.func @widen_bytes(%x: !bytes {llvm.noalias, llvm.readonly}, %y: !floats {llvm.noalias}) kernel {
  %at = arith.constant 0 : index
  %v = vector.load %x[%at] {alignment = 16} : !bytes, vector<16xi8>
  %e:16 = vector.to_elements %v : vector<16xi8>
  %0 = arith.uitofp %e#0 : i8 to f32
  %1 = arith.uitofp %e#5 : i8 to f32
  %2 = arith.uitofp %e#10 : i8 to f32
  %3 = arith.uitofp %e#15 : i8 to f32
  %w = vector.from_elements %0, %1, %2, %3 : vector<4xf32>
  vector.store %w, %y[%at] {alignment = 16} : !floats, vector<4xf32>
  gpu.return
}

}
func.func @main() attributes {wf.signature = () -> ()} {
  return
}
}
