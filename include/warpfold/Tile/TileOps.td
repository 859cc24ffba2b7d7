//===- TileOps.td - The parts of tensor-core kernels ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TILE_TILEOPS_TD
#define WARPFOLD_TILE_TILEOPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::mlir::wf::tile";
  let summary = "Internal: the parts of tensor-core kernels";
  let description = [{
    The tensor-core schedules write these ops inside `gpu.func`, and
    `wf-lower-tiles` turns them into the instructions of the module's device. Each
    is executed by one thread, as the ops around it are.

    | Part | Ops |
    |---|---|
    | Rings, which pass slots of shared memory between warps | `ring`, `init_rings`, `acquire`, `commit`, `await`, `release` |
    | Copies to shared memory | `copy`, `commit_copies`, `await_copies`, `copy_box` |
    | Products in registers | `fragment`, `product` |
    | Products in shared memory | `matrix`, `zeros`, `put_sums`, `start_product`, `await_products`, `take_sums` |
    | Who does what | `roles`, `elect`, `draw` |

    `copy_box`, the products in shared memory and the `registers` of roles need a
    device with `wgmma`. Every device has the others.
  }];
  let useDefaultTypePrinterParser = 1;
}

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

class Tile_Type<string name, string keyword> : TypeDef<Tile_Dialect, name> {
  let mnemonic = keyword;
  let assemblyFormat = "`<` struct(params) `>`";
}

def Tile_Factor : AnyTypeOf<[F16, BF16, F32, I8]>;
def Tile_Sum : AnyTypeOf<[F32, I32]>;
// What factors of `i8` stand for, if not for signed integers.
defvar Format = OptionalAttr<TypeAttrOf<AnyTypeOf<[UI8, F8E4M3FN, F8E5M2]>>>;
defvar Formats = (ins Format:$lhs_format, Format:$rhs_format);
def Tile_Elements : MemRefRankOf<[Tile_Factor], [1]>;
def Tile_Register : VectorOfRankAndType<[1], [Tile_Factor]>;

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

def Tile_Writer : I32EnumAttr<"Writer", "What fills the slots of a ring", [
    I32EnumAttrCase<"Stores", 0, "stores">,
    I32EnumAttrCase<"Copies", 1, "copies">,
    I32EnumAttrCase<"Boxes", 2, "boxes">]> {
  let cppNamespace = Tile_Dialect.cppNamespace;
}

def Tile_Reader : I32EnumAttr<"Reader", "What reads the slots of a ring", [
    I32EnumAttrCase<"Loads", 0, "loads">,
    I32EnumAttrCase<"Products", 1, "products">,
    I32EnumAttrCase<"Both", 2, "both">]> {
  let cppNamespace = Tile_Dialect.cppNamespace;
}

def Tile_RingType : Tile_Type<"Ring", "ring"> {
  let summary = "slots that producers fill and consumers read, in turn";
  let description = [{
    `producers` and `consumers` count threads. A ring with no consumers is filled
    once and never released. A *lap* is how often a thread has been round the
    ring, modulo 2.

    The `writer` is ordinary `stores`, those and `copies` by threads, or `boxes`.
    The `reader` is ordinary `loads` and fragments, started `products`, or `both`.
    The lowering adds the fences that each pair needs.
  }];
  let parameters = (ins "unsigned":$slots, "unsigned":$producers,
                        "unsigned":$consumers,
                        EnumParameter<Tile_Writer>:$writer,
                        EnumParameter<Tile_Reader>:$reader);
  let extraClassDeclaration = [{
    /// A slot has one barrier for being full, and one for being empty.
    unsigned getNumBarriers() const {
      return getSlots() * (getConsumers() ? 2 : 1);
    }
  }];
}

def Tile_RingOp : Tile_Op<"ring", [Pure]> {
  let summary = "Makes a ring from words of shared memory";
  let description = [{
    The words hold its barriers. What a slot holds lies wherever the kernel likes.
  }];
  let arguments = (ins MemRefRankOf<[I64], [1]>:$barriers);
  let results = (outs Tile_RingType:$ring);
  let assemblyFormat =
      "$barriers attr-dict `:` type($barriers) `->` qualified(type($ring))";
  let hasVerifier = 1;
}

def Tile_InitRingsOp : Tile_Op<"init_rings", [AttrSizedOperandSegments]> {
  let summary = "Empties rings, and waits for the whole block";
  let description = [{ It also starts to fetch the tensor `maps`. }];
  let arguments = (ins Variadic<Tile_RingType>:$rings, Variadic<AnyType>:$maps);
  let assemblyFormat = [{
    $rings (`maps` `(` $maps^ `:` type($maps) `)`)? attr-dict `:` type($rings)
  }];
}

class Tile_SlotOp<string mnemonic, dag more = (ins), string format = "">
    : Tile_Op<mnemonic> {
  let arguments = !con((ins Tile_RingType:$ring, I32:$slot), more);
  let assemblyFormat =
      "$ring `[` $slot `]` " # format # " attr-dict `:` qualified(type($ring))";
}

def Tile_AcquireOp : Tile_SlotOp<"acquire", (ins I32:$lap), "`lap` $lap"> {
  let summary = "Has a producer wait until a slot is empty";
}

def Tile_CommitOp
    : Tile_SlotOp<"commit", (ins DefaultValuedAttr<I32Attr, "0">:$bytes)> {
  let summary = "Makes a slot full, once this producer's writes have landed";
  let description = [{ It does not wait. `bytes` are those of its boxes. }];
}

def Tile_AwaitOp : Tile_SlotOp<"await", (ins I32:$lap), "`lap` $lap"> {
  let summary = "Has a consumer wait until a slot is full";
}

def Tile_ReleaseOp : Tile_SlotOp<"release"> {
  let summary = "Says that this consumer has finished reading a slot";
}

//===----------------------------------------------------------------------===//
// Copies
//===----------------------------------------------------------------------===//

def Tile_CopyOp
    : Tile_Op<"copy", [AllElementTypesMatch<["source", "shared"]>]> {
  let summary = "Starts to copy 4, 8 or 16 bytes to shared memory";
  let description = [{
    It writes `length` elements. With `read`, all but that many are zeros.
  }];
  let arguments = (ins Arg<Tile_Elements, "", [MemRead]>:$source, Index:$from,
                       Arg<Tile_Elements, "", [MemWrite]>:$shared, Index:$to,
                       IndexAttr:$length, Optional<Index>:$read);
  let assemblyFormat = [{
    $source `[` $from `]` `to` $shared `[` $to `]` `,` $length (`read` $read^)?
    attr-dict `:` type($source) `,` type($shared)
  }];
}

def Tile_CommitCopiesOp : Tile_Op<"commit_copies"> {
  let summary = "Makes a group of this thread's copies since the last one";
  let assemblyFormat = "attr-dict";
}

def Tile_AwaitCopiesOp : Tile_Op<"await_copies"> {
  let summary = "Waits for all but this thread's `pending` latest groups of copies";
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def Tile_CopyBoxOp : Tile_Op<"copy_box", [AttrSizedOperandSegments]> {
  let summary = "Has the copy engine bring a box of a tensor into a slot";
  let description = [{
    `map` comes from a `wf.tensor_map`, and the lists start at the innermost axis.
    With the offsets of a `tap`, the box is a run of a convolution's columns.
    What lies outside the tensor reads as zero.
  }];
  let arguments = (ins AnyType:$map, Variadic<I32>:$corner, Variadic<I16>:$tap,
                       Tile_Elements:$shared, I32:$to, Tile_RingType:$ring,
                       I32:$slot);
  let assemblyFormat = [{
    $map `[` $corner `]` (`tap` `[` $tap^ `]`)? `to` $shared `[` $to `]` `in`
    $ring `[` $slot `]` attr-dict `:` type($map) `,` type($shared) `,`
    qualified(type($ring))
  }];
}

//===----------------------------------------------------------------------===//
// Products in registers
//===----------------------------------------------------------------------===//

def Tile_FragmentOp : Tile_Op<"fragment"> {
  let summary = "Has a warp load four matrices of 8 rows by 16 bytes";
  let description = [{
    Each lane names one row, and gets one register of each matrix.
  }];
  let arguments = (ins Arg<Tile_Elements, "", [MemRead]>:$shared, Index:$row,
                       UnitAttr:$transposed);
  let results = (outs Variadic<Tile_Register>:$registers);
  let assemblyFormat =
      "$shared `[` $row `]` attr-dict `:` type($shared) `->` type($registers)";
  let hasVerifier = 1;
}

def Tile_ProductOp : Tile_Op<"product", [Pure, AttrSizedOperandSegments,
    RangedTypesMatchWith<"sums keep their type", "results", "sums", "$_self">]> {
  let summary = "Has a warp add a product of 16 rows by 8 columns to its sums";
  let description = [{
    The product is 32 bytes deep, and the type of the factors chooses the
    instruction. `f32` is cut to TF32, or with `rounds` rounded to it. `i8` is signed,
    unless a format says what it stands for. Sums are `i32` for integers, else `f32`.
  }];
  let arguments = !con((ins Variadic<Tile_Register>:$lhs,
                            Variadic<Tile_Register>:$rhs,
                            Variadic<Tile_Sum>:$sums, UnitAttr:$rounds), Formats);
  let results = (outs Variadic<Tile_Sum>:$results);
  let assemblyFormat = [{
    `(` $lhs `)` `,` `(` $rhs `)` `,` `(` $sums `)` attr-dict `:` type($lhs) `*`
    type($rhs) `->` type($results)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Products in shared memory
//===----------------------------------------------------------------------===//

def Tile_MatrixType : Tile_Type<"Matrix", "matrix"> {
  let summary = "32 bytes of depth of a factor, in swizzled rows of shared memory";
  let description = [{
    Groups of 8 rows are `stride` times 16 bytes apart. The rows run along the
    sum, or if it is `transposed`, across it.
  }];
  let parameters = (ins "unsigned":$row_bytes, "unsigned":$stride,
                        "bool":$transposed);
}

def Tile_SumsType : Tile_Type<"Sums", "sums"> {
  let summary = "a thread's sums, to which products may still be adding";
  let description = [{
    Only `tile.take_sums` can read them, so its wait cannot be forgotten.
  }];
  let parameters = (ins "unsigned":$count,
                        DefaultValuedParameter<"bool", "false">:$integers);
  let builders = [TypeBuilder<(ins "unsigned":$count),
                              "return $_get($_ctxt, count, false);">];
  let extraClassDeclaration = [{
    Type getElementType() const;
    SmallVector<Type> getValueTypes() const {
      return SmallVector<Type>(getCount(), getElementType());
    }
  }];
}

def Tile_MatrixOp : Tile_Op<"matrix", [Pure]> {
  let summary = "Says where a factor lies";
  let description = [{
    Both numbers count in 16 bytes. Where a transposed factor is wider than a
    row, its pieces are `leading` apart.
  }];
  let arguments = (ins I32:$start, I32:$leading);
  let results = (outs Tile_MatrixType:$matrix);
  let assemblyFormat =
      "$start `leading` $leading attr-dict `:` qualified(type($matrix))";
}

def Tile_ZerosOp : Tile_Op<"zeros", [Pure]> {
  let summary = "Gives sums of nothing";
  let results = (outs Tile_SumsType:$sums);
  let assemblyFormat = "attr-dict `:` qualified(type($sums))";
}

def Tile_PutSumsOp : Tile_Op<"put_sums", [Pure,
    RangedTypesMatchWith<"it takes each sum", "sums", "values",
                         "::llvm::cast<SumsType>($_self).getValueTypes()">]> {
  let summary = "Gives sums that start from some values";
  let arguments = (ins Variadic<Tile_Sum>:$values);
  let results = (outs Tile_SumsType:$sums);
  let assemblyFormat = "$values attr-dict `:` qualified(type($sums))";
}

def Tile_StartProductOp : Tile_Op<"start_product",
    [AttrSizedOperandSegments, AllTypesMatch<["sums", "result"]>]> {
  let summary = "Has four warps start a group of products";
  let description = [{
    Each pair of `lhs` and `rhs` is a product of 64 rows by `columns`. The pairs
    add to the parts of the sums in turn, and go round them again for further
    depth. Their shared memory must not change until the group has been awaited.

    In place of each matrix, `lhs` may have four registers of 16-bit floats or of
    bytes, which lie as in `tile.product`.
  }];
  let arguments = !con((ins Tile_SumsType:$sums, Tile_Elements:$shared,
      Variadic<AnyTypeOf<[Tile_MatrixType, Tile_Register]>>:$lhs,
      Variadic<Tile_MatrixType>:$rhs, I32Attr:$columns), Formats);
  let results = (outs Tile_SumsType:$result);
  let assemblyFormat = [{
    $sums `,` $shared `(` $lhs `)` `,` `(` $rhs `)` attr-dict `:`
    qualified(type($sums)) `,` type($shared) `,` type($lhs) `*` type($rhs)
  }];
  let hasVerifier = 1;
}

def Tile_AwaitProductsOp : Tile_Op<"await_products"> {
  let summary = "Waits for all but the `pending` latest groups of products";
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def Tile_TakeSumsOp : Tile_Op<"take_sums"> {
  let summary = "Waits for the products, and gives the sums";
  let description = [{
    It does not wait for the `pending` latest groups, which must add to other sums.
  }];
  let arguments = (ins Tile_SumsType:$sums,
                       DefaultValuedAttr<I32Attr, "0">:$pending);
  let results = (outs Variadic<Tile_Sum>:$results);
  let assemblyFormat =
      "$sums attr-dict `:` qualified(type($sums)) `->` type($results)";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Who does what
//===----------------------------------------------------------------------===//

def Tile_RolesOp : Tile_Op<"roles", [NoTerminator, SingleBlock]> {
  let summary = "Gives consecutive warps of the block different code";
  let description = [{
    Region `i` runs on `warps[i]` warps, and its argument is a warp's number among
    them. With `registers`, a thread of each role first trades its
    `launch_registers` for that many.
  }];
  let arguments = (ins DenseI64ArrayAttr:$warps,
                       OptionalAttr<DenseI64ArrayAttr>:$registers,
                       DefaultValuedAttr<I64Attr, "0">:$launch_registers);
  let regions = (region VariadicRegion<SizedRegion<1>>:$roles);
  let assemblyFormat = "attr-dict-with-keyword $roles";
  let hasVerifier = 1;
}

def Tile_ElectOp : Tile_Op<"elect"> {
  let summary = "Is true in one thread of the warp";
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_DrawOp : Tile_Op<"draw"> {
  let summary = "Takes the next number from a counter that all blocks share";
  let description = [{
    After `last` the counter goes back to zero, ready for the next launch.
  }];
  let arguments = (ins
      Arg<MemRefRankOf<[I32], [1]>, "", [MemRead, MemWrite]>:$counters,
      Index:$index, I32:$last);
  let results = (outs I32:$result);
  let assemblyFormat =
      "$counters `[` $index `]` `last` $last attr-dict `:` type($counters)";
}

#endif // WARPFOLD_TILE_TILEOPS_TD
