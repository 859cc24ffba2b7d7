//===- WfmFuzzer.cpp - Fuzzes the loader of modules -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A module's code is never run: it is trusted, and loading does not touch it.

#include "Fuzzer.h"

#include "runtime/Envelope.h"
#include "runtime/Error.h"
#include "runtime/Shapes.h"

#include <algorithm>

using namespace warpfold;
using namespace warpfold::runtime;
using format::Envelope;
using test::expect;

/// Evaluates the module's sizes as a call would, with each symbol at a bound.
static void bindInputs(const Module &module, int64_t WfSymbolInfo::*bound) {
  std::vector<std::vector<int64_t>> shapes;
  std::vector<DLTensor> inputs;
  for (size_t i = 0; i < module.getNumInputs(); ++i) {
    const WfTensorInfo &info = module.parameters[i].info;
    auto &shape = shapes.emplace_back(info.extents, info.extents + info.rank);
    for (int axis = 0; axis < info.rank; ++axis)
      if (info.symbols[axis] >= 0)
        shape[axis] = module.symbols[info.symbols[axis]].*bound;
    inputs.push_back(
        {nullptr, {}, info.rank, info.dtype, shape.data(), nullptr, 0});
  }
  Shapes(module).bindInputs(inputs);
}

static ModuleFile read(std::span<uint8_t> bytes) {
  return readModule(ModuleBytes::copy(bytes));
}

static void load(std::span<uint8_t> bytes) {
  try {
    Module module(read(bytes));
    bindInputs(module, &WfSymbolInfo::min);
    bindInputs(module, &WfSymbolInfo::max);
  } catch (const WfError &error) {
    expect(error.code == WfErrorInvalidModule ||
               error.code == WfErrorInvalidArgument,
           error.message);
  }
}

/// Makes the header fit the payload, so that the payload is looked at.
static void repair(std::span<uint8_t> bytes) {
  if (bytes.size() < sizeof(Envelope))
    return;
  bool isVersion1 = bytes[offsetof(Envelope, version)] == 1;
  format::seal({reinterpret_cast<char *>(bytes.data()), bytes.size()},
               isVersion1 ? 1 : format::kVersion);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::vector<uint8_t> bytes(data, data + size);
  load(bytes);
  repair(bytes);
  load(bytes);
  return 0;
}

/// Most of a seed is code and text, where a mutation changes nothing.
static std::string strip(ModuleFile file) {
  file.contents.source.clear();
  for (auto &image : file.contents.images) {
    image->ptx.resize(std::min<size_t>(image->ptx.size(), 1));
    image->shared_object.resize(!image->shared_object.empty());
    image->cubin.clear();
  }
  std::string bytes = format::startFile(file.contents);
  bytes.append(file.constants.begin(), file.constants.end());
  format::seal(bytes);
  return bytes;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  constexpr size_t kUsualBytes = 4096;
  if (size > kUsualBytes && seed % 16 == 0) {
    try {
      size = strip(read({data, size}))
                 .copy(reinterpret_cast<char *>(data), maxSize);
    } catch (const WfError &) {
    }
  }
  size = LLVMFuzzerMutate(data, size, maxSize);
  if (seed % 64 != 1)
    repair({data, size});
  return size;
}
