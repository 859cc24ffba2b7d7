//===- Toolchain.cpp - Running ptxas and lld ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Backend.h"
#include "runtime/CudaRoots.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace llvm;
namespace wf = mlir::wf;

std::optional<std::string> wf::findCudaFile(StringRef path) {
  for (const std::filesystem::path &root : warpfold::getCudaRoots())
    if (std::string file = root / path.str(); sys::fs::exists(file))
      return file;
  return std::nullopt;
}

static Expected<std::string> readFile(const std::string &path) {
  auto buffer = MemoryBuffer::getFile(path);
  if (!buffer)
    return createFileError(path, buffer.getError());
  return (*buffer)->getBuffer().str();
}

/// Passes `input` through a tool that reads one file and writes another.
static Expected<std::string> runOnFiles(
    StringRef input,
    function_ref<Error(const std::string &from, const std::string &to)> tool) {
  SmallString<128> folder;
  if (std::error_code code = sys::fs::createUniqueDirectory("warpfold", folder))
    return createStringError("cannot create a temporary folder: " +
                             code.message());
  scope_exit cleanup([&] { (void)sys::fs::remove_directories(folder); });

  std::string from = (folder + "/kernels").str(), to = from + ".out";
  if (Error error = writeToOutput(from, [&](raw_ostream &os) {
        os << input;
        return Error::success();
      }))
    return error;
  if (Error error = tool(from, to))
    return error;
  return readFile(to);
}

Expected<std::string> wf::assemblePTX(StringRef ptx, wf::Target target) {
  std::optional<std::string> ptxas = findCudaFile("bin/ptxas");
  if (!ptxas)
    return "";
  return runOnFiles(
      ptx, [&](const std::string &from, const std::string &to) -> Error {
        std::string log = to + ".log", reason;
        if (!sys::ExecuteAndWait(
                *ptxas, {*ptxas, "-arch", getProcessor(target), from, "-o", to},
                /*Env=*/std::nullopt, /*Redirects=*/{"", log, log},
                /*SecondsToWait=*/0, /*MemoryLimit=*/0, &reason))
          return Error::success();
        reason += expectedToOptional(readFile(log)).value_or("");
        return createStringError(*ptxas +
                                 " failed: " + StringRef(reason).trim());
      });
}

/// Returns the file of a library that this process has loaded.
static const char *locateLibrary(const char *name) {
  link_map *library;
  dlinfo(dlopen(name, RTLD_LAZY), RTLD_DI_LINKMAP, &library);
  return library->l_name;
}

Expected<std::string> wf::linkSharedObject(StringRef object) {
  static const char *libc = locateLibrary(LIBC_SO);
  static const char *libm = locateLibrary(LIBM_SO);
  return runOnFiles(
      object, [](const std::string &from, const std::string &to) -> Error {
        // lld has global state.
        static std::mutex mutex;
        std::scoped_lock lock(mutex);
        std::string log;
        raw_string_ostream os(log);
        if (!lld::lldMain({"ld.lld", "--shared", "--no-undefined",
                           "--as-needed", "--strip-all", "--threads=1",
                           from.c_str(), libm, libc, "-o", to.c_str()},
                          os, os, {{lld::Gnu, &lld::elf::link}})
                 .retCode)
          return Error::success();
        return createStringError(StringRef(log).trim());
      });
}
