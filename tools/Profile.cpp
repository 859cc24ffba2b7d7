//===- Profile.cpp - A profile as a table and as a trace ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tool.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Unicode.h"

using namespace llvm;
using namespace warpfold;

static double divide(double numerator, double denominator) {
  return denominator > 0 ? numerator / denominator : 0;
}

/// Keeps a name from breaking its line or steering the terminal.
static void printName(raw_ostream &os, StringRef name) {
  if (sys::unicode::columnWidthUTF8(name) >= 0)
    os << name;
  else
    os.write_escaped(name, /*UseHexEscapes=*/true);
}

void tool::printProfile(raw_ostream &os, StringRef target,
                        ArrayRef<WfStepProfile> steps) {
  WfStepProfile total = {"total", "", 0, 0, 0, 0};
  for (const WfStepProfile &step : steps) {
    total.seconds += step.seconds;
    total.floorSeconds += step.floorSeconds;
    total.bytesMoved += step.bytesMoved;
    total.flops += step.flops;
  }
  os << formatv("{0,10} {1,7} {2,7} {3,12} {4,8} {5,7}  step on {6}\n", "us",
                "% total", "% floor", "bytes", "GB/s", "TFLOP/s", target);
  for (const WfStepProfile &step :
       concat<const WfStepProfile>(steps, ArrayRef(total))) {
    os << formatv("{0,10:F2} {1,7:F1} {2,7:F1} {3,12} {4,8:F1} {5,7:F1}  ",
                  step.seconds * 1e6, 100 * divide(step.seconds, total.seconds),
                  100 * divide(step.floorSeconds, step.seconds),
                  step.bytesMoved,
                  divide(double(step.bytesMoved), step.seconds) / 1e9,
                  divide(double(step.flops), step.seconds) / 1e12);
    printName(os, step.label);
    if (*step.sources)
      printName(os << ": ", step.sources);
    os << "\n";
  }
}

static std::string toUTF8(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

std::string tool::formatTrace(StringRef target, ArrayRef<WfStepProfile> steps) {
  json::Array events;
  events.push_back(json::Object{{"ph", "M"},
                                {"pid", 1},
                                {"tid", 1},
                                {"name", "thread_name"},
                                {"args", json::Object{{"name", target}}}});
  // Perfetto counts whole nanoseconds, and drops a slice that overlaps another.
  int64_t nanoseconds = 0;
  for (const WfStepProfile &step : steps) {
    int64_t duration = std::llround(step.seconds * 1e9);
    events.push_back(json::Object{
        {"ph", "X"},
        {"pid", 1},
        {"tid", 1},
        {"name", toUTF8(step.label)},
        {"ts", double(nanoseconds) / 1e3},
        {"dur", double(duration) / 1e3},
        {"args", json::Object{{"sources", toUTF8(step.sources)},
                              {"floor_us", step.floorSeconds * 1e6},
                              {"bytes", step.bytesMoved},
                              {"flops", step.flops}}}});
    nanoseconds += duration + 1;
  }
  return formatv("{0:1}\n",
                 json::Value(json::Object{{"traceEvents", std::move(events)}}));
}
