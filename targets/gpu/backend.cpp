#include "targets/gpu/backend.hpp"

#include "passes/attention/find_attention.hpp"
#include "passes/attention/quantize_attention.hpp"
#include "passes/fusion/split_reductions.hpp"
#include "passes/passes.hpp"
#include "passes/quantize/quantization.hpp"
#include "passes/simplify/repeat_by_broadcast.hpp"
#include "passes/simplify/store_tables.hpp"
#include "src/runtime/device/cpu/parallel.hpp"
#include "targets/codegen/host/tuning.hpp"
#include "targets/gpu/gemm/problem.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/passes/align_weights.hpp"
#include "targets/gpu/passes/convolve_repeats.hpp"
#include "targets/gpu/passes/fuse_norms.hpp"
#include "targets/gpu/passes/interleave_codes.hpp"
#include "targets/gpu/passes/persist_recurrences.hpp"
#include "targets/gpu/passes/prepare_convolutions.hpp"
#include "targets/gpu/passes/reorder_depth.hpp"
#include "targets/gpu/passes/split_gates.hpp"
#include "targets/gpu/passes/split_rows.hpp"
#include "targets/gpu/passes/store_decoded_weights.hpp"
#include "targets/gpu/passes/turn_outputs.hpp"
#include "targets/gpu/sort/ordering.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

std::vector<codegen::kernel_plan> plan_product(const chip& target, const codegen::fused_kernel& source, bool general) {
    if (std::optional<codegen::kernel_plan> for_image = plan_stem(target, source))
        return {std::move(*for_image)};
    std::vector<codegen::kernel_plan> plans;
    const auto mixed = general ? std::vector<codegen::kernel_plan>{} : plan_mixed_gemm(target, source);
    // The GEMV would read a matrix for each spare tile of a mixture too.
    if (const gemm_problem product{target, source};
        !general && (product.used_matrices == nullptr || !product.right().tma))
        plans = plan_gemv(target, source, !mixed.empty());
    if (!general && needs_more(plans))
        std::ranges::copy(target.wgmma          ? mixed
                          : target.matrix_loads ? plan_mixed_mma_gemm(target, source)
                                                : plan_mixed_direct_gemm(target, source),
                          std::back_inserter(plans));
    if (auto thin = needs_more(plans) ? plan_thin_gemm(target, source) : std::nullopt)
        plans.push_back(std::move(*thin));
    if (needs_more(plans)) {
        std::vector<codegen::kernel_plan> rest = plan_gemm(target, source, general);
        std::ranges::move(general ? rest : with_halo_plan(target, source, rest), std::back_inserter(plans));
    }
    return plans;
}

std::vector<codegen::kernel_plan> plan_reduction(const chip& target, const codegen::fused_kernel& source,
                                                 bool general) {
    std::vector<codegen::kernel_plan> plans = plan_window_reduce(target, source, general);
    if (needs_more(plans))
        std::ranges::move(plan_reduce(target, source, general), std::back_inserter(plans));
    return plans;
}

class gpu_backend final : public codegen::backend {
public:
    gpu_backend(chip description, const compile_options& options, int device)
        : chip_(std::move(description)), device_(device),
          tuning_{.emit = options.emit, .exhaustive_tune = options.exhaustive_tune, .use_cache = options.use_cache} {
        if (options.fp8_attention)
            fp8_attention_ = {std::bind_front(has_fp8_attention_kernel, chip_), options.keep_fp32};
        const auto tf32 = std::ranges::find_if(chip_.matrix_instructions, &matrix_instruction::is_tf32);
        has_tf32_ = tf32 != chip_.matrix_instructions.end();
        if (has_tf32_ && !options.tf32 && chip_.has_fast_tf32) {
            matrix_instruction& split = chip_.split_instruction.emplace(*tf32);
            split.is_split = true;
            split.rate /= 3;
        }
        if (!options.tf32)
            std::erase_if(chip_.matrix_instructions, std::mem_fn(&matrix_instruction::is_tf32));
    }

    const kernel::machine& machine() const override { return chip_.machine; }
    std::vector<pass> early_passes() const override {
        return {passes::persist_recurrences{chip_.nominal_multiprocessors, chip_.shared_bytes},
                passes::repeat_by_broadcast{}, passes::convolve_repeats{},
                passes::prepare_convolutions{matrix_types(), std::bind_front(has_stem_kernel, chip_)}};
    }
    std::function<bool(instruction_ref)> whole_ops() const override { return std::bind_front(has_fft_kernel, chip_); }
    std::vector<pass> own_passes() const override {
        const passes::find_attention attention{std::bind_front(has_attention_kernel, chip_),
                                               2 * chip_.nominal_multiprocessors};
        std::vector<pass> own{attention,
                              passes::fold_requantize{},
                              passes::reorder_depth{},
                              passes::split_gates{dual_rule()},
                              passes::align_weights{matrix_types(), runtime::parallel_ranges, chip_.wgmma != nullptr},
                              passes::store_decoded_weights{},
                              passes::interleave_codes{chip_.machine},
                              passes::fuse_norms{},
                              passes::split_rows{chip_.nominal_multiprocessors},
                              passes::split_reductions{chip_.nominal_multiprocessors, chip_.cluster_blocks},
                              passes::eliminate_common_subexpression{},
                              passes::turn_outputs{},
                              passes::store_tables{.turns_weights = false, .stores_taps = false}};
        if (fp8_attention_)
            own.insert(own.begin() + 1, *fp8_attention_);
        return own;
    }
    std::optional<codegen::block_model> blocks() const override {
        const primitives* hardware = &*chip_.hardware;
        return {{.warp_size = chip_.warp_size,
                 .shared_bytes = chip_.shared_bytes,
                 .thread_index = std::bind_front(&primitives::thread_index, hardware),
                 .block_index = std::bind_front(&primitives::block_index, hardware),
                 .barrier = std::bind_front(&primitives::barrier, hardware),
                 .shuffle_xor = std::bind_front(&primitives::shuffle_xor, hardware)}};
    }
    bool merges_maps() const override { return true; }
    bool takes_groups() const override { return true; }
    /// Multiply-adds gain only for a few rows, where the launch counts.
    std::function<bool(instruction_ref)> dual_rule() const override {
        return [types = matrix_types()](instruction_ref product) {
            constexpr int few_rows = 16;
            return std::ranges::count(types, product->input(0)->type()) != 0 ||
                   (size_of(product->type()) <= 4 && proved(less_equal(product->dims().end()[-2], few_rows)));
        };
    }
    bool specializes() const override { return true; }

    std::vector<codegen::kernel_plan> plan(const codegen::fused_kernel& source, bool general) const override {
        switch (source.domain().family()) {
        case kernel_family::map:
            return plan_map(chip_, source, general);
        case kernel_family::reduce:
            return tuned(plan_reduction(chip_, source, general), source, general);
        case kernel_family::scan:
        case kernel_family::sort:
        case kernel_family::scatter:
            return plan_ordering(chip_, source);
        case kernel_family::contract:
            for (instruction_ref core : source.domain().cores())
                if (core->input(0)->type() != core->input(1)->type())
                    fail("no kernel can be generated for ", core->describe(), "; it needs the pass decompose first");
            return tuned(plan_product(chip_, source, general), source, general);
        case kernel_family::attention:
            return plan_attention(chip_, source);
        }
        __builtin_unreachable();
    }

    std::vector<slow_path> slow_paths(const codegen::fused_kernel& source) const override {
        return slow_paths_of_product(chip_, source, has_tf32_);
    }

    expr generate_with_holes(codegen::emitter& body, const codegen::kernel_plan& plan) const override {
        return gpu::generate_with_holes(chip_, body, plan.generate);
    }

    bool generate_strided_copy(kernel::function& f) const override {
        gpu::generate_strided_copy(chip_, f);
        return true;
    }

private:
    std::vector<element_type> matrix_types() const {
        std::vector<element_type> types;
        for (const matrix_instruction& each : chip_.matrix_instructions)
            types.push_back(each.operand);
        if (chip_.split_instruction)
            types.push_back(float_type);
        return types;
    }

    std::vector<codegen::kernel_plan> tuned(std::vector<codegen::kernel_plan> plans,
                                            const codegen::fused_kernel& source, bool general) const {
        if (tuning_.exhaustive_tune && !general)
            for (codegen::kernel_plan& each : plans)
                codegen::tune(each, source, *this, tuning_, device_);
        return plans;
    }

    chip chip_;
    int device_;
    compile_options tuning_;
    bool has_tf32_ = false;
    std::optional<passes::quantize_attention> fp8_attention_;
};

} // namespace

std::unique_ptr<codegen::backend> make_backend(chip description, const compile_options& options, int device) {
    return std::make_unique<gpu_backend>(std::move(description), options, device);
}

} // namespace ingot::gpu
