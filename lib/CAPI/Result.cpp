//===- Result.cpp - What the C API returns --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Result.h"

#include "Builder/DLPack.h"
#include "Driver/Diagnostics.h"

using namespace mlir;
using namespace mlir::wf;

void WfResult::addError(StringRef name, warpfold::Diagnostic diagnostic) {
  std::string line = name.empty() ? "error: " : name.str() + ": error: ";
  if (!diagnostic.location.empty())
    line += "'" + diagnostic.location + "': ";
  (error ? error->append("\n") : error.emplace())
      .append(escapeControlCharacters(line + diagnostic.message));
  diagnostics.add(std::move(diagnostic));
}

void WfResult::setData(llvm::Expected<Output> given) {
  data = given ? std::move(*given) : Output();
  llvm::handleAllErrors(
      given.takeError(),
      [&](const SourceError &fault) {
        error = fault.message();
        diagnostics.add({fault.location, fault.reason});
      },
      [&](const llvm::ErrorInfoBase &fault) {
        addError("", {"", fault.message()});
      });
}

void WfResult::addNote(StringRef name, StringRef message) {
  std::string line = name.empty() ? "note: " : name.str() + ": note: ";
  (notes ? notes->append("\n") : notes.emplace())
      .append(escapeControlCharacters(line + message.str()));
}

void WfResult::addTensor(HostTensor tensor) {
  DLTensor &view = tensors.emplace_back();
  view.data = elements.emplace_back(std::move(tensor.bytes)).data();
  view.device = {kDLCPU, 0};
  view.ndim = static_cast<int>(tensor.type.getRank());
  view.dtype = getDLPackType(tensor.type.getElementType());
  view.shape = shapes.emplace_back(tensor.type.getShape().vec()).data();
}

const char *wfResultGetError(const WfResult *result) {
  return result->error ? result->error->c_str() : nullptr;
}

const char *wfResultGetNotes(const WfResult *result) {
  return result->notes ? result->notes->c_str() : nullptr;
}

const WfDiagnostic *wfResultGetDiagnostics(const WfResult *result,
                                           size_t *count) {
  return result->diagnostics.lend(count);
}

const void *wfResultGetData(const WfResult *result, size_t *size) {
  *size = result->data.getBytes().size();
  return result->data.getBytes().data();
}

const DLTensor *wfResultGetTensors(const WfResult *result, size_t *count) {
  *count = result->tensors.size();
  return result->tensors.data();
}

void wfResultDestroy(WfResult *result) { delete result; }
