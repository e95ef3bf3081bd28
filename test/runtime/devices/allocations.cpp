#include "programs.hpp"

#include <doctest/doctest.h>

#include <cstdlib>

namespace {
thread_local int allocations = 0;
} // namespace

void* operator new(std::size_t bytes) {
    ++allocations;
    if (void* memory = std::malloc(bytes))
        return memory;
    throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace ingot::runtime::test {

TEST_CASE("a warm call allocates nothing on the host, even with other sizes and pointers than the last") {
    session s = make_executable(chain_program("cpu")).create_session();
    std::vector<std::pair<parameter_map, std::vector<argument>>> calls;
    for (const int rows : {2, 5})
        calls.push_back({{{"x", counting(rows, 3)}, {"y", counting(rows, 3)}}, {counting(rows, 3)}});
    const auto allocations_of_all = [&] {
        const int before = allocations;
        for (const auto& [inputs, outputs] : calls)
            s.run_async(inputs, outputs);
        s.synchronize();
        return allocations - before;
    };

    CHECK(allocations_of_all() > 0);
    CHECK(allocations_of_all() == 0);
}

} // namespace ingot::runtime::test
