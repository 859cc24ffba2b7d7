//===- ElementwiseOps.cpp - Scalar functions as maps ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builder/Ops.h"

#include "warpfold/Dialect/WfOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::arith;
using namespace mlir::math;

using Emit = Value (*)(OpBuilder &, Location, ValueRange);

template <typename Op>
static Value emit(OpBuilder &builder, Location loc, ValueRange operands) {
  return builder
      .create(loc, builder.getStringAttr(Op::getOperationName()), operands,
              operands.back().getType())
      ->getResult(0);
}

template <CmpFPredicate predicate>
static Value compare(OpBuilder &builder, Location loc, ValueRange operands) {
  return CmpFOp::create(builder, loc, predicate, operands[0], operands[1]);
}

template <CmpIPredicate predicate>
static Value compare(OpBuilder &builder, Location loc, ValueRange operands) {
  return CmpIOp::create(builder, loc, predicate, operands[0], operands[1]);
}

static Value keep(OpBuilder &, Location, ValueRange operands) {
  return operands[0];
}

/// Gives `constant op x`.
template <typename Op, int constant>
static Value after(OpBuilder &builder, Location loc, ValueRange operands) {
  Type type = operands[0].getType();
  APInt bits(type.getIntOrFloatBitWidth(), constant, /*isSigned=*/true);
  Value lhs =
      arith::ConstantOp::create(builder, loc, IntegerAttr::get(type, bits));
  return Op::create(builder, loc, lhs, operands[0]);
}

namespace {
/// An emitter is null for the elements that the function does not take.
struct Function {
  StringLiteral name;
  size_t arity;
  Emit onFloats;
  Emit onSigned = nullptr;
  Emit onUnsigned = nullptr;
  Emit onBooleans = nullptr;
  bool givesBoolean = false;

  Emit getEmitter(Type element) const {
    if (!element.isInteger())
      return onFloats;
    if (element.isInteger(1))
      return onBooleans;
    return element.isUnsignedInteger() ? onUnsigned : onSigned;
  }
};
} // namespace

template <CmpFPredicate floats, CmpIPredicate sign, CmpIPredicate noSign = sign>
static constexpr Function comparison(StringLiteral name) {
  return {name,
          2,
          compare<floats>,
          compare<sign>,
          compare<noSign>,
          compare<noSign>,
          /*givesBoolean=*/true};
}

template <typename Op>
static constexpr Function bitwise(StringLiteral name) {
  return {name, 2, nullptr, emit<Op>, emit<Op>, emit<Op>};
}

using F = CmpFPredicate;
using I = CmpIPredicate;

static constexpr Function kFunctions[] = {
    {"abs", 1, emit<AbsFOp>, emit<AbsIOp>, keep},
    {"neg", 1, emit<NegFOp>, after<SubIOp, 0>, after<SubIOp, 0>},
    {"not", 1, nullptr, after<XOrIOp, -1>, after<XOrIOp, -1>,
     after<XOrIOp, -1>},
    {"ceil", 1, emit<CeilOp>},
    {"cos", 1, emit<CosOp>},
    {"erf", 1, emit<ErfOp>},
    {"erfc", 1, emit<ErfcOp>},
    {"exp", 1, emit<ExpOp>},
    {"expm1", 1, emit<ExpM1Op>},
    {"floor", 1, emit<FloorOp>},
    {"log", 1, emit<LogOp>},
    {"log1p", 1, emit<Log1pOp>},
    {"roundeven", 1, emit<RoundEvenOp>},
    {"rsqrt", 1, emit<RsqrtOp>},
    {"sin", 1, emit<SinOp>},
    {"sqrt", 1, emit<SqrtOp>},
    {"tanh", 1, emit<TanhOp>},
    {"add", 2, emit<AddFOp>, emit<AddIOp>, emit<AddIOp>},
    {"sub", 2, emit<SubFOp>, emit<SubIOp>, emit<SubIOp>},
    {"mul", 2, emit<MulFOp>, emit<MulIOp>, emit<MulIOp>},
    {"div", 2, emit<DivFOp>, emit<DivSIOp>, emit<DivUIOp>},
    {"rem", 2, emit<RemFOp>, emit<RemSIOp>, emit<RemUIOp>},
    {"pow", 2, emit<PowFOp>, emit<IPowIOp>},
    {"copysign", 2, emit<CopySignOp>},
    {"min", 2, emit<MinimumFOp>, emit<MinSIOp>, emit<MinUIOp>, emit<AndIOp>},
    {"max", 2, emit<MaximumFOp>, emit<MaxSIOp>, emit<MaxUIOp>, emit<OrIOp>},
    bitwise<AndIOp>("and"),
    bitwise<OrIOp>("or"),
    bitwise<XOrIOp>("xor"),
    comparison<F::OEQ, I::eq>("eq"),
    comparison<F::UNE, I::ne>("ne"),
    comparison<F::OLT, I::slt, I::ult>("lt"),
    comparison<F::OLE, I::sle, I::ule>("le"),
    comparison<F::OGT, I::sgt, I::ugt>("gt"),
    comparison<F::OGE, I::sge, I::uge>("ge"),
    {"select", 3, emit<SelectOp>, emit<SelectOp>, emit<SelectOp>,
     emit<SelectOp>},
};

static LogicalResult checkOperands(OpRequest &request, const Function &known) {
  if (failed(request.checkOperandCount(known.arity, known.arity)) ||
      failed(request.attributes.finish()))
    return failure();
  auto refuse = [&] { return emitError(request.loc) << known.name << ' '; };
  ValueRange data = request.operands.take_back(2);
  if (known.arity == 3 &&
      !getElementTypeOrSelf(request.operands[0]).isInteger(1))
    return refuse() << "needs a condition of i1";
  Type element = getElementTypeOrSelf(data.front());
  if (Type other = getElementTypeOrSelf(data.back()); other != element)
    return refuse() << "cannot mix " << element << " and " << other;
  if (!known.getEmitter(element))
    return refuse() << "does not take " << element;

  FailureOr<Extents> extents = Extents();
  for (Type type : request.operands.getTypes())
    if (failed(extents = broadcastExtents(*extents, getExtents(type))))
      return refuse() << "cannot broadcast " << request.operands.getTypes()
                      << " together";
  return success();
}

/// Returns the element of a constant of rank 0, as the body of a map has it.
static TypedAttr getScalarConstant(Value tensor) {
  DenseElementsAttr elements;
  if (!matchPattern(tensor, m_Constant(&elements)) ||
      elements.getType().getRank() != 0)
    return {};
  Type scalar = getScalarType(elements.getElementType());
  if (scalar.isInteger())
    return IntegerAttr::get(scalar, elements.getSplatValue<APInt>());
  return elements.getSplatValue<FloatAttr>();
}

std::optional<Value> wf::buildElementwiseOp(OpRequest &request) {
  const Function *known = llvm::find_if(
      kFunctions, [&](const Function &f) { return f.name == request.name; });
  if (known == std::end(kFunctions))
    return std::nullopt;
  bool isApproximate = bool(request.attributes.getFlag("approximate"));
  if (failed(checkOperands(request, *known)))
    return Value();

  // Scalars go into the body, where they cost no load and a divisor is known.
  SmallVector<Value> inputs;
  llvm::copy_if(request.operands, std::back_inserter(inputs),
                std::not_fn(getScalarConstant));
  if (inputs.empty())
    inputs.push_back(request.operands.front());
  Type element = getElementTypeOrSelf(request.operands.back());
  auto buildBody = [&](OpBuilder &builder, Location loc, ValueRange arguments) {
    auto scalars = llvm::map_to_vector(request.operands, [&](Value operand) {
      size_t position = llvm::find(inputs, operand) - inputs.begin();
      return position < inputs.size()
                 ? arguments[position]
                 : arith::ConstantOp::create(builder, loc,
                                             getScalarConstant(operand));
    });
    Value result = known->getEmitter(element)(builder, loc, scalars);
    if (auto op = result.getDefiningOp<ArithFastMathInterface>();
        op && isApproximate)
      op->setAttr(op.getFastMathAttrName(),
                  builder.getAttr<FastMathFlagsAttr>(FastMathFlags::afn));
    return result;
  };
  inputs.erase(llvm::unique(inputs), inputs.end());
  auto map = MapOp::create(
      request.builder, request.loc, inputs,
      known->givesBoolean ? request.builder.getI1Type() : element, buildBody);
  if (succeeded(verify(map)))
    return map;
  map.erase();
  return Value();
}
