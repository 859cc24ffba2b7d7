//===- Envelope.h - The header around a module's payload ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_ENVELOPE_H
#define WARPFOLD_RUNTIME_ENVELOPE_H

#include "runtime/Module_generated.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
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

/// Returns the bytes of a .wfm file. It must all fit `kMaxPayloadBytes`. The
/// constants come last, and `fill` writes them in place, over zeros.
template <typename Fill>
std::string serialize(const ModuleT &module, size_t constantBytes, Fill fill) {
  // A buffer grows backwards, so its last bytes are this vector's length.
  flatbuffers::FlatBufferBuilder builder;
  auto constants = builder.CreateVector(std::vector<uint8_t>());
  builder.Finish(
      CreatePayload(builder, Module::Pack(builder, &module), constants));
  size_t size = builder.GetSize() + constantBytes;
  std::string file(sizeof(Envelope) + size, '\0');
  char *payload = file.data() + sizeof(Envelope);
  char *rest =
      std::copy_n(builder.GetBufferPointer(), builder.GetSize(), payload);
  flatbuffers::WriteScalar<uint32_t>(rest - sizeof(uint32_t), constantBytes);
  fill(rest);
  Envelope envelope{kMagic, kVersion, size, computeChecksum(payload, size)};
  std::memcpy(file.data(), &envelope, sizeof envelope);
  return file;
}

} // namespace warpfold::format

#endif // WARPFOLD_RUNTIME_ENVELOPE_H
