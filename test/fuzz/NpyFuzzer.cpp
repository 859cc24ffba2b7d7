//===- NpyFuzzer.cpp - Fuzzes the reader of .npy files --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fuzzer.h"

#include "tools/Array.h"
#include "tools/Tool.h"

using namespace llvm;
using namespace warpfold;
using test::expect;

// An array is no larger than its file, so there is always memory for it.
void tool::fail(const Twine &message) {
  report_fatal_error(message, /*gen_crash_diag=*/true);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Expected<tool::Array> array =
      tool::parseNpy({reinterpret_cast<const char *>(data), size});
  if (!array) {
    expect(!toString(array.takeError()).empty(), "a refusal has no message");
    return 0;
  }

  // What was read can be written and read again.
  DLTensor view = array->getView();
  MutableArrayRef<char> bytes = array->getBytes();
  tool::Array copy = cantFail(tool::parseNpy(
      tool::getNpyHeader(view).append(bytes.begin(), bytes.end())));
  expect(tool::describe(copy.getView()) == tool::describe(view) &&
             copy.getBytes() == bytes,
         "the array changed on its way through a file");
  return 0;
}
