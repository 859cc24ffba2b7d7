//===- RandomGraph.cpp - Seeded graphs of every tensor op -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RandomGraph.h"

#include "warpfold/Dialect/WfOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::test;

using Shape = SmallVector<int64_t>;

namespace {
class Generator {
public:
  Generator(Block &block, Location loc, Choices random,
            const GraphOptions &options)
      : block(block), b(ImplicitLocOpBuilder::atBlockEnd(loc, &block)),
        random(random), options(options) {}

  /// Fills the block, and returns the tensors that are its results.
  SmallVector<Value> generate();

private:
  int64_t draw(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  }
  bool chance(double p) { return static_cast<double>(draw(0, 99)) < 100 * p; }
  Shape shuffle(int64_t count) {
    Shape order = llvm::to_vector(llvm::seq(count));
    llvm::shuffle(order.begin(), order.end(), random);
    return order;
  }
  /// Returns one or two axes, in any order.
  Shape drawAxes(Value x) {
    Shape axes = shuffle(getRank(x));
    axes.truncate(std::min(getRank(x), draw(1, 2)));
    return axes;
  }
  RankedTensorType getType(ArrayRef<int64_t> shape, Type element = {}) {
    return RankedTensorType::get(shape, element ? element : b.getF32Type());
  }
  Value toFloat(Value x) { return CastOp::create(b, x, b.getF32Type()); }

  Value makeConstant(const Shape &shape);
  Value makeLeaf(const Shape &shape);
  Value getTensor(const Shape &shape);
  Value makeIndices(const Shape &shape) {
    return CastOp::create(b, getTensor(shape), b.getI32Type());
  }
  Shape drawBroadcastSource(Value x);
  WindowAttr drawWindow(Value x);

  Value addOp(Value x);
  Value addMap(Value x);
  Value addReshape(Value x);
  Value addSlice(Value x);
  Value addPad(Value x);
  Value addLookup(Value x);
  Value addReduce(Value x);
  Value addPool(Value x);
  Value addColumns(Value x);
  Value addResample(Value x);
  Value addConv(Value x);
  Value addMatmul(Value x);
  Value addScaling(Value x, int64_t axis);

  Block &block;
  ImplicitLocOpBuilder b;
  Choices random;
  GraphOptions options;
  SmallVector<Value> values;
};
} // namespace

Value Generator::makeConstant(const Shape &shape) {
  SmallVector<float> data(chance(0.2) ? 1 : llvm::product_of(shape));
  for (float &element : data)
    element = static_cast<float>(draw(-8, 8)) / 4;
  return ConstantOp::create(
      b, DenseElementsAttr::get(getType(shape), ArrayRef(data)));
}

Value Generator::makeLeaf(const Shape &shape) {
  if (chance(options.constants))
    return makeConstant(shape);
  if (!shape.empty() && chance(0.1))
    return IotaOp::create(b, getType(shape), draw(0, std::ssize(shape) - 1));
  return block.addArgument(getType(shape), b.getLoc());
}

/// Often returns an earlier tensor, maybe transposed, which makes a diamond.
Value Generator::getTensor(const Shape &shape) {
  for (Value value : values) {
    Shape order = shuffle(getRank(value));
    if (llvm::equal(getShape(value), shape) && chance(0.4))
      return value;
    if (applyPermutation(getShape(value), order) == shape && chance(0.5))
      return TransposeOp::create(b, value, order);
  }
  return values.emplace_back(makeLeaf(shape));
}

Shape Generator::drawBroadcastSource(Value x) {
  Shape shape(getShape(x));
  if (chance(0.4))
    return shape;
  for (int64_t &extent : shape)
    if (chance(0.4))
      extent = 1;
  shape.erase(shape.begin(), shape.begin() + draw(0, getRank(x) - 1));
  return shape;
}

WindowAttr Generator::drawWindow(Value x) {
  bool isWhole = chance(0.3);
  return WindowAttr::get(
      b.getContext(), llvm::map_to_vector(drawAxes(x), [&](int64_t axis) {
        if (isWhole)
          return AxisWindow{axis, getShape(x)[axis]};
        int64_t size = draw(1, 2);
        return AxisWindow{axis, size, draw(1, 2), 1, size - 1};
      }));
}

Value Generator::addMap(Value x) {
  Value other = getTensor(drawBroadcastSource(x));
  if (chance(0.2))
    other = BroadcastOp::create(b, x.getType(), other);
  else if (chance(0.3))
    other = toFloat(CastOp::create(b, other, b.getF64Type()));
  return MapOp::create(b, {x, other}, b.getF32Type(),
                       [](OpBuilder &b, Location loc, ValueRange in) -> Value {
                         return arith::SubFOp::create(b, loc, in[0], in[1]);
                       });
}

Value Generator::addReshape(Value x) {
  Shape shape(getShape(x));
  if (int64_t axis = draw(0, getRank(x) - 1); axis > 0 && chance(0.5)) {
    shape[axis - 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
  } else if (shape.size() < 5) {
    int64_t factor = shape[axis] % 2 == 0 ? 2 : 1;
    shape[axis] /= factor;
    shape.insert(shape.begin() + axis, factor);
  }
  return ReshapeOp::create(b, getType(shape), x);
}

Value Generator::addSlice(Value x) {
  Shape shape(getShape(x)), starts(shape.size(), 0), steps(shape.size(), 1);
  for (int64_t axis : drawAxes(x)) {
    starts[axis] = draw(0, shape[axis] - 1);
    steps[axis] = chance(0.5) ? -1 : draw(1, 2);
    shape[axis] = steps[axis] < 0
                      ? starts[axis] + 1
                      : (shape[axis] - starts[axis] - 1) / steps[axis] + 1;
  }
  return SliceOp::create(b, getType(shape), x, starts, steps);
}

Value Generator::addPad(Value x) {
  auto mode = static_cast<PadMode>(draw(0, 3));
  Shape begin(getRank(x), 0), end = begin, between = begin;
  for (int64_t axis : drawAxes(x)) {
    begin[axis] = draw(0, 1);
    end[axis] = draw(0, 1);
    between[axis] = draw(0, 1);
  }
  DenseI64ArrayAttr interior;
  if (mode == PadMode::Constant)
    interior = b.getDenseI64ArrayAttr(between);
  Value y = PadOp::create(b, x, mode, begin, end, interior, TypedAttr());
  if (chance(0.6))
    return y;
  return PadGradOp::create(b, x.getType(), addMap(y), mode, begin, end,
                           interior);
}

Value Generator::addLookup(Value x) {
  int64_t axis = draw(0, getRank(x) - 1);
  auto kind = static_cast<ScatterKind>(draw(0, 1));
  Shape shape(getShape(x));
  shape[axis] = draw(1, 3);
  if (chance(0.3))
    return ConcatOp::create(b, ValueRange{x, getTensor(shape)}, axis);
  if (chance(0.5)) {
    Value indices = makeIndices(shape);
    if (chance(0.5))
      return GatherElementsOp::create(b, x, indices, axis);
    return ScatterElementsOp::create(b, kind, x, indices, getTensor(shape),
                                     axis);
  }
  shape.resize(draw(getRank(x) == 1, getRank(x) < 5 ? 2 : 1));
  for (int64_t &extent : shape)
    extent = draw(1, 3);
  Value indices = makeIndices(shape);
  Value y = GatherOp::create(b, x, indices, axis);
  if (chance(0.5))
    return y;
  return ScatterOp::create(b, kind, x, indices, addMap(y), axis);
}

Value Generator::addReduce(Value x) {
  if (chance(0.3))
    return toFloat(ReduceOp::create(b, ReduceKind::ArgMax, x, drawAxes(x),
                                    b.getI32Type()));
  Value y = ReduceOp::create(b, chance(0.5) ? ReduceKind::Sum : ReduceKind::Min,
                             x, drawAxes(x));
  if (chance(0.5))
    return y;
  return MapOp::create(b, {y, x}, b.getF32Type(),
                       [](OpBuilder &b, Location loc, ValueRange in) -> Value {
                         return arith::SubFOp::create(b, loc, in[0], in[1]);
                       });
}

Value Generator::addPool(Value x) {
  WindowAttr window = drawWindow(x);
  RankedTensorType type = *inferWindowedType(b.getLoc(), x.getType(), window);
  DenseI64ArrayAttr indexAxes;
  if (chance(0.7))
    indexAxes = chance(0.5) ? window.getAxes()
                            : b.getDenseI64ArrayAttr(shuffle(getRank(x)));
  auto pool =
      PoolOp::create(b, type, getType(type.getShape(), b.getI32Type()), x,
                     PoolKind::Max, window, false, nullptr, nullptr, indexAxes);
  Value y = pool.getResult(), indices = pool.getIndices();
  if (chance(0.3))
    return chance(0.5) ? y : toFloat(indices);
  if (!indexAxes || chance(0.4))
    return PoolGradOp::create(b, x.getType(), y, nullptr, indices,
                              PoolKind::Max, window, false, nullptr, nullptr,
                              indexAxes);
  if (chance(0.5))
    return UnpoolOp::create(b, x.getType(), y, indices, indexAxes);
  return UnpoolGradOp::create(b, type, addMap(x), indices, indexAxes);
}

Value Generator::addColumns(Value x) {
  WindowAttr window = drawWindow(x);
  int64_t tapAxis = draw(0, getRank(x));
  Value columns = Im2colOp::create(b, x, window, tapAxis);
  if (getRank(x) < 5 && chance(0.5))
    return columns;
  return Col2imOp::create(b, x.getType(), addMap(columns), window, tapAxis);
}

Value Generator::addResample(Value x) {
  Shape axes = drawAxes(x);
  Shape sizes = llvm::map_to_vector(axes, [&](int64_t) { return draw(1, 4); });
  auto sampling = SamplingAttr::get(
      b.getContext(), b.getDenseI64ArrayAttr(axes),
      b.getDenseI64ArrayAttr(sizes), {}, SamplingMode::Nearest,
      Coordinates::HalfPixel, Rounding::Floor, {}, false, false, {}, {}, false,
      {}, false);
  Value y = ResampleOp::create(b, x, sampling);
  if (chance(0.6))
    return y;
  return ResampleGradOp::create(b, x.getType(), y, sampling);
}

/// Adds a few steps of arithmetic with a constant for each entry of `axis`.
Value Generator::addScaling(Value x, int64_t axis) {
  for (int64_t maps = draw(0, 2); maps > 0; --maps) {
    if (chance(0.1))
      axis = draw(0, getRank(x) - 1);
    Shape shape(getRank(x) - axis, 1);
    shape.front() = getShape(x)[axis];
    x = MapOp::create(
        b,
        {makeConstant(shape), x, makeConstant(chance(0.8) ? shape : Shape())},
        b.getF32Type(), [&](OpBuilder &b, Location loc, ValueRange in) {
          Value y = in[1];
          for (int64_t steps = draw(1, 3); steps > 0; --steps) {
            Value k = in[2 * draw(0, 1)];
            if (chance(0.3))
              k = arith::AddFOp::create(b, loc, in[0], in[2]);
            auto [lhs, rhs] = chance(0.5) ? std::pair(y, k) : std::pair(k, y);
            if (chance(0.5))
              y = arith::MulFOp::create(b, loc, lhs, rhs);
            else if (chance(0.8))
              y = arith::SubFOp::create(b, loc, lhs, rhs);
            else
              y = arith::MaximumFOp::create(b, loc, lhs, rhs);
          }
          return y;
        });
  }
  return x;
}

Value Generator::addConv(Value x) {
  auto permute = [&](StringRef letters) {
    std::string layout;
    for (int64_t axis : shuffle(getRank(x)))
      layout += letters[axis];
    return layout;
  };
  std::string layout = permute("nchwde"), filterLayout = permute("oihwde");
  int64_t channels = getShape(x)[layout.find('c')];
  int64_t groups = chance(0.3) ? channels : 1;
  Shape filter(getRank(x));
  filter[filterLayout.find('o')] = groups * draw(1, 3);
  filter[filterLayout.find('i')] = channels / groups;
  SmallVector<AxisWindow> windows;
  for (int64_t axis : shuffle(getRank(x))) {
    if (layout[axis] == 'n' || layout[axis] == 'c')
      continue;
    int64_t size = filter[filterLayout.find(layout[axis])] = draw(1, 2);
    windows.push_back({axis, size, 1, 1, size - 1});
  }
  Value y = ConvOp::create(
      b, x, chance(0.7) ? makeConstant(filter) : getTensor(filter),
      WindowAttr::get(b.getContext(), windows), layout, filterLayout, groups);
  return addScaling(y, static_cast<int64_t>(layout.find('c')));
}

Value Generator::addMatmul(Value x) {
  bool xIsLhs = chance(0.5), flipX = chance(0.5), flipOther = chance(0.5);
  Shape shape(getShape(x));
  int64_t depth = shape[getRank(x) - (xIsLhs != flipX ? 1 : 2)];
  shape.pop_back_n(2);
  shape.erase(shape.begin(), shape.begin() + draw(0, std::ssize(shape)));
  shape.push_back(draw(1, 3));
  shape.insert(shape.end() - (xIsLhs != flipOther ? 1 : 0), depth);
  Value other = chance(0.6) ? makeConstant(shape) : getTensor(shape);
  MatmulOp y = xIsLhs ? MatmulOp::create(b, x, other, flipX, flipOther)
                      : MatmulOp::create(b, other, x, flipOther, flipX);
  if (chance(0.4)) {
    Shape source = drawBroadcastSource(y);
    y.getAddendMutable().assign(chance(0.6) ? makeConstant(source)
                                            : getTensor(source));
    y.setAlphaAttr(b.getF64FloatAttr(2));
    y.setBetaAttr(b.getF64FloatAttr(0.5));
    y->moveBefore(&block, block.end());
  }
  return addScaling(y, getRank(y) - (xIsLhs ? 1 : 2));
}

Value Generator::addOp(Value x) {
  if (getRank(x) >= 2 && chance(options.products))
    return getRank(x) >= 3 && chance(0.6) ? addConv(x) : addMatmul(x);
  if (chance(0.25))
    return TransposeOp::create(b, x, shuffle(getRank(x)));
  static constexpr std::array kMakers = {
      &Generator::addMap,     &Generator::addMap,     &Generator::addMap,
      &Generator::addReshape, &Generator::addSlice,   &Generator::addPad,
      &Generator::addLookup,  &Generator::addLookup,  &Generator::addReduce,
      &Generator::addPool,    &Generator::addColumns, &Generator::addResample};
  return (this->*kMakers[draw(0, std::ssize(kMakers) - 1)])(x);
}

SmallVector<Value> Generator::generate() {
  Shape shape(draw(1, 5), 1);
  for (int64_t &extent : shape)
    extent = draw(1, std::min(options.maxExtent,
                              options.maxElements / llvm::product_of(shape)));
  Value last = getTensor(shape);
  for (int64_t ops = draw(1, 7); ops > 0; --ops) {
    if (llvm::product_of(getShape(last)) > options.maxElements)
      break;
    last = values.emplace_back(addOp(last));
  }

  SmallVector<Value> results = {last};
  for (Value value : values)
    if (chance(0.2) && (!options.fused || value.getType() == last.getType()))
      results.push_back(value);
  return results;
}

OwningOpRef<ModuleOp> test::makeRandomGraph(MLIRContext &context,
                                            Choices choices,
                                            const GraphOptions &options) {
  ImplicitLocOpBuilder b(UnknownLoc::get(&context), &context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(b);
  b.setInsertionPointToEnd(module->getBody());
  auto graph = func::FuncOp::create(b, "main", b.getFunctionType({}, {}));
  Block *body = b.createBlock(&graph.getBody());
  SmallVector<Value> results =
      Generator(*body, b.getLoc(), choices, options).generate();

  if (options.fused) {
    Block *inner = std::exchange(
        body, b.createBlock(
                  body, body->getArgumentTypes(),
                  SmallVector<Location>(body->getNumArguments(), b.getLoc())));
    auto fusion =
        FusionOp::create(b, ValueRange(results).getTypes(),
                         body->getArguments(), Attribute(), ArrayAttr());
    inner->moveBefore(&fusion.getRegion(), fusion.getRegion().end());
    b.setInsertionPointToEnd(inner);
    YieldOp::create(b, results);
    results = fusion.getResults();
  }
  b.setInsertionPointToEnd(body);
  func::ReturnOp::create(b, results);
  graph.setType(b.getFunctionType(body->getArgumentTypes(),
                                  ValueRange(results).getTypes()));
  return module;
}

std::string test::printRandomGraph(Choices choices,
                                   const GraphOptions &options) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<arith::ArithDialect, func::FuncDialect, WfDialect>();
  return debugString(*makeRandomGraph(context, choices, options));
}
