//===- ProtobufMutator.cpp - Mutates one field of a message ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A change of bytes that inserts or deletes any breaks the lengths of the
// messages around them, and so gets no further than the decoder.

#include "Fuzzer.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <cstring>
#include <random>
#include <vector>

using protozero::pbf_wire_type;
using Random = std::minstd_rand;

/// Returns each field with its key, or nothing if this is no message.
static std::vector<std::string> split(std::string_view message) {
  std::vector<std::string> fields;
  try {
    for (protozero::pbf_reader reader(message.data(), message.size());
         reader;) {
      const char *start = reader.data().data();
      reader.next();
      reader.skip();
      fields.emplace_back(start, reader.data().data());
    }
  } catch (const protozero::exception &) {
    fields.clear();
  }
  return fields;
}

/// Returns a small number, or one near a power of two.
static int64_t drawInteger(Random &random) {
  uint64_t number = random() % 2
                        ? random() % 20
                        : (uint64_t{1} << random() % 64) - random() % 2;
  return static_cast<int64_t>(random() % 4 ? number : -number);
}

static std::string mutateBytes(std::string bytes, Random &random) {
  size_t size = bytes.size();
  // These may be the elements of an int64 tensor.
  if (size && size % sizeof(int64_t) == 0 && random() % 2) {
    int64_t number = drawInteger(random);
    std::memcpy(&bytes[random() % size / sizeof number * sizeof number],
                &number, sizeof number);
    return bytes;
  }
  bytes.resize(size + 32);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(bytes.data()), size,
                                bytes.size()));
  return bytes;
}

static std::string mutateMessage(std::string_view message, Random &random);

static std::string mutateField(const std::string &field, Random &random) {
  protozero::pbf_reader reader(field);
  reader.next();
  std::string result;
  protozero::pbf_writer writer(result);
  if (reader.wire_type() == pbf_wire_type::varint)
    writer.add_int64(reader.tag(), drawInteger(random));
  else if (reader.wire_type() == pbf_wire_type::length_delimited)
    writer.add_bytes(reader.tag(), mutateMessage(reader.get_bytes(), random));
  else
    result = mutateBytes(field, random);
  return result;
}

static std::string mutateMessage(std::string_view message, Random &random) {
  std::vector<std::string> fields = split(message);
  if (fields.empty() || random() % 32 == 0)
    return mutateBytes(std::string(message), random);
  // Of two fields, the longer has more in it to change.
  std::string *one = &fields[random() % fields.size()];
  std::string *other = &fields[random() % fields.size()];
  if (other->size() > one->size() && random() % 4)
    std::swap(one, other);
  switch (random() % 24) {
  case 0:
    one->clear();
    break;
  case 1:
    *one += *other;
    break;
  case 2:
    one->swap(*other);
    break;
  default:
    *one = mutateField(*one, random);
  }
  std::string result;
  for (const std::string &field : fields)
    result += field;
  return result;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  Random random(seed);
  auto *bytes = reinterpret_cast<char *>(data);
  return mutateMessage({bytes, size}, random).copy(bytes, maxSize);
}
