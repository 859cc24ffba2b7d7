//===- ForkLock.h - A lock that no child process inherits -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_FORKLOCK_H
#define WARPFOLD_RUNTIME_FORKLOCK_H

#include <mutex>
#include <pthread.h>

namespace warpfold {

/// Guards a library's global state. A fork waits for it, so that the child
/// finds that state whole and unlocked. Hold it briefly, and never twice.
class [[gnu::visibility("hidden")]] ForkLock {
  static inline std::mutex mutex;
  static inline const int registration = pthread_atfork(
      [] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

  std::scoped_lock<std::mutex> lock{mutex};
};

} // namespace warpfold

#endif // WARPFOLD_RUNTIME_FORKLOCK_H
