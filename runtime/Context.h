//===- Context.h - Checking, staging and running a call -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CONTEXT_H
#define WARPFOLD_RUNTIME_CONTEXT_H

#include "runtime/Executor.h"

namespace warpfold::runtime {

/// A context's `Storage::Flags`. Kernels may write them at any time.
class Checks {
public:
  Checks(std::span<const std::string> messages, Executor &executor);

  bool isEmpty() const { return messages.empty(); }
  std::byte *getFlags() const { return memory.get(); }

  /// Lowers every flag. Returns the message of the first that was raised.
  const std::string *take();

  /// Throws what `take` gives, if anything, with `suffix` after it.
  void report(const char *suffix = "");

  /// Held by a run, so that no other thread takes a failure that it waits for.
  std::mutex mutex;

private:
  std::span<const std::string> messages;
  Memory memory;
};

class Context {
public:
  Context(std::shared_ptr<const Module> module, int32_t device);

  void setWorkspace(void *data, size_t bytes);

  /// Also fills one entry of `profile` for each step, unless it is null. With
  /// `waits`, it waits for the stream even if it need not.
  void run(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
           void *stream, WfStepProfile *profile, bool waits);

  /// Throws if a check has failed. Any thread may call it at any time.
  void check();
  void awaitChecks();

  void setSeed(uint64_t seed);

private:
  /// Device memory that only grows.
  struct Scratch {
    Memory memory;
    size_t bytes = 0;
  };

  struct AddressRange {
    uintptr_t begin = 0, end = 0;

    bool overlaps(AddressRange other) const {
      return std::max(begin, other.begin) < std::min(end, other.end);
    }
  };

  /// The caller's tensor for one parameter.
  struct Argument {
    std::byte *data;
    Layout layout;
    AddressRange range;
    /// It is in CPU memory, and the kernels run on a GPU.
    bool isRemote;
    /// The kernels use `staging` in its place.
    bool isStaged;
    Scratch staging;
    /// A CPU copy of `staging`, for a remote tensor that is not one block.
    std::vector<std::byte> packed;
    CopyPlan plan;
  };

  bool isRemote(const Parameter &parameter, DLDevice device) const;
  void bindArgument(size_t position, const DLTensor &tensor);
  void separateOutputs();
  void separateOutput(size_t position, size_t earlier);
  std::byte *reserve(Scratch &scratch, size_t bytes, std::string_view purpose);
  void assignAddresses();
  void poisonScratch();
  void stageInput(size_t position);
  void unstageOutput(size_t position);
  void measureSteps(WfStepProfile *profile);
  void enqueue(WfStepProfile *profile);

  std::shared_ptr<const Module> module;
  std::unique_ptr<Executor> executor;
  Shapes shapes;
  CallList calls;
  Checks checks;
  /// A `RunState`, if the module reads one.
  Memory state;
  uint64_t firstRunNumber;
  std::vector<Argument> arguments;
  /// Each argument's first address and position. Runs reuse the memory.
  std::vector<std::pair<uintptr_t, size_t>> byAddress;
  Addresses addresses;
  Scratch ownWorkspace;
  std::span<std::byte> callerWorkspace;
  /// A graph that the caller captured may use memory that has been outgrown.
  bool wasCaptured = false;
  std::vector<Memory> outgrown;
};

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_CONTEXT_H
