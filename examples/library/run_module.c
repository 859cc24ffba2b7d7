// Runs a module of one f32 input and one f32 output on 0, 1, 2, ... and prints
// the result. It links only the runtime, and needs no CUDA code for a GPU.

#include <warpfold-c/Runtime.h>

#include <stdio.h>
#include <stdlib.h>

static void fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static void check(WfError *error) {
  if (error)
    fail(wfErrorGetMessage(error));
}

static DLTensor allocate(const WfTensorInfo *info, size_t *count) {
  if (!info || info->dtype.code != kDLFloat || info->dtype.bits != 32)
    fail("the module must take and give f32");
  *count = 1;
  for (int axis = 0; axis < info->rank; ++axis) {
    if (info->extents[axis] == WF_DYNAMIC)
      fail("the module must have static shapes");
    *count *= info->extents[axis];
  }
  DLTensor tensor = {.data = calloc(*count + 1, sizeof(float)),
                     .device = {kDLCPU, 0},
                     .ndim = info->rank,
                     .dtype = info->dtype,
                     .shape = (int64_t *)info->extents};
  if (!tensor.data)
    fail("out of memory");
  return tensor;
}

int main(int argc, char **argv) {
  if (argc != 2)
    fail("usage: run-module <module.wfm>");
  WfModule *module;
  WfContext *context;
  check(wfModuleLoadFile(argv[1], &module));
  check(wfContextCreate(module, 0, &context));

  size_t count;
  DLTensor input = allocate(wfModuleGetInput(module, 0), &count);
  for (size_t i = 0; i < count; ++i)
    ((float *)input.data)[i] = (float)i;
  DLTensor output = allocate(wfModuleGetOutput(module, 0), &count);
  check(wfContextRun(context, &input, 1, &output, 1, NULL));
  for (size_t i = 0; i < count; ++i)
    printf("%.9g\n", ((float *)output.data)[i]);

  free(input.data);
  free(output.data);
  wfContextDestroy(context);
  wfModuleDestroy(module);
}
