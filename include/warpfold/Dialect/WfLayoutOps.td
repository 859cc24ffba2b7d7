//===- WfLayoutOps.td - Ops that move elements to known places ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_WFLAYOUTOPS_TD
#define WARPFOLD_DIALECT_WFLAYOUTOPS_TD

def Wf_TransposeOp : Wf_TensorOp<"transpose", "Move",
    [Inferred, Wf_ReadsAll, Wf_ReadsOnce]> {
  let summary = "Permutes axes";
  let description = [{
    Axis `i` of the result is axis `permutation[i]` of the input.

    ```mlir
    %chw = wf.transpose %hwc [2, 0, 1] : (tensor<4x6x3xui8>) -> tensor<3x4x6xui8>
    ```
  }];
  let arguments = (ins Wf_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let instructions = "";
  let assemblyFormat = "$input $permutation " # types;
  let hasVerifier = 0;
  let hasFolder = 1;
}

def Wf_ReshapeOp : Wf_TensorOp<"reshape", "View",
    [KeepsElements, Wf_ReadsAll, Wf_ReadsOnce]> {
  let summary = "Gives the same elements, in row-major order, another shape";
  let description = [{
    ```mlir
    %y = wf.reshape %x : (tensor<4x6xf32>) -> tensor<2x12xf32>
    ```
  }];
  let arguments = (ins Wf_Tensor:$input);
  let assemblyFormat = "$input " # types;
  let hasFolder = 1;
}

def Wf_BroadcastOp : Wf_TensorOp<"broadcast", "View",
    [KeepsElements, Wf_ReadsAll]> {
  let summary = "Repeats elements to fill a larger shape";
  let description = [{
    The input broadcasts to the result as in NumPy. To fill a tensor with a number
    known only at launch, broadcast a tensor of rank 0.

    ```mlir
    %y = wf.broadcast %x : (tensor<4x1xf32>) -> tensor<2x4x6xf32>
    ```
  }];
  let arguments = (ins Wf_Tensor:$input);
  let axes = Broadcasts;
  let assemblyFormat = "$input " # types;
  let hasFolder = 1;
}

def Wf_SliceOp : Wf_TensorOp<"slice", "Move", [KeepsElements, Wf_ReadsOnce]> {
  let summary = "Takes evenly spaced elements along each axis";
  let description = [{
    Each list has one entry for each axis. Output `o` is input `start + o * step`,
    which must exist. A step may be negative, but not zero. The result's type
    gives the extents. Along a symbolic axis, a negative start counts from the end.

    ```mlir
    %y = wf.slice %x {starts = array<i64: 1, 5>, steps = array<i64: 2, -1>}
        : (tensor<4x6xf32>) -> tensor<2x6xf32>
    ```
  }];
  let arguments = (ins Wf_Tensor:$input, DenseI64ArrayAttr:$starts,
                       DenseI64ArrayAttr:$steps);
  let assemblyFormat = "$input " # types;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    /// Returns the input that the first output along `axis` takes.
    AffineExpr getFirst(int64_t axis);
    bool takesWhole(int64_t axis);
    bool cutsSymbolicAxis();
  }];
}

def Wf_PadMode : Wf_Enum<"PadMode", "What padding holds", [
  I32EnumAttrCase<"Constant", 0, "constant">,
  I32EnumAttrCase<"Reflect", 1, "reflect">,
  I32EnumAttrCase<"Edge", 2, "edge">,
  I32EnumAttrCase<"Wrap", 3, "wrap">]>;

defvar PadAttributes = (ins Wf_PadMode:$mode, DenseI64ArrayAttr:$begin,
                            DenseI64ArrayAttr:$end,
                            OptionalAttr<DenseI64ArrayAttr>:$interior);

def Wf_PadOp : Wf_TensorOp<"pad", "Move", [Inferred, Wf_ReadsAll]> {
  let summary = "Adds elements before and after each axis";
  let description = [{
    Each list has one entry for each axis, which is not negative and may exceed
    the extent. But `reflect` and `wrap` add less to each end of a symbolic axis
    than its least extent. The modes are NumPy's:

    | mode | `a b c`, padded by 3 and 3 |
    |---|---|
    | `constant` | `0 0 0 a b c 0 0 0` |
    | `reflect` | `b c b a b c b a b` |
    | `edge` | `a a a a b c c c c` |
    | `wrap` | `a b c a b c a b c` |

    `constant` pads with `value`, converted as in `wf.cast`, or with zero. It also
    puts `interior` elements between neighbours, which makes it the gradient of a
    slice. The other modes cannot pad an empty axis.

    ```mlir
    %y = wf.pad reflect %x {begin = array<i64: 0, 2>, end = array<i64: 0, 1>}
        : (tensor<4x6xf32>) -> tensor<4x9xf32>
    ```
  }];
  let arguments = !con((ins Wf_Tensor:$input), PadAttributes,
                       (ins OptionalAttr<TypedAttrInterface>:$value));
  let numerics = "";
  let instructions = "2";
  let assemblyFormat = "$mode $input " # types;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    /// Returns what `constant` pads with, in the scalar type of the elements.
    TypedAttr getPaddingScalar();
  }];
}

def Wf_PadGradOp : Wf_TensorOp<"pad_grad", "Window"> {
  let summary = "The gradient of `wf.pad` with respect to its input";
  let description = [{
    The attributes are those of the pad, and the result has the type of its input.

    ```mlir
    %dx = wf.pad_grad edge %dy {begin = array<i64: 0, 2>, end = array<i64: 0, 1>}
        : (tensor<4x9xf32>) -> tensor<4x6xf32>
    ```
  }];
  let arguments = !con((ins Wf_FloatTensor:$gradient), PadAttributes);
  let results = (outs Wf_FloatTensor:$result);
  let numerics = "Sums";
  let assemblyFormat = "$mode $gradient " # types;
  let hasFolder = 1;
}

def Wf_ConcatOp : Wf_TensorOp<"concat", "Move",
    [Inferred, Wf_ReadsAll, Wf_ReadsOnce]> {
  let summary = "Joins tensors along an axis";
  let description = [{
    The inputs agree along all the other axes.

    ```mlir
    %y = wf.concat %a, %b {axis = 1}
        : (tensor<4x6xf32>, tensor<4x2xf32>) -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Variadic<Wf_Tensor>:$inputs, I64Attr:$axis);
  let assemblyFormat = "$inputs " # types;
  let hasVerifier = 0;
  let hasFolder = 1;
}

#endif // WARPFOLD_DIALECT_WFLAYOUTOPS_TD
