#include "commands.hpp"
#include "conversion.hpp"
#include "criteria.hpp"
#include "files.hpp"
#include "model.hpp"
#include "per_node.hpp"
#include "saved.hpp"
#include "verify_parts.hpp"

#include <ingot/onnx.hpp>
#include <ingot/verify.hpp>

namespace ingot::driver {
namespace {

/// One set of inputs. `expected` is empty where `ref` is to give it.
struct trial {
    std::string name;
    parameter_map inputs;
    std::vector<argument> expected;
};

/// Reads `input_0.pb`, `input_1.pb`, ..., or the same for `output`.
std::vector<argument> read_numbered(const std::string& folder, std::string_view kind, std::size_t count) {
    const auto path = [&](std::size_t i) { return to_text(folder, '/', kind, '_', i, ".pb"); };
    if (is_regular_file(path(count)))
        fail("there is '", path(count), "', but the model has only ", count, ' ', kind, 's');
    std::vector<argument> tensors;
    for (std::size_t i = 0; i < count; ++i)
        tensors.push_back(read_onnx_tensor(path(i)));
    return tensors;
}

void expect_plain_tensors(const std::vector<tensor_info>& tensors) {
    for (const tensor_info& each : tensors) {
        if (each.sequence || each.optional)
            fail("--test-data reads only tensors, and '", each.name, "' is ",
                 each.sequence ? "a sequence" : "an optional", "; give the inputs with --input instead");
    }
}

std::vector<trial> read_test_data(const program& p, const std::string& path) {
    std::vector<std::string> folders = list_folder(path, "test_data_set_");
    if (folders.empty())
        folders.push_back(path);
    const std::vector<std::string> names = p.get_parameter_names();
    std::vector<trial> trials;
    for (const std::string& folder : folders) {
        trial& added = trials.emplace_back(trial{folder});
        for (const argument& input : read_numbered(folder, "input", names.size()))
            added.inputs.emplace(names[added.inputs.size()], input);
        added.expected = read_numbered(folder, "output", p.get_output_shapes().size());
    }
    return trials;
}

std::vector<trial> make_trials(const program& p, const options& given, report& r) {
    r.facts.push_back({{"against", "Against"}, given.test_data.empty() ? given.against : given.test_data});
    if (!given.test_data.empty())
        return read_test_data(p, given.test_data);
    trial only{.inputs = make_inputs(p, given, r)};
    if (given.against != "ref")
        only.expected = evaluate(p.compile(make_target(given.against)), only.inputs);
    return {only};
}

void bisect(const program& p, const target& t, const parameter_map& inputs, const verify_options& settings, report& r) {
    const std::vector<pass> passes = get_passes(t, settings.compile);
    if (const auto wrong = first_wrong_pass(p, passes, inputs, settings)) {
        r.facts.push_back({{"wrong_pass", "First pass that changes the result"}, passes[*wrong].name()});
        r.facts.push_back({{"wrong_pass_position", "Its position, from 0"}, static_cast<std::int64_t>(*wrong)});
    } else if (const auto node = first_wrong_node(p, t, inputs, settings)) {
        r.facts.push_back({{"wrong_node", "No pass changes the result. First node that a kernel gets wrong"}, *node});
    } else {
        r.facts.push_back({{"bisect", "Bisection"},
                           "no pass changes the result on ref: the kernels or the expected values are at fault"});
    }
}

} // namespace

report verify_command(const options& given) {
    report r;
    const std::optional<executable> saved = is_saved(given.model) ? std::optional(load_saved(given, r)) : std::nullopt;
    if (!saved && !given.source.empty())
        fail("--source goes with a saved executable, which '", given.model, "' is not");
    if (given.bisect && given.rms_tolerance && !given.atol && !given.rtol)
        fail("--bisect compares element by element; leave out --rms-tol, or add --atol or --rtol");
    const target t =
        saved ? make_target(saved->target_name()).on_device(saved->device_index()) : choose_target(given, r);
    criteria bounds{given};
    verify_options& settings = bounds.settings;
    const program original = saved ? source_of(*saved, given, settings) : load_model(given);
    settings.compile = compile_options_of(original, given);
    const compile_options requested = settings.compile;
    if (requested.fp8_attention && !settings.tolerance && !given.rms_tolerance)
        fail("--fp8-attention rounds inside its kernel, which ref cannot repeat; add --rms-tol, --atol or --rtol");
    const program p = settings.tolerance ? original : take_quantization(original, settings.compile);
    const executable exe = saved ? *saved : compile_guarded(p, t, settings.compile);

    if (!given.test_data.empty()) {
        expect_plain_tensors(exe.inputs());
        expect_plain_tensors(exe.outputs());
    }
    const std::vector<trial> trials = make_trials(p, given, r);
    table outputs{"outputs", tensor_columns("output", {{"data", trials.size() > 1 ? "data" : ""},
                                                       {"largest_error", "largest error"},
                                                       {"wrong", "wrong"},
                                                       {"problem", "problem"}})};
    const trial* first_failed = nullptr;
    for (const trial& each : trials) {
        const std::vector<argument> actual = evaluate(exe, each.inputs);
        const verify_report found = bounds.compare(p, each.inputs, actual, each.expected);
        for (const output_report& output : found.outputs)
            outputs.rows.push_back(tensor_cells(
                output.name, output.type,
                {each.name, output.largest_error, static_cast<std::int64_t>(output.wrong), output.problem}));
        if (!found.passed() && first_failed == nullptr)
            first_failed = &each;
    }
    const parameter_map& inputs = (first_failed != nullptr ? *first_failed : trials.front()).inputs;
    report parts;
    const bool parts_passed = !(given.per_instruction || given.reduce) ||
                              verify_parts(p, given.reduce ? part_kind::prefix : part_kind::instruction, t,
                                           make_target(given.against), inputs, bounds, parts);
    const bool passed = first_failed == nullptr && parts_passed;
    r.facts.push_back({{"passed", "Passed"}, passed});
    r.facts.insert(r.facts.end(), parts.facts.begin(), parts.facts.end());
    if (first_failed == nullptr)
        outputs.columns.back().heading.clear();
    else if (given.bisect)
        bisect(p, t, first_failed->inputs, settings, r);
    r.tables = std::move(parts.tables);
    r.tables.insert(r.tables.begin(), outputs);
    if (given.per_node)
        compare_nodes(original, exe, requested, make_target(given.against), inputs, r);
    if (!saved)
        report_conversion(original, exe, requested, given, r);
    r.exit_status = passed ? 0 : 1;
    return r;
}

} // namespace ingot::driver
