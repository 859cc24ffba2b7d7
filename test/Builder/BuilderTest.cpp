//===- BuilderTest.cpp - The public builder -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Builder.h"
#include "warpfold-c/Runtime.h"

#include <gmock/gmock.h>

using namespace warpfold;
using enum ElementType;
using testing::ElementsAre;
using testing::HasSubstr;

using Floats = std::vector<float>;

static DLTensor view(Floats &data, Shape &shape) {
  return {data.data(),
          {kDLCPU, 0},
          static_cast<int>(shape.size()),
          toDLPack(F32),
          shape.data(),
          nullptr,
          0};
}

/// Compiles a graph of one input and one output for the host, and runs it.
static Floats run(Graph &graph, Floats x, Shape shape, Shape resultShape) {
  Result compiled = graph.compile();
  EXPECT_TRUE(compiled) << compiled.getError();
  size_t count = 1;
  for (int64_t extent : resultShape)
    count *= extent;
  Floats y(count, -77);
  DLTensor input = view(x, shape), output = view(y, resultShape);
  WfModule *module = nullptr;
  WfContext *context = nullptr;
  std::string_view file = compiled.getData();
  WfError *error = wfModuleLoadMemory(file.data(), file.size(), &module);
  error = error ? error : wfContextCreate(module, 0, &context);
  error = error ? error : wfContextRun(context, &input, 1, &output, 1, nullptr);
  EXPECT_FALSE(error) << wfErrorGetMessage(error);
  wfContextDestroy(context);
  wfModuleDestroy(module);
  return y;
}

static Value scalar(Graph &graph, ElementType type, int64_t number) {
  return graph.addOp("fill", {},
                     {{"type", type}, {"shape", Shape()}, {"value", number}});
}

TEST(Builder, ServesARangeOfShapes) {
  Graph graph;
  int64_t rows = graph.addSymbol("rows", 1, 100);
  Value x = graph.addInput("x", {F32, {rows, 2, 2}});
  Value pairs =
      graph.addOp("reshape", {x}, {{"shape", {WF_INFERRED_EXTENT, 2}}});
  Value sums = graph.addOp("reduce", {pairs}, {{"kind", "sum"}, {"axes", {1}}});
  Value y = graph.addOp("reshape", {sums}, {{"shape", {rows, -1}}});
  EXPECT_THAT(y.getType().shape, ElementsAre(rows, 2));
  graph.addOutput("y", graph.addOp("sub", {scalar(graph, F32, 10), y}));
  EXPECT_THAT(run(graph, {1, 2, 3, 4}, {1, 2, 2}, {1, 2}), ElementsAre(7, 3));
  EXPECT_THAT(run(graph, {1, 2, 3, 4, 5, 6, 7, 8}, {2, 2, 2}, {2, 2}),
              ElementsAre(7, 3, -1, -5));
}

TEST(Builder, ComputesWithExtents) {
  Graph graph;
  int64_t n = graph.addSymbol("n", 4, 64, 2), m = graph.addSymbol("m", 1, 9);
  auto combine = [&](int64_t lhs, char op, int64_t rhs) {
    return graph.combineExtents(lhs, op, rhs).value();
  };
  EXPECT_EQ(combine(combine(n, '/', 2), '*', 2), n);
  EXPECT_EQ(combine(combine(m, '*', n), '/', m), n);
  EXPECT_EQ(combine(n, '-', combine(n, '+', 3)), -3);
  EXPECT_EQ(combine(-7, '/', 2), -4);
  WfRange range = graph.getRange(combine(m, '-', n));
  EXPECT_THAT(Shape({range.min, range.max}), ElementsAre(-63, 5));
  EXPECT_FALSE(graph.combineExtents(n, '/', m));
  EXPECT_FALSE(graph.combineExtents(n, '/', 0));
  EXPECT_FALSE(graph.combineExtents(n, '^', 2));
  EXPECT_FALSE(graph.combineExtents(n, '*', int64_t{1} << 59));
  EXPECT_FALSE(graph.combineExtents(int64_t{1} << 59, '*', 1 << 20));
  EXPECT_FALSE(graph.combineExtents(INT64_MIN, '+', 1));
  EXPECT_TRUE(graph.getDiagnostics().empty());
}

TEST(Builder, ResamplesToAnExtentAndReadsOne) {
  Graph graph;
  int64_t n = graph.addSymbol("n", 1, 50);
  Value y = graph.addOp("resample", {graph.addInput("x", {F32, {n}})},
                        {{"axes", 0},
                         {"mode", "nearest"},
                         {"sizes", *graph.combineExtents(n, '*', 2)}});
  Value shift =
      graph.addOp("extent", {}, {{"value", *graph.combineExtents(2, '-', n)}});
  graph.addOutput("y", graph.addOp("add", {y, graph.addOp("cast", {shift},
                                                          {{"type", F32}})}));
  EXPECT_THAT(run(graph, {5}, {1}, {2}), ElementsAre(6, 6));
  EXPECT_THAT(run(graph, {5, 7, 9}, {3}, {6}), ElementsAre(4, 4, 6, 6, 8, 8));
}

TEST(Builder, KeepsLargeConstantsOverSeveralCompilations) {
  Floats table(5000);
  table[4321] = 9;
  Graph graph;
  Value index =
      graph.addOp("cast", {graph.addInput("i", {F32, {2}})}, {{"type", I32}});
  Value weights = graph.addConstant({F32, {5000}}, table.data(), 20000);
  table[4321] = 1;
  graph.addOutput("y", graph.addOp("gather", {weights, index}, {{"axis", 0}}));
  for (int i = 0; i < 2; ++i)
    EXPECT_THAT(run(graph, {4321, 7}, {2}, {2}), ElementsAre(9, 0));
}

TEST(Builder, BorrowsConstantsUntilItHasCompiledThem) {
  constexpr int64_t kCount = 1 << 19;
  auto build = [](const std::shared_ptr<Floats> &table) {
    Graph graph;
    Value index =
        graph.addOp("cast", {graph.addInput("i", {F32, {2}})}, {{"type", I32}});
    Value weights =
        graph.lendConstant({F32, {kCount}}, table->data(), kCount * 4, table);
    graph.addOutput("y",
                    graph.addOp("gather", {weights, index}, {{"axis", 0}}));
    return graph;
  };
  auto getKey = [](Graph &graph) {
    return std::string(Result(wfGraphGetKey(graph.unwrap())).getData());
  };
  auto table = std::make_shared<Floats>(kCount);
  Graph graph = build(table);
  std::string key = getKey(graph);
  EXPECT_LT(key.size(), 4096U);
  // Only a graph that made no copy can see this.
  (*table)[4321] = 9;
  EXPECT_NE(getKey(graph), key);
  Graph twin = build(std::make_shared<Floats>(*table));
  EXPECT_EQ(getKey(twin), getKey(graph));
  EXPECT_THAT(run(graph, {4321, 7}, {2}, {2}), ElementsAre(9, 0));

  EXPECT_EQ(table.use_count(), 2);
  Result finished = std::move(graph).finish();
  EXPECT_EQ(table.use_count(), 1);
  EXPECT_TRUE(finished.getData() == twin.compile().getData());
  EXPECT_FALSE(twin.lendConstant({F32, {3}}, table->data(), 4, table));
  EXPECT_EQ(table.use_count(), 1);
  EXPECT_THAT(std::move(twin).finish().getError(),
              HasSubstr("4 bytes cannot be"));
}

TEST(Builder, MergesElementwiseOpsIntoOneMap) {
  Graph graph;
  Value x = graph.addInput("x", {F32, {3}});
  Value bytes = graph.addOp("cast", {x}, {{"type", UI8}});
  Value half = graph.addOp("shr", {bytes, scalar(graph, UI8, 1)});
  Value y = graph.addOp("fma", {graph.addOp("cast", {half}, {{"type", F32}}),
                                scalar(graph, F32, -2), x});
  graph.addOutput("y", graph.addOp("map", {y, x}));
  EXPECT_THAT(run(graph, {3, 200, 255}, {3}, {3}), ElementsAre(1, 0, 1));
  Result unfused = graph.compile({{"fusion", "off"}, {"emit", "wf"}});
  EXPECT_EQ(unfused.getData().find("wf.map"),
            unfused.getData().rfind("wf.map"));

  EXPECT_FALSE(graph.addOp("map", {y, half}));
  EXPECT_FALSE(graph.addOp("map", {y, x, graph.addInput("z", {F32, {2}})}));
  EXPECT_FALSE(
      graph.addOp("map", {graph.addOp("cast", {x}, {{"type", I1}}), x}));
  EXPECT_EQ(graph.getDiagnostics().size(), 3U);
}

TEST(Builder, GivesTheOtherResultOfAnOp) {
  Graph graph;
  Value x = graph.addInput("x", {F32, {2}});
  Value mean = graph.addOp("mean", {x}, {{"axes", 0}});
  graph.addOutput("y", graph.addOp("result", {mean}, {{"index", 1}}));
  EXPECT_THAT(run(graph, {1, 5}, {2}, {1}), ElementsAre(4));
  EXPECT_FALSE(graph.addOp("result", {mean}, {{"index", -1}}));
  EXPECT_FALSE(graph.addOp("result", {x}, {{"index", 0}}));
}

TEST(Builder, TakesExtentsApart) {
  Graph graph;
  graph.addSymbol("m", 1, 9);
  int64_t n = graph.addSymbol("n", 4, 64, 2), lhs = 0, rhs = 0;
  int64_t rest = graph.combineExtents(n, '%', 6).value();
  for (int64_t extent : {n, rest, graph.combineExtents(n, '/', 6).value()}) {
    char op = wfGraphSplitExtent(graph.unwrap(), extent, &lhs, &rhs);
    EXPECT_EQ(graph.combineExtents(lhs, op, rhs), extent);
  }
  int64_t count = graph.combineExtents(n, '/', 2).value();
  EXPECT_EQ(wfGraphSplitExtent(graph.unwrap(), count, &lhs, &rhs), 's');
  EXPECT_EQ(lhs, 1);
  EXPECT_EQ(wfGraphSplitExtent(graph.unwrap(), 7, &lhs, &rhs), 0);

  WfRange bounds[] = {{1, 1}, {8, 10}};
  WfRange range = wfGraphGetRangeWithin(graph.unwrap(), rest, bounds);
  EXPECT_EQ(std::pair(range.min, range.max), std::pair(2L, 4L));
  bounds[1] = {9, 9};
  EXPECT_EQ(wfGraphGetRangeWithin(graph.unwrap(), n, bounds).max, INT64_MAX);
}

TEST(Builder, GivesGradientsTheirOptionalOperands) {
  for (bool usesIndices : {false, true}) {
    Graph graph;
    Value x = graph.addInput("x", {F32, {4}});
    Attributes pool = {
        {"kind", "max"}, {"axes", 0}, {"size", 2}, {"strides", 2}};
    Value y = graph.addOp("pool", {x}, pool);
    Value extra = usesIndices ? graph.addOp("pool_indices", {x}, pool) : x;
    pool.emplace_back("shape", 4);
    graph.addOutput("dx", graph.addOp("pool_grad", {y, extra}, pool));
    EXPECT_THAT(run(graph, {1, 5, 3, 2}, {4}, {4}), ElementsAre(0, 5, 3, 0));
  }
}

TEST(Builder, RecordsTheSignature) {
  Graph graph;
  Value x = graph.addInput("a \"b\"\n", {F32, {2, 3}},
                           {{"strides", {1, 2}}, {"alignment", 4}});
  graph.addOutput("c", graph.addOp("neg", {x}), {{"alignment", 8}});
  Result compiled = graph.compile();
  WfModule *module = nullptr;
  ASSERT_FALSE(wfModuleLoadMemory(compiled.getData().data(),
                                  compiled.getData().size(), &module));
  const WfTensorInfo &input = *wfModuleGetInput(module, 0);
  EXPECT_STREQ(input.name, "a \"b\"\n");
  EXPECT_THAT(Shape(input.strides, input.strides + 2), ElementsAre(1, 2));
  EXPECT_EQ(input.alignment, 4);
  EXPECT_EQ(wfModuleGetOutput(module, 0)->alignment, 8);
  wfModuleDestroy(module);
}

TEST(Builder, InfersTheTypeOfEveryKindOfOp) {
  Graph graph;
  auto input = [&](ElementType type, Shape shape) {
    return graph.addInput("", {type, std::move(shape)});
  };
  auto expect = [&](const char *op, const std::vector<Value> &operands,
                    const Attributes &attributes, ElementType type,
                    const Shape &shape) {
    Value y = graph.addOp(op, operands, attributes);
    ASSERT_TRUE(y) << op << ": " << graph.getDiagnostics().back().message;
    EXPECT_EQ(y.getType().element, type) << op;
    EXPECT_EQ(y.getType().shape, shape) << op;
    graph.addOutput("", y);
  };
  Value x = input(F32, {1, 2, 8}), dy = input(F32, {1, 2, 6});
  Value places = input(I32, {1, 2, 6});
  expect("im2col", {x}, {{"axes", 2}, {"size", 3}, {"tap_axis", 2}}, F32,
         {1, 2, 3, 6});
  expect("conv_filter_grad", {x, dy},
         {{"axes", 2},
          {"size", 3},
          {"layout", "ncw"},
          {"filter_layout", "oiw"},
          {"allow_tf32", true},
          {"shape", {2, 2, 3}}},
         F32, {2, 2, 3});
  expect("resample_grad", {dy},
         {{"axes", 2},
          {"scales", {0.75}},
          {"mode", "linear"},
          {"shape", {1, 2, 8}}},
         F32, {1, 2, 8});
  expect("pad_grad", {x},
         {{"mode", "edge"},
          {"begin", {0, 0, 1}},
          {"end", {0, 0, 1}},
          {"shape", {1, 2, 6}}},
         F32, {1, 2, 6});
  expect("unpool_grad", {x, places}, {{"index_axes", 2}}, F32, {1, 2, 6});
  expect("scatter_elements", {x, places, dy}, {{"kind", "add"}, {"axis", 2}},
         F32, {1, 2, 8});
  expect("scatter", {x, input(I64, {6}), dy},
         {{"kind", "replace"}, {"axis", 2}}, F32, {1, 2, 8});
  expect("matmul", {x, x, input(F32, {2})},
         {{"transpose_rhs", true}, {"alpha", 2}, {"beta", 0.5}}, F32,
         {1, 2, 2});
  expect("reduce", {x}, {{"kind", "argmin"}, {"axes", 2}, {"type", I8}}, I8,
         {1, 2, 1});
  expect("random", {scalar(graph, I64, 1), scalar(graph, I64, 0)},
         {{"distribution", "uniform"},
          {"low", 1},
          {"high", 7},
          {"type", UI8},
          {"shape", {9}}},
         UI8, {9});
  expect("ge", {places, input(I32, {4, 1, 1})}, {}, I1, {4, 2, 6});
  Result compiled = graph.compile({{"emit", "gpu"}});
  EXPECT_TRUE(compiled) << compiled.getError();
}

TEST(Builder, SaysWhyAnOpIsUnsupported) {
  Graph graph;
  auto why = [&](const char *op, const std::vector<TensorType> &operands,
                 const Attributes &attributes = {}) {
    return graph.checkOp(op, operands, attributes).getError();
  };
  TensorType x{F32, {4, 6}}, words{I32, {4, 6}};
  TensorType symbolic{F32, {graph.addSymbol("n", 1, 9)}};
  Attributes window = {{"kind", "average"}, {"axes", 0}, {"size", 2}};
  EXPECT_EQ(why("pool", {x}, window), "");
  EXPECT_THAT(why("pool", {words}, window), HasSubstr("average needs floats"));
  EXPECT_THAT(why("pool", {symbolic}, window), HasSubstr("may be empty"));
  EXPECT_THAT(why("pool", {x}), HasSubstr("'axes' is missing"));
  EXPECT_THAT(why("pool", {x}, {{"axes", 0}, {"size", 2}}),
              HasSubstr("'kind'"));
  EXPECT_THAT(why("pool", {x}, {{"kind", "median"}}), HasSubstr("median"));
  EXPECT_THAT(why("pool", {x, x}), HasSubstr("cannot take 2 operands"));
  EXPECT_THAT(why("fft", {x}), HasSubstr("there is no op 'fft'"));
  EXPECT_THAT(why("band", {x}), HasSubstr("there is no op"));
  EXPECT_THAT(why("exp", {words}), HasSubstr("exp does not take 'i32'"));
  EXPECT_THAT(why("add", {x, words}), HasSubstr("cannot mix"));
  EXPECT_THAT(why("add", {x, {F32, {5}}}), HasSubstr("cannot broadcast"));
  EXPECT_THAT(why("select", {x, x, x}), HasSubstr("condition"));
  EXPECT_THAT(why("exp", {x}, {{"base", 2}}), HasSubstr("'base' is unknown"));
  EXPECT_THAT(why("exp", {{F32, {-7}}}), HasSubstr("-7 is not an extent"));
  EXPECT_THAT(why("exp", {{F32, Shape(17, 1)}}), HasSubstr("limit of 16"));
  EXPECT_THAT(why("exp", {{static_cast<ElementType>(0x120), {}}}),
              HasSubstr("lacks"));
  EXPECT_THAT(why("transpose", {x}), HasSubstr("'permutation'"));
  EXPECT_THAT(why("transpose", {x}, {{"permutation", "xy"}}),
              HasSubstr("must be a list of integers"));
  EXPECT_THAT(why("reshape", {x}, {{"shape", {5, -1}}}),
              HasSubstr("no extent"));
  EXPECT_THAT(why("reduce", {x}, {{"kind", "sum"}, {"axes", 2}}),
              HasSubstr("out of range"));
  EXPECT_THAT(why("fill", {}, {{"shape", 1}, {"value", 1}}),
              HasSubstr("'type'"));
  EXPECT_TRUE(graph.getDiagnostics().empty());
}

TEST(Builder, GathersOneDiagnosticForEachMistake) {
  Graph graph, other;
  Value x = graph.addInput("x", {F32, {2}});
  graph.setLocation("first");
  Value bad = graph.addOp("transpose", {x}, {{"permutation", {3}}});
  EXPECT_FALSE(bad);
  graph.addOutput("y", graph.addOp("exp", {bad}));
  graph.setLocation("second");
  EXPECT_FALSE(graph.addConstant({F32, {2}}, "abc", 3));
  EXPECT_FALSE(graph.addOp("exp", {other.addInput("x", {F32, {2}})}));
  EXPECT_FALSE(graph.addInput("z", {F32, {2}}, {{"alignment", 3}}));

  Result result = graph.compile();
  std::vector<Diagnostic> diagnostics = result.getDiagnostics();
  ASSERT_EQ(diagnostics.size(), 4U) << result.getError();
  EXPECT_EQ(diagnostics[0].location, "first");
  EXPECT_EQ(diagnostics[0].message, "axis 3 is out of range for rank 1");
  EXPECT_THAT(result.getError(), HasSubstr("\nerror: 'second': 3 bytes"));
  EXPECT_THAT(diagnostics[2].message, HasSubstr("not of this graph"));
  EXPECT_THAT(diagnostics[3].message, HasSubstr("power of two"));
}

TEST(Builder, RefusesAnIncompleteGraph) {
  Graph graph;
  EXPECT_THAT(graph.compile().getError(), HasSubstr("no output"));
  graph.addSymbol("n", 1, 4);
  graph.addOutput("y", graph.addInput("x", {F32, {2}}));
  EXPECT_THAT(graph.compile().getError(), HasSubstr("symbol \"n\" is not"));
}

TEST(Builder, FoldsWhatNeedsNoInput) {
  Graph graph;
  Value n = graph.addOp("iota", {}, {{"axis", 0}, {"type", I64}, {"shape", 3}});
  for (int64_t factor : {2, 4}) {
    n = graph.addOp("add", {n, n});
    Result folded = graph.fold(n);
    ASSERT_TRUE(folded) << folded.getError();
    const auto *data = static_cast<int64_t *>(folded.getTensors()[0].data);
    EXPECT_THAT(Shape(data, data + 3), ElementsAre(0, factor, 2 * factor));
  }
  Value sum = graph.addOp("add", {n, graph.addInput("x", {I64, {3}})});
  EXPECT_THAT(graph.fold(sum).getError(), HasSubstr("depends on an input"));
  Value large = graph.addOp("broadcast", {n}, {{"shape", {1 << 20, 3}}});
  EXPECT_THAT(graph.fold(large).getError(), HasSubstr("too large"));
}

TEST(Compiler, GivesDiagnosticsAsValues) {
  Result result = compile("\n  nonsense", {}, "a.mlir");
  ASSERT_EQ(result.getDiagnostics().size(), 1U);
  EXPECT_EQ(result.getDiagnostics()[0].location, "2:3");
  EXPECT_EQ(result.getError(),
            "a.mlir:2:3: error: " + result.getDiagnostics()[0].message);
  EXPECT_EQ(compile("", {{"speed", "11"}}).getDiagnostics().at(0).message,
            "unknown option 'speed'");
  EXPECT_THAT(importOnnx("text").getError(), HasSubstr("not an ONNX model"));
}

TEST(Compiler, EvaluatesAndReportsOnABuiltSource) {
  Graph graph;
  Value x = graph.addInput("x", {F32, {2}});
  graph.setLocation("the root");
  graph.addOutput("y", graph.addOp("sqrt", {x}));
  Floats data = {4, 9};
  Shape shape = {2};
  Result result = evaluate(graph.getSource().getData(), {view(data, shape)});
  EXPECT_EQ(static_cast<float *>(result.getTensors().at(0).data)[1], 3);
  EXPECT_THAT(std::string(graph.compile({{"report", "text"}}).getData()),
              HasSubstr("wf.map 'the root'"));
}
