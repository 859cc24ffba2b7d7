//===- Machine.h - A device as the cost models see it ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_TUNING_MACHINE_H
#define WARPFOLD_LIB_CODEGEN_TUNING_MACHINE_H

#include "warpfold/Dialect/WfAttrs.h"

namespace mlir::wf {

struct CostWeights {
#define WEIGHT(name, value) double name = (value);
#define REFITTED(target, name, value)
#include "Tuning/Weights.def"
};

struct Machine {
  /// Returns that of the device that `op` is planned for.
  static Machine get(Operation *op);

  double toMicroseconds(double cycles) const {
    return cycles / double(device.megahertz);
  }
  /// Returns the cycles that device memory takes to move `bytes`.
  double toCycles(double bytes) const {
    return bytes / (1e3 * double(device.gigabytesPerSecond)) *
           double(device.megahertz);
  }
  double getMultiprocessors() const { return double(device.multiprocessors); }
  double getCacheBytes() const { return double(device.getCacheBytes()); }

  const DeviceDescription &device;
  CostWeights weights;
};

/// Returns the microseconds that a schedule is expected to take.
using Estimator = std::function<double(const Machine &)>;

/// Returns about the largest of `times`, the more exactly the higher
/// `sharpness` is.
double blend(std::initializer_list<double> times, double sharpness);

/// Returns about as many bytes as pass through the L2 cache at one time.
inline int64_t getWaveBytes(const DeviceDescription &device) {
  return device.getCacheBytes() * 8 / 25;
}

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TUNING_MACHINE_H
