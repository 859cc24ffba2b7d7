//===- CApi.cpp - The C API of libwarpfold-compiler -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Autotune/Autotune.h"
#include "Builder/DLPack.h"
#include "Diagnostics.h"
#include "Frontend/Onnx.h"
#include "Result.h"
#include "Target/Backend.h"
#include "warpfold/Driver/Driver.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::wf;

static WfResult *makeFailure(llvm::Error error) {
  auto *result = new WfResult;
  llvm::handleAllErrors(
      std::move(error),
      [&](const SourceError &error) {
        result->error = error.message();
        result->diagnostics.add({error.location, error.reason});
      },
      [&](const llvm::ErrorInfoBase &error) {
        result->addError("", {"", error.message()});
      });
  return result;
}

static WfResult *makeResult(llvm::Expected<std::string> data) {
  if (!data)
    return makeFailure(data.takeError());
  auto *result = new WfResult;
  result->data = std::move(*data);
  return result;
}

static llvm::MemoryBufferRef wrap(const void *source, size_t size,
                                  const char *name) {
  return {StringRef(static_cast<const char *>(source), size),
          name ? name : "<source>"};
}

static llvm::Error refuse(StringRef what, StringRef text,
                          ArrayRef<StringRef> choices) {
  return llvm::createStringError("unknown " + what + " '" + text +
                                 "'; expected one of " +
                                 llvm::join(choices, ", "));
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
  return refuse(what, text, llvm::to_vector(llvm::make_first_range(choices)));
}

static llvm::Error parseOption(WfOption option, CompileOptions &options,
                               TuningOptions &tuning,
                               std::optional<ReportFormat> &format) {
  StringRef name = option.name;
  if (name == "target") {
    std::optional<Target> target = warpfold::findTarget(option.value);
    options.target = target.value_or(options.target);
    auto names = llvm::map_range(warpfold::kDevices, [](auto &device) {
      return StringRef(device.name);
    });
    return target ? llvm::Error::success()
                  : refuse("target", option.value, llvm::to_vector(names));
  }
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
  if (name == "allow-tf32" || name == "autotune")
    return choose<bool>(name, option.value, {{"off", false}, {"on", true}},
                        name == "autotune" ? tuning.autotune
                                           : options.allowTf32);
  if (name == "tuning") {
    tuning.path = option.value;
    return llvm::Error::success();
  }
  if (name == "autotune-device")
    return llvm::to_integer(option.value, tuning.device.emplace())
               ? llvm::Error::success()
               : llvm::createStringError("autotune-device is not a number");
  // Python's way to pass on Ctrl-C. It is not a stable interface.
  if (name == "internal-interrupt" &&
      llvm::to_integer(option.value, tuning.interrupt))
    return llvm::Error::success();
  if (name == "report")
    return choose<std::optional<ReportFormat>>("report", option.value,
                                               {{"off", std::nullopt},
                                                {"text", ReportFormat::Text},
                                                {"dot", ReportFormat::Dot}},
                                               format);
  return llvm::createStringError("unknown option '" + name + "'");
}

WfResult *wfCompile(const void *source, size_t size, const char *name,
                    const WfOption *options, size_t numOptions) {
  CompileOptions parsed;
  TuningOptions tuning;
  std::optional<ReportFormat> format;
  for (WfOption option : ArrayRef(options, numOptions))
    if (llvm::Error error = parseOption(option, parsed, tuning, format))
      return makeFailure(std::move(error));
  if (llvm::Error error = addTuning(parsed, tuning))
    return makeFailure(std::move(error));

  llvm::MemoryBufferRef text = wrap(source, size, name);
  return makeResult(format ? report(text, parsed, *format)
                           : compile(text, parsed));
}

WfResult *wfDescribeToolchain(void) { return makeResult(describeToolchain()); }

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
      result->addTensor(std::move(output));
    return success();
  };
  if (llvm::Error error = withGraph(wrap(source, size, name), run))
    return makeFailure(std::move(error));
  return result.release();
}

namespace {
enum class Precision { F32, F16, BF16 };

struct NarrowingOptions {
  Precision precision = Precision::F32;
  std::vector<std::string> kept;
};
} // namespace

static llvm::Error parseOption(WfOption option,
                               warpfold::onnx::ImportOptions &options,
                               NarrowingOptions &narrowing) {
  StringRef name = option.name;
  if (name == "shape") {
    std::optional<std::string> fault = options.shapes.add(option.value);
    return fault ? llvm::createStringError(*fault) : llvm::Error::success();
  }
  if (name == "precision")
    return choose<Precision>("precision", option.value,
                             {{"f32", Precision::F32},
                              {"f16", Precision::F16},
                              {"bf16", Precision::BF16}},
                             narrowing.precision);
  if (name == "keep-f32") {
    narrowing.kept.emplace_back(option.value);
    return llvm::Error::success();
  }
  // How `warpfold-run --check` finds a node. It is not a stable interface.
  if (name == "internal-node-outputs") {
    options.exposesNodes = true;
    return llvm::Error::success();
  }
  return llvm::createStringError("unknown option '" + name + "'");
}

static WfResult *import(std::string_view model, const char *path,
                        const warpfold::onnx::ImportOptions &options) {
  auto [graph, diagnostics, notes] =
      warpfold::onnx::importModel(model, options);
  if (diagnostics.empty()) {
    WfResult *source = wfGraphGetSource(graph.unwrap());
    for (const std::string &note : notes)
      source->addNote(path, note);
    return source;
  }
  auto *result = new WfResult;
  for (warpfold::Diagnostic &diagnostic : diagnostics)
    result->addError(path, std::move(diagnostic));
  return result;
}

WfResult *wfImportOnnx(const void *model, size_t size, const char *path,
                       const WfOption *options, size_t numOptions) {
  warpfold::onnx::ImportOptions parsed;
  NarrowingOptions narrowing;
  parsed.path = StringRef(path);
  for (WfOption option : ArrayRef(options, numOptions))
    if (llvm::Error error = parseOption(option, parsed, narrowing))
      return makeFailure(std::move(error));
  parsed.willBeNarrowed = narrowing.precision != Precision::F32;

  std::unique_ptr<WfResult> result(
      import({static_cast<const char *>(model), size}, path, parsed));
  if (result->error || !parsed.willBeNarrowed)
    return result.release();
  llvm::Expected<std::string> narrowed =
      narrow(wrap(result->data.data(), result->data.size(), path),
             narrowing.precision == Precision::BF16, narrowing.kept);
  if (!narrowed)
    return makeFailure(narrowed.takeError());
  result->data = std::move(*narrowed);
  return result.release();
}
