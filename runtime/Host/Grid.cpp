//===- Grid.cpp - Running a GPU grid on the CPU ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The order of threads is chosen to expose mistakes. Each warp runs as far as
// it can before the next one starts, and every other block runs backwards, so a
// kernel that lacks a barrier reads poison or stale data.

#include "runtime/Host/HostCalls.h"

#include "runtime/Error.h"
#include "runtime/Host/AsyncUnit.h"
#include "runtime/Host/TensorCores.h"

#include <boost/context/fiber.hpp>

#include <algorithm>
#include <csetjmp>
#include <cstring>
#include <deque>
#include <sys/mman.h>
#include <unistd.h>

using namespace warpfold;
using namespace warpfold::runtime;
using boost::context::fiber;

namespace {

/// A fiber's stack, above a guard page.
class Stack {
public:
  Stack()
      : base(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0)) {
    if (base == MAP_FAILED)
      throw std::bad_alloc();
    mprotect(base, getpagesize(), PROT_NONE);
  }
  Stack(const Stack &) = delete;
  ~Stack() { munmap(base, kBytes); }

  /// A Boost.Context stack allocator that lends out one stack.
  struct Lender {
    Stack &stack;

    boost::context::stack_context allocate() {
      boost::context::stack_context context;
      context.size = kBytes;
      context.sp = static_cast<std::byte *>(stack.base) + kBytes;
      return context;
    }
    void deallocate(boost::context::stack_context &) {}
  };

private:
  /// With room for the guard page and the runtime's own frames.
  static constexpr size_t kBytes = host::kStackBytes + size_t{68} * 1024;
  void *base;
};

class BlockRunner;

struct GpuThread : host::Thread {
  enum class State {
    Ready,
    AtBarrier,
    AtShuffle,
    AtMatrixOp,
    AtProduct,
    AtRing,
    Exited
  };

  BlockRunner *runner;
  State state;
  /// The thread while it waits, and the scheduler while the thread runs.
  fiber suspended;
  uint32_t offered, sourceLane, received;
  host::MatrixOp matrixOp;
  host::Fragments *fragments;
  host::AsyncCall *asyncCall;
  /// Generated code has no unwind tables, so a failed thread jumps out of it.
  std::jmp_buf exit;
};
using State = GpuThread::State;

struct Failure {
  const GpuThread *thread;
  /// Empty for a barrier or shuffle in a kernel that declares none.
  std::string message;
};

/// Keeps its stacks and shared memory from one launch to the next.
class BlockRunner {
public:
  void runGrid(const format::KernelT &newKernel, host::Entry *newEntry,
               const LaunchCall &newCall) {
    kernel = &newKernel;
    entry = newEntry;
    call = &newCall;
    failure.reset();
    prepareThreads();
    isBackwards = false;
    for (uint32_t z = 0; z < call->grid[2]; ++z)
      for (uint32_t y = 0; y < call->grid[1]; ++y)
        for (uint32_t x = 0; x < call->grid[0]; ++x) {
          runBlock({x, y, z});
          if (failure)
            reportFailure();
          isBackwards = !isBackwards;
        }
  }

private:
  void prepareThreads() {
    const uint32_t x = kernel->block.x(), y = kernel->block.y(),
                   z = kernel->block.z();
    threads.resize(size_t{x} * y * z);
    if (kernel->synchronizes && stacks.size() < threads.size())
      stacks.resize(threads.size());
    shared.resize(kernel->shared_bytes / sizeof(SharedLine) + 1);
    for (uint32_t i = 0; i < threads.size(); ++i) {
      threads[i].runner = this;
      static_cast<host::Thread &>(threads[i]) = {
          .threadId = {i % x, i / x % y, i / x / y},
          .blockId = {},
          .blockDim = {x, y, z},
          .gridDim = {call->grid[0], call->grid[1], call->grid[2]},
          .shared = shared.data(),
          .sharedBytes = kernel->shared_bytes,
          .barrier = onBarrier,
          .shuffle = onShuffle,
          .fault = onFault,
          .matrix = onMatrixOp,
          .async = onAsyncOp};
    }
  }

  /// Returns which of `count` things comes at `turn` in this block's order.
  size_t pick(size_t turn, size_t count) const {
    return isBackwards ? count - 1 - turn : turn;
  }

  void runBlock(const uint32_t (&id)[3]) {
    std::memset(shared.data(), 0xFF, kernel->shared_bytes);
    asyncUnit.reset();
    for (GpuThread &thread : threads)
      std::memcpy(thread.blockId, id, sizeof id);
    if (kernel->synchronizes)
      return runFibers();
    for (size_t turn = 0; turn < threads.size(); ++turn)
      runThread(threads[pick(turn, threads.size())]);
  }

  void runThread(GpuThread &thread) {
    if (failure)
      return;
    if (setjmp(thread.exit) == 0)
      entry(&thread, call->arguments.data());
  }

  void runFibers() {
    for (size_t i = 0; i < threads.size(); ++i) {
      GpuThread &thread = threads[i];
      thread.state = State::Ready;
      thread.suspended = fiber(std::allocator_arg, Stack::Lender{stacks[i]},
                               [this, &thread](fiber &&scheduler) {
                                 thread.suspended = std::move(scheduler);
                                 runThread(thread);
                                 thread.state = State::Exited;
                                 return std::move(thread.suspended);
                               });
    }
    size_t numWarps = (threads.size() + host::kWarpSize - 1) / host::kWarpSize;
    do {
      hasMoved = false;
      for (size_t turn = 0; turn < numWarps; ++turn) {
        size_t first = pick(turn, numWarps) * host::kWarpSize;
        runWarp({&threads[first],
                 std::min<size_t>(host::kWarpSize, threads.size() - first)});
      }
    } while (retryRings() || release(threads, State::AtBarrier));
  }

  /// Returns whether any thread waits at a ring, and lets those ask again.
  bool retryRings() {
    auto waiting = std::ranges::find(threads, State::AtRing, &GpuThread::state);
    if (waiting != threads.end() && !hasMoved && !failure)
      failure = {&*waiting,
                 concat("it waits for ever, for the barrier at offset ",
                        waiting->asyncCall->operands[0], " of shared memory")};
    return release(threads, State::AtRing);
  }

  /// Runs until each lane has exited, or waits for another warp.
  void runWarp(std::span<GpuThread> lanes) {
    do {
      for (size_t turn = 0; turn < lanes.size(); ++turn)
        if (GpuThread &lane = lanes[pick(turn, lanes.size())];
            lane.state == State::Ready)
          switchFiber(lane);
      if (std::ranges::count(lanes, State::AtRing, &GpuThread::state))
        return;
      for (GpuThread &lane : lanes) {
        if (lane.state != State::AtShuffle)
          continue;
        bool hasSource = lane.sourceLane < lanes.size() &&
                         lanes[lane.sourceLane].state == State::AtShuffle;
        lane.received = hasSource ? lanes[lane.sourceLane].offered : ~0U;
      }
    } while (release(lanes, State::AtShuffle) || runMatrixOp(lanes) ||
             runProduct(lanes));
  }

  /// Returns whether any lane was waiting. Missing lanes give no result.
  bool runMatrixOp(std::span<GpuThread> lanes) const {
    WarpFragments fragments;
    size_t count = 0;
    for (GpuThread &lane : lanes)
      if (lane.state == State::AtMatrixOp)
        fragments[count++] = lane.fragments;
    if (count == host::kWarpSize && !failure)
      execute(lanes.front().matrixOp, fragments);
    return release(lanes, State::AtMatrixOp);
  }

  bool runProduct(std::span<GpuThread> lanes) {
    std::vector<host::AsyncCall *> calls;
    for (GpuThread &lane : lanes)
      if (lane.state == State::AtProduct)
        calls.push_back(lane.asyncCall);
    if (calls.size() == host::kWarpSize)
      useAsyncUnit(lanes.front(), [&](AsyncUnit &unit, size_t number) {
        unit.multiply(number, calls);
      });
    return release(lanes, State::AtProduct);
  }

  /// An error cannot unwind through generated code, and becomes the failure.
  template <typename Action>
  void useAsyncUnit(const GpuThread &thread, const Action &action) {
    try {
      if (!asyncUnit)
        asyncUnit.emplace(std::span(shared.data()->bytes, kernel->shared_bytes),
                          threads.size(), *call);
      if (!failure)
        action(*asyncUnit, &thread - threads.data());
    } catch (const WfError &error) {
      failure = {&thread, error.message};
    }
  }

  /// Makes the threads in `state` ready, and returns whether there were any.
  static bool release(std::span<GpuThread> group, State state) {
    bool found = false;
    for (GpuThread &thread : group)
      if (thread.state == state) {
        thread.state = State::Ready;
        found = true;
      }
    return found;
  }

  /// Goes from the scheduler to `thread`, or back.
  static void switchFiber(GpuThread &thread) {
    thread.suspended = std::move(thread.suspended).resume();
  }

  static void wait(GpuThread &thread, State state) {
    BlockRunner &runner = *thread.runner;
    if (runner.kernel->synchronizes) {
      thread.state = state;
      switchFiber(thread);
    } else {
      runner.failure = {&thread, ""};
    }
    if (runner.failure)
      std::longjmp(thread.exit, 1);
  }

  static void onBarrier(host::Thread *self) {
    wait(*static_cast<GpuThread *>(self), State::AtBarrier);
  }

  static uint32_t onShuffle(host::Thread *self, uint32_t value,
                            uint32_t sourceLane) {
    auto &thread = *static_cast<GpuThread *>(self);
    thread.offered = value;
    thread.sourceLane = sourceLane;
    wait(thread, State::AtShuffle);
    return thread.received;
  }

  static void onMatrixOp(host::Thread *self, host::MatrixOp op,
                         host::Fragments *fragments) {
    auto &thread = *static_cast<GpuThread *>(self);
    thread.matrixOp = op;
    thread.fragments = fragments;
    wait(thread, State::AtMatrixOp);
  }

  static void onAsyncOp(host::Thread *self, host::AsyncOp op,
                        host::AsyncCall *call) {
    auto &thread = *static_cast<GpuThread *>(self);
    BlockRunner &runner = *thread.runner;
    thread.asyncCall = call;
    if (op == host::AsyncOp::Multiply)
      return wait(thread, State::AtProduct);
    for (bool isDone = false;; wait(thread, State::AtRing)) {
      runner.useAsyncUnit(thread, [&](AsyncUnit &unit, size_t number) {
        isDone = unit.execute(number, op, call->operands);
      });
      if (runner.failure)
        std::longjmp(thread.exit, 1);
      if (isDone)
        break;
    }
    runner.hasMoved = true;
  }

  static void onFault(host::Thread *self, host::Fault kind, int32_t argument,
                      int64_t offset) {
    auto &thread = *static_cast<GpuThread *>(self);
    thread.runner->failure = {
        &thread,
        concat(kind == host::Fault::Misaligned ? "misaligned" : "out-of-bounds",
               " access at offset ", offset, " of ",
               thread.runner->describeMemory(argument))};
    std::longjmp(thread.exit, 1);
  }

  std::string describeMemory(int32_t argument) const {
    if (argument == host::kSharedMemory)
      return concat("shared memory (", kernel->shared_bytes, " bytes)");
    if (static_cast<size_t>(argument) >= call->arguments.size())
      return "private memory";
    return concat("argument ", argument, " (", call->arguments[argument].bytes,
                  " bytes)");
  }

  [[noreturn]] void reportFailure() const {
    if (failure->message.empty())
      failModule("kernel '", kernel->label,
                 "' has a barrier or shuffle that it does not declare");
    auto describe = [](const uint32_t (&id)[3]) {
      return concat("(", id[0], ", ", id[1], ", ", id[2], ")");
    };
    fail(WfErrorExecution, "kernel '", kernel->label, "', block ",
         describe(failure->thread->blockId), ", thread ",
         describe(failure->thread->threadId), ": ", failure->message);
  }

  struct alignas(kMaxAlignment) SharedLine {
    std::byte bytes[kMaxAlignment];
  };

  const format::KernelT *kernel = nullptr;
  host::Entry *entry = nullptr;
  const LaunchCall *call = nullptr;
  bool isBackwards = false;
  /// Whether this round of the warps has done anything that a ring could see.
  bool hasMoved = false;
  std::optional<AsyncUnit> asyncUnit;
  /// Once set, each thread that is resumed exits.
  std::optional<Failure> failure;
  std::deque<Stack> stacks;
  std::vector<GpuThread> threads;
  std::vector<SharedLine> shared;
};

} // namespace

void runtime::runGrid(const format::KernelT &kernel, host::Entry *entry,
                      const LaunchCall &call) {
  // Not one per context: a few dozen sets of stacks would use up the kernel's
  // limit on memory mappings.
  thread_local BlockRunner runner;
  runner.runGrid(kernel, entry, call);
}
