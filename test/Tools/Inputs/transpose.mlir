// Transposes a matrix with a symbolic number of rows, a row to a block.
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @transpose(%rows: i64, %x: memref<4000xf32>, %y: memref<4000xf32>)
        kernel attributes {wf.label = "scatter"} {
      %c4 = arith.constant 4 : index
      %n = arith.index_cast %rows : i64 to index
      %row = gpu.block_id x
      %column = gpu.thread_id x
      %0 = arith.muli %row, %c4 : index
      %from = arith.addi %0, %column : index
      %1 = arith.muli %column, %n : index
      %to = arith.addi %1, %row : index
      %value = memref.load %x[%from] : memref<4000xf32>
      memref.store %value, %y[%to] : memref<4000xf32>
      gpu.return
    }
  }
  func.func @main(%x: memref<4000xf32> {wf.name = "x"},
                  %y: memref<4000xf32> {wf.name = "y"}, %n: index) attributes {
      wf.signature = (tensor<?x4xf32, #wf.extents<s0, 4>>)
          -> tensor<4x?xf32, #wf.extents<4, s0>>,
      wf.symbols = [#wf.symbol<"n", min = 0, max = 1000>]} {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %rows = arith.index_cast %n : index to i64
    gpu.launch_func @kernels::@transpose blocks in (%n, %c1, %c1)
        threads in (%c4, %c1, %c1)
        args(%rows : i64, %x : memref<4000xf32>, %y : memref<4000xf32>)
        {wf.bytes_moved = affine_map<()[s0] -> (s0 * 32)>}
    return
  }
}
