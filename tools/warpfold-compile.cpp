//===- warpfold-compile.cpp - Compiles a graph ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tool.h"

using namespace llvm;
using namespace warpfold::tool;

static cl::opt<std::string> inputPath(cl::Positional, cl::Required,
                                      cl::desc("<graph.mlir>"),
                                      cl::cat(getCategory()));
static cl::opt<std::string>
    outputPath("o", cl::value_desc("file"),
               cl::desc("Where to write; text goes to stdout by default"),
               cl::cat(getCategory()));
static cl::opt<std::string>
    target("target", cl::value_desc("sm_80|sm_90a|host"),
           cl::desc("The default is this machine's GPU, or else host"),
           cl::cat(getCategory()));
static cl::opt<std::string> emit("emit", cl::init("module"),
                                 cl::value_desc("module|wf|gpu|llvm|ptx"),
                                 cl::desc("The stage to stop at"),
                                 cl::cat(getCategory()));
static cl::opt<std::string> fusion("fusion", cl::init("on"),
                                   cl::value_desc("on|off"),
                                   cl::desc("Whether ops may share a kernel"),
                                   cl::cat(getCategory()));

int main(int argc, char **argv) {
  parseCommandLine(argc, argv, "Compiles a graph to a Warpfold module\n");
  if (outputPath.empty()) {
    if (emit == "module")
      fail("say where to write the module with -o");
    outputPath = "-";
  }
  checkOutputPaths({outputPath}, inputPath);
  std::unique_ptr<MemoryBuffer> source = readFile(inputPath);
  if (!target.getNumOccurrences())
    target = getDefaultTarget(emit == "ptx" ? "sm_80" : "host");
  Result result = compile(*source, {{"target", target.c_str()},
                                    {"emit", emit.c_str()},
                                    {"fusion", fusion.c_str()}});
  writeFiles({{outputPath, {getData(result)}}});
}
