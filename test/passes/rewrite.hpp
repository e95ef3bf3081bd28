#pragma once

#include <ingot/generate.hpp>
#include <ingot/text.hpp>

#include <doctest/doctest.h>

namespace ingot::test {

/// The results on `ref`, with every symbolic size 3.
inline std::vector<argument> reference_results(const program& p) {
    parameter_map inputs;
    for (const auto& [name, s] : p.get_parameter_shapes()) {
        symbol_values sizes;
        for (const expr& dim : s.dims())
            for (const expr& symbol : dim.symbols())
                sizes[symbol.name()] = 3;
        inputs[name] = generate_argument(s.substitute(sizes), inputs.size());
    }
    return p.compile(make_target("ref")).eval(inputs);
}

inline void check_rewrite(const std::vector<pass>& passes, const std::string& before, const std::string& after) {
    program p = parse_text(before);
    run_passes(p, passes);
    CHECK(to_text(p) == to_text(parse_text(after)));
}

/// Also checks that the rewrite changes no bit of the results.
inline void check_exact_rewrite(const std::vector<pass>& passes, const std::string& before, const std::string& after) {
    check_rewrite(passes, before, after);
    CHECK((reference_results(parse_text(before)) == reference_results(parse_text(after))));
}

inline void check_unchanged(const std::vector<pass>& passes, const std::string& text) {
    check_rewrite(passes, text, text);
}

} // namespace ingot::test
