//===- Checks.cpp - The flags that kernels raise on bad data --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Checks.h"

#include "runtime/Error.h"

#include <atomic>
#include <cstring>

using namespace warpfold::runtime;

Checks::Checks(std::span<const std::string> messages, Executor &executor)
    : messages(messages) {
  if (isEmpty())
    return;
  size_t bytes = messages.size() * sizeof(Flag);
  memory = executor.allocateMapped(bytes, "the checks");
  std::memset(memory.get(), 0, bytes);
}

const std::string *Checks::take() {
  const std::string *first = nullptr;
  for (size_t i = messages.size(); i-- > 0;) {
    std::atomic_ref flag(reinterpret_cast<Flag *>(memory.get())[i]);
    // Storing zero in a flag that looked clear could erase a kernel's store.
    if (flag.load()) {
      flag.store(0);
      first = &messages[i];
    }
  }
  return first;
}

void Checks::report(const char *suffix) {
  if (const std::string *message = take())
    fail(WfErrorCheckFailed, *message, suffix);
}
