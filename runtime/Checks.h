//===- Checks.h - The flags that kernels raise on bad data ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CHECKS_H
#define WARPFOLD_RUNTIME_CHECKS_H

#include "runtime/Executor.h"

#include <mutex>
#include <span>
#include <string>

namespace warpfold::runtime {

/// A context's `Storage::Flags`. Kernels may write them at any time.
class Checks {
public:
  Checks(std::span<const std::string> messages, Executor &executor);

  bool isEmpty() const { return messages.empty(); }
  std::byte *getFlags() const { return memory.get(); }

  /// Lowers every flag. Returns the message of the first that was raised.
  const std::string *take();

  /// Throws what `take` gives, if anything, with `suffix` after it.
  void report(const char *suffix = "");

  /// Held by a run, so that no other thread takes a failure that it waits for.
  std::mutex mutex;

private:
  std::span<const std::string> messages;
  Memory memory;
};

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_CHECKS_H
