#include "amx_emulator.hpp"
#include "passes/passes.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/runtime/device/cpu/features.hpp"
#include "src/runtime/runtime.hpp"
#include "targets/cpu/backend.hpp"
#include "targets/cpu/levels.hpp"

#include <ingot/builder.hpp>
#include <ingot/generate.hpp>
#include <ingot/verify.hpp>

#include <doctest/doctest.h>

namespace {

using namespace ingot;
using dims = std::vector<expr>;

const expr m = expr::symbol("m");
const expr n = expr::symbol("n");
const expr k = expr::symbol("k");

/// This processor, and the same one with the registers of AVX2 (and only its instructions, if it can) and of NEON.
std::vector<kernel::machine> machines() {
    std::vector<kernel::machine> all(3, cpu::describe_level(""));
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        all[1] = {.processor = "x86-64-v3", .features = "+sse2,+avx,+avx2,+fma,+f16c"};
#endif
    all[1].vector_bytes = 32;
    all[1].vector_registers = 16;
    all[2].vector_bytes = 16;
    all[2].vector_registers = 32;
    return all;
}

/// Those, and each other way to multiply bytes that this processor can run.
std::vector<kernel::machine> machines_for_bytes() {
    std::vector<kernel::machine> all = machines();
#ifdef __x86_64__
    if (__builtin_cpu_supports("avxvnni")) {
        all.push_back(all[1]);
        all.back().features += ",+avxvnni";
    }
    if (__builtin_cpu_supports("avx512bw"))
        all.push_back(cpu::describe_level("x86-64-v4"));
    all.push_back(cpu::describe_level("x86-64-v2"));
    // With no feature that it knows, the generator sums in float32, as on AArch64.
    all.push_back({.processor = "x86-64"});
#endif
    return all;
}

/// Generated integers stay near 0. These have all the values of a byte, and runs of the two extremes.
argument any_bytes(const shape& s, std::size_t seed) {
    const argument bytes{s};
    for (std::size_t i = 0; i < s.elements(); ++i) {
        const std::size_t extreme = s.type() == int8_type ? 0x80 : 0xff;
        bytes.data()[i] = static_cast<char>(i / 97 % 3 == 0 ? extreme : (i + seed) * i * 0x9e3779b1U >> 11U);
    }
    return bytes;
}

class graph {
public:
    std::vector<kernel::machine> targets = machines();
    /// Gives an input's values from its shape and a seed.
    std::function<argument(const shape&, std::size_t)> values = [](const shape& s, std::size_t seed) {
        return generate_argument(s, seed);
    };

    instruction_ref input(element_type type, const dims& sizes) {
        return main().add_parameter(to_text("x", main().get_parameters().size()), shape{type, sizes});
    }
    instruction_ref input(const dims& sizes) { return input(float_type, sizes); }
    instruction_ref weight(element_type type, const dims& sizes) {
        return main().add_literal(literal{values(shape{type, sizes}, main().size())});
    }
    instruction_ref weight(const dims& sizes) { return weight(float_type, sizes); }

    instruction_ref add(std::string_view name, std::vector<instruction_ref> inputs, const attributes& settings = {}) {
        return main().add_instruction(make_op(name, settings), std::move(inputs));
    }
    instruction_ref apply(std::string_view name, std::vector<instruction_ref> inputs) {
        return build().elementwise(name, std::move(inputs));
    }
    builder build() { return builder{main()}; }

    /// Compiles once for each machine, and compares with `ref` at each of the sizes.
    void check(const std::vector<instruction_ref>& outputs, const std::vector<symbol_values>& all_sizes = {{}}) {
        main().add_return(outputs);
        std::vector<executable> compiled;
        for (const kernel::machine& machine : targets)
            compiled.push_back(compile_for(machine));
        for (const symbol_values& sizes : all_sizes) {
            parameter_map inputs;
            for (instruction_ref x : main().get_parameters())
                inputs[x->parameter_name()] = values(x->get_shape().substitute(sizes), inputs.size());
            for (std::size_t i = 0; i < compiled.size(); ++i) {
                const verify_report report = compare_with_ref(program_, inputs, compiled[i].eval(inputs));
                INFO(to_text("with vectors of ", targets[i].vector_bytes, " bytes on ", targets[i].processor, ": ",
                             report));
                CHECK(report.passed());
            }
        }
    }

    /// The LLVM IR of all kernels for this processor.
    std::string kernel_text() const {
        std::string text;
        const auto collect = [&](const std::string&, std::string_view form, std::string_view contents) {
            text += form == "llvm" ? contents : "";
        };
        static_cast<void>(program_.compile(make_target("cpu"), {.emit = collect}));
        return text;
    }
    bool gathers_or_scatters() const {
        const std::string text = kernel_text();
        return text.find("masked.gather") != std::string::npos || text.find("masked.scatter") != std::string::npos;
    }

    executable compile_for(const kernel::machine& machine) const {
        const std::unique_ptr<codegen::backend> backend = cpu::make_backend(machine);
        program work = program_;
        run_passes(work, {passes::multiply_codes{}});
        run_passes(work, backend->early_passes());
        run_passes(work, {passes::decompose{}});
        run_passes(work, passes::simplification());
        run_passes(work, {passes::pack_codes{}});
        run_passes(work, backend->own_passes());
        run_passes(work, {passes::fuse{}, passes::choose_layouts{}});
        runtime::host_program host = codegen::lower(*work.get_main_module(), *backend, {.guard_memory = true});
        host.family = "cpu";
        return runtime::make_executable(std::move(host));
    }

private:
    module& main() { return *program_.get_main_module(); }

    program program_;
};

graph graph_of_bytes() {
    graph g;
    g.targets = machines_for_bytes();
    g.values = [](const shape& s, std::size_t seed) {
        return size_of(s.type()) == 1 && bit_width_of(s.type()) == 8 ? any_bytes(s, seed) : generate_argument(s, seed);
    };
    return g;
}

std::vector<symbol_values> sizes_of(std::initializer_list<std::array<std::int64_t, 3>> m_n_k) {
    std::vector<symbol_values> all;
    for (const auto& sizes : m_n_k)
        all.push_back({{"m", sizes[0]}, {"n", sizes[1]}, {"k", sizes[2]}});
    return all;
}

const std::vector<symbol_values> ragged =
    sizes_of({{1, 1, 1}, {3, 16, 2}, {5, 37, 3}, {0, 4, 2}, {2, 0, 1}, {67, 300, 2}});

} // namespace

TEST_SUITE("cpu map") {
    TEST_CASE("one map kernel serves every size") {
        graph g;
        instruction_ref sum = g.apply("add", {g.input({k, m, n}), g.input({n})});
        g.check({g.apply("mul", {g.apply("tanh", {sum}), g.input({k, m, 1})}), sum}, ragged);
    }

    TEST_CASE("a long line is cut between blocks") {
        graph g;
        g.check({g.apply("neg", {g.input({m, n})})}, sizes_of({{1, 150001, 0}, {50021, 3, 0}}));
    }

    TEST_CASE("a map takes elements of every size") {
        for (const element_type type : {int8_type, half_type, bf16_type, int64_type, double_type, fp8e4m3fn_type}) {
            graph g;
            instruction_ref a = g.input(type, {3, 35});
            instruction_ref b = g.input(type, {35});
            instruction_ref larger = g.apply("greater", {a, b});
            g.check({g.apply("where", {larger, g.apply("add", {a, b}), b}), larger});
        }
    }

    TEST_CASE("a map reads through views") {
        graph g;
        instruction_ref turned = g.build().transpose(g.input({k, n, m}), {0, 2, 1});
        instruction_ref padded = g.add("pad", {g.input({k, m, 3})}, {{"pads", {0, 0, 1, 0, 0, 2}}});
        g.check({g.add("concat", {turned, padded}, {{"axis", 2}})}, ragged);
    }

    TEST_CASE("short dimensions are joined into whole vectors, with no gather") {
        graph g;
        g.check({g.apply("add", {g.input({4, 32, 3}), g.input({32, 3})})});
        CHECK_FALSE(g.gathers_or_scatters());
    }

    TEST_CASE("a map of a single element") {
        graph g;
        g.check({g.apply("exp", {g.input({})})});
    }
}

TEST_SUITE("cpu reduce") {
    TEST_CASE("reductions run along and across rows of any size") {
        for (const std::vector<int>& axes : {std::vector{2}, {1}, {0, 2}, {0, 1, 2}}) {
            graph g;
            instruction_ref x = g.input({k, m, n});
            g.check({g.add("reduce_sum", {x}, {{"axes", axes}}), g.add("reduce_max", {x}, {{"axes", axes}})}, ragged);
        }
    }

    TEST_CASE("reductions take other types than float32") {
        for (const element_type type : {int8_type, int64_type, half_type, double_type}) {
            graph g;
            instruction_ref x = g.input(type, {5, 19, 21});
            g.check({g.add("reduce_min", {x}, {{"axes", {2}}}), g.add("reduce_sum", {x}, {{"axes", {1}}}),
                     g.add("reduce_prod", {x}, {{"axes", {0}}})});
        }
        graph g;
        g.check({g.add("reduce_max", {g.input(bool_type, {9, 3})}, {{"axes", {1}}})});
    }

    TEST_CASE("softmax is right whether or not its row fits on the stack") {
        for (const int axis : {0, 1}) {
            graph g;
            g.check({g.add("softmax", {g.input({m, n})}, {{"axis", axis}})},
                    sizes_of({{1, 1, 0}, {7, 45, 0}, {2, 66001, 0}, {17001, 2, 0}}));
        }
    }

    TEST_CASE("a norm takes two passes, and writes rows and positions") {
        graph g;
        instruction_ref x = g.apply("add", {g.input({m, 100}), g.weight({100})});
        instruction_ref mean = g.add("reduce_mean", {x}, {{"axes", {1}}});
        instruction_ref centred = g.apply("sub", {x, mean});
        instruction_ref variance = g.add("reduce_mean", {g.apply("mul", {centred, centred})}, {{"axes", {1}}});
        g.check({g.apply("mul", {centred, g.apply("rsqrt", {variance})}), mean}, ragged);
    }

    TEST_CASE("a sum of millions of elements stays accurate") {
        constexpr int count = 1 << 22;
        for (const shape& s : {shape{float_type, {count, 1}}, shape{float_type, {count, 2}}}) {
            program p;
            module& main = *p.get_main_module();
            main.add_instruction(make_op("reduce_sum", {{"axes", {0}}}), main.add_parameter("x", s));
            const argument sum = p.compile(make_target("cpu")).eval({{"x", fill_argument(s, 0.1)}}).front();
            CHECK(sum.reals().front() == doctest::Approx(0.1 * count).epsilon(2e-6));
        }
    }
}

TEST_SUITE("cpu contract") {
    TEST_CASE("one product kernel serves every M, N and K") {
        graph g;
        g.check({g.add("dot", {g.input({m, k}), g.input({k, n})})},
                sizes_of({{1, 1, 1}, {5, 33, 7}, {20, 64, 0}, {0, 3, 3}, {13, 17, 800}, {251, 9, 390}, {9, 450, 20}}));
    }

    TEST_CASE("either operand may be transposed") {
        graph g;
        instruction_ref left = g.build().transpose(g.input({2, k, m}), {0, 2, 1});
        instruction_ref right = g.build().transpose(g.input({2, n, k}), {0, 2, 1});
        g.check({g.add("dot", {left, right})}, sizes_of({{1, 1, 1}, {14, 35, 19}, {3, 5, 0}, {7, 20, 400}}));
    }

    TEST_CASE("a product takes every type, with weights or without") {
        for (const element_type type : {half_type, bf16_type, double_type, int8_type, int64_type, fp8e4m3fn_type}) {
            graph g;
            instruction_ref x = g.input(type, {14, 21});
            g.check({g.add("dot", {x, g.weight(type, {21, 45})}), g.add("dot", {x, g.input(type, {21, 7})})});
        }
    }

    TEST_CASE("a linear layer reads its packed weights in place, and fuses its epilogue") {
        graph g;
        instruction_ref weights = g.build().transpose(g.weight({96, 400}), {1, 0});
        instruction_ref y = g.apply("add", {g.add("dot", {g.input({m, 400}), weights}), g.weight({96})});
        g.check({g.apply("add", {g.apply("erf", {y}), g.input({m, 96})})},
                sizes_of({{1, 0, 0}, {6, 0, 0}, {11, 0, 0}, {24, 0, 0}, {45, 0, 0}}));
        CHECK_FALSE(g.gathers_or_scatters());
    }

    TEST_CASE("a large product is cut into several bands, groups and layers") {
        graph g;
        g.check({g.add("dot", {g.input(int32_type, {m, 259}), g.weight(int32_type, {259, 441})})},
                sizes_of({{245, 0, 0}}));
    }

    TEST_CASE("attention's products read and write heads in place") {
        graph g;
        const auto heads = [&](const std::vector<std::int64_t>& order) {
            return g.build().transpose(g.build().reshape(g.input({m, n, 96}), {m, n, 3, 32}), order);
        };
        instruction_ref scores = g.add("dot", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
        instruction_ref mixed = g.add("dot", {g.add("softmax", {scores}, {{"axis", 3}}), heads({0, 2, 1, 3})});
        g.check({g.build().reshape(g.build().transpose(mixed, {0, 2, 1, 3}), {m, n, 96})},
                sizes_of({{1, 1, 0}, {2, 19, 0}, {1, 70, 0}}));
        CHECK_FALSE(g.gathers_or_scatters());
    }

    TEST_CASE("convolutions with few and with many channels follow each other") {
        graph g;
        instruction_ref x = g.input({m, 3, 11, 9});
        x = g.add("convolution", {x, g.weight({24, 3, 3, 3})}, {{"padding", {1, 1}}, {"stride", {2, 1}}});
        x = g.add("convolution", {g.add("relu", {x}), g.weight({64, 24, 3, 2})}, {{"padding", {1, 0}}});
        x = g.add("convolution", {x, g.weight({20, 64, 3, 3})}, {{"padding", {2, 2}}, {"dilation", {2, 2}}});
        g.check({g.add("convolution", {x, g.weight({10, 10, 1, 1})}, {{"group", 2}})},
                sizes_of({{1, 0, 0}, {3, 0, 0}}));
    }

    TEST_CASE("an image of any size is convolved from a padded copy") {
        graph g;
        instruction_ref x = g.input({m, 3, n + 4, k + 4});
        g.input({n, k});
        g.check({g.add("convolution", {x, g.weight({17, 3, 7, 7})}, {{"padding", {3, 1, 2, 3}}, {"stride", {2, 2}}})},
                sizes_of({{1, 0, 0}, {2, 9, 14}}));
    }

    TEST_CASE("a window's pixel is a layer, in bands of few strips and of many") {
        graph g;
        instruction_ref x = g.build().transpose(g.input({m, 3, 5, 128}), {0, 3, 1, 2});
        x = g.add("convolution", {x, g.weight({20, 128, 2, 3})}, {{"padding", {1, 1}}});
        g.check({g.build().transpose(x, {0, 2, 3, 1})}, sizes_of({{1, 0, 0}, {5, 0, 0}}));
        CHECK_FALSE(g.gathers_or_scatters());
    }

    TEST_CASE("a batch of narrow matrices, and a product with no K") {
        graph g;
        g.check({g.add("dot", {g.input({m, 3, 5}), g.input({m, 5, 2})}),
                 g.apply("exp", {g.add("dot", {g.input({m, 0}), g.input({0, 40})})})},
                ragged);
    }
}

TEST_SUITE("cpu low precision") {
    TEST_CASE("products of bytes are exact with every instruction") {
        graph g = graph_of_bytes();
        g.check({g.add("quant_dot", {g.input(int8_type, {m, 1101}), g.weight(int8_type, {1101, 70})}),
                 g.add("quant_dot", {g.input(uint8_type, {7, 64}), g.weight(int8_type, {64, 64})})},
                sizes_of({{1, 0, 0}, {15, 0, 0}}));
    }

    TEST_CASE("bytes that are not weights are put into words from either order") {
        graph g = graph_of_bytes();
        g.targets.resize(2);
        const auto turned = [&](const dims& sizes) { return g.build().transpose(g.input(int8_type, sizes), {1, 0}); };
        g.check({g.add("quant_dot", {g.input(uint8_type, {m, k}), g.input(uint8_type, {k, n})}),
                 g.add("quant_dot", {turned({k, m}), turned({n, k})}),
                 g.add("quant_dot", {turned({37, 9}), g.weight(int8_type, {37, 5})})},
                sizes_of({{1, 1, 1}, {7, 70, 35}, {3, 5, 1030}}));
    }

    TEST_CASE("convolutions of bytes pad with their zero points") {
        for (const element_type type : {int8_type, uint8_type}) {
            graph g = graph_of_bytes();
            g.targets.resize(2);
            const auto convolve = [&](instruction_ref x, double zero, const dims& filters) {
                builder b = g.build();
                instruction_ref one = b.scalar(float_type, 1);
                return g.add("convolution",
                             {g.add("dequantizelinear", {x, one, b.scalar(type, zero)}),
                              g.add("dequantizelinear", {g.weight(int8_type, filters), one})},
                             {{"padding", {1, 2}}});
            };
            instruction_ref image = g.input(type, {2, 3, 6, 7});
            instruction_ref channels_last = g.build().transpose(g.input(type, {1, 4, 5, 72}), {0, 3, 1, 2});
            g.check({convolve(image, 7, {17, 3, 5, 5}), convolve(channels_last, 0, {20, 72, 3, 3})});
        }
    }

    TEST_CASE("coded weights are decoded from panels at any number of rows") {
        for (const auto& [type, depth, group] :
             {std::tuple{uint4_type, 320, 32}, {int4_type, 90, 48}, {int8_type, 256, 128}}) {
            graph g;
            g.targets.resize(2);
            const dims grid{70, ceil_div(depth, group)};
            instruction_ref weights =
                g.add("dequantizelinear", {g.weight(type, {70, depth}), g.weight(grid), g.weight(type, grid)},
                      {{"block", {group}}});
            g.check({g.add("dot", {g.input({m, depth}), g.build().transpose(weights, {1, 0})})},
                    sizes_of({{0, 0, 0}, {1, 0, 0}, {3, 0, 0}, {13, 0, 0}}));
            CHECK_FALSE(g.gathers_or_scatters());
        }
    }

    TEST_CASE("bf16 is multiplied in pairs from every layout") {
        graph g;
        const auto turned = [&](const dims& sizes) { return g.build().transpose(g.input(bf16_type, sizes), {1, 0}); };
        g.check({g.add("dot", {g.input(bf16_type, {m, 410}), g.weight(bf16_type, {410, 70})}),
                 g.add("dot", {turned({42, 9}), turned({n, 42})}),
                 g.add("dot", {g.input(bf16_type, {8, 6}), g.input(bf16_type, {6, n})})},
                sizes_of({{1, 1, 0}, {15, 37, 0}}));
    }

    TEST_CASE("a bf16 product keeps subnormal operands and sums") {
        constexpr std::size_t size = 70;
        const shape s{bf16_type, {size, size}};
        program p;
        module& main = *p.get_main_module();
        instruction_ref left = main.add_parameter("left", s);
        main.add_instruction(make_op("dot"), left, main.add_parameter("right", s));
        const executable exe = p.compile(make_target("cpu"));
        const auto with_one = [&](std::size_t row, std::size_t column, double x) {
            std::vector<double> all(s.elements());
            all[row * size + column] = x;
            return argument::from_reals(s, all);
        };
        for (const auto& [a, b] : {std::pair{0x1p-130, 0x1p100}, {0x1p100, -0x1p-130}, {0x1p-65, 0x1p-65}, {3, 5}})
            for (const std::size_t at : {std::size_t{0}, std::size_t{9}, size - 1})
                CHECK(exe.eval({{"left", with_one(at, at, a)}, {"right", with_one(at, at, b)}}).front().reals() ==
                      with_one(at, at, a * b).reals());
    }
}

#ifdef __x86_64__

bool can_run_amx() { return __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bf16"); }

/// On the processor's own AMX if it has that, and otherwise on the emulator.
struct with_amx {
    test::amx_emulator emulator;
    graph g = graph_of_bytes();

    with_amx() {
        g.targets = {cpu::describe_level("x86-64-v4")};
        g.targets[0].features += ",+avx512vnni,+avx512bf16,+amx-tile,+amx-int8,+amx-bf16";
    }

    static bool has_run() { return runtime::may_use_amx() || test::amx_emulator::products() > 0; }
};

TEST_SUITE("cpu amx" * doctest::skip(!can_run_amx())) {
    TEST_CASE_FIXTURE(with_amx, "AMX multiplies bytes exactly, over layers and edges") {
        g.check({g.add("quant_dot", {g.input(int8_type, {m, 1119}), g.weight(int8_type, {1119, 70})}),
                 g.add("quant_dot", {g.input(uint8_type, {2, 49, 64}), g.input(int8_type, {2, 64, n})}),
                 g.add("quant_dot", {g.input(uint8_type, {260, 48}), g.weight(int8_type, {48, 13})})},
                sizes_of({{1, 1, 0}, {16, 37, 0}, {45, 400, 0}}));
        CHECK(has_run());
    }

    TEST_CASE_FIXTURE(with_amx, "AMX takes a convolution's windows") {
        instruction_ref image = g.build().transpose(g.input(int8_type, {2, 7, 6, 32}), {0, 3, 1, 2});
        g.check({g.add("quant_convolution", {image, g.weight(int8_type, {40, 32, 3, 3})}, {{"padding", {1, 1}}})});
        CHECK(has_run());
    }

    TEST_CASE_FIXTURE(with_amx, "AMX multiplies bf16") {
        const auto turned = [&](const dims& sizes) { return g.build().transpose(g.input(bf16_type, sizes), {1, 0}); };
        g.check({g.add("dot", {g.input(bf16_type, {m, 1040}), g.weight(bf16_type, {1040, 90})}),
                 g.add("dot", {g.input(bf16_type, {33, 64}), turned({n, 64})})},
                sizes_of({{2, 1, 0}, {20, 37, 0}}));
        CHECK(has_run());
    }

    TEST_CASE_FIXTURE(with_amx, "AMX leaves few rows, other depths and a transposed left operand to vectors") {
        instruction_ref turned = g.build().transpose(g.input(bf16_type, {64, 40}), {1, 0});
        g.check({g.add("dot", {g.input(bf16_type, {3, 64}), g.weight(bf16_type, {64, 64})}),
                 g.add("dot", {g.input(bf16_type, {40, 74}), g.weight(bf16_type, {74, 64})}),
                 g.add("dot", {g.input(bf16_type, {40, k}), g.input(bf16_type, {k, 64})}),
                 g.add("dot", {turned, g.weight(bf16_type, {64, 64})})},
                sizes_of({{0, 0, 64}}));
        CHECK(test::amx_emulator::products() == 0);
    }

    TEST_CASE_FIXTURE(with_amx, "AMX flushes no subnormal operand or sum") {
        const shape left{bf16_type, {40, 640}};
        const shape right{bf16_type, {640, 70}};
        g.add("dot", {g.input(bf16_type, left.dims()), g.input(bf16_type, right.dims())});
        const executable exe = g.compile_for(g.targets[0]);
        const auto with_one = [](const shape& s, std::size_t row, std::size_t column, double x) {
            std::vector<double> all(s.elements());
            all[(row * s.lens()[1]) + column] = x;
            return argument::from_reals(s, all);
        };
        for (const auto& [a, b] : {std::pair{0x1p-130, 0x1p100}, {0x1p100, -0x1p-130}, {0x1p-65, 0x1p-65}, {3, 5}})
            for (const std::size_t at : {0U, 639U})
                CHECK(exe.eval({{"x0", with_one(left, 39, at, a)}, {"x1", with_one(right, at, 69, b)}})[0].reals() ==
                      with_one({bf16_type, {40, 70}}, 39, 69, a * b).reals());
    }
}

#endif
