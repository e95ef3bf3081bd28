#include "src/runtime/device/cpu/features.hpp"
#include "src/runtime/runtime.hpp"

#include <ingot/error.hpp>

#include <doctest/doctest.h>

#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ingot::runtime {
namespace {

using space = buffer_ref::space;

struct anything {
    template <class T>
    operator T() const {
        throw error("it is only for counting fields");
    }
};

template <class T, class... Fields>
constexpr std::size_t field_count() {
    if constexpr (requires { T{Fields{}..., anything{}}; })
        return field_count<T, Fields..., anything>();
    else
        return sizeof...(Fields);
}

/// It has every kind of expression, step and buffer, and is not meant to run.
host_program everything() {
    const expr n = expr::symbol("n", {1, 500});
    const expr m = expr::symbol("m\xff");
    const expr odd = select(less(n, m), (n * m * 3) + (n / 7), min(n, m % n) - max(m, 9)) + equal(n, 4);
    const buffer_ref held{space::variable, 0};
    return {.family = "cuda",
            .chip = "sm_90a",
            .index_limits = {{"x", n - 1}},
            .inputs = {{"x", {int64_type, {n, m}}}},
            .outputs = {{"y", {int64_type, {n, m}}}},
            .metadata = {{"author", "nobody"}},
            .slow_paths = {{{"node"}, "it is slow", "hurry"}},
            .weights = {literal(shape(half_type, {3}), {1, 2, 3}), literal(argument(shape(int4_type, {0})))},
            .scratch = {{2, n * 4}},
            .binaries = {{"kernel", "code", 128, 1024, 2, {{0, 1, 4, {32}, true}}, true}},
            .steps = {launch_step{{"kernel", "map", {"add"}, {"node"}, n, m},
                                  {{less(n, 9), 0, {n, 2, 3}, {buffer_ref{space::weight, 1}, odd, fault_word{}}}},
                                  {{{space::scratch, 0}, true}}},
                      copy_step{{space::input, 0}, {space::scratch, 0}, n}, check_step{less(m, 99), "too long"}},
            .variables = {{n * 8, 0}},
            .control = {stage_step{0, 3, 0, 1, {0}, {n, m}}, check_step{less(n, 77), "too many"},
                        read_step{held, int32_type, {expr::symbol("k")}, "reader"},
                        define_step{{expr::symbol("j")}, {n + 1}, "definer"}, jump_step{equal(n, 3), 8},
                        assign_step{{0}, {{space::output, 0}}}, append_step{0, n, held, m}, release_step{{0}}},
            .results = {held},
            .ties = {{0, 0, tied_buffer::method::updated, expr::symbol("capacity"), 1}},
            .faults = {"out of range"},
            .strided_copy = 0,
            .guard_memory = true};
}

TEST_CASE("the file format knows every field of a host program") {
    INFO("add the new field to src/runtime/saved, to docs/file-format.md's rules, and to everything() here");
    CHECK(field_count<host_program>() == 22);
    CHECK(field_count<tensor_info>() == 4);
    CHECK(field_count<kernel_info>() == 6);
    // One is the host function, which saving refuses.
    CHECK(field_count<kernel_binary>() == 8);
    CHECK(field_count<tensor_map>() == 5);
    CHECK(field_count<buffer_ref>() == 2);
    CHECK(field_count<scratch_buffer>() == 2);
    CHECK(field_count<launch_variant>() == 4);
    CHECK(field_count<launch_step>() == 3);
    CHECK(field_count<written_buffer>() == 2);
    CHECK(field_count<copy_step>() == 3);
    CHECK(field_count<check_step>() == 2);
    CHECK(field_count<variable>() == 2);
    CHECK(field_count<stage_step>() == 6);
    CHECK(field_count<read_step>() == 4);
    CHECK(field_count<define_step>() == 3);
    CHECK(field_count<jump_step>() == 2);
    CHECK(field_count<assign_step>() == 2);
    CHECK(field_count<append_step>() == 4);
    CHECK(field_count<release_step>() == 1);
    CHECK(field_count<tied_buffer>() == 5);
    CHECK(field_count<slow_path>() == 3);
}

TEST_CASE("a saved program comes back as it was") {
    const host_program before = everything();
    const std::string bytes = make_executable(before).to_bytes();
    const executable loaded = load_buffer(bytes);
    const host_program& after = *program_of(loaded);
    CHECK(loaded.to_bytes() == bytes);

    const auto variant_of = [](const host_program& p) { return std::get<launch_step>(p.steps[0]).variants.at(0); };
    CHECK(std::get<expr>(variant_of(after).arguments.at(1)) == std::get<expr>(variant_of(before).arguments[1]));
    CHECK(variant_of(after).grid == variant_of(before).grid);
    CHECK(std::get<launch_step>(after.steps[0]).writes.at(0).is_part);
    CHECK(after.inputs.at(0).type == before.inputs[0].type);
    CHECK((after.weights == before.weights));
    CHECK(reinterpret_cast<std::uintptr_t>(after.weights[0].data()) % 64 == 0);
    CHECK(after.slow_paths.at(0).advice == "hurry");
    CHECK(after.index_limits == before.index_limits);
    CHECK(after.binaries.at(0).overlaps);
    CHECK(after.binaries.at(0).tensor_maps == before.binaries[0].tensor_maps);
    CHECK(after.ties.at(0).how == tied_buffer::method::updated);
    CHECK(after.ties.at(0).capacity == before.ties[0].capacity);
    CHECK(after.control.size() == std::variant_size_v<control_step>);
}

TEST_CASE("a file with any byte changed, or cut anywhere, is refused") {
    const std::string good = make_executable(everything()).to_bytes();
    for (std::size_t i = 0; i < good.size(); ++i) {
        std::string changed = good;
        changed[i] = static_cast<char>(changed[i] ^ (1U << (i % 8)));
        CHECK_THROWS_AS(load_buffer(changed), file_error);
        CHECK_THROWS_AS(load_buffer(good.substr(0, i)), file_error);
    }
}

TEST_CASE("a wrong header with a right checksum is loaded or refused, and never crashes") {
    const std::string good = make_executable(everything()).to_bytes();
    constexpr std::size_t start = 24;
    std::uint32_t length = 0;
    std::memcpy(&length, &good[12], sizeof(length));
    std::size_t refused = 0;
    for (std::size_t i = start; i < start + length; ++i) {
        for (const int step : {1, 100}) {
            std::string changed = good;
            changed[i] = static_cast<char>(changed[i] + step);
            const std::uint64_t checksum = XXH3_64bits(&changed[start], length);
            std::memcpy(&changed[16], &checksum, sizeof(checksum));
            try {
                load_buffer(changed);
            } catch (const file_error&) {
                ++refused;
            }
        }
    }
    CHECK(refused > length / 2);
}

TEST_CASE("an index past the end of a list is refused on loading") {
    const auto refusal = [](const auto& change) {
        host_program program = everything();
        change(program);
        return make_executable(program).to_bytes();
    };
    const std::map<std::string, std::string> files = {
        {"no weight 1", refusal([](host_program& p) { p.weights.pop_back(); })},
        {"no binary 5", refusal([](host_program& p) { p.strided_copy = 5; })},
        {"no scratch buffer 0", refusal([](host_program& p) { p.scratch.clear(); })},
        {"no control step 8", refusal([](host_program& p) { p.control.pop_back(); })},
        {"no step 3", refusal([](host_program& p) { p.steps.pop_back(); })},
        {"tensor map", refusal([](host_program& p) { p.binaries[0].tensor_maps[0].argument = 1; })}};
    for (const auto& [reason, bytes] : files)
        CHECK_THROWS_WITH_AS(load_buffer(bytes), doctest::Contains(reason.c_str()), file_error);
}

TEST_CASE("host code is refused by name on a processor that lacks what it needs") {
    const auto session_with = [](std::vector<std::string> features) {
        const executable exe = make_executable({.family = "cpu", .host_features = std::move(features)});
        load_buffer(exe.to_bytes()).create_session();
    };
    std::vector<std::string> needed = host_features_for("+sse2,-avx2,+neon");
    REQUIRE(needed.size() == 2);
    CHECK_NOTHROW(session_with(needed));
    needed.emplace_back("avx9000");
    CHECK_THROWS_WITH_AS(session_with(needed), doctest::Contains("features [avx9000]"), device_error);
    CHECK_THROWS_WITH_AS(session_with({"z80"}), doctest::Contains("is for z80 processors"), device_error);
}

} // namespace
} // namespace ingot::runtime
