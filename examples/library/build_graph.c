// Builds a graph through the C API, and writes its module to standard output.

#include <warpfold-c/Builder.h>

#include <stdio.h>

int main(int argc, char **argv) {
  WfGraph *graph = wfGraphCreate();
  WfTensorType type = {{kDLFloat, 32, 1}, 2, (int64_t[]){2, 3}};
  const WfValue *x = wfGraphAddInput(graph, "x", type, NULL, 0);
  const WfValue *squares =
      wfGraphAddOp(graph, "mul", (const WfValue *[]){x, x}, 2, NULL, 0);
  WfAttribute order = {"permutation", WfAttributeIntegers, (int64_t[]){1, 0},
                       2};
  const WfValue *y = wfGraphAddOp(graph, "transpose", &squares, 1, &order, 1);
  wfGraphAddOutput(graph, "y", y, NULL, 0);

  // Any mistake above shows here.
  WfResult *result = wfGraphGetSource(graph);
  wfGraphDestroy(graph);
  size_t size;
  if (!wfResultGetError(result)) {
    WfResult *source = result;
    const void *data = wfResultGetData(source, &size);
    WfOption target = {"target", argc > 1 ? argv[1] : "host"};
    result = wfCompile(data, size, "squares", &target, 1);
    wfResultDestroy(source);
  }

  const char *error = wfResultGetError(result);
  const void *module = wfResultGetData(result, &size);
  if (error)
    fprintf(stderr, "%s\n", error);
  int failed = error || fwrite(module, 1, size, stdout) != size;
  wfResultDestroy(result);
  return failed;
}
