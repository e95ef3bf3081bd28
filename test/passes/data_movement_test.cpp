// Which views cost a kernel. The verify programs in data_movement/ check the values.
#include "passes/memory/plan_memory.hpp"
#include "passes/memory/storage.hpp"
#include "passes/passes.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/text.hpp>

#include <doctest/doctest.h>

#include <algorithm>

namespace {

using namespace ingot;

const std::string inputs = R"(ingot 1
    symbol n 0 4096
    image = @param "image" : half[n, 5, 7, 16]
    windows = @param "windows" : half[2, 3, 3, 3, 16]
    skip = @param "skip" : half[5, 7, 16]
    x = @param "x" : half[54, 16]
    w = @param "w" : half[16, 16]
    v = @param "v" : half[32, 16]
    large = @param "large" : half[1024, 1024]
    free = @param "free" : half[n, n]
    planes = @param "planes" : half[1, 16, 6, 6]
    k = @param "k" : half[8, 16, 3, 3]
    j = @param "j" : half[8, 16, 3, 3]
)";

program optimized(const std::string& lines, std::string_view target = "cpu") {
    return parse_text(inputs + lines).optimize(make_target(target));
}

/// The family of each kernel, and the concats that are written in place.
std::string steps(const std::string& lines, std::string_view target = "cpu") {
    program p = optimized(lines, target);
    std::string text;
    for (instruction_ref ins : p.get_main_module()->instructions())
        if (ins->is<op::fused>() || ins->is<op::concat>())
            text += (text.empty() ? "" : " ") + (ins->is<op::fused>() ? ins->as<op::fused>().family : "concat");
    return text;
}

std::string gpu_steps(const std::string& lines) { return steps(lines, "cuda:sm_80"); }

std::string partition(const std::string& from) {
    return "padded = pad{pads=[0, 0, 0, 0, 0, 1, 2, 0]}(" + from + R"()
        cut = reshape{dims=[n, 2, 3, 3, 3, 16]}(padded)
        moved = transpose{permutation=[0, 1, 3, 2, 4, 5]}(cut)
        parted = reshape{dims=[54 * n, 16]}(moved)
    )";
}

std::string unpartition(const std::string& from) {
    return "cut = reshape{dims=[2, 3, 3, 3, 16]}(" + from + R"()
        moved = transpose{permutation=[0, 2, 1, 3, 4]}(cut)
        whole = reshape{dims=[6, 9, 16]}(moved)
        rows = slice{axes=[0], starts=[0], ends=[5]}(whole)
        joined = slice{axes=[1], starts=[0], ends=[7]}(rows)
    )";
}

TEST_CASE("windows cost no kernel on either side of a norm") {
    CHECK(steps("y = layer_norm(image)\n" + partition("y") + "@return(parted)") == "reduce");
    CHECK(steps("y = layer_norm(image)\n" + partition("y") + "@return(parted, y)") == "reduce");
    CHECK(steps(partition("image") + "y = layer_norm(parted)\n@return(y)") == "reduce");
    CHECK(steps("y = layer_norm(windows)\n" + unpartition("y") + "@return(joined)") == "reduce");
    CHECK(steps(unpartition("windows") + "s = add(joined, skip)\ny = layer_norm(s)\n@return(y, s)") == "reduce");
}

TEST_CASE("windows and a residual add cost no kernel after a product") {
    CHECK(steps("y = dot(x, w)\n" + unpartition("y") + "s = add(joined, skip)\n@return(s)") == "contract");
}

TEST_CASE("a product's operand is computed through a pad by the norm before it") {
    CHECK(steps("y = layer_norm(image)\n" + partition("y") + "e = exp(parted)\nz = dot(e, w)\n@return(z)") ==
          "reduce contract");
}

TEST_CASE("a pad or a slice that a later kernel can fold into its loads stays there") {
    const auto stored_first = [](const std::string& lines) {
        program p = optimized(lines);
        const std::vector<instruction_ref> all = p.get_main_module()->instructions();
        return to_text((*std::ranges::find_if(all, &instruction::is<op::fused>))->get_shape());
    };
    CHECK(stored_first("y = layer_norm(image)\n" + partition("y") + "z = dot(parted, w)\n@return(z)") ==
          "(half[n, 5, 7, 16])");
    CHECK(stored_first(R"(y = dot(x, w)
        a = slice{axes=[1], starts=[0], ends=[8]}(y)
        b = slice{axes=[1], starts=[8], ends=[16]}(y)
        e = exp(a)
        z = mul(e, b)
        @return(z))") == "(half[54, 16])");
}

TEST_CASE("a strided slice, a pad that crops and a second pad are not placed") {
    const std::string norm = "y = layer_norm(x)\n";
    CHECK(steps(norm + "z = slice{axes=[0], starts=[0], ends=[54], steps=[2]}(y)\n@return(z)") == "reduce map");
    CHECK(steps(norm + "z = pad{pads=[-1, 0, 2, 0]}(y)\n@return(z)") == "reduce map");
    CHECK(steps(norm + "p = pad{pads=[1, 0, 0, 0]}(y)\nz = pad{pads=[0, 1, 0, 0], value=1.0}(p)\n@return(z)") ==
          "reduce map");
}

const std::string two_parts = "a = layer_norm(x)\nb = dot(x, w)\n";

TEST_CASE("a concat that has to be stored is written by the kernels of its parts") {
    CHECK(steps(two_parts + "c = concat{axis=1}(a, b)\n@return(c)") == "reduce contract concat");
    CHECK(steps(two_parts + "c = concat{axis=1}(a, b)\nz = dot(c, v)\n@return(z)") ==
          "reduce contract concat contract");
    CHECK(steps(two_parts + "e = exp(x)\nc = concat{axis=1}(a, e, b)\n@return(c)") == "reduce contract map concat");
}

TEST_CASE("a concat is not in place if its readers fold it, or a part cannot lie in it") {
    CHECK(steps(two_parts + "c = concat{axis=1}(a, b)\nz = layer_norm(c)\n@return(z)") == "reduce contract reduce");
    CHECK(steps(two_parts + "c = concat{axis=1}(a, b)\n@return(c, a)") == "reduce contract map");
    CHECK(steps(two_parts + "c = concat{axis=1}(a, b, a)\n@return(c)") == "reduce contract map");
    CHECK(steps(two_parts + "c = concat{axis=1}(a, b, x)\n@return(c)") == "reduce contract map");
    CHECK(steps("a = exp(x)\nb = sin(x)\nc = concat{axis=1}(a, b)\n@return(c)") == "map");
}

TEST_CASE("a concat of convolutions is one channels-last buffer") {
    program p = optimized(R"(a = convolution(planes, k)
        s = exp(planes)
        b = convolution(s, j)
        c = concat{axis=1}(a, b)
        z = convolution(c, k)
        @return(z))",
                          "cuda:sm_80");
    const module& m = *p.get_main_module();
    const std::vector<instruction_ref> all = m.instructions();
    const auto concat = std::ranges::find_if(all, &instruction::is<op::concat>);
    REQUIRE((concat != all.end()));
    const storage second = buffer_map{m}.storage_of((*concat)->input(1));
    CHECK(to_text(second.dims, second.origin) == "[1, 16, 4, 4][0, 8, 0, 0]");
    CHECK(to_text(second.layout) == "[0, 2, 3, 1]");
    const auto slots = plan_memory(m);
    CHECK(slots.contains(*concat));
    CHECK(!slots.contains((*concat)->input(0)));
}

TEST_CASE("a small buffer does not take the slot that a large one will need") {
    const program p = optimized(R"(
        a = dot(large, large)
        b = reduce_sum{axes=[0]}(a)
        c = dot(b, large)
        d = dot(c, large)
        e = transpose{permutation=[1, 0]}(d)
        f = dot(e, c)
        z = dot(f, large)
        @return(z))");
    std::map<std::size_t, std::size_t> slot_bytes;
    for (const auto& [buffer, slot] : plan_memory(*p.get_main_module()))
        slot_bytes[slot] = std::max(slot_bytes[slot], buffer->get_shape().bytes());
    CHECK(std::ranges::count(slot_bytes, std::size_t{2} << 20U, &decltype(slot_bytes)::value_type::second) == 1);
}

TEST_CASE("independent kernels get slots of their own on request, and a chain gets none") {
    const auto more_slots = [](const std::string& second_start) {
        std::string text = "a0 = @param \"x\" : float[64, 64]\n";
        for (int i = 1; i <= 4; ++i)
            text += to_text("a", i, " = softmax{axis=", i % 2, "}(a", i - 1, ")\n");
        text += "b0 = exp(" + second_start + ")\n";
        for (int i = 1; i <= 4; ++i)
            text += to_text("b", i, " = softmax{axis=", (i + 1) % 2, "}(b", i - 1, ")\n");
        const program p = parse_text(text + "@return(a4, b4)").optimize(make_target("cuda:sm_90a"));
        const auto last_slot = [&](bool for_branches) {
            return std::ranges::max(plan_memory(*p.get_main_module(), for_branches) | std::views::values);
        };
        return last_slot(true) - last_slot(false);
    };
    CHECK(more_slots("a0") > 0);
    CHECK(more_slots("a4") == 0);
}

TEST_CASE("a lookup that several attentions repeat is stored, and its widened broadcast is not") {
    const auto stored = [](const std::string& outputs) {
        const std::string text = R"(
            at = @param "at" : int64[128]
            table = @param "table" : half[1, 500]
            picked = gather{axis=1}(table, at)
            mask = multibroadcast{out_lens=[128, 128]}(picked)
            q = @param "q" : half[128, 64]
            k = @param "k" : half[64, 128]
            v = @param "v" : half[128, 64]
            s = dot(q, k)  t = add(s, mask)  w = softmax{axis=1}(t)  first = dot(w, v)
            s2 = dot(first, k)  t2 = add(s2, mask)  w2 = softmax{axis=1}(t2)  second = dot(w2, v)
        )";
        const program p = parse_text(text + outputs).optimize(make_target("cuda:sm_90a"));
        std::string shapes;
        for (instruction_ref ins : p.get_main_module()->instructions())
            if (ins->is<op::fused>() && ins->as<op::fused>().family == "map")
                shapes += to_text(ins->get_shape().sub_shapes());
        return shapes;
    };
    CHECK(stored("@return(second)") == "[half[1, 128]]");
    CHECK(stored("@return(first)").empty());
}

TEST_CASE("small independent maps are one launch on a GPU") {
    const std::string maps = "a = exp(x)\nb = sin(w)\nc = cos(image)\n";
    CHECK(gpu_steps(maps + "@return(a, b, c)") == "map");
    CHECK(gpu_steps(maps + "z = dot(a, b)\n@return(z, c)") == "map contract");
    CHECK(steps(maps + "@return(a, b, c)") == "map map map");
}

TEST_CASE("maps are not merged if one needs the other, is large, or may be a large transpose") {
    CHECK(gpu_steps("a = exp(x)\nb = transpose{permutation=[1, 0]}(a)\n@return(a, b)") == "map map");
    CHECK(gpu_steps(R"(a = exp(x)
        y = dot(a, w)
        b = slice{axes=[0], starts=[0], ends=[54], steps=[2]}(y)
        @return(b))") == "map contract map");
    CHECK(gpu_steps("a = exp(x)\nb = exp(large)\n@return(a, b)") == "map map");
    CHECK(gpu_steps("a = exp(x)\nb = transpose{permutation=[1, 0]}(free)\n@return(a, b)") == "map map");
}

} // namespace
