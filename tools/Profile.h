//===- Profile.h - A profile as a table and as a trace --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TOOLS_PROFILE_H
#define WARPFOLD_TOOLS_PROFILE_H

#include "warpfold-c/Runtime.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/raw_ostream.h"

namespace warpfold::tool {

void printProfile(llvm::raw_ostream &os, llvm::StringRef target,
                  llvm::ArrayRef<WfStepProfile> steps);

/// Returns the steps end to end, in the JSON trace format of Chrome and
/// Perfetto.
std::string formatTrace(llvm::StringRef target,
                        llvm::ArrayRef<WfStepProfile> steps);

} // namespace warpfold::tool

#endif // WARPFOLD_TOOLS_PROFILE_H
