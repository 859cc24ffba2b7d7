// RUN: warpfold-opt %s --split-input-file --verify-diagnostics

!words = memref<3xi64, #gpu.address_space<workgroup>>
func.func @too_few_barriers(%words: !words) {
  // expected-error @+1 {{needs 4 words}}
  %ring = tile.ring %words : !words -> !tile.ring<slots = 2, producers = 1, consumers = 32, writer = stores, reader = loads>
  return
}

// -----

!shared = memref<256xf16, #gpu.address_space<workgroup>>
func.func @too_few_registers(%shared: !shared, %row: index) {
  // expected-error @+1 {{must give four registers of what it loads}}
  %a:2 = tile.fragment %shared[%row] : !shared -> vector<2xf16>, vector<2xf16>
  return
}

// -----

func.func @a_sum_is_dropped() {
  %sums = tile.zeros : !tile.sums<count = 4>
  // expected-error @+1 {{must give each sum}}
  %values:3 = tile.take_sums %sums : !tile.sums<count = 4> -> f32, f32, f32
  return
}

// -----

!shared = memref<4096xf16, #gpu.address_space<workgroup>>
!matrix = !tile.matrix<row_bytes = 32, stride = 16, transposed = false>
func.func @ragged_columns(%shared: !shared, %a: !matrix) {
  %sums = tile.zeros : !tile.sums<count = 6>
  // expected-error @+1 {{must add equally to parts of 8 to 256 columns}}
  %next = tile.start_product %sums, %shared(%a), (%a) {columns = 12 : i32} : !tile.sums<count = 6>, !shared, !matrix * !matrix
  return
}

// -----

func.func @a_role_has_no_warps() {
  // expected-error @+1 {{needs a number of warps and registers for each role}}
  tile.roles attributes {warps = array<i64: 4>} {
  ^bb0(%warp: i32):
  }, {
  ^bb0(%warp: i32):
  }
  return
}
