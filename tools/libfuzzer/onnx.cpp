// Most changes to a Protobuf file's bytes only break its framing, so this also changes it a field at a time.
#include "tools/libfuzzer/harness.hpp"

#include <ingot/onnx.hpp>

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <cstring>
#include <random>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace {

using google::protobuf::UnknownField;

/// Small, or next to a power of two, with either sign.
std::uint64_t awkward_number(std::minstd_rand& random) {
    const std::uint64_t magnitude =
        random() % 2 == 0 ? random() % 8 : (std::uint64_t{1} << random() % 64) - random() % 2;
    return random() % 4 == 0 ? -magnitude : magnitude;
}

void change_bytes(std::string& bytes, std::minstd_rand& random) {
    if (const std::size_t words = bytes.size() / 8; words > 0 && bytes.size() % 8 == 0 && random() % 4 != 0) {
        const std::uint64_t number = awkward_number(random);
        std::memcpy(&bytes[random() % words * 8], &number, 8);
        return;
    }
    const std::size_t size = bytes.size();
    bytes.resize(size + 16);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
}

void change_message(std::string& bytes, std::minstd_rand& random) {
    google::protobuf::UnknownFieldSet fields;
    if (!fields.ParseFromString(bytes) || fields.empty()) {
        change_bytes(bytes, random);
        return;
    }
    // Long fields hold more to change.
    std::vector<double> weights;
    for (int i = 0; i < fields.field_count(); ++i) {
        const bool has_bytes = fields.field(i).type() == UnknownField::TYPE_LENGTH_DELIMITED;
        weights.push_back(
            4 + (has_bytes ? std::min<double>(static_cast<double>(fields.field(i).length_delimited().size()), 64) : 0));
    }
    const int chosen = std::discrete_distribution<int>{weights.begin(), weights.end()}(random);
    UnknownField& field = *fields.mutable_field(chosen);
    if (random() % 16 == 0)
        fields.DeleteSubrange(chosen, 1);
    else if (random() % 16 == 0)
        fields.AddField(UnknownField{field});
    else if (field.type() == UnknownField::TYPE_VARINT)
        field.set_varint(awkward_number(random));
    else if (field.type() == UnknownField::TYPE_FIXED32)
        field.set_fixed32(static_cast<std::uint32_t>(random() % 512) << 23U);
    else if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED)
        change_message(*field.mutable_length_delimited(), random);
    fields.SerializeToString(&bytes);
}

} // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
    std::minstd_rand random{seed};
    std::string bytes(data, data + size);
    change_message(bytes, random);
    if (bytes.size() > most || random() % 8 == 0)
        return LLVMFuzzerMutate(data, size, most);
    std::ranges::copy(bytes, data);
    return bytes.size();
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    return ingot::fuzzing::try_to_read(data, size, [](std::string_view bytes) { ingot::parse_onnx_buffer(bytes); });
}
// NOLINTEND(readability-identifier-naming)
