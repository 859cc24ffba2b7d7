//===- Diagnostics.h - Errors with a place in a source --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_DRIVER_DIAGNOSTICS_H
#define WARPFOLD_LIB_DRIVER_DIAGNOSTICS_H

#include "llvm/Support/Error.h"

namespace mlir {
class Diagnostic;
} // namespace mlir

namespace mlir::wf {

/// Keeps a name from a user's file on its line, and away from the terminal.
std::string escapeControlCharacters(llvm::StringRef text);

/// An error in the source `name`, with its notes.
class SourceError : public llvm::ErrorInfo<SourceError> {
public:
  static char ID;

  SourceError(const Diagnostic &diagnostic, llvm::StringRef name);

  void log(llvm::raw_ostream &os) const override { os << text; }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  /// The op's name, or else "line:column", or nothing.
  std::string location;
  std::string reason;

private:
  std::string text;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_DRIVER_DIAGNOSTICS_H
