//===- Error.h - Failures inside the runtime ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_ERROR_H
#define WARPFOLD_RUNTIME_ERROR_H

#include "warpfold-c/Runtime.h"

#include <locale>
#include <sstream>
#include <string>

/// Thrown inside the runtime, and returned as a value by the C API.
struct WfError {
  WfErrorCode code;
  std::string message;
};

namespace warpfold::runtime {

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

template <typename... Parts>
[[noreturn]] void fail(WfErrorCode code, const Parts &...parts) {
  throw WfError{code, concat(parts...)};
}

/// Refuses the caller's arguments.
template <typename... Parts>
[[noreturn]] void failCall(const Parts &...parts) {
  fail(WfErrorInvalidArgument, parts...);
}

/// Refuses a module whose file is whole but whose contents make no sense.
template <typename... Parts>
[[noreturn]] void failModule(const Parts &...parts) {
  fail(WfErrorInvalidModule, "invalid module: ", parts...);
}

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_ERROR_H
