//===- Diagnostics.cpp - Errors with a place in a source ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Diagnostics.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::wf;

char SourceError::ID;

std::string wf::escapeControlCharacters(StringRef text) {
  std::string escaped;
  for (unsigned char c : text) {
    if (c >= ' ' && c != 0x7F)
      escaped += static_cast<char>(c);
    else
      escaped += "\\x" + llvm::utohexstr(c, /*LowerCase=*/true, /*Width=*/2);
  }
  return escaped;
}

static std::string getPlace(Location loc, StringRef name) {
  auto place = loc->findInstanceOf<FileLineColLoc>();
  if (!place || place.getFilename() != name || !place.getLine())
    return "";
  return (Twine(place.getLine()) + ":" + Twine(place.getColumn())).str();
}

static std::string getOpName(Location loc) {
  auto named = loc->findInstanceOf<NameLoc>();
  return named ? named.getName().str() : "";
}

/// Leaves out the source's own line: that may hold megabytes of data.
static std::string format(const Diagnostic &diagnostic, StringRef name) {
  std::string line = name.str();
  if (std::string place = getPlace(diagnostic.getLocation(), name);
      !place.empty())
    line += ":" + place;
  bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error;
  line += isError ? ": error: " : ": note: ";
  if (std::string op = getOpName(diagnostic.getLocation()); !op.empty())
    line += "'" + escapeControlCharacters(op) + "': ";
  return line + StringRef(diagnostic.str()).rtrim().str();
}

SourceError::SourceError(const Diagnostic &diagnostic, StringRef name)
    : location(getOpName(diagnostic.getLocation())), reason(diagnostic.str()),
      text(format(diagnostic, name)) {
  if (location.empty())
    location = getPlace(diagnostic.getLocation(), name);
  for (const Diagnostic &note : diagnostic.getNotes())
    text += "\n" + format(note, name);
}
