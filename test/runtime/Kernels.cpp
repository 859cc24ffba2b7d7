//===- Kernels.cpp - Host kernels for the runtime's tests -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/HostAbi.h"

using namespace warpfold::host;

// Every kernel takes an input, an output, a size in bytes and an option.

template <typename T>
static T *get(const Argument &argument) {
  return reinterpret_cast<T *>(argument.value);
}

static uint32_t getGlobalId(const Thread *thread) {
  return thread->blockId[0] * thread->blockDim[0] + thread->threadId[0];
}

/// Adds the option to each byte.
extern "C" void add(Thread *thread, const Argument *arguments) {
  if (uint32_t i = getGlobalId(thread); i < arguments[2].value)
    get<uint8_t>(arguments[1])[i] =
        get<uint8_t>(arguments[0])[i] + arguments[3].value;
}

/// Gives each thread the byte of the one before it in its block. The option
/// says whether to wait for that byte.
extern "C" void rotate(Thread *thread, const Argument *arguments) {
  auto *shared = static_cast<uint8_t *>(thread->shared);
  uint32_t id = thread->threadId[0], size = thread->blockDim[0];
  shared[(id + 1) % size] = get<uint8_t>(arguments[0])[getGlobalId(thread)];
  if (arguments[3].value)
    thread->barrier(thread);
  get<uint8_t>(arguments[1])[getGlobalId(thread)] = shared[id];
}

/// Gives each thread the byte of the lane that the option exchanges it with.
extern "C" void exchange(Thread *thread, const Argument *arguments) {
  uint32_t i = getGlobalId(thread), lane = thread->threadId[0] % kWarpSize;
  if (i < arguments[2].value)
    get<uint8_t>(arguments[1])[i] = thread->shuffle(
        thread, get<uint8_t>(arguments[0])[i], lane ^ arguments[3].value);
}

/// Faults in thread 70. The option says whether the others wait at a barrier.
extern "C" void overrun(Thread *thread, const Argument *arguments) {
  if (getGlobalId(thread) == 70)
    thread->fault(thread, Fault::OutOfBounds, 1, arguments[1].bytes);
  if (arguments[3].value)
    thread->barrier(thread);
}
