//===- UnusedTargets.cpp - Keeps LLVM's other targets out -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// lld initialises every target and plugin that LLVM was built with, for the
// link-time optimisation that Warpfold never asks of it. In a static link these
// weak stand-ins satisfy it, unless a target's own archive is named as a whole.

#include "llvm/Plugins/PassPlugin.h"

#define WF_STAND_IN(name)                                                      \
  extern "C" [[gnu::weak]] void name() {}

#define LLVM_TARGET(name)                                                      \
  WF_STAND_IN(LLVMInitialize##name##TargetInfo)                                \
  WF_STAND_IN(LLVMInitialize##name##Target)                                    \
  WF_STAND_IN(LLVMInitialize##name##TargetMC)                                  \
  WF_STAND_IN(LLVMInitialize##name##AsmParser)                                 \
  WF_STAND_IN(LLVMInitialize##name##AsmPrinter)
#include "llvm/Config/Targets.def"

#define HANDLE_EXTENSION(name)                                                 \
  llvm::PassPluginLibraryInfo get##name##PluginInfo() { return {}; }
#include "llvm/Support/Extension.def"
