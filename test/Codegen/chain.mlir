// DEFINE: %{with} = sh %S/Inputs/schedule.sh %s
// DEFINE: %{run} = warpfold-run - --device=host --check
// DEFINE: %{hopper} = warpfold-compile - --target=host_sm_90a -o %t.wfm && warpfold-run %t.wfm --check
// DEFINE: %{refuses} = sh %S/../Tools/Inputs/fails.sh warpfold-compile - --emit=ptx --target=sm_80 | FileCheck %s --check-prefix
// DEFINE: %{whole} = tile = [128, 32, 72], depth = 128, stages = 2, blocks = 3, resident = 1
// DEFINE: %{parts} = tile = [64, 48, 40], depth = 64, stages = 1, blocks = 3, resident = 1

// Each block takes several tiles, and each tile several steps.
// RUN: %{with} 'chain<%{whole}, held = 1>' | %{run}
// RUN: %{with} 'chain<%{parts}, held = 0>' | %{run}
// RUN: %{with} 'chain<%{parts}, held = 2, wgmma = true>' | %{hopper}
// RUN: %{with} 'chain<%{whole}, held = 0, wgmma = true, overlaps = true>' | %{hopper}
// RUN: %{with} 'chain<%{whole}, held = 1, wgmma = true, overlaps = true, alternates = true>' > %t
// RUN: cat %t | %{hopper}
// RUN: %{with} 'chain<%{parts}, held = 1, draws = true>' | %{run}
// RUN: %{with} 'chain<%{parts}, held = 2, wgmma = true, draws = true>' | %{hopper}

// The copy engine reads the packed heads, and the probabilities stay in registers.
// RUN: warpfold-compile %t --target=sm_90a --emit=ptx | FileCheck %s --implicit-check-not=st.shared --implicit-check-not=ld.global
// CHECK: .entry wf_attention_0
// CHECK-DAG: cp.async.bulk.tensor.3d
// CHECK-DAG: wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16
// CHECK-DAG: wgmma.mma_async.sync.aligned.m64n72k16.f32.f16.f16 {{{.*}}}, {{{.*}}},

// RUN: cat %t | %{refuses}=TARGET
// TARGET: this device has no wgmma
// RUN: %{with} 'chain<%{whole}, held = 1, overlaps = true>' | %{refuses}=OVERLAP
// OVERLAP: these steps cannot overlap
// RUN: %{with} 'chain<%{whole}, held = 7>' | %{refuses}=SHARED
// SHARED: it needs too much shared memory
// RUN: %{with} 'loop<threads = 32>' | %{refuses}=KIND
// KIND: a chain of products needs a #wf.chain

!packed = tensor<150x3x2x72xf16>
!heads = tensor<3x2x150x72xf16>
!half = tensor<2x150x72xf16>
!wide = tensor<2x150x72xf32>
!scores = tensor<2x150x150xf32>

func.func @main(%packed: !packed) -> tensor<150x2x72xf16> {
  %result = wf.fusion %packed {schedule = #wf.SCHEDULE} : (!packed) -> tensor<150x2x72xf16> {
  ^bb0(%x: !packed):
    %heads = wf.transpose %x [1, 2, 0, 3] : (!packed) -> !heads
    %q0 = wf.slice %heads {starts = array<i64: 0, 0, 0, 0>, steps = array<i64: 1, 1, 1, 1>} : (!heads) -> tensor<1x2x150x72xf16>
    %q1 = wf.reshape %q0 : (tensor<1x2x150x72xf16>) -> !half
    %q = wf.cast %q1 : (!half) -> !wide
    %k0 = wf.slice %heads {starts = array<i64: 1, 0, 0, 0>, steps = array<i64: 1, 1, 1, 1>} : (!heads) -> tensor<1x2x150x72xf16>
    %k1 = wf.reshape %k0 : (tensor<1x2x150x72xf16>) -> !half
    %k = wf.cast %k1 : (!half) -> !wide
    %v0 = wf.slice %heads {starts = array<i64: 2, 0, 0, 0>, steps = array<i64: 1, 1, 1, 1>} : (!heads) -> tensor<1x2x150x72xf16>
    %v1 = wf.reshape %v0 : (tensor<1x2x150x72xf16>) -> !half
    %v = wf.cast %v1 : (!half) -> !wide
    %s = wf.matmul %q, %k {transpose_rhs} : (!wide, !wide) -> !scores
    %p0 = wf.softmax %s [2] : (!scores) -> !scores
    %p1 = wf.cast %p0 : (!scores) -> tensor<2x150x150xf16>
    %p = wf.cast %p1 : (tensor<2x150x150xf16>) -> !scores
    %y0 = wf.matmul %p, %v : (!scores, !wide) -> !wide
    %y1 = wf.cast %y0 : (!wide) -> !half
    %y = wf.transpose %y1 [1, 0, 2] : (!half) -> tensor<150x2x72xf16>
    wf.yield %y : tensor<150x2x72xf16>
  }
  return %result : tensor<150x2x72xf16>
}
