#include "targets/codegen/host/slow_paths.hpp"

#include "passes/attention/attention_match.hpp"
#include "passes/attention/quantize_attention.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/quantization.hpp"
#include "src/runtime/program/control_sizes.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot::codegen {
namespace {

/// Follows values from the body of one kernel into those of the kernels that it reads.
class kernel_links {
public:
    explicit kernel_links(const module& m) {
        for (instruction_ref ins : m.instructions()) {
            if (!ins->is<op::fused>())
                continue;
            const module& body = *ins->module_inputs().at(0);
            kernels_.emplace(&body, ins);
            for (std::size_t i = 0; i < ins->inputs().size(); ++i)
                given_.emplace(body.get_parameters().at(i), ins->input(i));
        }
    }

    instruction_ref kernel_around(instruction_ref inner) const { return kernels_.at(&inner->get_module()); }

    /// The instruction that computes `inner`. That is a parameter if no kernel does.
    instruction_ref source_of(instruction_ref inner) const {
        const auto given = given_.find(inner);
        if (given == given_.end() || !is_kernel_result(given->second) || !kernel_of(given->second)->is<op::fused>())
            return inner;
        instruction_ref kernel = kernel_of(given->second);
        const std::vector<instruction_ref> results = results_of(kernel);
        const auto position = static_cast<std::size_t>(std::ranges::find(results, given->second) - results.begin());
        return source_of(kernel->module_inputs().at(0)->get_returns().at(position));
    }

private:
    std::unordered_map<const module*, instruction_ref> kernels_;
    instruction_map given_;
};

/// Looks for a softmax of a product in the left operand of another. It takes more than `match_attention` does.
class unfused_attention {
public:
    unfused_attention(const kernel_links& links, instruction_ref second) : links_(&links), second_(second) {
        follows_first(second->input(0));
    }

    bool is_found() const { return has("exp") && has("reduce_sum"); }

    slow_path explain() const {
        constexpr std::int64_t largest_head = op::attention::largest_head;
        const auto because = [](const std::string& reason, std::string advice) {
            return slow_path{{}, "attention writes its scores to memory, as " + reason, std::move(advice)};
        };
        const expr head = max(first_->input(0)->dims().back(), second_->dims().back());
        if (!is_attention_type(second_->type()))
            return because(to_text("it is in ", second_->type()), "Use float32, fp16 or bf16");
        if (!head.is_constant())
            return because("the size of a head is symbolic", "Give that size a fixed value");
        if (has_other_user())
            return because("something else uses them, or the weights", "Leave out outputs such as attention maps");
        if (head.constant() > largest_head)
            return because(to_text("a head has ", head, " elements"), to_text("Use heads of at most ", largest_head));
        return because("the fused kernel does not take what lies between its products, or its heads on this chip",
                       "Turn dropout off, use 16 bits, and keep the pass find_attention; see docs/attention.md");
    }

private:
    bool has(std::string_view name) const {
        return std::ranges::any_of(between_, [&](instruction_ref ins) { return ins->name() == name; });
    }

    bool follows_first(instruction_ref ins) {
        constexpr std::size_t most_visited = 128;
        ins = links_->source_of(ins);
        if (visited_.size() == most_visited || !visited_.insert(ins).second)
            return between_.contains(ins);
        bool follows = false;
        if (ins->is<op::dot>()) {
            follows =
                first_ == nullptr && ins->get_shape().element_count() == second_->input(0)->get_shape().element_count();
            first_ = follows ? ins : first_;
        } else if (is_elementwise(ins) || ins->is<op::reduce>() ||
                   (ins->get_operator().is_view() && !ins->is<op::unfold>())) {
            for (instruction_ref input : ins->inputs())
                follows = follows_first(input) || follows;
        }
        if (follows)
            between_.insert(ins);
        return follows;
    }

    bool has_other_user() const {
        std::unordered_set<instruction_ref> kernels{links_->kernel_around(second_)};
        for (instruction_ref ins : between_)
            kernels.insert(links_->kernel_around(ins));
        const auto is_inside = [&](instruction_ref user) { return kernels.contains(user); };
        for (instruction_ref kernel : kernels)
            for (instruction_ref result : results_of(kernel))
                if (kernel != links_->kernel_around(second_) &&
                    result->get_shape().element_count() == first_->get_shape().element_count() &&
                    !std::ranges::all_of(result->outputs(), is_inside))
                    return true;
        return false;
    }

    const kernel_links* links_;
    instruction_ref second_;
    instruction_ref first_ = nullptr;
    std::unordered_set<instruction_ref> visited_;
    std::unordered_set<instruction_ref> between_;
};

/// True if only scales, zero points and views lie between codes of 8 bits and `ins`.
bool is_dequantized(const kernel_links& links, instruction_ref ins) {
    constexpr int most_steps = 12;
    for (int step = 0; step < most_steps; ++step, ins = ins->input(0)) {
        ins = links.source_of(ins);
        if (size_of(ins->type()) == 1)
            return ins->type() == int8_type || ins->type() == uint8_type || op::is_fp8(ins->type());
        if (!ins->get_operator().is_view() && !ins->is<op::convert>() && ins->name() != "mul" && ins->name() != "sub")
            break;
    }
    return false;
}

/// True if control steps can pass a tied input's memory on to its output, as they do through updates in place.
bool is_passed_on(const runtime::host_program& program, const runtime::tied_buffer& tie) {
    using runtime::buffer_ref;
    std::vector<buffer_ref> names{{buffer_ref::space::input, tie.input}};
    for (const runtime::control_step& step : program.control)
        if (const auto* assign = std::get_if<runtime::assign_step>(&step))
            for (std::size_t i = 0; i < assign->to.size(); ++i) {
                const buffer_ref to{buffer_ref::space::variable, assign->to[i]};
                std::erase(names, to);
                if (std::ranges::count(names, assign->from[i]) != 0)
                    names.push_back(to);
            }
    return !program.results.empty() && std::ranges::count(names, program.results.at(tie.output)) != 0;
}

class finder {
public:
    finder(const backend& target, const runtime::host_program& program, const compile_options& options)
        : target_(&target), program_(&program), options_(&options), is_gpu_(target.blocks().has_value()) {}

    std::vector<slow_path> run(const module& m) && {
        look_at(m, true);
        if (options_->int8_activations && !has_quantized_product_)
            add("int8-activations", {{},
                                     "no product takes its activations in int8",
                                     "Add int4-weights, or use a model with constant 4-bit integer weights"});
        for (const runtime::tied_buffer& tie : program_->ties)
            if (tie.how == runtime::tied_buffer::method::copied && !is_passed_on(*program_, tie))
                add(program_->outputs.at(tie.output).name,
                    {{},
                     "this tied output is computed elsewhere, and then copied whole",
                     "Let nothing read its input after the update; see docs/runtime.md"});
        return std::move(found_);
    }

private:
    void add(const std::string& node, slow_path path) {
        auto same = std::ranges::find(found_, path.reason, &slow_path::reason);
        if (same == found_.end())
            same = found_.insert(same, std::move(path));
        if (std::ranges::find(same->nodes, node) == same->nodes.end())
            same->nodes.push_back(node);
    }
    void add(instruction_ref ins, slow_path path) {
        add(ins->origin().empty() ? ins->name() : ins->origin(), std::move(path));
    }

    void look_at(const module& m, bool is_main) {
        const kernel_links links{m};
        const buffer_map buffers{m};
        for (instruction_ref ins : m.instructions()) {
            if (ins->is<op::fused>() && ins->as<op::fused>().family == name_of(kernel_family::contract))
                look_at_product(ins, links, buffers);
            if (ins->is<op::fused>())
                look_at_windows(ins, links);
            if (ins->is<op::fused>() && options_->fp8_attention)
                look_at_attention(ins);
            if (!op::is_control(ins))
                continue;
            if (is_gpu_)
                look_at_control(ins, is_main);
            for (module_ref body : ins->module_inputs())
                look_at(*body, false);
        }
    }

    void look_at_product(instruction_ref kernel, const kernel_links& links, const buffer_map& buffers) {
        const std::vector<instruction_ref> body = kernel->module_inputs().at(0)->instructions();
        const auto core = std::ranges::find_if(body, is_product);
        if (core == body.end())
            return;
        instruction_ref product = *core;
        has_quantized_product_ = has_quantized_product_ || product->is<op::quant_dot>();
        if (const unfused_attention attention{links, product}; attention.is_found())
            add(product, attention.explain());
        if (product->is<op::dot>() && is_float(product->type()) && is_dequantized(links, product->input(0)) &&
            is_dequantized(links, product->input(1)))
            add(product, {{},
                          "both operands have 8 bits, but they are multiplied as wider floats",
                          "Use int8 with one scale for each tensor, row or column, or FP8 on a chip that has it"});
        for (slow_path& path : target_->slow_paths(fused_kernel{kernel, buffers}))
            add(product, std::move(path));
    }

    void look_at_attention(instruction_ref kernel) {
        for (instruction_ref ins : kernel->module_inputs().at(0)->instructions())
            if (ins->is<op::attention_scores>() && !op::is_fp8(ins->input(0)->type()) &&
                !passes::is_named(ins, options_->keep_fp32))
                add(ins, {{},
                          "attention stays in wider floats, as it would be slower in FP8",
                          to_text("FP8 is for prompts of ", passes::quantize_attention::least_tokens,
                                  " tokens and more with no cache, on a chip that has it; see docs/quantization.md")});
    }

    void look_at_windows(instruction_ref kernel, const kernel_links& links) {
        const std::vector<instruction_ref> body = kernel->module_inputs().at(0)->instructions();
        const auto sum = std::ranges::find_if(body, [](instruction_ref ins) {
            return ins->is<op::dot>() ? ins->dims().size() == 3
                                      : ins->name() == "reduce_sum" && ins->input(0)->name() == "mul";
        });
        const auto windows = std::ranges::find_if(body, &instruction::is<op::unfold>);
        if (sum == body.end() || windows == body.end())
            return;
        instruction_ref image = *windows;
        while (!image->inputs().empty())
            image = image->input(0);
        if (size_of(image->type()) == 1 || links.source_of(image) == image)
            return;
        const std::vector<instruction_ref> before = links.source_of(image)->get_module().instructions();
        if (std::ranges::none_of(before, &instruction::is<op::quant_dot>))
            return;
        const bool is_grouped = (*sum)->is<op::dot>();
        const char* advice = is_grouped ? "Groups of up to 16 channels are faster so"
                                        : "It reads codes only if nothing else needs its image in floats";
        add(*sum, {{},
                   to_text(is_grouped ? "a grouped" : "a depthwise",
                           " convolution among 8-bit layers reads and multiplies wider floats"),
                   image->type() == float_type ? "Add fp16, which halves its image" : advice});
    }

    void look_at_control(instruction_ref ins, bool is_main) {
        const auto* branch = ins->get_operator().get_if<op::branch>();
        const bool reads = ins->is<op::read_sizes>() || (branch != nullptr && branch->when.empty());
        if (const auto* loop = ins->get_operator().get_if<op::loop>())
            add(ins, {{},
                      loop->conditional ? "the host waits for the GPU in each iteration, to learn whether to go on"
                                        : "the host launches the kernels of each iteration",
                      "Give each iteration more work, as with a larger batch, or unroll a short loop"});
        else if (reads && runtime::reads_from_device(*program_) && !(is_main && ins->input(0)->is_parameter()))
            add(ins, {{},
                      "the call waits for the GPU, to learn a size or a condition that depends on data",
                      "Compute it from the inputs' shapes, or use a mask in its place"});
    }

    const backend* target_;
    const runtime::host_program* program_;
    const compile_options* options_;
    bool is_gpu_;
    bool has_quantized_product_ = false;
    std::vector<slow_path> found_;
};

} // namespace

std::vector<slow_path> find_slow_paths(const module& m, const backend& target, const runtime::host_program& program,
                                       const compile_options& options) {
    return finder{target, program, options}.run(m);
}

} // namespace ingot::codegen
