//===- Weights.cpp - Fast loops over large constants ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ConstantPool.h"

#include "mlir/IR/Threading.h"

#include <bit>
#include <cmath>
#include <cstring>

using namespace mlir;
using namespace mlir::wf;

namespace {
struct Loop {
  int64_t extent, sourceStride, resultStride;
};

/// The compiler's `__bf16` needs conversions that libgcc has only from GCC 13.
class BFloat16 {
public:
  BFloat16() = default;
  explicit BFloat16(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    bits = std::isnan(value) ? wide >> 16 | 0x40
                             : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }

private:
  uint16_t bits;
};
} // namespace

/// Calls `action` on ranges that cover `count` items of `size` elements each,
/// in parallel if there are enough.
static LogicalResult
inChunks(MLIRContext *context, size_t count, size_t size,
         function_ref<LogicalResult(size_t begin, size_t end)> action) {
  constexpr size_t kChunkElements = 1 << 16;
  size_t step = llvm::divideCeil(kChunkElements, size);
  return failableParallelForEachN(
      context, 0, llvm::divideCeil(count, step), [&](size_t chunk) {
        return action(chunk * step, std::min((chunk + 1) * step, count));
      });
}

//===----------------------------------------------------------------------===//
// Moving
//===----------------------------------------------------------------------===//

template <int64_t Bytes>
static void copyNest(ArrayRef<Loop> loops, const char *source, char *result) {
  auto [extent, from, to] = loops.front();
  for (int64_t i = 0; i < extent; ++i) {
    if (loops.size() == 1)
      std::memcpy(result + i * to * Bytes, source + i * from * Bytes, Bytes);
    else
      copyNest<Bytes>(loops.drop_front(), source + i * from * Bytes,
                      result + i * to * Bytes);
  }
}

/// Halves the longest loop until what both sides touch fits in the cache.
template <int64_t Bytes>
static void copyBlocked(MutableArrayRef<Loop> loops, int64_t elements,
                        const char *source, char *result) {
  constexpr int64_t kBlockElements = 4096;
  if (elements <= kBlockElements)
    return copyNest<Bytes>(loops, source, result);
  Loop &longest = *std::ranges::max_element(loops, {}, &Loop::extent);
  int64_t extent = longest.extent, half = extent / 2;
  longest.extent = half;
  copyBlocked<Bytes>(loops, elements / extent * half, source, result);
  longest.extent = extent - half;
  copyBlocked<Bytes>(loops, elements / extent * (extent - half),
                     source + half * longest.sourceStride * Bytes,
                     result + half * longest.resultStride * Bytes);
  longest.extent = extent;
}

void wf::copyStrided(ShapedType type, const char *source,
                     ArrayRef<int64_t> sourceStrides, char *result,
                     ArrayRef<int64_t> resultStrides) {
  if (type.getNumElements() == 0)
    return;
  SmallVector<Loop> loops;
  for (auto [extent, from, to] :
       llvm::zip_equal(type.getShape(), sourceStrides, resultStrides))
    if (extent != 1)
      loops.push_back({extent, from, to});
  if (loops.empty())
    loops.push_back({1, 0, 0});
  constexpr std::array kCopies = {copyBlocked<1>, copyBlocked<2>,
                                  copyBlocked<4>, copyBlocked<8>};
  int64_t bytes = getElementBytes(type.getElementType());
  Loop outer = loops.front();
  int64_t inner = type.getNumElements() / outer.extent;
  (void)inChunks(type.getContext(), outer.extent, inner,
                 [&](int64_t begin, int64_t end) {
                   SmallVector<Loop> part = loops;
                   part.front().extent = end - begin;
                   kCopies[llvm::Log2_64(bytes)](
                       part, (end - begin) * inner,
                       source + begin * outer.sourceStride * bytes,
                       result + begin * outer.resultStride * bytes);
                   return success();
                 });
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// Calls `action` with a value of the C++ type that holds the float `element`.
template <typename Action>
static auto withFloat(Type element, Action action) {
  if (element.isF16())
    return action(_Float16());
  if (element.isBF16())
    return action(BFloat16());
  return element.isF32() ? action(float()) : action(double());
}

/// A conversion from or to 16 bits goes through `float`.
template <typename To, typename From>
static To convert(From value) {
  if constexpr (sizeof(To) == 2 || sizeof(From) == 2)
    return To(static_cast<float>(value));
  else
    return static_cast<To>(value);
}

template <typename T>
static T load(const char *bytes, size_t position) {
  T value;
  std::memcpy(&value, bytes + position * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
static void store(char *bytes, size_t position, T value) {
  std::memcpy(bytes + position * sizeof(T), &value, sizeof(T));
}

bool wf::canConvertWeights(Type from, Type to) {
  return (isa<FloatType>(from) || from.isInteger(8)) && isa<FloatType>(to);
}

void wf::convertWeights(ArrayRef<char> source, Type from, Type to,
                        MutableArrayRef<char> result) {
  auto convertFrom = [&]<typename From>(From) {
    withFloat(to, [&]<typename To>(To) {
      (void)inChunks(to.getContext(), source.size() / sizeof(From), 1,
                     [&](size_t begin, size_t end) {
                       for (size_t i = begin; i < end; ++i)
                         store(result.data(), i,
                               convert<To>(load<From>(source.data(), i)));
                       return success();
                     });
    });
  };
  if (isa<FloatType>(from))
    withFloat(from, convertFrom);
  else if (from.isUnsignedInteger())
    convertFrom(uint8_t());
  else
    convertFrom(int8_t());
}

LogicalResult wf::scaleWeights(ArrayRef<char> source, Type element, int64_t run,
                               ArrayRef<double> scales,
                               MutableArrayRef<char> result) {
  return withFloat(element, [&]<typename T>(T) {
    auto scaleRuns = [&](size_t begin, size_t end) {
      for (size_t which = begin; which < end; ++which) {
        double scale = scales[which % scales.size()];
        for (size_t i = which * run; i < (which + 1) * run; ++i) {
          T scaled =
              convert<T>(scale * convert<double>(load<T>(source.data(), i)));
          if (!std::isfinite(convert<double>(scaled)))
            return failure();
          store(result.data(), i, scaled);
        }
      }
      return success();
    };
    return source.empty()
               ? success()
               : inChunks(element.getContext(), source.size() / sizeof(T) / run,
                          run, scaleRuns);
  });
}
