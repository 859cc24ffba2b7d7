//===- Band.h - Pooling and resampling along one axis ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_BANDS_BAND_H
#define WARPFOLD_LIB_CODEGEN_BANDS_BAND_H

#include "Kernel/Index.h"

#include "warpfold/Dialect/Shapes.h"

#include <memory>

namespace mlir::wf {

class KernelBuilder;

/// One input of one output of a band.
struct Tap {
  Index position;
  /// Fails for a tap in the padding, or past the end of a short row.
  Condition valid;
  /// Which tap of the window this is, seen from the pooled side.
  Index number = 0;
  /// Null stands for one.
  Value weight = nullptr;
  /// The tap must then be skipped, or 0 * inf would give NaN.
  bool weightMayBeZero = false;
};

/// What a band is made from.
struct BandSource {
  BandSource(Value image, int64_t imageAxis, Value pooled, int64_t pooledAxis,
             ArrayRef<SymbolAttr> symbols, bool transposed)
      : image(getExtent(image.getType(), imageAxis)),
        pooled(getExtent(pooled.getType(), pooledAxis)), symbols(symbols),
        transposed(transposed),
        type(getAccumulatorType(getElementTypeOrSelf(image))) {}

  /// The extents before and after pooling or resampling, whichever way the band
  /// runs.
  AffineExpr image, pooled;
  SmallVector<SymbolAttr> symbols;
  bool transposed;
  /// The type of its weights.
  Type type;

  AffineExpr getInputs() const { return transposed ? pooled : image; }
  AffineExpr getOutputs() const { return transposed ? image : pooled; }
  bool isStatic() const {
    return isa<AffineConstantExpr>(image) && isa<AffineConstantExpr>(pooled);
  }
  ExtentRange getRange(AffineExpr extent) const {
    return wf::getRange(simplifyExtent(extent), symbols);
  }
};

/// A banded matrix: each output combines a few nearby inputs. Outputs past
/// either end may be asked for, and get meaningless but harmless taps.
class Band {
public:
  explicit Band(const BandSource &source)
      : source(source), inputs(source.getRange(source.getInputs()).max),
        outputs(source.getRange(source.getOutputs()).max) {}
  virtual ~Band() = default;

  const BandSource &getSource() const { return source; }

  /// Along a symbolic axis, these are the most that there can be.
  int64_t getNumInputs() const { return inputs; }
  int64_t getNumOutputs() const { return outputs; }

  /// Returns the number of taps of the longest row.
  int64_t getNumTaps() const { return taps; }

  /// Returns a number of taps past which none counts in this run.
  virtual Index countTaps(KernelBuilder &kernel) const { return taps; }

  /// After `period` outputs the rows repeat, `advance` inputs further on, so an
  /// aligned tile of outputs has constant taps. Zero if they do not repeat.
  int64_t getPeriod() const { return period; }
  int64_t getAdvance() const { return advance; }

  /// Returns how many neighbouring outputs share one row, and read it in turn.
  virtual int64_t getNumLanes() const { return 1; }

  /// Says whether taps outside a period come from tables in memory.
  virtual bool isTabulated() const { return false; }

  /// Says whether even the weights of a whole period come from a table.
  virtual bool loadsAllWeights() const { return false; }

  /// Says whether each input has a weight that takes a division.
  virtual bool dividesInputs() const { return false; }

  /// Says whether the taps of a row are the inputs from its start on, and the
  /// span of a box covers them all, valid or not.
  virtual bool hasDenseRows() const { return true; }

  /// Says whether every output has a valid tap.
  virtual bool coversEveryOutput() const { return true; }

  /// Returns how many inputs lie between the first and the last tap of box
  /// number `b`, which is outputs `b * count` up to `(b + 1) * count`, at most.
  /// By default any box reads them all.
  virtual int64_t getSpan(int64_t count) const { return inputs; }

  /// Returns where the span of box number `box` starts.
  virtual Index getOrigin(KernelBuilder &kernel, Index box,
                          int64_t count) const {
    return 0;
  }

  /// Returns the place from which the taps of `output` are counted.
  virtual Index getStart(KernelBuilder &kernel, Index output) const = 0;

  virtual Tap getTap(KernelBuilder &kernel, Index output, Index start,
                     Index tap) const = 0;

  /// Returns the factor of the sum of the taps. Null stands for one.
  virtual Value getScale(KernelBuilder &kernel, Index output) const {
    return {};
  }

protected:
  BandSource source;
  int64_t inputs, outputs;
  int64_t taps = 0;
  int64_t period = 0;
  int64_t advance = 0;
};

std::unique_ptr<Band> createWindowBand(const BandSource &source,
                                       const AxisWindow &window, BandKind kind);

/// Emits an error and returns null if the weights would not fit a table.
std::unique_ptr<Band> createSamplingBand(Location loc, const BandSource &source,
                                         SamplingAttr sampling);

/// Does the same for a symbolic axis, whose weights cannot be tabulated.
std::unique_ptr<Band> createSymbolicSamplingBand(const BandSource &source,
                                                 SamplingAttr sampling);

/// Makes the gradient of padding an image by copies of its elements.
std::unique_ptr<Band> createPaddingBand(const BandSource &source, PadMode mode,
                                        int64_t begin, int64_t end);

/// Deals the taps of each row of `band` among `lanes` outputs.
std::unique_ptr<Band> createLanedBand(std::unique_ptr<Band> band,
                                      int64_t lanes);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_BANDS_BAND_H
