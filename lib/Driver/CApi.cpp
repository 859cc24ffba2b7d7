//===- CApi.cpp - The C API of libwarpfold-compiler -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DLPack.h"
#include "warpfold-c/Compiler.h"
#include "warpfold/Driver/Driver.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::wf;

struct WfResult {
  std::optional<std::string> error;
  std::string data;
  std::vector<DLTensor> tensors;
  /// What `tensors` point to.
  std::vector<std::vector<char>> elements;
  std::vector<std::vector<int64_t>> shapes;
};

static WfResult *makeFailure(llvm::Error error) {
  auto *result = new WfResult;
  result->error = llvm::toString(std::move(error));
  return result;
}

static llvm::MemoryBufferRef wrap(const void *source, size_t size,
                                  const char *name) {
  return {StringRef(static_cast<const char *>(source), size),
          name ? name : "<source>"};
}

template <typename T>
static llvm::Error choose(StringRef what, StringRef text,
                          ArrayRef<std::pair<StringRef, T>> choices, T &value) {
  for (auto [name, choice] : choices) {
    if (name == text) {
      value = choice;
      return llvm::Error::success();
    }
  }
  return llvm::createStringError(
      "error: unknown " + what + " '" + text + "'; expected one of " +
      llvm::join(llvm::make_first_range(choices), ", "));
}

static llvm::Error parseOption(WfOption option, CompileOptions &options,
                               std::optional<ReportFormat> &format) {
  StringRef name = option.name;
  if (name == "target")
    return choose<Target>("target", option.value,
                          {{"host", Target::Host},
                           {"sm_80", Target::Sm80},
                           {"sm_90a", Target::Sm90a}},
                          options.target);
  if (name == "emit")
    return choose<Stage>("stage", option.value,
                         {{"module", Stage::Module},
                          {"wf", Stage::Tensor},
                          {"gpu", Stage::GPU},
                          {"llvm", Stage::LLVM},
                          {"ptx", Stage::PTX}},
                         options.stage);
  if (name == "fusion")
    return choose<bool>("fusion", option.value, {{"on", true}, {"off", false}},
                        options.fuse);
  if (name == "report")
    return choose<std::optional<ReportFormat>>("report", option.value,
                                               {{"off", std::nullopt},
                                                {"text", ReportFormat::Text},
                                                {"dot", ReportFormat::Dot}},
                                               format);
  return llvm::createStringError("error: unknown option '" + name + "'");
}

WfResult *wfCompile(const void *source, size_t size, const char *name,
                    const WfOption *options, size_t numOptions) {
  CompileOptions parsed;
  std::optional<ReportFormat> format;
  for (WfOption option : ArrayRef(options, numOptions))
    if (llvm::Error error = parseOption(option, parsed, format))
      return makeFailure(std::move(error));

  llvm::MemoryBufferRef text = wrap(source, size, name);
  llvm::Expected<std::string> data =
      format ? report(text, parsed, *format) : compile(text, parsed);
  if (!data)
    return makeFailure(data.takeError());
  auto *result = new WfResult;
  result->data = std::move(*data);
  return result;
}

static void addTensor(WfResult &result, HostTensor tensor) {
  DLTensor &view = result.tensors.emplace_back();
  view.data = result.elements.emplace_back(std::move(tensor.bytes)).data();
  view.device = {kDLCPU, 0};
  view.ndim = static_cast<int>(tensor.type.getRank());
  view.dtype = getDLPackType(tensor.type.getElementType());
  view.shape = result.shapes.emplace_back(tensor.type.getShape().vec()).data();
}

WfResult *wfEvaluate(const void *source, size_t size, const char *name,
                     const DLTensor *inputs, size_t numInputs) {
  auto result = std::make_unique<WfResult>();
  auto run = [&](func::FuncOp graph) -> LogicalResult {
    std::vector<HostTensor> arguments;
    for (auto [index, input] : llvm::enumerate(ArrayRef(inputs, numInputs))) {
      FailureOr<HostTensor> copy = importTensor(graph.getLoc(), index, input);
      if (failed(copy))
        return failure();
      arguments.push_back(std::move(*copy));
    }
    auto outputs = evaluate(graph, std::move(arguments));
    if (failed(outputs))
      return failure();
    for (HostTensor &output : *outputs)
      addTensor(*result, std::move(output));
    return success();
  };
  if (llvm::Error error = withGraph(wrap(source, size, name), run))
    return makeFailure(std::move(error));
  return result.release();
}

const char *wfResultGetError(const WfResult *result) {
  return result->error ? result->error->c_str() : nullptr;
}

const void *wfResultGetData(const WfResult *result, size_t *size) {
  *size = result->data.size();
  return result->data.data();
}

const DLTensor *wfResultGetTensors(const WfResult *result, size_t *count) {
  *count = result->tensors.size();
  return result->tensors.data();
}

void wfResultDestroy(WfResult *result) { delete result; }
