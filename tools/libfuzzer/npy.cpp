#include "tools/driver/npy.hpp"
#include "tools/libfuzzer/harness.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    return ingot::fuzzing::try_to_read(data, size, [](std::string_view bytes) {
        ingot::driver::encode_npy(ingot::driver::decode_npy(bytes, ingot::bf16_type));
    });
}
