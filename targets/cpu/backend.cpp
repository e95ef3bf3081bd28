#include "targets/cpu/backend.hpp"

#include "passes/attention/find_attention.hpp"
#include "passes/fusion/split_reductions.hpp"
#include "targets/cpu/generators.hpp"
#include "targets/cpu/ordering.hpp"
#include "targets/cpu/passes/direct_convolutions.hpp"
#include "targets/cpu/passes/pack_weights.hpp"
#include "targets/cpu/passes/pad_images.hpp"
#include "targets/cpu/passes/separate_pooling.hpp"
#include "targets/cpu/passes/store_tables.hpp"
#include "targets/cpu/passes/transpose_results.hpp"
#include "targets/cpu/tiling.hpp"

namespace ingot::cpu {
namespace {

class host_backend final : public codegen::backend {
public:
    explicit host_backend(kernel::machine machine) : machine_(std::move(machine)) {}

    const kernel::machine& machine() const override { return machine_; }

    std::vector<pass> early_passes() const override {
        return {passes::separate_pooling{}, passes::direct_convolutions{}, passes::pad_images{}};
    }

    std::vector<pass> own_passes() const override {
        const auto panel_width = [machine = machine_](element_type type, std::int64_t columns) {
            return choose_tile(machine, type, columns).columns();
        };
        // A kernel keeps a few hundred rows on the stack.
        const auto has_kernel = [](element_type, std::int64_t depth, std::int64_t width) {
            return depth <= 256 && width <= 256;
        };
        return {passes::find_attention{has_kernel}, pack_weights{panel_width}, passes::split_reductions::for_threads(),
                passes::store_tables{}, passes::transpose_results{}};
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
        const expr decodes = decoding_contract_guard(source, machine_);
        std::vector<codegen::kernel_plan> plans;
        if (!refuted(decodes))
            plans.push_back({decodes, generate_decoding_contract});
        if (!proved(decodes))
            plans.push_back({1, generate_contract});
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
