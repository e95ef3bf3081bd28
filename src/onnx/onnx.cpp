#include <ingot/onnx.hpp>

#include "src/base/containers.hpp"
#include "src/base/stack.hpp"
#include "src/onnx/context.hpp"
#include "src/onnx/import.hpp"
#include "src/onnx/node.hpp"
#include "src/onnx/node_order.hpp"
#include "src/onnx/opsets.hpp"
#include "src/onnx/scope.hpp"
#include "src/onnx/sizes/choices.hpp"
#include "src/onnx/sizes/input_sizes.hpp"
#include "src/ops/deferred.hpp"

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <set>
#include <unordered_set>

namespace ingot::onnx {
namespace {

/// The part of a model that is to be imported.
struct subgraph {
    std::vector<std::string> outputs;
    std::vector<const graph_node*> nodes;
    /// The values that a node or an output reads.
    std::unordered_set<std::string> used;
    bool keeps_unused_inputs;

    subgraph(const model& file, const std::vector<std::string>& cut)
        : outputs(cut.empty() ? file.outputs : cut), nodes(needed_nodes(file, outputs)),
          used(used_values(nodes, outputs)), keeps_unused_inputs(cut.empty()) {}
};

/// Notes the first node of each op that has no importer.
void find_unknown(const graph_node& source, std::map<std::string, std::string>& unknown) {
    if (!importers().contains(source.op))
        unknown.emplace(source.op, source.name);
    for (const auto& [name, content] : source.attributes)
        if (const auto* body = std::get_if<graph_ref>(&content))
            for (const graph_node* inner : needed_nodes(**body, (*body)->outputs, source.captures))
                find_unknown(*inner, unknown);
}

void check_support(const model& file, const subgraph& graph) {
    check_newest_opsets(file);
    std::map<std::string, std::string> unknown;
    for (const graph_node* each : graph.nodes)
        find_unknown(*each, unknown);
    std::string list;
    for (const auto& [op, first_node] : unknown)
        list += to_text(list.empty() ? "" : ", ", op, " (node '", first_node, "')");
    if (!unknown.empty())
        fail("these ops are not supported: ", list, "; 'ingot onnx --list' shows those that are");
    check_oldest_opset(file, graph.nodes);
    if (graph.outputs.empty())
        fail("the graph has no outputs");
}

/// The inputs that are constants, by their names.
using pinned_map = std::map<std::string, argument>;

pinned_map pinned_by(const model& file, const onnx_options& options) {
    pinned_map pinned;
    for (const auto& [name, values] : options.input_values) {
        const auto input = std::ranges::find(file.inputs, name, &graph_input::name);
        if (input == file.inputs.end() || input->sequence || input->optional)
            fail("there is no input tensor named '", name, "' to give values to");
        const element_type type = element_type_of(input->type);
        if (is_float(type))
            fail("input '", name, "' is of ", type, ", but only integers can be given values");
        const bool is_scalar = input->dims && input->dims->empty();
        const shape s = is_scalar ? shape{type} : shape{type, std::vector<expr>{values.size()}};
        pinned[name] = in_context(to_text("input '", name, "'"), [&] { return argument::from_integers(s, values); });
    }
    return pinned;
}

void expect_fits(const graph_input& input, const shape& given) {
    const auto fits = [](const dimension& dim, const expr& size) { return !dim.size || size == *dim.size; };
    if (given.type() == element_type_of(input.type) &&
        (!input.dims || std::ranges::equal(*input.dims, given.dims(), fits)))
        return;
    std::vector<std::string> dims;
    for (const dimension& dim : input.dims.value_or(std::vector<dimension>{}))
        dims.push_back(dim.size ? to_text(*dim.size) : dim.name);
    fail("input '", input.name, "' is ", given, " but must be ", element_type_of(input.type), dims);
}

/// Builds the program for one choice of the inputs' sizes.
class graph_importer {
public:
    graph_importer(const model& file, const subgraph& graph, input_sizes& sizes, const pinned_map& pinned)
        : graph_(&graph),
          state_{file.opset, size_names{[&](const std::string& name) { return sizes.has_name(name); }}, &sizes},
          scope_(state_, main(), file) {
        program_.metadata = file.metadata;
        for (const graph_input& input : sizes.inputs()) {
            if (const auto found = pinned.find(input.name); found != pinned.end()) {
                expect_fits(input, found->second.get_shape());
                scope_.define(input.name, any_value::tensor(main().add_literal(literal{found->second})));
            } else if (graph.keeps_unused_inputs || graph.used.contains(input.name)) {
                scope_.define(input.name, add_input(input, sizes));
            }
        }
    }

    /// The inputs of which the file gives no rank. Their parameters are scalars.
    const std::set<std::string>& unranked() const { return unranked_; }

    /// Adds a node, and returns the conditions on the sizes that it could not prove.
    std::vector<expr> add(const graph_node& source) { return new_conditions(scope_.add(source, graph_->used)); }

    program finish() {
        builder b{main()};
        std::vector<instruction_ref> results;
        std::vector<std::string> names;
        for (const std::string& name : graph_->outputs) {
            const any_value result = scope_.value_named(name);
            if (result.has_cases()) {
                std::ranges::copy(flat_with_shape(b, result), std::back_inserter(results));
                names.insert(names.end(), {to_text(name, containers::flat), to_text(name, containers::dims)});
                continue;
            }
            flatten(b, result, result.form(), results);
            std::ranges::copy(flat_names(name, result.form()), std::back_inserter(names));
        }
        results.front() = scope_.with_requirements(results.front());
        return finish(results, names);
    }

    /// The program that has the inputs, and `model` in place of all nodes.
    program finish(const op::deferred& model) {
        return finish(op::add_with_results(main(), {}, model, main().get_parameters()), graph_->outputs);
    }

private:
    module& main() { return *program_.get_main_module(); }

    program finish(const std::vector<instruction_ref>& results, const std::vector<std::string>& names) {
        main().add_return(results, names);
        main().remove_dead_code();
        return std::move(program_);
    }

    any_value add_input(const graph_input& input, const input_sizes& sizes) {
        value_form form{input.optional};
        std::vector<shape> shapes(input.optional ? 1 : 0, shape{bool_type});
        if (input.sequence && input.type != 0) {
            form.items = in_context(to_text("input '", input.name, "'"), [&] { return item_type::declared_by(input); });
            shapes.emplace_back(form.items->type, std::vector{state_.names.make(input.name + "_elements")});
            shapes.emplace_back(
                int64_type, std::vector<expr>{state_.names.make(input.name + "_length"), containers::most_dimensions});
        } else if (!input.dims && input.type != 0 && !input.optional) {
            unranked_.insert(input.name);
            shapes.emplace_back(element_type_of(input.type));
        } else {
            shapes.push_back(sizes.shape_of(input));
        }
        std::vector<instruction_ref> parameters;
        for (const std::string& name : flat_names(input.name, form))
            parameters.push_back(main().add_parameter(name, shapes.at(parameters.size())));
        std::span<const instruction_ref> all{parameters};
        return unflatten(form, all);
    }

    std::vector<expr> new_conditions(std::vector<instruction_ref> pending) {
        std::vector<expr> conditions;
        while (!pending.empty()) {
            instruction_ref ins = pending.back();
            pending.pop_back();
            if (ins == nullptr || !seen_.insert(ins).second)
                continue;
            for (const size_check& check : ins->checks())
                conditions.push_back(check.condition);
            pending.insert(pending.end(), ins->inputs().begin(), ins->inputs().end());
        }
        return conditions;
    }

    const subgraph* graph_;
    program program_;
    import_state state_;
    scope scope_;
    std::set<std::string> unranked_;
    std::unordered_set<instruction_ref> seen_;
};

/// A model that calls import again. Its tensors are decoded on first use, so they take turns.
struct shared_model {
    model file;
    std::mutex importing;
    /// The node at which the last import ended, if it did not reach the end.
    const graph_node* stopped_at = nullptr;
};

/// Gives nothing if it narrowed a range or merged names in `sizes`, and so has to start again.
std::optional<program> try_import(shared_model& source, const subgraph& graph, input_sizes& sizes,
                                  const pinned_map& pinned, bool may_narrow) {
    graph_importer importer{source.file, graph, sizes, pinned};
    if (!importer.unranked().empty())
        throw needs_call{{.dims = importer.unranked()}};
    for (const graph_node* each : graph.nodes) {
        source.stopped_at = each;
        for (const expr& condition : importer.add(*each)) {
            sizes.find_match(condition);
            if (may_narrow && sizes.narrow(condition))
                return std::nullopt;
        }
    }
    source.stopped_at = nullptr;
    // Each merge leaves fewer names, so this needs no limit.
    if (sizes.merge_matches())
        return std::nullopt;
    return importer.finish();
}

/// What the file says of an output, which is only a hint.
shape declared_shape(const model& file, const std::string& name) {
    const auto found = std::ranges::find(file.declared_outputs, name, &graph_input::name);
    if (found == file.declared_outputs.end() || found->type == 0)
        return {};
    std::vector<expr> dims;
    for (const dimension& dim : found->dims.value_or(std::vector<dimension>{}))
        dims.push_back(dim.size ? expr{*dim.size}
                                : expr::symbol(dim.name.empty() ? to_text(name, "_dim", dims.size()) : dim.name));
    return {element_type_of(found->type), dims};
}

/// Gives a model to import again.
using model_source = std::function<std::shared_ptr<shared_model>()>;

/// One import of a model.
struct request {
    onnx_options options;
    pinned_map pinned;
    seen_sizes seen;
};

program import_model(const std::shared_ptr<shared_model>& source, const request& wanted,
                     const model_source& again = {});

/// A node may hold for only part of a size's range: a table of 512 positions, sliced to `seq`, has `min(seq, 512)`
/// rows and must match `seq`. Importing again with that range makes all such dimensions plainly equal.
program import_narrowing(const std::shared_ptr<shared_model>& source, const subgraph& graph, const request& wanted,
                         input_sizes& sizes, const model_source& again) {
    constexpr int most_restarts = 16;
    const model& file = source->file;
    op::deferred later;
    try {
        for (int restarts = 0;; ++restarts) {
            std::optional<program> result = try_import(*source, graph, sizes, wanted.pinned, restarts < most_restarts);
            if (!result)
                continue;
            const auto import_for = [again, wanted](const std::vector<input_dims>& calls) {
                return import_model(again(), {wanted.options, wanted.pinned, {wanted.seen.fixed, calls}}, again);
            };
            if (!sizes.guard().is_trivial())
                result->assumptions = std::make_shared<const size_assumptions>(
                    size_assumptions{sizes.guard(), module_snapshot{*result->get_main_module()}, import_for});
            return std::move(*result);
        }
    } catch (const needs_call& needed) {
        later.values_of.assign(needed.inputs.values.begin(), needed.inputs.values.end());
        later.dims_of.assign(needed.inputs.dims.begin(), needed.inputs.dims.end());
    }
    for (const std::string& name : graph.outputs)
        later.results.push_back(declared_shape(file, name));
    later.import = [source, wanted](const op::call_facts& facts) {
        request more = wanted;
        more.seen.calls.clear();
        more.seen.fixed.insert(facts.dims.begin(), facts.dims.end());
        more.pinned.insert(facts.values.begin(), facts.values.end());
        return import_model(source, more);
    };
    return graph_importer{file, graph, sizes, wanted.pinned}.finish(later);
}

/// With no `again`, a program that has assumptions keeps `source`.
program import_model(const std::shared_ptr<shared_model>& source, const request& wanted, const model_source& again) {
    return with_large_stack([&] {
        const std::scoped_lock lock(source->importing);
        const model_source kept = again ? again : [source] { return source; };
        const subgraph graph{source->file, wanted.options.outputs};
        check_support(source->file, graph);
        input_sizes sizes{source->file.inputs, wanted.options, wanted.seen};
        program result;
        const auto failure = failure_of([&] { result = import_narrowing(source, graph, wanted, sizes, kept); });
        if (!failure)
            return result;
        if (sizes.guard().is_trivial() || !wanted.seen.calls.empty())
            fail(*failure);

        // The model may be valid only for sizes that break the assumptions.
        request general = wanted;
        general.options.any_sizes = true;
        input_sizes any{source->file.inputs, general.options, general.seen};
        if (failure_of([&] { result = import_narrowing(source, graph, general, any, kept); }))
            fail(*failure);
        return result;
    });
}

std::shared_ptr<shared_model> share(model file) {
    auto shared = std::make_shared<shared_model>();
    shared->file = std::move(file);
    return shared;
}

program import_model(model file, const onnx_options& options, const model_source& again = {}) {
    const std::shared_ptr<shared_model> source = share(std::move(file));
    return import_model(source, {options, pinned_by(source->file, options)}, again);
}

/// Calls `read` with a file's bytes and the files beside it, and adds all of those to `sources`.
template <class Read>
auto read_file(const std::string& path, std::vector<source_file>& sources, const Read& read) {
    return in_context(path, [&] {
        const input_file file(path);
        const auto beside = std::make_shared<external_files>(path);
        auto result = with_large_stack([&] { return read(byte_source{file}, beside); });
        std::ranges::move(beside->finish(), std::back_inserter(sources));
        // Otherwise the graph might be one export's, and its weights the next one's.
        file.expect_version(file.version());
        return result;
    });
}

/// A model's files, for the calls that need another import. A small model stays in memory. A large one is read again,
/// as an executable has its weights in another form or on a GPU, and keeping both would double the memory.
class model_files {
public:
    explicit model_files(const std::string& path) : path_(std::filesystem::absolute(path)) {}

    /// `sources` are the files that the first import has read.
    void remember(std::vector<source_file> sources) {
        constexpr std::uintmax_t largest_kept = 16 << 20;
        sources_ = std::move(sources);
        std::uintmax_t bytes = 0;
        for (const source_file& source : sources_) {
            std::error_code is_absent;
            const std::uintmax_t size = std::filesystem::file_size(source.path(), is_absent);
            bytes += is_absent ? 0 : size;
        }
        if (bytes <= largest_kept)
            kept_ = read();
    }

    std::shared_ptr<shared_model> get() const { return kept_ != nullptr ? kept_ : read(); }

private:
    void expect_unchanged(const std::vector<source_file>& found) const {
        // The path of a file that was absent is empty, and no node needed it.
        const auto is_same = [](const source_file& old, const source_file& now) {
            return old.path().empty() || (old.path() == now.path() && old.is_unchanged());
        };
        if (!std::ranges::equal(sources_, found, is_same))
            fail("'", path_, "' has changed since it was imported, or its external data has");
    }

    std::shared_ptr<shared_model> read() const {
        expect_unchanged(sources_);
        std::vector<source_file> found;
        std::shared_ptr<shared_model> result =
            read_file(path_, found,
                      [](const byte_source& bytes, const auto& beside) { return share(decode_model(bytes, beside)); });
        expect_unchanged(found);
        return result;
    }

    std::string path_;
    std::vector<source_file> sources_;
    std::shared_ptr<shared_model> kept_;
};

} // namespace

program import_graph(model file, const onnx_options& options) { return import_model(std::move(file), options); }

std::optional<refusal> find_refusal(model file, const onnx_options& options) {
    const std::shared_ptr<shared_model> source = share(std::move(file));
    try {
        import_model(source, {options});
        return std::nullopt;
    } catch (const out_of_memory&) {
        throw;
    } catch (const error& cause) {
        if (source->stopped_at == nullptr)
            return refusal{std::nullopt, cause.what()};
        return refusal{source->stopped_at - source->file.nodes.data(), cause.what()};
    }
}

bool has_importer(const std::string& op) { return importers().contains(op); }

} // namespace ingot::onnx

namespace ingot {

program parse_onnx(const std::string& path, const onnx_options& options) {
    std::vector<source_file> sources;
    const auto files = std::make_shared<onnx::model_files>(path);
    program parsed = onnx::read_file(path, sources, [&](const byte_source& bytes, const auto& beside) {
        return onnx::import_model(onnx::decode_model(bytes, beside), options, [files] { return files->get(); });
    });
    if (parsed.assumptions != nullptr)
        files->remember(sources);
    parsed.source_files = std::move(sources);
    return parsed;
}

program parse_onnx_buffer(std::string_view bytes, const onnx_options& options) {
    const auto import = [&] {
        return onnx::import_model(onnx::decode_model(byte_source{bytes}, std::make_shared<onnx::external_files>()),
                                  options);
    };
    return onnx::in_context("ONNX buffer", [&] { return with_large_stack(import); });
}

argument read_onnx_tensor(const std::string& path) {
    std::vector<source_file> sources;
    return read_onnx_tensor(path, sources);
}

argument read_onnx_tensor(const std::string& path, std::vector<source_file>& sources) {
    return onnx::read_file(path, sources, onnx::decode_tensor).get_argument();
}

std::multimap<std::string, std::string> onnx_node_outputs(const std::string& path) {
    return onnx::in_context(path, [&] {
        const onnx::model file =
            onnx::decode_model(byte_source{input_file(path)}, std::make_shared<onnx::external_files>(path));
        std::multimap<std::string, std::string> outputs;
        for (const onnx::graph_node& node : file.nodes)
            for (const std::string& name : node.outputs)
                if (!name.empty())
                    outputs.emplace(node.name, name);
        return outputs;
    });
}

std::vector<std::string> onnx_op_names() {
    std::vector<std::string> names;
    for (const auto& [name, importer] : onnx::importers())
        names.push_back(name);
    return names;
}

} // namespace ingot
