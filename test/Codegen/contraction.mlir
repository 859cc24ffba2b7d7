// DEFINE: %{with} = sh %S/Inputs/schedule.sh %s
// DEFINE: %{run} = warpfold-run - --device=host --check
// DEFINE: %{ptx} = warpfold-compile - --emit=ptx
// DEFINE: %{refuses} = sh %S/../Tools/Inputs/fails.sh warpfold-compile - --emit=ptx --target=sm_80 | FileCheck %s --check-prefix
// DEFINE: %{columns} = tile = [64, 32, 48], warps = [4, 1], channels = 16, stages = 3, blocks = 2
// DEFINE: %{halo} = tile = [64, 32, 144], warps = [4, 1], channels = 16, stages = 2, blocks = 2, patch = [8, 8]

// RUN: %{with} 'contraction<%{columns}>' | %{run}
// RUN: %{with} 'contraction<%{columns}, finishers = 4>' | %{run}
// RUN: %{with} 'contraction<%{columns}, resident = true>' | %{run}
// RUN: %{with} 'contraction<%{columns}, splits = 4>' | %{run}
// RUN: %{with} 'contraction<%{halo}>' | %{run}
// RUN: %{with} 'contraction<%{halo}, resident = true, finishers = 4>' | %{run}
// RUN: %{with} 'contraction<%{halo}, splits = 3>' | %{run}

// RUN: %{with} 'contraction<%{columns}>' | %{ptx} --target=sm_80 | FileCheck %s --check-prefix=SM80
// SM80-DAG: cp.async.cg.shared.global
// SM80-DAG: ldmatrix.sync.aligned.m8n8.x4
// SM80-DAG: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32

// RUN: %{with} 'contraction<%{columns}, specialized = true, wgmma = true, finishers = 4>' > %t
// RUN: warpfold-opt %t --wf-set-device=target=sm_90a --wf-to-gpu | warpfold-opt | FileCheck %s --check-prefix=MAPS
// MAPS: wf.tensor_map %arg0{{.*}} {box = array<i64: 16, 64>, lower = array<i64: -1, -1>, steps = array<i64: 1, 1>, upper = array<i64: -1, -2>}
// MAPS: wf.tensor_map %arg1{{.*}} {box = array<i64: 16, 1, 32, 1>}

// A tensor map is passed by value.
// RUN: %{ptx} --target=sm_90a < %t | FileCheck %s --check-prefix=IM2COL --implicit-check-not=ld.global.nc
// IM2COL-COUNT-2: .param .align 64 .b8 {{.*}}[128]
// IM2COL: griddepcontrol.wait
// IM2COL-DAG: wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16
// IM2COL-DAG: cp.async.bulk.tensor.4d.shared::cluster.global.im2col
// IM2COL-DAG: st.global.v4.b32

// RUN: %{with} 'contraction<%{halo}, specialized = true, wgmma = true>' | %{ptx} --target=sm_90a | FileCheck %s --check-prefix=HALO --implicit-check-not=im2col
// HALO-COUNT-9: wgmma.mma_async
// HALO-NOT: wgmma.mma_async

// RUN: %{with} 'contraction<%{columns}, specialized = true, gather = true, wgmma = true>' | %{ptx} --target=sm_90a | FileCheck %s --check-prefix=GATHER --implicit-check-not=cp.async.bulk
// GATHER-DAG: wgmma.mma_async
// GATHER-DAG: cp.async.mbarrier.arrive

// RUN: cat %t | %{refuses}=TARGET
// TARGET: this device has no wgmma
// RUN: warpfold-compile %t --target=sm_90a --emit=gpu | %{refuses}=LOWERED
// LOWERED: 'tile.start_product' op is for sm_90a, not for sm_80
// RUN: %{with} 'loop<threads = 32>' | %{refuses}=KIND
// KIND: tensor cores need a whole #wf.contraction
// RUN: %{with} 'contraction<%{columns}, wgmma = true>' | sh %S/../Tools/Inputs/fails.sh %{ptx} --target=sm_90a | FileCheck %s --check-prefix=WGMMA
// WGMMA: wgmma cannot take these factors
// RUN: %{with} 'contraction<%{columns}, patch = [8, 8]>' | %{refuses}=PATCH
// PATCH: the tile does not match the patch and its taps
// RUN: %{with} 'contraction<%{columns}, groups = 0>' | %{refuses}=RANGE
// RANGE: a size is out of range
// RUN: %{with} 'contraction<%{columns}, splits = 2, finishers = 4>' | %{refuses}=FINISH
// FINISH: these warps cannot finish the sums
// RUN: %{with} 'contraction<tile = [64, 32, 48], warps = [4, 1], channels = 16, stages = 99, blocks = 2, specialized = true>' | %{refuses}=SHARED
// SHARED: it needs too much shared memory

!image = tensor<2x11x10x24xf16>
!filter = tensor<40x3x3x24xf16>
!bias = tensor<40xf16>
!r = tensor<2x10x10x40xf16>
func.func @main(%x: !image, %w: !filter, %bias: !bias) -> !r {
  %y = wf.fusion %x, %w, %bias {schedule = #wf.SCHEDULE} : (!image, !filter, !bias) -> !r {
  ^bb0(%a: !image, %b: !filter, %c: !bias):
    %0 = wf.conv %a, %b <axes = [1, 2], size = [3, 3], pads_begin = [1, 1], pads_end = [0, 1]>
        {layout = "nhwc", filter_layout = "ohwi"} : (!image, !filter) -> !r
    %1 = wf.map %0, %c : (!r, !bias) -> !r {
    ^bb0(%sum: f16, %offset: f16):
      %2 = arith.addf %sum, %offset : f16
      wf.yield %2 : f16
    }
    wf.yield %1 : !r
  }
  return %y : !r
}
