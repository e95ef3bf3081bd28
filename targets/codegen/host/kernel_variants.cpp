#include "targets/codegen/host/kernel_variants.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/ops/products/grouped_dot.hpp"
#include "src/runtime/device/cpu/parallel.hpp"
#include "targets/codegen/body_order.hpp"
#include "targets/codegen/host/kernel_cache.hpp"
#include "targets/kernel/overlap.hpp"

#include <ingot/interrupt.hpp>

#include <algorithm>
#include <atomic>
#include <mutex>

namespace ingot::codegen {
namespace {

/// The multiple that the fast variant assumes of innermost sizes: 16 bytes of 16-bit elements.
constexpr std::int64_t assumed_multiple = 8;

/// A kernel under some assumptions about the sizes.
struct specialization {
    std::shared_ptr<const fused_kernel> source;
    expr guard = 1;
    element_type index_type = int64_type;
    bool general = true;
    /// In `source`, a symbol of one of these names stands for that size over `assumed_multiple`.
    std::map<std::string, expr> scaled;

    expr in_true_sizes(const expr& e) const {
        return e.transform([&](const expr& symbol) {
            const auto found = scaled.find(symbol.name());
            return found == scaled.end() ? symbol : found->second / assumed_multiple;
        });
    }
};

struct job {
    std::size_t kernel = 0;
    std::string entry;
    specialization assumed;
    kernel_plan plan;
};

/// No index runs over all of those at once.
bool are_chosen_matrices(instruction_ref ins) {
    return (ins->is<op::transpose>() ? ins->input(0) : ins)->is<op::gather_matrices>();
}

/// True for a convolution's windows, on their way to the product. They are many times its image, and lie nowhere.
bool are_windows(const fused_kernel& source, instruction_ref ins) {
    instruction_ref first = ins;
    while (is_rearrangement(first))
        first = first->input(0);
    while (is_used_once(ins) && is_rearrangement(ins->outputs().front()))
        ins = ins->outputs().front();
    return first->is<op::unfold>() && source.domain().family() == kernel_family::contract && is_used_once(ins) &&
           std::ranges::count(source.domain().cores(), ins->outputs().front()) != 0;
}

/// How far the indices run that read it.
std::vector<expr> index_extents(const fused_kernel& source, instruction_ref ins) {
    if (are_chosen_matrices(ins))
        return {};
    if (!are_windows(source, ins))
        return {ins->get_shape().element_count()};
    std::vector<expr> extents = ins->dims();
    if (ins->is<op::reshape>())
        for (const reshape_piece& piece : reshape_pieces(ins->dims(), ins->input(0)->dims()))
            extents.push_back(product(piece.from));
    return extents;
}

/// Leaves room for the indices of a tile that overhangs its tensor.
expr fits_32_bits(const fused_kernel& source) {
    std::vector<expr> counts = source.buffer_sizes();
    for (instruction_ref ins : source.body().instructions())
        std::ranges::copy(index_extents(source, ins), std::back_inserter(counts));
    expr fits = 1;
    for (const expr& count : counts)
        fits = both(fits, less_equal(count, std::int64_t{1} << 30));
    return fits;
}

std::map<std::string, expr> innermost_symbols(const fused_kernel& source) {
    std::map<std::string, expr> found;
    const auto add_innermost = [&](instruction_ref tensor, const std::vector<std::int64_t>& layout) {
        std::vector<expr> dims = permute(tensor->dims(), layout);
        std::erase(dims, 1);
        if (dims.empty() || content(dims.back()) % assumed_multiple == 0)
            return;
        for (const expr& symbol : dims.back().symbols())
            if (symbol.range().high - symbol.range().low >= assumed_multiple && symbol.range().low >= 0)
                found.emplace(symbol.name(), symbol);
    };
    for (std::size_t i = 0; i < source.body().get_parameters().size(); ++i)
        add_innermost(source.body().get_parameters()[i], source.input_layout(i));
    for (std::size_t i = 0; i < source.outputs().size(); ++i)
        if (!source.is_per_row(i))
            add_innermost(source.outputs()[i], source.output_layout(i));
    return found;
}

/// Assumes that the innermost sizes are multiples, unless the body's ops rule that out.
void assume_multiples(specialization& fast) {
    const std::map<std::string, expr> scaled = innermost_symbols(*fast.source);
    if (scaled.empty())
        return;
    try {
        fast.source = std::make_shared<const fused_kernel>(fast.source->transform([&](const expr& symbol) {
            if (!scaled.contains(symbol.name()))
                return symbol;
            const interval range{ceil_div(symbol.range().low, assumed_multiple).constant(),
                                 symbol.range().high / assumed_multiple};
            return expr::symbol(symbol.name(), range) * assumed_multiple;
        }));
    } catch (const error&) {
        return;
    }
    fast.scaled = scaled;
    for (const auto& entry : scaled)
        fast.guard = both(fast.guard, equal(entry.second % assumed_multiple, 0));
}

std::vector<specialization> specializations_of(const fused_kernel& source, const backend& target) {
    const specialization general{.source = std::make_shared<const fused_kernel>(source)};
    const expr fits = fits_32_bits(source);
    if (!target.specializes() || refuted(fits))
        return {general};
    specialization fast{.source = general.source, .guard = fits, .index_type = int32_type, .general = false};
    assume_multiples(fast);
    if (proved(fast.guard))
        return {fast};
    return {fast, specialization{.source = general.source, .index_type = proved(fits) ? int32_type : int64_type}};
}

/// Overlapping saves a microsecond, and takes the read-only path from all loads but those of weights. That is a bad
/// trade for a kernel that is sure to read very much else.
bool should_overlap(const fused_kernel& source) {
    constexpr std::int64_t very_much = std::int64_t{128} << 20;
    expr bytes = 0;
    for (instruction_ref input : source.body().get_parameters())
        if (!source.is_constant(input))
            bytes = bytes + input->get_shape().element_count() * size_of(input->type());
    return source.may_overlap() && bytes.range().low < very_much;
}

std::vector<bool> constant_parameters(const emitter& body) {
    std::vector<bool> is_constant;
    for (const kernel_parameter& each : body.parameters())
        is_constant.push_back(each.what == kernel_parameter::kind::input && body.source().is_constant(each.index));
    return is_constant;
}

built_variant build(const job& work, const backend& target, kernel::compiled_kernel& forms,
                    const compile_options& options) {
    kernel::function f{target.machine(), work.entry};
    emitter body{*work.assumed.source, f, work.assumed.index_type};
    const bool has_holes = !body.source().paddings().empty();
    const expr blocks = has_holes ? target.generate_with_holes(body, work.plan) : work.plan.generate(body);
    built_variant built{.guard = both(work.assumed.guard, work.assumed.in_true_sizes(work.plan.guard)),
                        .blocks = work.assumed.in_true_sizes(blocks)};
    built.parameters = body.parameters();
    for (kernel_parameter& parameter : built.parameters)
        parameter.size = work.assumed.in_true_sizes(parameter.size);
    const std::vector<instruction_ref> sites = possible_fault_sites(work.assumed.source->body());
    for (instruction_ref site : body.fault_sites())
        built.fault_sites.push_back(static_cast<std::size_t>(std::ranges::find(sites, site) - sites.begin()));
    built.binary = {.entry = work.entry,
                    .threads = static_cast<std::uint32_t>(std::max(f.threads(), 1)),
                    .shared_bytes = static_cast<std::uint32_t>(f.shared_bytes()),
                    .cluster_blocks = static_cast<std::uint32_t>(f.cluster()),
                    .tensor_maps = body.tensor_maps(),
                    .overlaps = kernel::can_overlap(f.target()) && should_overlap(body.source())};
    if (built.binary.overlaps)
        kernel::overlap_launches(f, constant_parameters(body));
    forms = kernel::compile(f, static_cast<bool>(options.emit), kernel_cache(options));
    built.binary.code = forms.code;
    return built;
}

} // namespace

std::vector<instruction_ref> possible_fault_sites(const module& body) {
    std::vector<instruction_ref> sites = in_order_of_use(body);
    std::erase_if(sites,
                  [](instruction_ref ins) { return !ins->get_operator().is_view() || ins->inputs().size() < 2; });
    return sites;
}

std::vector<std::vector<built_variant>> build_variants(const std::vector<fused_kernel>& kernels,
                                                       const std::vector<std::string>& names, const backend& target,
                                                       const compile_options& options) {
    std::vector<job> jobs;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
        const std::size_t first = jobs.size();
        for (const specialization& assumed : specializations_of(kernels[i], target)) {
            for (kernel_plan& plan : target.plan(*assumed.source, assumed.general)) {
                const std::size_t number = jobs.size() - first;
                jobs.push_back({i, number == 0 ? names[i] : to_text(names[i], "_v", number), assumed, std::move(plan)});
            }
        }
    }

    std::vector<built_variant> built(jobs.size());
    std::mutex reporting;
    std::size_t done = 0;
    const auto build_one = [&](std::size_t i) {
        check_interrupt();
        kernel::compiled_kernel forms;
        try {
            built[i] = build(jobs[i], target, forms, options);
        } catch (const error& e) {
            fail("cannot build the kernel ", jobs[i].entry, ": ", e.what());
        }
        const std::scoped_lock lock(reporting);
        emit_forms(options, jobs[i].entry, forms);
        if (options.progress)
            options.progress(++done, jobs.size());
    };
    // A failure, or an interruption from `progress`, also stops the ranges that other threads have begun.
    std::atomic<bool> stopped = false;
    runtime::parallel_ranges(std::ssize(jobs), [&](std::int64_t begin, std::int64_t end) {
        try {
            for (std::int64_t i = begin; i < end && !stopped; ++i)
                build_one(static_cast<std::size_t>(i));
        } catch (...) {
            stopped = true;
            throw;
        }
    });

    std::vector<std::vector<built_variant>> variants(kernels.size());
    for (std::size_t i = 0; i < jobs.size(); ++i)
        variants[jobs[i].kernel].push_back(std::move(built[i]));
    return variants;
}

} // namespace ingot::codegen
