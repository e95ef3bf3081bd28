// What a comparison with `ref` on generated inputs cannot show of attention: garbage in a cache, and huge scores.
#include <ingot/ingot.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

namespace {

using namespace ingot;

constexpr std::int64_t heads = 2;
constexpr std::int64_t keys = 200;
constexpr std::int64_t size = 64;

using visibility = std::function<bool(std::int64_t query, std::int64_t key)>;

enum class spelling : std::uint8_t { bounds, condition, bias };

/// Two heads share their keys. The mask is a range for each query, a bool, or a bias of 0 and -inf.
program masked_attention(element_type type, std::int64_t queries, spelling how, double scale = 0.125) {
    program p;
    module& m = *p.get_main_module();
    builder b{m};
    const auto shared = [&](const char* name) {
        return b.broadcast(m.add_parameter(name, {type, {1, keys, size}}), {heads, keys, size});
    };
    instruction_ref q = m.add_parameter("q", {type, {heads, queries, size}});
    q = b.elementwise("mul", {q, b.scalar(type, scale)});
    instruction_ref x = b.add(make_op("dot"), q, b.transpose(shared("k"), {0, 2, 1}));
    const auto keep = [&](instruction_ref shown) { x = b.elementwise("where", {shown, x, b.scalar(type, -HUGE_VAL)}); };
    if (how == spelling::bounds) {
        instruction_ref key = b.add(make_op("iota", {{"length", keys}}));
        keep(b.elementwise("greater", {key, m.add_parameter("before", {int64_type, {queries, 1}})}));
        keep(b.elementwise("less", {key, m.add_parameter("end", {int64_type, {queries, 1}})}));
    } else if (how == spelling::condition) {
        keep(m.add_parameter("mask", {bool_type, {queries, keys}}));
    } else {
        x = b.elementwise("add", {x, m.add_parameter("mask", {type, {queries, keys}})});
    }
    m.add_return({b.add(make_op("dot"), b.add(make_op("softmax", {{"axis", 2}}), x), shared("v"))});
    return p;
}

parameter_map inputs_for(const program& p, const visibility& sees) {
    parameter_map inputs;
    for (const auto& [name, s] : p.get_parameter_shapes()) {
        std::vector<double> numbers = generate_argument(s, inputs.size()).reals();
        for (std::int64_t i = 0; i < std::ssize(numbers) && name.size() > 1; ++i) {
            std::int64_t bound = name == "end" ? keys : -1;
            while (name != "mask" && !sees(i, bound + (name == "end" ? -1 : 1)))
                bound += name == "end" ? -1 : 1;
            const bool is_shown = name == "mask" && sees(i / keys, i % keys);
            const double flag = s.type() == bool_type ? static_cast<double>(is_shown) : (is_shown ? 0 : -HUGE_VAL);
            numbers[i] = name == "mask" ? flag : static_cast<double>(bound);
        }
        inputs[name] = argument::from_reals(s, numbers);
    }
    return inputs;
}

void fill_rows(argument& tensor, const std::function<std::optional<double>(std::int64_t row)>& filling) {
    std::vector<double> numbers = tensor.reals();
    for (std::int64_t i = 0; i < std::ssize(numbers); ++i)
        numbers[i] = filling(i / size).value_or(numbers[i]);
    tensor = argument::from_reals(tensor.get_shape(), numbers);
}

bool is_close(const argument& a, const argument& b) {
    return std::ranges::equal(a.reals(), b.reals(), [](double x, double y) { return std::abs(x - y) < 0.02; });
}

void check_unseen_rows(const std::string& target, element_type type) {
    for (const std::int64_t queries : {1, 70}) {
        const visibility window = [=](std::int64_t query, std::int64_t key) {
            return key > 20 + query && key < 150 - queries + query;
        };
        const visibility with_holes = [=](std::int64_t query, std::int64_t key) {
            return window(query, key) && key % 7 != 3;
        };
        const visibility in_segments = [](std::int64_t query, std::int64_t key) {
            return key > 20 + (query / 30 * 50) && key < 55 + (query / 30 * 50);
        };
        for (const std::pair<spelling, visibility>& mask : {std::pair{spelling::bounds, window},
                                                            {spelling::bounds, in_segments},
                                                            {spelling::condition, with_holes},
                                                            {spelling::bias, with_holes}}) {
            const spelling how = mask.first;
            const visibility& sees = mask.second;
            INFO(target, ", ", type, ", ", queries, " queries, spelling ", static_cast<int>(how));
            const program p = masked_attention(type, queries, how);
            const executable exe = p.compile(make_target(target));
            parameter_map inputs = inputs_for(p, sees);
            const argument clean = exe.eval(inputs).at(0);
            CHECK(is_close(clean, p.compile(make_target("ref")).eval(inputs).at(0)));

            for (const char* cache : {"k", "v"})
                fill_rows(inputs[cache], [&](std::int64_t key) -> std::optional<double> {
                    for (std::int64_t query = 0; query < queries; ++query)
                        if (sees(query, key))
                            return std::nullopt;
                    return key % 2 == 0 ? NAN : HUGE_VAL;
                });
            CHECK((exe.eval(inputs).at(0) == clean));

            // A row that the first query sees is not lost.
            fill_rows(inputs["v"],
                      [](std::int64_t key) { return key == 22 ? std::optional<double>{NAN} : std::nullopt; });
            CHECK(std::isnan(exe.eval(inputs).at(0).reals().at(0)));
        }
    }
}

/// One key has by far the largest score, so each result is its value.
void check_huge_scores(const std::string& target) {
    for (const std::int64_t queries : {1, 70}) {
        const program p = masked_attention(bf16_type, queries, spelling::bounds, 0.3);
        const executable exe = p.compile(make_target(target));
        parameter_map inputs = inputs_for(p, [](std::int64_t, std::int64_t) { return true; });
        for (const double magnitude : {3e3, 1e6, 7e11, -7e11, 1e17}) {
            INFO(target, ", ", queries, " queries of ", magnitude);
            fill_rows(inputs["q"], [&](std::int64_t row) { return magnitude * (1 + (static_cast<double>(row) / 50)); });
            fill_rows(inputs["k"], [&](std::int64_t key) { return std::abs(magnitude) * (key == 141 ? 2 : 1); });
            CHECK(is_close(exe.eval(inputs).at(0), p.compile(make_target("ref")).eval(inputs).at(0)));
        }
    }
}

/// A kernel that keeps a row's maximum from step to step must notice scores that outgrow it, slowly or at once.
void check_growing_scores(const std::string& target) {
    constexpr std::int64_t count = 900;
    const program p = parse_text(to_text(R"(q = @param "q" : half[70, 64]  k = @param "k" : half[)", count, R"(, 64]
        v = @param "v" : half[)",
                                         count, R"(, 64]  t = transpose{permutation=[1, 0]}(k)
        s = dot(q, t)  w = softmax{axis=1}(s)  y = dot(w, v)  @return(y))"));
    const executable exe = p.compile(make_target(target));
    const std::vector<std::function<double(std::int64_t)>> growths{
        [](std::int64_t key) { return std::floor(static_cast<double>(key) / 32) / 64; },
        [](std::int64_t key) { return std::floor(static_cast<double>(key) / 8) / 8; },
        [](std::int64_t key) { return key == 300 ? 0.25 : (key == 700 ? 0.265625 : 0); },
        [](std::int64_t key) { return key < 500 ? -8 : -0.5; }};
    for (const auto& growth : growths) {
        parameter_map inputs = inputs_for(p, {});
        fill_rows(inputs["q"], [](std::int64_t row) { return row % 5 == 0 ? 1 : -0.125; });
        fill_rows(inputs["k"], growth);
        CHECK(is_close(exe.eval(inputs).at(0), p.compile(make_target("ref")).eval(inputs).at(0)));
    }
}

TEST_CASE("scores may grow along the keys") {
    for (const char* target : {"sim:sm_90a", "sim:sm_80"})
        check_growing_scores(target);
}

TEST_CASE("the rows of a cache that no query sees may hold anything") {
    for (const char* target : {"cpu", "sim:sm_80", "sim:sm_90a", "sim:gfx950", "sim:gfx1100"})
        check_unseen_rows(target, half_type);
    check_unseen_rows("sim:sm_90a", float_type);
}

TEST_CASE("huge scores give finite weights") {
    for (const char* target : {"cpu", "sim:sm_90a", "sim:gfx942"})
        check_huge_scores(target);
}

TEST_CASE("unseen rows and huge scores do no harm on a card" * doctest::skip(make_target().family() == "cpu")) {
    check_unseen_rows("gpu", half_type);
    check_unseen_rows("gpu", float_type);
    check_huge_scores("gpu");
    check_growing_scores("gpu");
}

} // namespace
