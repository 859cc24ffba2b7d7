//===- WfElementwiseOps.td - Fills and elementwise ops --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_WFELEMENTWISEOPS_TD
#define WARPFOLD_DIALECT_WFELEMENTWISEOPS_TD

def Wf_ConstantOp : Wf_TensorOp<"constant", "Generator",
    [ConstantLike, AllTypesMatch<["value", "result"]>]> {
  let summary = "A tensor known at compile time";
  let description = [{
    ```mlir
    %w = wf.constant dense<[1.0, 2.0, 1.0]> : tensor<3xf32>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let axes = CarriesAxes;
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
}

def Wf_CastOp : Wf_TensorOp<"cast", "Elementwise"> {
  let summary = "Converts each element";
  let description = [{
    A float becomes an integer by truncation, saturating, and NaN becomes 0.
    Integers wrap. Anything but zero becomes a true `i1`, and true becomes 1. A
    conversion to a 16-bit float goes through `f32`.

    ```mlir
    %y = wf.cast %x : (tensor<8xui8>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins Wf_ComputedTensor:$input);
  let results = (outs Wf_ComputedTensor:$result);
  let builders = [OpBuilder<(ins "Value":$input, "Type":$elementType)>];
  let skipDefaultBuilders = 1;
  let axes = CarriesAxes;
  let instructions = "";
  let assemblyFormat = "$input " # types;
  let hasFolder = 1;
}

def Wf_MapOp : Wf_TensorOp<"map", "Elementwise",
    [IsolatedFromAbove, SingleBlock]> {
  let summary = "Applies a scalar function, with broadcasting";
  let description = [{
    The inputs broadcast as in NumPy. The body holds scalar `arith` and `math`
    ops, and sees unsigned elements as signless. It sees an 8-bit float as an `i8`,
    which `arith.bitcast`, `arith.extf` and `arith.truncf` convert.

    What `arith` leaves undefined is defined here. An integer division by zero
    gives 0, and its remainder is the dividend. The lowest integer over -1 wraps.
    A shift by the width or more shifts every bit out. A float converts to an
    integer as in `wf.cast`.

    ```mlir
    %y = wf.map %x, %bias : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32> {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      wf.yield %sum : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Wf_Tensor>:$inputs);
  let regions = (region SizedRegion<1>:$region);
  let builders = [OpBuilder<(ins "ValueRange":$inputs, "Type":$elementType,
      "function_ref<Value(OpBuilder &, Location, ValueRange)>":$buildBody)>];
  let axes = Broadcasts;
  let instructions = "";
  let assemblyFormat = "$inputs " # types # " $region";
  let hasVerifier = 0;
  let hasFolder = 1;
  let hasRegionVerifier = 1;
}

def Wf_YieldOp : Wf_Op<"yield",
    [Pure, Terminator, ParentOneOf<["MapOp", "FusionOp"]>]> {
  let summary = "Gives the results of a region";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Wf_IotaOp : Wf_TensorOp<"iota", "Generator"> {
  let summary = "Gives each element its position along an axis";
  let description = [{
    Positions are converted from `i64` as in `wf.cast`. The axis may be symbolic.

    ```mlir
    %columns = wf.iota {axis = 1} : tensor<4x6xi32>
    ```
  }];
  let arguments = (ins I64Attr:$axis);
  let results = (outs Wf_NumberTensor:$result);
  let axes = ActsAlongAxis;
  let instructions = "2";
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Wf_Distribution : Wf_Enum<"Distribution", "What a random fill draws", [
  I32EnumAttrCase<"Uniform", 0, "uniform">,
  I32EnumAttrCase<"Normal", 1, "normal">]>;

def Wf_Word : 0DTensorOf<[I64]>,
    BuildableType<"::mlir::RankedTensorType::get({}, $_builder.getI64Type())">;

def Wf_Step : AnyTypeOf<[I8, UI8, I16, UI16, Wf_Float8]>;

class Wf_QuantizationBase<string mnemonic, dag tensors>
    : Wf_TensorOp<mnemonic, "Composite", [Inferred, Wf_NoEmitter]> {
  let arguments = tensors;
  let axes = Broadcasts;
  let assemblyFormat = "$input `,` $scale `,` $zero_point " # types;
  let hasVerifier = 0;
}

def Wf_QuantizeOp : Wf_QuantizationBase<"quantize",
    (ins Wf_FloatTensor:$input, Wf_FloatTensor:$scale,
         Wf_TensorOf<[Wf_Step]>:$zero_point, UnitAttr:$overflows)> {
  let summary = "Rounds floats to the steps of a scale";
  let description = [{
    Gives `roundeven(x / scale) + zero_point`, within the range of the zero point's
    type, which the result has. NaN gives the least. The scale has the input's type,
    and 16-bit floats are divided in `f32`. The scale and the zero point broadcast to
    the input, so there may be one for the tensor or one for each place along an axis.

    An 8-bit float is the nearest to `x / scale + zero_point`, and NaN stays NaN. What
    is too large gives the largest, or with `overflows` infinity or NaN.

    ```mlir
    %q = wf.quantize %x, %scale, %zero
        : (tensor<4x6xf32>, tensor<f32>, tensor<ui8>) -> tensor<4x6xui8>
    ```
  }];
}

def Wf_DequantizeOp : Wf_QuantizationBase<"dequantize",
    (ins Wf_TensorOf<[Wf_Step, I32, F32]>:$input,
         Wf_TensorOf<[Wf_Float, I32]>:$scale,
         Wf_TensorOf<[Wf_Step, I32, F32]>:$zero_point)> {
  let summary = "Gives the numbers that steps of a scale stand for";
  let description = [{
    Gives `(x - zero_point) * scale`, in the type of the scale. The zero point has the
    input's type, and the difference is in `i32` or `f32`. Both broadcast to the
    input. A product of two such tensors of bytes [multiplies the bytes](quantization.md).

    ```mlir
    %w = wf.dequantize %q, %scale, %zero
        : (tensor<4x6xi8>, tensor<4x1xf32>, tensor<i8>) -> tensor<4x6xf32>
    ```
  }];
}

def Wf_RandomOp : Wf_TensorOp<"random", "Generator", [Wf_NoEmitter]> {
  let summary = "Draws from a counter-based generator";
  let description = [{
    Element `i`, in row-major order, is draw `offset + i` of the stream of `seed`,
    so a shorter fill is the start of a longer one. Both count as unsigned, and
    the sum wraps.

    The stream is Philox4x32-10 with `seed` as its key and 0, 1, 2, ... as its
    counter, low words first. Each counter gives four draws of 32 bits for `f16`,
    `bf16` and `f32`, and two of 64 bits for the other types.

    - A `uniform` float is in `[0, 1)`. It is the top `p` bits of its draw over
      `2^p`, where `p` is the precision of its type, so nothing is rounded.
    - A `uniform` integer is in `[low, high)`. It is
      `low + floor(draw * (high - low) / 2^64)`.
    - `normal` gives floats of mean 0 and variance 1, in pairs. If an even draw and
      the next are the uniform `u` and `v`, in `f32` or `f64`, they give
      `r * cos(2 pi v)` and `r * sin(2 pi v)`, where `r` is `sqrt(-2 log(1 - u))`.

    ```mlir
    %noise = wf.random normal %seed, %offset : tensor<4x6xf32>
    %dice = wf.random uniform %seed, %offset {low = 1, high = 7} : tensor<9xi8>
    ```
  }];
  let arguments = (ins Wf_Distribution:$distribution, Wf_Word:$seed,
                       Wf_Word:$offset, OptionalAttr<I64Attr>:$low,
                       OptionalAttr<I64Attr>:$high);
  let results = (outs Wf_NumberTensor:$result);
  let axes = FixedAxes;
  let assemblyFormat =
      "$distribution $seed `,` $offset attr-dict `:` type($result)";
}

#endif // WARPFOLD_DIALECT_WFELEMENTWISEOPS_TD
