#include "src/runtime/session/lru_cache.hpp"

#include <doctest/doctest.h>

TEST_CASE("the value that was asked for longest ago makes room") {
    ingot::runtime::lru_cache<char, int> cache(2);
    int made = 0;
    const auto get = [&](char key) { return cache.get(key, [&] { return ++made; }); };

    CHECK(get('a') == 1);
    CHECK(get('b') == 2);
    CHECK(get('a') == 1);
    CHECK(get('c') == 3);
    CHECK(get('a') == 1);
    CHECK(get('b') == 4);
}
