// A whole importer, for a made-up format with one layer on each line:
//
//   importer thumbnail.layers host thumbnail.wfm

#include <warpfold/Builder.h>

#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>

using namespace warpfold;

namespace {
struct Op {
  std::string name;
  Attributes attributes;
};
} // namespace

static Op translate(const std::string &layer, int64_t n) {
  if (layer == "blur")
    return {"pool",
            {{"kind", "average"},
             {"axes", {2, 3}},
             {"size", {n, n}},
             {"pads_begin", {n / 2, n / 2}},
             {"pads_end", {n / 2, n / 2}}}};
  if (layer == "shrink")
    return {"pool",
            {{"kind", "max"},
             {"axes", {2, 3}},
             {"size", {n, n}},
             {"strides", {n, n}}}};
  return {layer, {}};
}

static int fail(const std::string &message) {
  std::cerr << message << '\n';
  return 1;
}

int main(int argc, char **argv) {
  if (argc != 4)
    return fail("usage: importer <layers> <target> <module.wfm>");
  std::ifstream file(argv[1]);
  if (!file)
    return fail(std::string("cannot read ") + argv[1]);

  Graph graph;
  Value x;
  int number = 0;
  for (std::string line, layer; std::getline(file, line);) {
    std::string location = "line " + std::to_string(++number);
    graph.setLocation(location);
    std::istringstream words(line);
    if (!(words >> layer))
      continue;
    Shape numbers(std::istream_iterator<int64_t>(words), {});
    if (layer == "image") {
      x = graph.addInput("image", {ElementType::F32, numbers});
      continue;
    }
    if (!x)
      return fail(location + ": there is no image to work on");

    // A real importer would leave this op to another backend, and go on.
    Op op = translate(layer, numbers.empty() ? 1 : numbers[0]);
    if (Result check = graph.checkOp(op.name, {x.getType()}, op.attributes);
        !check)
      return fail(location + ": " + check.getDiagnostics().front().message);
    x = graph.addOp(op.name, {x}, op.attributes);
  }
  graph.addOutput("result", x);

  Result module = graph.compile({{"target", argv[2]}});
  if (!module)
    return fail(module.getError());
  if (!(std::ofstream(argv[3], std::ios::binary)
        << module.getData() << std::flush))
    return fail(std::string("cannot write ") + argv[3]);
}
