//===- TestModule.h - Modules built without the compiler ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TEST_RUNTIME_TESTMODULE_H
#define WARPFOLD_TEST_RUNTIME_TESTMODULE_H

#include "runtime/Envelope.h"
#include "warpfold-c/Runtime.h"
#include "warpfold/Devices.h"

#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <gmock/gmock.h>

namespace warpfold::test {

using namespace format;
using testing::HasSubstr;

using ModulePtr = std::unique_ptr<WfModule, decltype(&wfModuleDestroy)>;

/// Destroys `error` and returns its message, which is empty for success.
inline std::string take(WfError *error) {
  std::string message = error ? wfErrorGetMessage(error) : "";
  wfErrorDestroy(error);
  return message;
}

/// The `add` of Kernels.cpp, by way of the last bytes of shared memory.
inline constexpr char kPtx[] = R"(
.version 7.0
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 scratch[];
.visible .entry add(.param .u64 from, .param .u64 to, .param .u64 size,
                    .param .u32 option) {
  .reg .pred done;
  .reg .u32 thread, block, id, slot, end, byte, addend;
  .reg .u64 i, limit, address;
  mov.u32 thread, %tid.x;
  mov.u32 block, %ctaid.x;
  mad.lo.u32 id, block, 64, thread;
  cvt.u64.u32 i, id;
  ld.param.u64 limit, [size];
  setp.ge.u64 done, i, limit;
  @done ret;
  mov.u32 slot, scratch;
  mov.u32 end, %dynamic_smem_size;
  add.u32 slot, slot, end;
  sub.u32 slot, slot, 64;
  add.u32 slot, slot, thread;
  ld.param.u64 address, [from];
  add.u64 address, address, i;
  ld.u8 byte, [address];
  st.volatile.shared.u8 [slot], byte;
  ld.volatile.shared.u8 byte, [slot];
  ld.param.u32 addend, [option];
  add.u32 byte, byte, addend;
  ld.param.u64 address, [to];
  add.u64 address, address, i;
  st.u8 [address], byte;
  ret;
})";

struct TestModule : ModuleT {
  std::vector<uint8_t> constants;

  std::string save() const {
    std::string file = startFile(*this);
    file.append(constants.begin(), constants.end());
    seal(file);
    return file;
  }

  explicit TestModule(Target moduleTarget = Target::Host) {
    target = static_cast<uint8_t>(moduleTarget);
    workspace_bytes = constant(0);
    ImageT &image = *images.emplace_back(new ImageT);
    image.ptx = kPtx;
    // The kernels lie beside the runtime library, wherever that is.
    Dl_info runtime;
    dladdr(dlsym(RTLD_NEXT, "wfContextRun"), &runtime);
    std::ifstream file(std::filesystem::path(runtime.dli_fname)
                           .replace_filename("libwarpfold-test-kernels.so"),
                       std::ios::binary);
    image.shared_object.assign(std::istreambuf_iterator<char>(file), {});
  }

  uint32_t addExpr(ExprOp op, uint32_t lhs, uint32_t rhs, int64_t value = 0) {
    exprs.emplace_back(op, lhs, rhs, value);
    return exprs.size() - 1;
  }

  uint32_t constant(int64_t value) {
    return addExpr(ExprOp::Constant, 0, 0, value);
  }

  uint32_t addSymbol(const char *name, int64_t max, int64_t multipleOf = 1) {
    SymbolT &symbol = *symbols.emplace_back(new SymbolT);
    symbol.name = name;
    symbol.max = max;
    symbol.multiple_of = multipleOf;
    return addExpr(ExprOp::Symbol, 0, 0, symbols.size() - 1);
  }

  /// Adds a row-major input or output, and returns the whole of it.
  Buffer addTensor(Storage storage, const char *name, ElementType type,
                   int64_t elementBytes, const std::vector<uint32_t> &extents) {
    auto &tensors = storage == Storage::Input ? inputs : outputs;
    TensorT &tensor = *tensors.emplace_back(new TensorT);
    tensor.name = name;
    tensor.type = type;
    tensor.alignment = 16;
    tensor.extents = tensor.strides = extents;
    uint32_t size = constant(1);
    for (size_t i = extents.size(); i-- > 0;) {
      tensor.strides[i] = size;
      size = addExpr(ExprOp::Mul, size, extents[i]);
    }
    return Buffer(storage, tensors.size() - 1, constant(0),
                  addExpr(ExprOp::Mul, size, constant(elementBytes)));
  }

  Buffer addWorkspace(uint32_t bytes) {
    workspace_bytes = bytes;
    return Buffer(Storage::Workspace, 0, constant(0), bytes);
  }

  /// Launches a kernel of Kernels.cpp, with a thread for each byte of `to`.
  KernelT &addLaunch(const char *entry, Buffer from, Buffer to, int option) {
    KernelT &kernel = *kernels.emplace_back(new KernelT);
    kernel.entry = kernel.label = entry;
    kernel.block = {64, 1, 1};
    kernel.shared_bytes = 64;
    LaunchT launch;
    launch.kernel = kernels.size() - 1;
    launch.grid = {addExpr(ExprOp::CeilDiv, to.size(), constant(64)),
                   constant(1), constant(1)};
    launch.arguments = {{ArgumentKind::Buffer, from, 0},
                        {ArgumentKind::Buffer, to, 0},
                        {ArgumentKind::I64, {}, to.size()},
                        {ArgumentKind::I32, {}, constant(option)}};
    steps.emplace_back(new StepT)->action.Set(std::move(launch));
    steps.back()->bytes_moved = addExpr(ExprOp::Add, from.size(), to.size());
    return kernel;
  }

  /// Computes `c = a b` in f32, where `b` is square and `a` has `rows` rows.
  void addGemm(Buffer a, Buffer b, Buffer c, uint32_t rows, uint32_t side) {
    GemmT gemm;
    gemm.type = ElementType::F32;
    gemm.m = rows;
    gemm.n = gemm.k = side;
    gemm.batch = constant(1);
    gemm.a = {a, side, constant(0)};
    gemm.b = {b, side, constant(0)};
    gemm.c = {c, side, constant(0)};
    steps.emplace_back(new StepT)->action.Set(gemm);
  }

  ModulePtr load() const {
    std::string file = save();
    WfModule *module = nullptr;
    EXPECT_EQ(take(wfModuleLoadMemory(file.data(), file.size(), &module)), "");
    return {module, wfModuleDestroy};
  }
};

} // namespace warpfold::test

#endif // WARPFOLD_TEST_RUNTIME_TESTMODULE_H
