#include "src/runtime/session/tied_tensors.hpp"

#include <doctest/doctest.h>

namespace {

using namespace ingot;

shape cache_of(std::int64_t length) { return {float_type, {2, length, 4}}; }

argument grown(const argument& cache, std::int64_t length) {
    return runtime::reuse_buffer(cache, cache_of(length), runtime::get_device("cpu", 0));
}

} // namespace

TEST_CASE("a tied cache does not grow into the gaps of the caller's view") {
    const argument both{shape{float_type, {2, 2, 3, 4}}};
    const argument keys{cache_of(3), both.data(), both.owner(), {24, 4, 1}};
    CHECK(grown(keys, 4).data() != both.data());
}

TEST_CASE("a tied cache grows in a buffer that was made for it, but not over another live result") {
    const argument prefix = grown(argument{cache_of(0)}, 3);
    argument first = grown(prefix, 4);
    CHECK(first.data() == prefix.data());
    CHECK(grown(prefix, 4).data() != prefix.data());

    const argument cut{cache_of(3), first.data(), first.owner(), first.strides()};
    CHECK(grown(cut, 5).data() == prefix.data());
    CHECK(grown(first, 65).data() != prefix.data());
}

TEST_CASE("a tied output does not go onto a broadcast") {
    float one = 1;
    CHECK(grown(argument{cache_of(3), &one, nullptr, {0, 0, 0}}, 3).data() != reinterpret_cast<char*>(&one));
}
