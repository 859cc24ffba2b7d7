//===- Fuzzer.h - What the fuzzers share ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TEST_FUZZ_FUZZER_H
#define WARPFOLD_TEST_FUZZ_FUZZER_H

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

extern "C" {
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);
}

namespace warpfold::test {

/// Makes a finding of a condition that does not hold.
inline void expect(bool condition, std::string_view otherwise) {
  if (condition)
    return;
  std::fprintf(stderr, "%.*s\n", static_cast<int>(otherwise.size()),
               otherwise.data());
  std::abort();
}

} // namespace warpfold::test

#endif // WARPFOLD_TEST_FUZZ_FUZZER_H
