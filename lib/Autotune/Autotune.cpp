//===- Autotune.cpp - Schedules chosen by their measured times ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Autotune.h"

#include "LoneFusion.h"
#include "TuningFile.h"
#include "warpfold/Dialect/Graph.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/Threading.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"

#include <cstdio>
#include <mutex>
#include <poll.h>

using namespace mlir;
using namespace mlir::wf;
using llvm::Error;
using llvm::formatv;

static constexpr unsigned kNumCandidates = 8;
/// A schedule must save this share of the time to replace the model's choice.
static constexpr double kLeastGain = 0.02;
static constexpr double kMaxTimedBytes = 8.0 * (1 << 30);

namespace {
/// Equal fusions of a graph.
struct Job {
  LoneFusion lone;
  TuningFile::Key key;
  SmallVector<FusionOp, 1> fusions = {};
  /// Empty while the model's choice stands.
  std::string schedule = {};
  std::vector<std::string> candidates = {}, modules = {};
};

/// Gives the fusions of one graph their recorded or their fastest schedules.
class Tuner {
public:
  Tuner(func::FuncOp graph, const CompileOptions &options,
        const TuningOptions &tuning);

  Error run(const TuningFile &file);

private:
  /// Runs `step` on the numbers below `count`, in parallel, and gives the first
  /// error.
  Error forEach(size_t count, StringRef doing,
                function_ref<Error(size_t)> step);
  void useRecord(Job &job, const TuningFile &file);
  Error tune(ArrayRef<Job *> open);
  Error choose(Job &job, const Twine &progress);
  Error checkForInterrupt() const;

  MLIRContext *context;
  CompileOptions options;
  const TuningOptions &tuning;
  std::vector<Job> jobs;
  std::mutex mutex;
  int32_t device = 0;
};
} // namespace

static StringRef getName(Target target) { return describe(target).name; }

Tuner::Tuner(func::FuncOp graph, const CompileOptions &options,
             const TuningOptions &tuning)
    : context(graph.getContext()), options{.target = options.target},
      tuning(tuning) {
  llvm::StringMap<size_t> positions;
  for (FusionOp fusion : graph.getOps<FusionOp>()) {
    if (isEmpty(fusion.getResult(0)))
      continue;
    LoneFusion lone(fusion);
    std::string fingerprint = lone.getFingerprint();
    auto [entry, isNew] = positions.try_emplace(fingerprint, jobs.size());
    if (isNew)
      jobs.push_back(
          {std::move(lone), {getName(options.target).str(), fingerprint}});
    jobs[entry->second].fusions.push_back(fusion);
  }
}

/// Not through `llvm::errs()`, which ends the process if a write to it failed.
static void show(const Twine &text) { std::fputs(text.str().c_str(), stderr); }

static void say(const Twine &line) { show(line + "\n"); }

Error Tuner::checkForInterrupt() const {
  pollfd request = {tuning.interrupt, POLLIN, 0};
  return poll(&request, 1, /*timeout=*/0) > 0
             ? llvm::createStringError("autotuning was interrupted")
             : Error::success();
}

Error Tuner::forEach(size_t count, StringRef doing,
                     function_ref<Error(size_t)> step) {
  bool showsCount =
      tuning.autotune && llvm::sys::Process::StandardErrIsDisplayed();
  std::vector<std::optional<std::string>> errors(count);
  size_t done = 0;
  parallelFor(context, 0, count, [&](size_t i) {
    Error interrupt = checkForInterrupt();
    if (Error error = interrupt ? std::move(interrupt) : step(i))
      errors[i] = llvm::toString(std::move(error));
    std::scoped_lock lock(mutex);
    if (showsCount)
      show(formatv("\r{0} {1}/{2}", doing, ++done, count));
  });
  if (showsCount)
    show("\r\x1b[K");
  for (const std::optional<std::string> &error : errors)
    if (error)
      return llvm::createStringError(Twine(*error));
  return Error::success();
}

void Tuner::useRecord(Job &job, const TuningFile &file) {
  auto found = file.records.find(job.key);
  if (found == file.records.end())
    return;
  const TuningFile::Record &record = found->second;
  if (Error error = job.lone.check(record.schedule, options))
    say(formatv("{0}:{1}: remark: skipped a record that no longer applies: {2}",
                tuning.path.value_or(""), record.line,
                llvm::toString(std::move(error))));
  else
    job.schedule = record.schedule;
}

Error Tuner::choose(Job &job, const Twine &progress) {
  if (Error error = checkForInterrupt())
    return error;
  size_t best = 0;
  std::string outcome = "one candidate";
  if (!job.modules.empty()) {
    llvm::Expected<std::vector<double>> times =
        timeModules(job.modules, job.lone.shapes, device);
    if (!times)
      return llvm::createStringError("cannot time " + job.lone.summary + ": " +
                                     llvm::toString(times.takeError()));
    auto least = llvm::min_element(*times);
    if (*least < times->front() * (1 - kLeastGain))
      best = least - times->begin();
    outcome = formatv("{0:f1} us, untuned {1:f1} us", (*times)[best] * 1e6,
                      times->front() * 1e6);
  }
  job.schedule = job.candidates[best];
  std::string note = job.lone.summary + ": " + outcome;
  say(progress + note);
  // Each result is saved at once, so that an interrupted run can be resumed.
  return tuning.path
             ? TuningFile::add(*tuning.path, job.key, {job.schedule, note})
             : Error::success();
}

Error Tuner::tune(ArrayRef<Job *> open) {
  if (!describe(options.target).isEmulated)
    if (Error error = chooseGPU(tuning.device).moveInto(device))
      return llvm::createStringError(
          "autotuning for " + getName(options.target) +
          " needs a GPU: " + llvm::toString(std::move(error)));
  if (Error error = forEach(open.size(), "ranking", [&](size_t i) {
        return open[i]
            ->lone.rank(options, kNumCandidates)
            .moveInto(open[i]->candidates);
      }))
    return error;

  SmallVector<std::pair<Job *, size_t>> wanted;
  for (Job *job : open) {
    job->modules.resize(job->candidates.size() > 1 ? job->candidates.size()
                                                   : 0);
    for (size_t place : llvm::seq(job->modules.size()))
      wanted.emplace_back(job, place);
  }
  say(formatv("autotuning for {0}: fusions {1}, candidates {2}",
              getName(options.target), open.size(), wanted.size()));
  if (Error error = forEach(wanted.size(), "compiling", [&](size_t i) {
        auto [job, place] = wanted[i];
        return job->lone.compile(job->candidates[place], options)
            .moveInto(job->modules[place]);
      }))
    return error;

  for (auto [i, job] : llvm::enumerate(open))
    if (Error error = choose(*job, formatv("[{0}/{1}] ", i + 1, open.size())))
      return error;
  return Error::success();
}

Error Tuner::run(const TuningFile &file) {
  SmallVector<Job *> open;
  for (Job &job : jobs) {
    useRecord(job, file);
    if (!job.schedule.empty())
      continue;
    if (tuning.autotune && job.lone.bytes > kMaxTimedBytes)
      say("remark: " + job.lone.summary +
          " is past the limit of 8 GiB for timing, and keeps the model's "
          "choice");
    else
      open.push_back(&job);
  }
  if (!open.empty() && !tuning.autotune)
    say(formatv("{0}: remark: fusions with no record for {1} keep the model's "
                "choice: {2} of {3}",
                tuning.path.value_or(""), getName(options.target), open.size(),
                jobs.size()));
  else if (Error error = open.empty() ? Error::success() : tune(open))
    return error;

  for (const Job &job : jobs)
    if (!job.schedule.empty())
      for (FusionOp fusion : job.fusions)
        fusion.setScheduleAttr(parseAttribute(job.schedule, context));
  return Error::success();
}

Error wf::addTuning(CompileOptions &options, const TuningOptions &tuning) {
  if (!tuning.path && !tuning.autotune)
    return Error::success();
  TuningFile file;
  if (tuning.path)
    if (Error error =
            TuningFile::read(*tuning.path, /*mayBeMissing=*/tuning.autotune)
                .moveInto(file))
      return error;
  options.reschedule = [options, tuning,
                        file](func::FuncOp graph) -> LogicalResult {
    if (Error error = Tuner(graph, options, tuning).run(file))
      return emitError(UnknownLoc::get(graph.getContext()),
                       llvm::toString(std::move(error)));
    return success();
  };
  return Error::success();
}
