//===- Envelope.h - The header around a module's payload ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_ENVELOPE_H
#define WARPFOLD_RUNTIME_ENVELOPE_H

#include "runtime/Module_generated.h"

#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace warpfold::format {

inline constexpr std::array<char, 8> kMagic = {'W', 'A', 'R', 'P',
                                               'F', 'O', 'L', 'D'};
inline constexpr uint64_t kVersion = 2;

/// What the constants, and each of them, are aligned to in a file.
inline constexpr size_t kConstantAlignment = 256;

inline constexpr uint64_t kMaxConstantBytes = uint64_t{1} << 40;
/// FlatBuffers addresses all but the constants with signed 32-bit offsets.
inline constexpr uint64_t kMaxFlatBufferBytes = FLATBUFFERS_MAX_BUFFER_SIZE - 1;
inline constexpr uint64_t kMaxPayloadBytes =
    kMaxFlatBufferBytes + kConstantAlignment + kMaxConstantBytes;

/// A .wfm file is this little-endian header and a payload: a size-prefixed
/// `Module` FlatBuffer, padding, and the constants up to the end of the file.
struct Envelope {
  std::array<char, 8> magic;
  uint64_t version;
  uint64_t payloadBytes;
  uint64_t checksum;
};

inline uint64_t computeChecksum(const void *payload, size_t size) {
  return XXH3_64bits(payload, size);
}

/// Takes the size of the FlatBuffer with its prefix.
inline size_t getConstantsOffset(size_t flatBufferBytes) {
  size_t end = sizeof(Envelope) + flatBufferBytes;
  return end + flatbuffers::PaddingBytes(end, kConstantAlignment);
}

/// Returns a file up to its constants. Append those, and then `seal` it.
inline std::string startFile(const ModuleT &module) {
  flatbuffers::FlatBufferBuilder builder;
  builder.FinishSizePrefixed(Module::Pack(builder, &module));
  std::string start(getConstantsOffset(builder.GetSize()), '\0');
  std::memcpy(&start[sizeof(Envelope)], builder.GetBufferPointer(),
              builder.GetSize());
  return start;
}

/// Writes the header of a file whose payload is complete.
inline void seal(std::span<char> file, uint64_t version = kVersion) {
  std::span payload = file.subspan(sizeof(Envelope));
  Envelope envelope{kMagic, version, payload.size(),
                    computeChecksum(payload.data(), payload.size())};
  std::memcpy(file.data(), &envelope, sizeof envelope);
}

} // namespace warpfold::format

#endif // WARPFOLD_RUNTIME_ENVELOPE_H
