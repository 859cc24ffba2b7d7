//===- Npy.h - NumPy's .npy files -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TOOLS_NPY_H
#define WARPFOLD_TOOLS_NPY_H

#include "Array.h"

#include "llvm/Support/Error.h"

namespace warpfold::tool {

/// Reads versions 1 to 3, in either byte order and either axis order. Two raw
/// bytes an element are bf16, which is how ml_dtypes has NumPy save it. An
/// error's message reads on from the name of the file.
llvm::Expected<Array> parseNpy(llvm::StringRef bytes);

/// Returns what comes before the elements of a row-major tensor.
std::string getNpyHeader(const DLTensor &tensor);

} // namespace warpfold::tool

#endif // WARPFOLD_TOOLS_NPY_H
