#include "tools/libfuzzer/harness.hpp"

#include <ingot/text.hpp>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    return ingot::fuzzing::try_to_read(data, size, [](std::string_view text) {
        std::ostringstream out;
        ingot::print_abbreviated(out, ingot::parse_text(text));
    });
}
