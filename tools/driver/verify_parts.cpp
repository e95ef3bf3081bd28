#include "verify_parts.hpp"

#include "conversion.hpp"
#include "cut.hpp"

#include <algorithm>

#include <fnmatch.h>

namespace ingot::driver {
namespace {

/// The results of all instructions that can end a part, by their positions.
std::map<std::size_t, argument> all_values(program p, const target& reference, const parameter_map& inputs) {
    module& m = *p.get_main_module();
    const std::vector<instruction_ref> all = m.instructions();
    std::vector<instruction_ref> outputs;
    std::ranges::copy_if(all, std::back_inserter(outputs), can_end_part);
    if (outputs.empty())
        return {};
    m.remove_instruction(all.back());
    m.add_return(outputs);
    const std::vector<argument> results = evaluate(p.compile(reference), inputs);
    std::map<std::size_t, argument> values;
    for (std::size_t i = 0; i < all.size(); ++i)
        if (can_end_part(all[i]))
            values.emplace(i, results[values.size()]);
    return values;
}

bool has_node(const module& m, const std::string& glob) {
    const auto matches = [&](instruction_ref ins) {
        return ins->origin() == glob || fnmatch(glob.c_str(), ins->origin().c_str(), 0) == 0;
    };
    return std::ranges::any_of(m.instructions(), matches) ||
           std::ranges::any_of(m.get_sub_modules(), [&](module_ref child) { return has_node(*child, glob); });
}

output_report verify_part(const program& p, const target& t, const target& reference, const parameter_map& inputs,
                          criteria bounds) {
    // A glob that matches no node is an error.
    std::erase_if(bounds.settings.compile.keep_fp32,
                  [&](const std::string& glob) { return !has_node(*p.get_main_module(), glob); });
    const std::vector<argument> actual = evaluate(compile_guarded(p, t, bounds.settings.compile), inputs);
    const bool is_ref = reference.family() == "ref";
    return bounds.compare(p, inputs, actual, is_ref ? std::vector<argument>{} : evaluate(p.compile(reference), inputs))
        .outputs.front();
}

} // namespace

bool verify_parts(program p, part_kind kind, const target& t, const target& reference, const parameter_map& inputs,
                  criteria bounds, report& r) {
    // Samples and ties name the inputs and outputs of the whole.
    p = take_quantization(p, bounds.settings.compile);
    bounds.settings.compile.calibration.clear();
    bounds.settings.compile.tie.clear();
    p.get_main_module()->ensure_return();
    const std::vector<instruction_ref> all = p.get_main_module()->instructions();
    const bool is_alone = kind == part_kind::instruction;
    const std::map<std::size_t, argument> values =
        is_alone ? all_values(p, reference, inputs) : std::map<std::size_t, argument>{};

    table parts{"parts",
                {{"trim", "--trim"},
                 {"op", "op"},
                 {"node", "node"},
                 {"shape", "shape"},
                 {"largest_error", "largest error"},
                 {"problem", ""}}};
    bool passed = true;
    for (std::size_t i = 0; i < all.size(); ++i) {
        if (!can_end_part(all[i]))
            continue;
        const part piece = cut(p, is_alone ? i : 0, i);
        parameter_map given = inputs;
        for (const auto& [name, source] : piece.sources)
            given.emplace(name, values.at(source));
        const output_report found = verify_part(piece.code, t, reference, given, bounds);
        const auto count = static_cast<std::int64_t>(all.size() - 1 - i);
        parts.rows.push_back({count, std::string{all[i]->name()}, all[i]->origin(), to_text(found.type),
                              found.largest_error, found.problem});
        if (found.problem.empty() || !std::exchange(passed, false))
            continue;
        parts.columns.back().heading = "problem";
        r.facts.push_back({{"first_wrong_part", "First part that is wrong"},
                           to_text(all[i]->describe(), ", at --trim ", count, is_alone ? " --trim-size 1" : "")});
    }
    r.tables.push_back(std::move(parts));
    return passed;
}

} // namespace ingot::driver
