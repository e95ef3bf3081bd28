// What a user meets around an own kernel. test/verify/own_kernels.cpp has the values on every target.

#include "test/own_ops.hpp"

#include <ingot/ingot.hpp>

#include <doctest/doctest.h>

namespace ingot::test {
namespace {

using doctest::Contains;
using kernel::value;

program parsed(const std::string& text) {
    register_own_ops();
    return parse_text(text);
}

argument floats(const std::vector<float>& values) {
    return argument::from_values(shape{float_type, {expr{values.size()}}}, values);
}

std::vector<std::string> families_of(const executable& exe) {
    std::vector<std::string> families;
    std::ranges::transform(exe.kernels(), std::back_inserter(families), &kernel_info::family);
    return families;
}

/// An op of the test's choosing, whose reference is the negation.
struct negation {
    static constexpr std::string_view name = "my.negation";

    shape compute_shape(const input_shapes& inputs) const { return inputs[0]; }
    argument evaluate(const shape& output, const input_values& inputs) const {
        return make_op("neg").evaluate(output, inputs);
    }
};
struct generated : negation {
    std::function<void(kernel_builder&)> write;
    void generate(kernel_builder& k) const { write(k); }
};
struct external : negation {
    std::function<void(external_call&)> offer;
    void external_kernel(external_call& call) const { offer(call); }
};
struct decomposable : external {
    instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const {
        return b.elementwise("neg", inputs);
    }
};

program applying(const operation& op, const expr& length = expr::symbol("n")) {
    program p;
    p.get_main_module()->add_instruction(op, p.get_main_module()->add_parameter("x", {float_type, {length}}));
    return p;
}

executable compiled(const operation& op, const char* name) { return applying(op).compile(make_target(name)); }

const std::string ptx = R"(// .entry commented(.param .u64 a)
.version 7.5
.target sm_80
.address_size 64
.visible .entry negate_all(.param .u64 other) { ret; }
.visible .entry negate(.param .u64 .ptr .global .align 16 x, /* out */ .param .b64 y,
                       .param .u32 n, .param .f32 sign) { ret; }
)";

external_call::device_code negate_launch(const external_call& call) {
    const expr n = call.input_shapes()[0].element_count();
    return {.code = ptx,
            .entry = "negate",
            .grid = {ceil_div(n, 256)},
            .arguments = {external_call::input(0), external_call::output(), n, -1.0F}};
}

external with_ptx(const std::function<void(external_call::device_code&)>& change) {
    return {{}, [change](external_call& call) {
                external_call::device_code code = negate_launch(call);
                change(code);
                call.ptx(code);
            }};
}

TEST_CASE("a generated kernel is saved, serves every size, and shows in a profile") {
    const program p = parsed(R"(x = @param "x" : float[n]  z = sub(x, x)  a = scale_and_add(x, z)
                                b = scale_and_add(a, z)  c = scale_and_add{a=3}(b, z))");
    for (const char* name : {"cpu", "sim:sm_80", "sim:gfx942"}) {
        const executable exe = load_buffer(p.compile(make_target(name)).to_bytes());
        CHECK(families_of(exe) == std::vector<std::string>{"map", "own", "own", "own"});
        CHECK(exe.kernels()[1].name == exe.kernels()[2].name);
        CHECK(exe.kernels()[1].name != exe.kernels()[3].name);
        CHECK(exe.eval({{"x", floats({1})}})[0].to_vector<float>() == std::vector<float>{22});
        CHECK(exe.eval({{"x", floats({0, 1, 2, 3, 4})}})[0].to_vector<float>() ==
              std::vector<float>{10, 22, 34, 46, 58});
        const kernel_timing timed = exe.create_session().profile({{"x", floats({1, 2})}}, 1).back();
        CHECK(timed.bytes == 24);
        CHECK(timed.flops == 6);
        CHECK(timed.seconds > 0);
    }
}

TEST_CASE("a tied output is not written while an own kernel still reads its input") {
    const program p = parsed(R"(x = @param "x" : float[4]  y = mirror(x)  @return(y))");
    const executable exe = p.compile(make_target("cpu"), {.tie = {{"output0", "x"}}});
    CHECK_FALSE(exe.ties().at(0).in_place);
    CHECK(exe.eval({{"x", floats({1, 2, 3, 4})}})[0].to_vector<float>() == std::vector<float>{4, 3, 2, 1});
}

TEST_CASE("an own kernel's result can be appended to a tied cache, and read by another") {
    const program p = parsed(R"(past = @param "past" : float[1, n, 2]  x = @param "x" : float[1, 1, 2]
                                y = mirror(x)  present = concat{axis=1}(past, y)  z = mirror(y)  @return(present, z))");
    const executable exe = p.compile(make_target("cpu"), {.tie = {{"output0", "past"}}});
    CHECK(exe.ties().at(0).in_place);
    const std::vector<argument> results = exe.eval({{"past", floats({1, 2}).reshape({float_type, {1, 1, 2}})},
                                                    {"x", floats({3, 4}).reshape({float_type, {1, 1, 2}})}});
    CHECK(results[0].to_vector<float>() == std::vector<float>{1, 2, 4, 3});
    CHECK(results[1].to_vector<float>() == std::vector<float>{3, 4});
}

TEST_CASE("a kernel's failed requirement is the call's error") {
    const generated op{{}, [](kernel_builder& k) {
                           k.for_each(k.output_shapes()[0].element_count(), [&](const value& i) {
                               k.require(k.load(0, i) < 10, "a value is too large");
                               k.require(k.load(0, i) > 0, "a value is too small");
                               k.store(0, i, -k.load(0, i));
                           });
                       }};
    for (const char* name : {"cpu", "sim:sm_90a"}) {
        const executable exe = compiled(op, name);
        CHECK_THROWS_WITH(exe.eval({{"x", floats({1, 20})}}), "my.negation: a value is too large");
        CHECK_THROWS_WITH(exe.eval({{"x", floats({-1, 2})}}), "my.negation: a value is too small");
        CHECK(exe.eval({{"x", floats({1, 2})}})[0].to_vector<float>() == std::vector<float>{-1, -2});
    }
}

TEST_CASE("a generator's mistakes name its op") {
    const auto check = [](const std::function<void(kernel_builder&)>& write, const std::string& message) {
        CHECK_THROWS_WITH_AS(compiled(generated{{}, write}, "sim:sm_86"), Contains(("my.negation: " + message).c_str()),
                             error);
    };
    const auto nothing = [](const value&) {};
    check([](kernel_builder&) {}, "its generator must call for_each");
    check([&](kernel_builder& k) { k.for_each(1, nothing); }, "its generator never writes output 0");
    check([&](kernel_builder& k) { k.for_each(1, [&](const value&) { k.for_each(1, nothing); }); },
          "a kernel has only one");
    check([](kernel_builder& k) { k.for_each(1, [&](const value&) { k.barrier(); }); }, "barrier belongs inside");
    check([](kernel_builder& k) { k.input(1); }, "the op has no input 1");
    check([](kernel_builder& k) { k.set_threads(96); }, "a block's threads are a multiple of 64");
    check([](kernel_builder& k) { k.shared(float_type, 30'000); }, "the kernel asks for 120000 bytes");
}

TEST_CASE("a host function's exception is the call's error, and its executable is not saved") {
    for (const char* name : {"cpu", "sim:sm_80"}) {
        const executable exe = compiled(running_sum{}, name);
        CHECK(families_of(exe) == std::vector<std::string>{"host"});
        CHECK_THROWS_WITH(exe.eval({{"x", floats({1, NAN})}}),
                          "running_sum: its host function failed: element 1 is NaN");
        CHECK(exe.eval({{"x", floats({1, 2})}})[0].to_vector<float>() == std::vector<float>{1, 3});
        CHECK_THROWS_WITH(exe.to_bytes(), Contains("calls the host function running_sum_0"));
    }
}

TEST_CASE("a target takes the code that suits it, else the decomposition, else says what it lacks") {
    const external only_ptx = with_ptx([](auto&) {});
    for (const char* name : {"cuda:sm_80", "cuda:sm_90a"}) {
        CHECK(load_buffer(compiled(only_ptx, name).to_bytes()).kernels().at(0).name == "negate");
        CHECK(families_of(compiled(decomposable{only_ptx}, name)) == std::vector<std::string>{"own"});
    }
    for (const char* name : {"cuda:sm_75", "hip:gfx942", "sim:sm_80", "cpu"})
        CHECK(families_of(compiled(decomposable{only_ptx}, name)) == std::vector<std::string>{"map"});
    CHECK_THROWS_WITH(compiled(only_ptx, "cuda:sm_75"), Contains("nothing for sm_75, only code for [sm_80]"));
    CHECK_THROWS_WITH(compiled(only_ptx, "sim:sm_80"), Contains("the simulator, which runs no device code"));
    CHECK_THROWS_WITH(compiled(only_ptx, "cpu"), Contains("my.negation: it brings nothing for the CPU"));
}

TEST_CASE("a launch is checked against its kernel's parameters") {
    using code = external_call::device_code;
    const auto check = [](const std::function<void(code&)>& change, const char* message) {
        CHECK_THROWS_WITH_AS(compiled(with_ptx(change), "cuda:sm_80"), Contains(message), error);
    };
    check([](code& it) { it.arguments.pop_back(); }, "has 4 parameters, but is given 3 arguments");
    check([](code& it) { it.arguments[3] = -1.0; },
          "parameter 3 of the kernel negate has 4 bytes, but its argument is a double");
    check([](code& it) { it.arguments[2] = external_call::input(0); }, "its argument is an address");
    check([](code& it) { it.arguments[1] = external_call::output(1); }, "the op has no output 1");
    check([](code& it) { it.entry = "commented"; }, "no .entry named 'commented'");
    check([](code& it) { it.code = "\177ELF"; }, "its PTX has no line such as .target");
    check([](code& it) { it.threads = 2048; }, "1 to 1024 threads");
    check([](code& it) { it.shared_bytes = 1 << 20; }, "bytes of shared memory");

    const std::int64_t too_many = std::int64_t{1} << 31;
    const external plain = with_ptx([](auto&) {});
    CHECK_THROWS_WITH(static_cast<void>(applying(plain, too_many).compile(make_target("cuda:sm_80"))),
                      Contains("has 32 bits, too few"));
    const parameter_map large{{"x", argument{shape{float_type, {too_many}}, nullptr}}};
    CHECK_THROWS_WITH(compiled(plain, "cuda:sm_80").output_shapes(large), Contains("has 32 bits, too few"));

    const external bundled{{}, [](external_call& call) { call.code_object({.code = "__CLANG_OFFLOAD_BUNDLE__"}); }};
    CHECK_THROWS_WITH(compiled(bundled, "hip:gfx942"), Contains("--no-gpu-bundle-output"));
    const external cut{{}, [](external_call& call) { call.code_object({.code = "\177ELF\2\1"}); }};
    CHECK_THROWS_WITH(compiled(cut, "hip:gfx942"), Contains("its code object cannot be read"));
}

} // namespace
} // namespace ingot::test
