//===- Library.h - Functions of a library opened at run time --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CUDA_LIBRARY_H
#define WARPFOLD_RUNTIME_CUDA_LIBRARY_H

#include "runtime/Error.h"

#include <dlfcn.h>

namespace warpfold::runtime::cuda {

/// A library that stays open until the process ends.
struct Library {
  void *handle;
  /// How messages refer to it.
  const char *title;
};

/// A function of `Api`'s library that returns a status, zero for success.
template <typename Api, typename... Parameters>
class LibraryFunction {
public:
  LibraryFunction(const Library &library, const char *name)
      : name(name), function(reinterpret_cast<decltype(function)>(
                        dlsym(library.handle, name))) {
    if (!function)
      fail(WfErrorUnavailable, library.title, " is too old: it has no ", name);
  }

  /// Throws on failure.
  void operator()(Parameters... arguments) const {
    if (int status = function(arguments...))
      Api::failWithStatus(status, name);
  }

  /// Returns the status.
  int attempt(Parameters... arguments) const noexcept {
    return function(arguments...);
  }

private:
  const char *name;
  int (*function)(Parameters...);
};

} // namespace warpfold::runtime::cuda

#endif // WARPFOLD_RUNTIME_CUDA_LIBRARY_H
