//===- Geometry.h - The matrices of a contraction -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_GEOMETRY_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_GEOMETRY_H

// A contraction multiplies an image by another factor. In a matmul the image is
// the left matrix, with a pixel for each row. A convolution and its gradients
// take the image's columns, which are a matrix of pixels by features. A feature
// is one channel of one tap.
//
//                    image      rows       depth      other factor
//   matmul           lhs        pixels     channels   rhs
//   forward          input      pixels     features   filter
//   input gradient   gradient   pixels     features   filter
//   filter gradient  input      features   pixels     gradient
//
// A strided input gradient is one such product for each phase: the results that
// have the same remainders by the strides, and so the same taps.

#include "Kernel/Buffer.h"
#include "Ops/FusionAnalysis.h"
#include "Schedules/Partials.h"

namespace mlir::wf {

/// At tap `t`, pixel `p` reads `origin + p * stride + t * dilation` of the
/// image. With phases, a table has the last term.
struct SpatialAxis {
  /// At their largest.
  int64_t imageExtent, numPixels, numTaps;
  int64_t origin, stride, dilation;
  int64_t maxOffset;
  int64_t numPhases = 1;
  /// The extents of the image and of the pixels in any run.
  AffineExpr image = {}, pixels = {};
  /// How far past the image's last element the last pixel's origin may lie.
  ExtentRange overshoot = {};
};

/// How a factor lies in memory.
struct FactorLayout {
  /// Whether it is contiguous along the sum.
  bool isDepthMajor;
  /// Its rows start on multiples of this many elements.
  int64_t pitch;
};

struct Geometry {
  enum class Kind : uint8_t { Matmul, Forward, InputGradient, FilterGradient };

  /// How the factors are multiplied.
  enum class Arithmetic : uint8_t {
    /// By one instruction: bytes, 16-bit floats, and TF32.
    Native,
    /// True `f32`, from parts of `bf16`. The kernel splits the image, and finds
    /// the other factor already split.
    Split,
    /// True `f32` by ordinary multiply-adds, for a sum so short that they round
    /// less than one product of parts does.
    Scalar
  };

  /// `op` must satisfy `usesTensorCores`.
  explicit Geometry(ContractionOpInterface op) : Geometry(op, getSymbols(op)) {}
  Geometry(ContractionOpInterface op, ArrayRef<SymbolAttr> symbols);

  bool isMatmul() const { return kind == Kind::Matmul; }
  bool sumsPixels() const { return kind == Kind::FilterGradient; }
  int64_t getNumPhases() const { return std::ssize(phaseStarts) - 1; }
  /// Return the pixels of all images: at most, and in any run.
  int64_t getNumPixels() const;
  AffineExpr countPixels() const;

  bool hasPrologue() const { return !isa<BlockArgument>(op->getOperand(0)); }
  /// Whether that maps its source in shared memory. If not, the loaders compute
  /// the image.
  bool mapsImage() const { return hasPrologue() && !computesImage; }

  /// Returns the type in which tensor cores sum.
  Type getSumType() const { return getAccumulatorType(resultType); }

  /// Tensor cores sum 8-bit floats in about 13 bits, so each short run of their
  /// products is added to the sums in `f32`.
  bool promotesSums() const { return isFloat8(elementType); }
  bool isSplit() const { return arithmetic == Arithmetic::Split; }

  /// The elements in 16 bytes of a factor as an instruction takes it, and the
  /// depth of that instruction.
  int64_t getVector() const {
    return kVectorBytes / (arithmetic == Arithmetic::Native ? elementBytes : 2);
  }
  int64_t getDepthUnit() const { return 2 * getVector(); }

  /// Whether the columns are the image itself.
  bool isPointwise() const;

  /// Whether the copy engine's im2col mode can walk the columns.
  bool fitsIm2colMode() const;

  ContractionOpInterface op;
  const DeviceDescription &device;
  Kind kind = Kind::Matmul;
  Arithmetic arithmetic = Arithmetic::Native;
  /// How many instructions deep the parts, or 8-bit floats, are summed on
  /// tensor cores.
  int64_t splitUnits = 2;
  /// Of the image, and of the product, which is wider for bytes.
  Type elementType, resultType;
  int64_t elementBytes, resultBytes;
  FactorLayout image, other;
  /// Whether the kernel reads a copy of the other factor, whose rows are padded
  /// to whole lines.
  bool padsOther = false;
  bool computesImage = false;
  /// How many inputs of the fusion have one element for each column.
  int64_t columnVectors = 0;
  /// Its op is null if the fusion has none.
  PixelReduction reduction;
  /// An epilogue may have one of these instead. The pool has a size for each of
  /// `axes`, which is 1 if there is none.
  MomentsOp rowMoments;
  PoolOp pool;
  Shape poolSizes;
  /// In any run: a matmul's batch, whose matrices share no tile; its rows, or a
  /// convolution's images; and the channels and columns of each group.
  struct {
    Extents matrices;
    AffineExpr batch, channels, columns;
  } extents;
  /// The same at their largest.
  int64_t matrices, batch, channels, columns;
  int64_t groups = 1, numTaps = 1;
  SmallVector<SpatialAxis, 3> axes;

  /// Where the taps of each phase start among the rows of `tapTable`, and where
  /// the last end.
  SmallVector<int32_t> phaseStarts = {0, 1};
  /// A row has the offset along each axis, and the filter's number for the tap.
  /// It is empty if there is one phase.
  SmallVector<int32_t> tapTable;

private:
  bool gainsFromPadding() const;
  void describeWindow(ConvOpInterface conv, ArrayRef<SymbolAttr> symbols);
  void tabulatePhases(ArrayRef<AxisWindow> windows);
};

/// Returns the op of `fusion` that runs on tensor cores, or null if there is
/// none or it is the head of a chain.
ContractionOpInterface findContraction(FusionOp fusion);

/// Says whether `op` is a convolution of an image with less than a vector for
/// each pixel. Its loaders take single elements, and can as well compute them.
bool hasFewChannels(ContractionOpInterface op);

/// Returns the moments that the epilogue of `product` takes along its last
/// axis, as in a layer norm, or null.
MomentsOp findRowMoments(Operation *product);

/// Says whether `op` is a pool that ends the epilogue of a product.
bool isEpiloguePool(Operation *op);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_GEOMETRY_H
