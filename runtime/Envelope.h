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
#include <span>
#include <string>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace warpfold::format {

inline constexpr std::array<char, 8> kMagic = {'W', 'A', 'R', 'P',
                                               'F', 'O', 'L', 'D'};
inline constexpr uint64_t kVersion = 2;

/// FlatBuffers addresses a payload with signed 32-bit offsets.
inline constexpr uint64_t kMaxPayloadBytes = FLATBUFFERS_MAX_BUFFER_SIZE - 1;

/// A .wfm file is this little-endian header followed by a `Payload` FlatBuffer.
struct Envelope {
  std::array<char, 8> magic;
  uint64_t version;
  uint64_t payloadBytes;
  uint64_t checksum;
};

inline uint64_t computeChecksum(const void *payload, size_t size) {
  return XXH3_64bits(payload, size);
}

/// Returns the bytes of a .wfm file. It must all fit `kMaxPayloadBytes`.
inline std::string serialize(const ModuleT &module,
                             std::span<const uint8_t> constants) {
  // Growing would copy the constants again.
  constexpr size_t kUsualOtherBytes = size_t{1} << 24;
  flatbuffers::FlatBufferBuilder builder(constants.size() + kUsualOtherBytes);
  flatbuffers::Offset<Module> packed = Module::Pack(builder, &module);
  builder.Finish(
      CreatePayload(builder, packed,
                    builder.CreateVector(constants.data(), constants.size())));
  const auto *payload = reinterpret_cast<char *>(builder.GetBufferPointer());
  size_t size = builder.GetSize();
  Envelope envelope{kMagic, kVersion, size, computeChecksum(payload, size)};
  std::string file(reinterpret_cast<char *>(&envelope), sizeof envelope);
  file.append(payload, size);
  return file;
}

} // namespace warpfold::format

#endif // WARPFOLD_RUNTIME_ENVELOPE_H
