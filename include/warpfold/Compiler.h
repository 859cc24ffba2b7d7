//===- Compiler.h - The compiler, for C++ ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_COMPILER_H
#define WARPFOLD_COMPILER_H

// Wraps warpfold-c/Compiler.h for C++17. It needs neither MLIR nor exceptions.

#include "warpfold-c/Compiler.h"

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace warpfold {

struct Diagnostic {
  std::string location;
  std::string message;
};

/// Pairs of a name and a value.
using Options = std::vector<std::pair<std::string, std::string>>;

namespace detail {

inline std::vector<Diagnostic> wrap(const WfDiagnostic *list, size_t count) {
  std::vector<Diagnostic> diagnostics;
  for (size_t i = 0; i < count; ++i)
    diagnostics.push_back({list[i].location, list[i].message});
  return diagnostics;
}

inline std::vector<WfOption> unwrap(const Options &options) {
  std::vector<WfOption> list;
  for (const auto &[name, value] : options)
    list.push_back({name.c_str(), value.c_str()});
  return list;
}

} // namespace detail

/// The outcome of a call, which is true if it succeeded. It owns the data and
/// the tensors that it gives.
class [[nodiscard]] Result {
public:
  explicit Result(WfResult *result) : result(result, wfResultDestroy) {}

  explicit operator bool() const { return !wfResultGetError(result.get()); }

  /// Returns the diagnostics as text for a user.
  std::string getError() const {
    return *this ? "" : wfResultGetError(result.get());
  }

  std::vector<Diagnostic> getDiagnostics() const {
    size_t count = 0;
    const WfDiagnostic *list = wfResultGetDiagnostics(result.get(), &count);
    return detail::wrap(list, count);
  }

  std::string getNotes() const {
    const char *notes = wfResultGetNotes(result.get());
    return notes ? notes : "";
  }

  std::string_view getData() const {
    size_t size = 0;
    const void *data = wfResultGetData(result.get(), &size);
    return {static_cast<const char *>(data), size};
  }

  std::vector<DLTensor> getTensors() const {
    size_t count = 0;
    const DLTensor *tensors = wfResultGetTensors(result.get(), &count);
    return {tensors, tensors + count};
  }

private:
  std::unique_ptr<WfResult, void (*)(WfResult *)> result;
};

inline Result compile(std::string_view source, const Options &options = {},
                      const char *name = nullptr) {
  return Result(wfCompile(source.data(), source.size(), name,
                          detail::unwrap(options).data(), options.size()));
}

inline Result evaluate(std::string_view source,
                       const std::vector<DLTensor> &inputs,
                       const char *name = nullptr) {
  return Result(wfEvaluate(source.data(), source.size(), name, inputs.data(),
                           inputs.size()));
}

inline Result importOnnx(std::string_view model, const Options &options = {},
                         const char *path = nullptr) {
  return Result(wfImportOnnx(model.data(), model.size(), path,
                             detail::unwrap(options).data(), options.size()));
}

} // namespace warpfold

#endif // WARPFOLD_COMPILER_H
