#include "targets/cpu/backend.hpp"

#include "passes/attention/find_attention.hpp"
#include "passes/fusion/split_reductions.hpp"
#include "passes/quantize/quantization.hpp"
#include "passes/simplify/repeat_by_broadcast.hpp"
#include "passes/simplify/store_tables.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/selection/choices.hpp"
#include "targets/cpu/generators.hpp"
#include "targets/cpu/ordering.hpp"
#include "targets/cpu/passes/direct_convolutions.hpp"
#include "targets/cpu/passes/keep_channels_first.hpp"
#include "targets/cpu/passes/pack_weights.hpp"
#include "targets/cpu/passes/pad_images.hpp"
#include "targets/cpu/passes/pool_codes.hpp"
#include "targets/cpu/passes/separate_pooling.hpp"
#include "targets/cpu/passes/split_extremes.hpp"
#include "targets/cpu/passes/transpose_results.hpp"
#include "targets/cpu/passes/use_vnni.hpp"
#include "targets/cpu/sweep.hpp"
#include "targets/cpu/tiling.hpp"

namespace ingot::cpu {
namespace {

class host_backend final : public codegen::backend {
public:
    explicit host_backend(kernel::machine machine) : machine_(std::move(machine)) {}

    const kernel::machine& machine() const override { return machine_; }

    std::vector<pass> early_passes() const override {
        return {passes::keep_channels_first{}, passes::direct_convolutions{native_lanes(machine_)},
                passes::pad_images{},          passes::pool_codes{},
                passes::repeat_by_broadcast{}, passes::separate_pooling{}};
    }

    std::function<bool(instruction_ref)> whole_ops() const override {
        return [](instruction_ref ins) { return ins->is<op::suppress_by_key>(); };
    }

    std::vector<pass> own_passes() const override {
        const auto panels_for = [machine = machine_](instruction_ref product) {
            return panel_shape{choose_tile(machine, product->type(), product->dims().back()).columns(),
                               choose_instruction(machine, product).depth};
        };
        // A kernel keeps a few hundred rows on the stack.
        const auto has_kernel = [](element_type, std::int64_t depth, std::int64_t width, std::int64_t) {
            return std::max(depth, width) <= op::attention::largest_head;
        };
        std::vector<pass> own{passes::find_attention{has_kernel}, passes::split_extremes{}, passes::fold_requantize{}};
        if (has_vnni(machine_))
            own.emplace_back(passes::use_vnni{});
        own.insert(own.end(), {pack_weights{panels_for}, passes::split_reductions::for_threads(),
                               passes::store_tables{}, passes::transpose_results{}});
        return own;
    }

    bool specializes() const override { return false; }

    std::vector<codegen::kernel_plan> plan(const codegen::fused_kernel& source, bool /*general*/) const override {
        const kernel_family family = source.domain().family();
        if (family == kernel_family::reduce)
            return plan_reduce(source, machine_);
        if (family == kernel_family::scan || family == kernel_family::sort || family == kernel_family::scatter)
            return plan_ordering(source);
        if (family == kernel_family::attention)
            return plan_attention(source, machine_);
        if (family == kernel_family::map)
            return {{1, generate_map}};
        if (is_thin_contract(source))
            return {{1, generate_thin_contract}};
        std::vector<codegen::kernel_plan> plans;
        for (const auto planner : {plan_decoding_contract, plan_contract})
            for (codegen::kernel_plan& plan : planner(source, machine_))
                offer(plans, std::move(plan));
        return plans;
    }

    expr generate_with_holes(codegen::emitter& body, const codegen::kernel_plan& plan) const override {
        return cpu::generate_with_holes(body, plan.generate);
    }

private:
    kernel::machine machine_;
};

} // namespace

std::unique_ptr<codegen::backend> make_backend(const kernel::machine& machine) {
    return std::make_unique<host_backend>(machine);
}

} // namespace ingot::cpu
