#include "passes/memory/ties.hpp"

#include "passes/memory/strided_writes.hpp"
#include "src/base/containers.hpp"
#include "src/ops/attention/caches.hpp"
#include "src/ops/building.hpp"
#include "src/ops/control_flow.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ingot::passes {
namespace {

/// What each `*` of the glob stands for, if it matches. Each takes as little as it can.
std::optional<std::vector<std::string_view>> match_glob(std::string_view glob, std::string_view name) {
    std::size_t star = glob.find('*');
    if (star == std::string_view::npos)
        return glob == name ? std::optional{std::vector<std::string_view>{}} : std::nullopt;
    if (!name.starts_with(glob.substr(0, star)))
        return std::nullopt;
    std::vector<std::string_view> parts;
    for (name.remove_prefix(star); star != std::string_view::npos;) {
        glob.remove_prefix(star + 1);
        star = glob.find('*');
        const std::string_view text = glob.substr(0, star);
        const bool is_last = star == std::string_view::npos;
        const std::size_t found = is_last ? name.rfind(text) : name.find(text);
        if (found == std::string_view::npos || (is_last && !name.ends_with(text)))
            return std::nullopt;
        parts.push_back(name.substr(0, found));
        name.remove_prefix(found + text.size());
    }
    return parts;
}

std::string fill_glob(std::string_view glob, const std::vector<std::string_view>& parts) {
    std::string name;
    auto next = parts.begin();
    for (const char c : glob) {
        if (c == '*')
            name += *next++;
        else
            name += c;
    }
    return name;
}

void expect_can_tie(const module& m, const tie_info& tie, const std::string& name,
                    const std::vector<tie_info>& earlier) {
    const shape output = m.get_returns()[tie.output]->get_shape();
    instruction_ref input = m.get_parameters()[tie.input];
    if (output.type() != input->type() || output.ndim() != input->dims().size())
        fail("output '", name, "' is ", output, ", so it cannot be tied to input '", input->parameter_name(),
             "', which is ", input->get_shape());
    if (std::ranges::find(earlier, tie.input, &tie_info::input) != earlier.end())
        fail("more than one output is tied to input '", input->parameter_name(), "'");
    if (std::ranges::find(earlier, tie.output, &tie_info::output) != earlier.end())
        fail("output '", name, "' is tied to more than one input");
}

/// The tied outputs that are no other output too, with their inputs. Kernels update nothing across control flow.
std::vector<std::pair<instruction_ref, instruction_ref>> candidates(const module& m, const tie_globs& globs) {
    std::vector<std::pair<instruction_ref, instruction_ref>> pairs;
    if (op::has_control(m))
        return pairs;
    const std::vector<instruction_ref> outputs = m.get_returns();
    for (const tie_info& tie : resolve_ties(m, globs))
        if (instruction_ref output = outputs[tie.output]; std::ranges::count(outputs, output) == 1)
            pairs.emplace_back(output, m.get_parameters()[tie.input]);
    return pairs;
}

/// One token goes to row `lengths[b]`, and more go to row 0.
void keep_past_and_present(module& m, instruction_ref ins) {
    builder b{m, ins};
    instruction_ref rows = ins->input(0);
    instruction_ref lengths = b.convert(b.reshape(ins->input(1), {ins->dims()[0]}), int64_type);
    instruction_ref starts =
        op::apply(b, op::pointwise_kind::mul, lengths, op::size_like(b, lengths, equal(rows->dims()[2], 1)));
    m.replace_instruction(ins, op::update_rows{2}, ins->input(2), rows, starts);
}

/// How many rows of zeros `cache` has behind those of `input`, if it is that and nothing else reads either.
std::optional<expr> growth_of(instruction_ref cache, instruction_ref input, std::size_t axis) {
    if (cache == input)
        return 0;
    const auto* padding = cache->get_operator().get_if<op::pad>();
    if (padding == nullptr || cache->input(0) != input || cache->outputs().size() != 1 || padding->value != 0 ||
        std::signbit(padding->value))
        return std::nullopt;
    std::vector<expr> others = padding->pads;
    const expr grown = std::exchange(others[input->dims().size() + axis], 0);
    const bool never_crops =
        proved(less_equal(0, grown)) || max(cache->dims()[axis], input->dims()[axis]) == cache->dims()[axis];
    return never_crops && others == std::vector<expr>(others.size(), 0) ? std::optional{grown} : std::nullopt;
}

/// A value lies in one place only, and an input or a literal is not written by any kernel.
bool needs_copy(instruction_ref rows) {
    const auto places = std::ranges::count_if(rows->outputs(), [](instruction_ref user) {
        return user->is_return() || user->is<op::concat>() || op::is_cache_in_place(user);
    });
    return places > 1 || rows->is_parameter() || rows->is_literal() || op::is_cache_in_place(rows);
}

} // namespace

std::vector<tie_info> resolve_ties(const module& m, const tie_globs& globs) {
    const std::vector<std::string> inputs = m.get_parameter_names();
    const std::vector<std::string> outputs = m.get_output_names();
    const auto is_container = [](const std::string& name) {
        return name.ends_with(containers::dims) || name.ends_with(containers::present);
    };
    if (!globs.empty() && (std::ranges::any_of(inputs, is_container) || std::ranges::any_of(outputs, is_container)))
        fail("nothing can be tied in a program that has sequences or optionals among its inputs or outputs");

    std::vector<tie_info> ties;
    for (const auto& [output_glob, input_glob] : globs) {
        if (std::ranges::count(output_glob, '*') != std::ranges::count(input_glob, '*'))
            fail("to tie '", output_glob, "' to '", input_glob, "', both must have the same number of '*'");
        const std::size_t before = ties.size();
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const auto parts = match_glob(output_glob, outputs[i]);
            if (!parts)
                continue;
            const std::string name = fill_glob(input_glob, *parts);
            const auto input = std::ranges::find(inputs, name);
            if (input == inputs.end())
                fail("there is no input '", name, "' to tie output '", outputs[i], "' to; the inputs are ", inputs);
            const tie_info tie{i, static_cast<std::size_t>(input - inputs.begin())};
            expect_can_tie(m, tie, outputs[i], ties);
            ties.push_back(tie);
        }
        if (ties.size() == before)
            fail("there is no output '", output_glob, "' to tie; the outputs are ", outputs);
    }
    return ties;
}

void keep_tied_updates::apply(module& m) const {
    m.ensure_return();
    // The kernel that computes a single row can store it, where a scatter would take a launch.
    for (const auto& [output, input] : candidates(m, tie)) {
        builder b{m, output};
        if (instruction_ref written = output->is<op::write_rows>() ? nullptr : as_written_row(b, output, input))
            m.replace_instruction(output, written);
    }
    m.remove_dead_code();
    for (const auto& [output, input] : candidates(m, tie)) {
        if (input->outputs().size() != 1)
            continue;
        if (const auto* writing = output->get_operator().get_if<op::write_rows>()) {
            const std::size_t axis = normalize_axis(writing->axis, input->dims().size());
            if (const std::optional<expr> grown = growth_of(output->input(0), input, axis))
                m.replace_instruction(output, op::update_rows{static_cast<std::int64_t>(axis), *grown}, input,
                                      output->input(1), output->input(2));
        } else if (output->name() == "concat_past_present" && output->input(2) == input) {
            keep_past_and_present(m, output);
        }
    }
}

void store_in_tied_caches::apply(module& m) const {
    m.ensure_return();
    // Caches of one length share a symbol, so that all layers share their kernels.
    std::vector<expr> lengths;
    const auto capacity_for = [&](const expr& length) {
        const auto number = std::ranges::find(lengths, length) - lengths.begin();
        if (number == std::ssize(lengths))
            lengths.push_back(length);
        return to_text("#capacity", number);
    };
    for (const auto& [output, input] : candidates(m, tie)) {
        std::vector<instruction_ref> parts = output->inputs();
        if (parts.empty() || parts[0] != input)
            continue;
        builder b{m, output};
        if (output->is<op::update_rows>() && !parts[1]->is<op::stored_rows>()) {
            op::update_rows update = output->as<op::update_rows>();
            std::vector<expr> dims = output->dims();
            expr& length = dims[normalize_axis(update.axis, dims.size())];
            const op::stored_rows store{update.axis, length};
            if (update.grown != 0) {
                update.capacity = capacity_for(std::exchange(length, update.grown));
                parts.push_back(b.add(op::multibroadcast{dims}, b.scalar(output->type(), 0)));
            }
            parts[1] = b.add(store, {parts.begin() + 1, parts.end()});
            m.replace_instruction(output, update, parts);
        } else if (const auto* joined = output->get_operator().get_if<op::concat>()) {
            const std::size_t axis = normalize_axis(joined->axis, input->dims().size());
            for (instruction_ref& rows : std::span{parts}.subspan(1))
                rows = needs_copy(rows) ? b.add(op::stored_rows{}, rows) : rows;
            m.replace_instruction(
                output, op::append_rows{static_cast<std::int64_t>(axis), capacity_for(output->dims()[axis])}, parts);
        }
    }
}

} // namespace ingot::passes
