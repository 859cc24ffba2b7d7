// RUN: warpfold-opt %s --mlir-print-local-scope | warpfold-opt --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @normal_forms
func.func private @normal_forms() attributes {
  // A strided window with padding, twice.
  // CHECK-SAME: a = #wf.extents<(s0 + 3) floordiv 4>
  a = #wf.extents<((s0 + 2 - 3) floordiv 2 + 1 + 2 - 3) floordiv 2 + 1>,
  // CHECK-SAME: b = #wf.extents<s0 * 8, s0 * 16, (s0 + 1) floordiv 2>
  b = #wf.extents<s0 * 16 floordiv 2, (s0 * 16 + 3) floordiv 4 * 4, s0 ceildiv 2>,
  // Factors are sorted, and constants come out of them.
  // CHECK-SAME: c = #wf.extents<[[PRODUCT:[^,]*]], [[PRODUCT]]>
  c = #wf.extents<(s1 * 2 + 2) * s0 * 3, s0 * 6 * (1 + s1)>,
  // CHECK-SAME: d = #wf.extents<s0, 0, s0 floordiv 2>
  d = #wf.extents<s0 mod 4 + s0 floordiv 4 * 4, s0 * s1 - s1 * s0, (s0 * 3 + 2) floordiv 6>
}

// Intervals alone would not show that this slice fits.
// CHECK-LABEL: @even_part
func.func @even_part(%x: tensor<?xf32, #wf.extents<s0>>)
    attributes {wf.symbols = [#wf.symbol<"n", min = 2, max = 9999>]} {
  %y = wf.slice %x {starts = array<i64: 0>, steps = array<i64: 1>}
      : (tensor<?xf32, #wf.extents<s0>>) -> tensor<?xf32, #wf.extents<s0 floordiv 2 * 2>>
  return
}
