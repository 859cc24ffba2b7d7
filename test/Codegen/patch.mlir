// RUN: warpfold-compile %s --emit=gpu --target=sm_80 | FileCheck %s
// RUN: sed 's/chunk = 16/chunk = 24/' %s | not warpfold-compile - --emit=gpu 2>&1 | FileCheck %s --check-prefix=CHUNK
// RUN: sed 's/chunk = 16/chunk = 16, splits = 2/' %s | not warpfold-compile - --emit=gpu 2>&1 | FileCheck %s --check-prefix=SPLITS
// RUN: sed 's/patch = \[1, 4, 6\]/patch = [1, 5, 6]/' %s | not warpfold-compile - --emit=gpu 2>&1 | FileCheck %s --check-prefix=TILES

// A chunk takes two barriers, and its filters are copied between them.
// CHECK-LABEL: gpu.func @wf_conv_depthwise
// CHECK: tile.await_copies
// CHECK-NEXT: gpu.barrier
// CHECK: tile.product
// CHECK: gpu.barrier
// CHECK: tile.copy
// CHECK: math.fma
// CHECK: tile.await_copies
// CHECK-NEXT: gpu.barrier
// CHECK: tile.product
// CHECK-NOT: gpu.barrier

// CHUNK: cannot follow its schedule: the channels are not whole fragments
// SPLITS: cannot follow its schedule: a product needs all the hidden channels
// TILES: cannot follow its schedule: the tiles do not fill the patch

!image = tensor<2x9x7x8xf16>
!hidden = tensor<2x9x7x24xf16>
!first = tensor<24x1x1x8xf16>
!window = tensor<1x3x3x24xf16>
!last = tensor<8x1x1x24xf16>

// Neither the patches nor the chunks divide their axes.
func.func @main(%x: !image, %first: !first, %window: !window, %last: !last) -> !image {
  %y = wf.fusion %x, %first, %window, %last
      {schedule = #wf.patch<patch = [1, 4, 6], chunk = 16, tile = [1, 2, 3, 2]>}
      : (!image, !first, !window, !last) -> !image {
  ^bb0(%a: !image, %b: !first, %c: !window, %d: !last):
    %expanded = wf.conv %a, %b <axes = [1, 2], size = [1, 1]>
        {layout = "nhwc", filter_layout = "ohwi"} : (!image, !first) -> !hidden
    %filtered = wf.depthwise %expanded, %c
        <axes = [1, 2], size = [3, 3], pads_begin = [1, 1], pads_end = [1, 1]>
        : (!hidden, !window) -> !hidden
    %summed = wf.conv %filtered, %d <axes = [1, 2], size = [1, 1]>
        {layout = "nhwc", filter_layout = "ohwi"} : (!hidden, !last) -> !image
    wf.yield %summed : !image
  }
  return %y : !image
}
