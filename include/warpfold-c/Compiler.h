//===- Compiler.h - Compiling and evaluating graphs -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_C_COMPILER_H
#define WARPFOLD_C_COMPILER_H

// The C API of libwarpfold-compiler. docs/tools.md is its manual. Any thread
// may call it at any time.

#include <dlpack/dlpack.h>
#include <stddef.h>

#define WF_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/// The outcome of a call, for the caller to destroy. It is never NULL, and what
/// its getters return lives as long as it does.
typedef struct WfResult WfResult;

/// The options and their values, with the default first:
///
///   target   host, sm_80, sm_90a
///   emit     module, wf, gpu, llvm, ptx
///   fusion   on, off
///   report   off, text, dot (a report takes the place of what `emit` gives)
typedef struct WfOption {
  const char *name;
  const char *value;
} WfOption;

/// Compiles the `size` bytes of MLIR at `source`, which diagnostics call
/// `name`. The result's data is a .wfm file, or the text that `emit` asks for.
WF_API WfResult *wfCompile(const void *source, size_t size, const char *name,
                           const WfOption *options, size_t numOptions);

/// Runs a source in the reference interpreter, on CPU tensors with any strides.
/// The result's tensors are the outputs, in row-major order.
WF_API WfResult *wfEvaluate(const void *source, size_t size, const char *name,
                            const DLTensor *inputs, size_t numInputs);

/// Returns NULL if the call succeeded, and otherwise its diagnostics.
WF_API const char *wfResultGetError(const WfResult *result);

WF_API const void *wfResultGetData(const WfResult *result, size_t *size);

/// Returns an array of `count` tensors, whose `strides` are NULL.
WF_API const DLTensor *wfResultGetTensors(const WfResult *result,
                                          size_t *count);

/// Accepts NULL.
WF_API void wfResultDestroy(WfResult *result);

#ifdef __cplusplus
}
#endif

#endif // WARPFOLD_C_COMPILER_H
