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
#include "llvm/Support/Signals.h"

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

/// Calls `tool` on files that hold `inputs`, in a folder of their own.
static Expected<std::string> runOnFiles(
    ArrayRef<StringRef> inputs,
    function_ref<Expected<std::string>(ArrayRef<std::string> paths)> tool) {
  SmallString<128> folder;
  if (std::error_code code = sys::fs::createUniqueDirectory("warpfold", folder))
    return createStringError("cannot create a temporary folder: " +
                             code.message());
  scope_exit cleanup([&] { (void)sys::fs::remove_directories(folder); });

  std::vector<std::string> paths;
  for (StringRef input : inputs) {
    paths.push_back((folder + "/kernels" + Twine(paths.size())).str());
    if (std::error_code code = sys::writeFileWithEncoding(paths.back(), input))
      return createFileError(paths.back(), code);
  }
  return tool(paths);
}

Expected<std::string> wf::assemblePTX(StringRef ptx, wf::Target target) {
  std::optional<std::string> ptxas = findCudaFile("bin/ptxas");
  if (!ptxas)
    return "";
  return runOnFiles(
      ptx, [&](ArrayRef<std::string> paths) -> Expected<std::string> {
        const std::string &path = paths.front();
        std::string cubin = path + ".cubin", log = path + ".log", reason;
        if (!sys::ExecuteAndWait(
                *ptxas,
                {*ptxas, "-arch", getProcessor(target), path, "-o", cubin},
                /*Env=*/std::nullopt, /*Redirects=*/{"", log, log},
                /*SecondsToWait=*/0, /*MemoryLimit=*/0, &reason))
          return readFile(cubin);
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

Expected<std::string> wf::linkSharedObject(ArrayRef<std::string> objects) {
  static const char *libc = locateLibrary(LIBC_SO);
  static const char *libm = locateLibrary(LIBM_SO);
  auto link = [](ArrayRef<std::string> paths) -> Expected<std::string> {
    // lld has global state, and takes over the signals of the process.
    static std::mutex mutex;
    std::scoped_lock lock(mutex);
    scope_exit restoreSignals(sys::unregisterHandlers);
    std::string library = paths.front() + ".so", log;
    raw_string_ostream os(log);
    std::vector<const char *> arguments = {"ld.lld",         "--shared",
                                           "--no-undefined", "--as-needed",
                                           "--strip-all",    "--threads=1"};
    for (const std::string &path : paths)
      arguments.push_back(path.c_str());
    arguments.insert(arguments.end(), {libm, libc, "-o", library.c_str()});
    if (!lld::lldMain(arguments, os, os, {{lld::Gnu, &lld::elf::link}}).retCode)
      return readFile(library);
    return createStringError(StringRef(log).trim());
  };
  return runOnFiles(SmallVector<StringRef>(objects), link);
}
