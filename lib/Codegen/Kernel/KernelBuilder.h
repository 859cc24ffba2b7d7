//===- KernelBuilder.h - Builds one kernel and its launch -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_KERNEL_KERNELBUILDER_H
#define WARPFOLD_LIB_CODEGEN_KERNEL_KERNELBUILDER_H

#include "Kernel/Buffer.h"
#include "Kernel/Program.h"

namespace mlir::wf {

/// The operands of a `wf.tensor_map`, with the outermost axis first.
struct TensorMap {
  Index offset;
  Point extents, strides;
  SmallVector<int64_t> box, steps = {}, lower = {}, upper = {};
  bool isExact = false;
};

/// Builds a `gpu.func` with one-dimensional blocks and grid.
class KernelBuilder : public IndexBuilder {
public:
  KernelBuilder(Program &program, Location loc, int64_t threads);

  /// Adds a launch to the host function, once the body is complete.
  void launch(const Twine &name, AffineExpr bytesMoved);
  /// Says what the launch does on tensor cores, for profiles.
  void setFlops(AffineExpr count, Type factors);

  /// Launches the same kernel again, with other values for its parameters.
  void launchAgain(ValueRange values);

  //===--------------------------------------------------------------------===//
  // Arguments and memory
  //===--------------------------------------------------------------------===//

  const SymbolicExtents &getSizes() const { return extents; }
  Point getExtents(Type tensor) const { return extents.get(tensor); }
  Point getExtents(Value tensor) const { return extents.get(tensor.getType()); }
  Index getExtent(AffineExpr extent) const { return extents.get(extent); }

  Buffer &addInput(const Storage &storage, Type tensor);
  Buffer &addOutput(const Storage &storage, Type tensor);
  Buffer &addOutput(const Storage &storage, Type elementType,
                    const Point &shape);
  Buffer &addShared(Type elementType, Layout layout, int64_t elements);

  /// Keeps loads off the read-only path, on which compilers move them past
  /// stores and waits.
  void keepLoadsInPlace() { pinsLoads = true; }

  /// Returns any part of shared memory, which grows to hold it.
  Value viewShared(Type elementType, int64_t offset, int64_t bytes);

  /// Adds an argument that lets the copy engine read `input`.
  Value addTensorMap(const Buffer &input, const TensorMap &map);

  /// Returns a buffer that holds `table`.
  Buffer &getTable(ElementsAttr table);

  /// Adds an argument in [0, max], which is zero in the first launch.
  Index addParameter(int64_t max);

  //===--------------------------------------------------------------------===//
  // Indices
  //===--------------------------------------------------------------------===//

  Index getThreadId() const { return threadId; }

  /// Limits each thread's registers so that this many blocks fit an SM.
  void setBlocksPerSm(int64_t count);

  /// Sets the size of the grid, and returns the block's place in it.
  Index spreadOverBlocks(Index count);

  /// Skips the launch when `isNeeded`, which is symbolic, is 0 and not 1.
  void setNeeded(Index isNeeded) { needed = isNeeded; }

  /// Has the blocks that start first take the last places.
  void setBackwards(bool value) { isBackwards = value; }

  /// Sizes the grid for `count` threads, and runs `body` on each of them.
  void spreadOverThreads(Index count, function_ref<void(Index)> body);

  /// Wraps an integer value that lies in [min, max].
  Index wrap(Value value, int64_t min, int64_t max);

  /// Narrows the range of `index`, at the price of hiding its structure.
  Index assume(Index index, int64_t min, int64_t max);

  /// Does the same for an index in [0, limit).
  Index assumeBelow(Index index, Index limit);

  //===--------------------------------------------------------------------===//
  // Control flow
  //===--------------------------------------------------------------------===//

  void when(const Condition &condition, function_ref<void()> body);
  void when(Value condition, function_ref<void()> body);

  /// Returns what one of two branches computes. Both give values of one type.
  Values choose(const Condition &condition, function_ref<Values()> ifHolds,
                function_ref<Values()> otherwise);

  /// Runs `body` `count` times, passing values from each turn to the next.
  Values loop(Index count, const Values &initial,
              function_ref<Values(Index, Values)> body);

  /// Runs `body`, which updates the values, until what it returns fails.
  Values repeat(const Values &initial, function_ref<Condition(Values &)> body);
  /// Shares `count` items among the threads of the block.
  void distribute(int64_t count, function_ref<void(Index)> body);

  void barrier();

private:
  KernelBuilder(Program &program, Location loc, int64_t threads,
                Operation *function);

  Value addArgument(Type type, Value hostValue, bool readOnly = false);
  Value receive(Index symbolic) override;
  Buffer &addGlobal(const Storage &storage, Type elementType,
                    const Point &shape, bool readOnly);
  IndexBuilder getHostBuilder();
  void createLaunch();
  Attribute getCountAttr(AffineExpr count) const;

  Program &program;
  Operation *function;
  int64_t threads;
  IndexContext indices;
  SymbolicExtents extents;
  Index threadId;
  Index numBlocks = 1, needed = 1;
  bool isBackwards = false, pinsLoads = false;
  int64_t sharedBytes = 0;
  NamedAttrList launchAttrs;

  /// What the host passes for each argument.
  Values hostValues;
  SmallVector<DictionaryAttr> argumentAttrs;
  /// Each parameter, and its position among the arguments.
  SmallVector<std::pair<Index, unsigned>> parameters;
  /// The argument that holds each symbolic index.
  DenseMap<Index, Value> received;
  std::deque<Buffer> buffers;
  DenseMap<Attribute, Buffer *> tables;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_KERNEL_KERNELBUILDER_H
