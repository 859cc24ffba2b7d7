//===- OnnxFuzzer.cpp - Fuzzes the ONNX importer --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fuzzer.h"

#include "Frontend/Onnx.h"

#include <filesystem>
#include <fstream>

using namespace warpfold;
using test::expect;
namespace fs = std::filesystem;

namespace {
/// Holds the external data that the seeds name.
struct ModelFolder {
  ModelFolder() {
    expect(mkdtemp(path.data()), "cannot make a temporary folder");
    std::ofstream(path + "/weights.bin") << std::string(64, '\1');
  }
  ~ModelFolder() { fs::remove_all(path); }

  std::string path = fs::temp_directory_path() / "warpfold-fuzz-XXXXXX";
};
} // namespace

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const ModelFolder folder;
  onnx::ImportOptions options;
  options.path = folder.path + "/model.onnx";
  options.willBeNarrowed = size % 4 == 0;
  std::string_view bytes(reinterpret_cast<const char *>(data), size);
  // The seeds' symbolic dimensions have these names.
  for (const char *name : {"batch", "height", "width"})
    if (bytes.find(name) != bytes.npos)
      options.shapes.dimensions[name] = {.min = 1, .max = 40};

  auto [graph, diagnostics, notes] = onnx::importModel(bytes, options);
  for (const Diagnostic &diagnostic : diagnostics)
    expect(!diagnostic.message.empty(), "a refusal has no message");
  if (diagnostics.empty()) {
    Result source = graph.getSource();
    expect(bool(source), source.getError());
  }
  return 0;
}
