// DEFINE: %{with} = sh %S/Inputs/schedule.sh %s
// DEFINE: %{refuses} = sh %S/../Tools/Inputs/fails.sh warpfold-compile - --emit=gpu | FileCheck %s --check-prefix

// A march holds its weights, and loads each row once, a turn ahead. Its loop has
// no branch, and no turns for the padding.
// RUN: %{with} 'depthwise<threads = 32, tile = [10, 8], step = [1, 8], resident = 4>' > %t
// RUN: warpfold-opt %t --wf-to-gpu | FileCheck %s --check-prefix=MARCH
// RUN: warpfold-compile %t --emit=ptx | FileCheck %s --check-prefix=PTX
// MARCH-COUNT-4: vector.load {{.*}} vector<8xf16>
// MARCH: scf.for {{.*}} to %c10_i32
// MARCH-NOT: {{scf.if|arith.select}}
// MARCH: vector.load
// MARCH-NOT: {{scf.if|arith.select|vector.load}}
// MARCH-COUNT-24: math.fma
// MARCH-NOT: {{scf.if|math.fma}}
// MARCH: vector.store
// MARCH: scf.yield
// MARCH-NOT: math.fma
// MARCH: vector.store
// PTX: .minnctapersm 4

// The last tile overlaps its neighbour, so no store is under a branch.
// RUN: %{with} 'depthwise<threads = 3, tile = [4, 8]>' | warpfold-opt --wf-to-gpu | FileCheck %s --check-prefix=TILE
// TILE: gpu.func
// TILE-NOT: scf.if
// TILE: gpu.return

// RUN: %{with} 'depthwise<threads = 32, step = [1, 8]>' | %{refuses}=STEP
// RUN: %{with} 'depthwise<threads = 32, tile = [10, 8], step = [10, 8]>' | %{refuses}=STEP
// RUN: %{with} 'depthwise<threads = 32, tile = [10, 8], step = [3, 8]>' | %{refuses}=STEP
// RUN: %{with} 'depthwise<threads = 32, tile = [10, 8], step = [1, 4]>' | %{refuses}=STEP
// RUN: %{with} 'depthwise<threads = 32, tile = [10, 8], step = [0, 8]>' | %{refuses}=STEP
// STEP: cannot follow its schedule: these ops cannot take such steps

// RUN: %{with} 'depthwise<threads = 512, resident = 5>' | %{refuses}=RESIDENT
// RUN: %{with} 'staged<threads = 32, box = [1, 1], resident = -1>' | %{refuses}=RESIDENT
// RESIDENT: cannot follow its schedule: so many blocks do not fit a multiprocessor

!t = tensor<10x8xf16>
!w = tensor<3x8xf16>
func.func @main(%x: !t, %w: !w) -> !t {
  %y = wf.fusion %x, %w {schedule = #wf.SCHEDULE} : (!t, !w) -> !t {
  ^bb0(%a: !t, %b: !w):
    %0 = wf.depthwise %a, %b <axes = [0], size = [3], pads_begin = [1], pads_end = [1]> : (!t, !w) -> !t
    wf.yield %0 : !t
  }
  return %y : !t
}
