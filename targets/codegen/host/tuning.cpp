#include "targets/codegen/host/tuning.hpp"

#include "src/runtime/device/cpu/parallel.hpp"
#include "src/runtime/device/device.hpp"
#include "src/runtime/device/device_facts.hpp"
#include "src/runtime/runtime.hpp"
#include "src/runtime/saved/disk_cache.hpp"
#include "targets/codegen/host/kernel_cache.hpp"
#include "targets/codegen/host/kernel_variants.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <random>

namespace ingot::codegen {
namespace {

constexpr std::size_t rotated_bytes = std::size_t{192} << 20U;
constexpr std::size_t least_sets = 2;
constexpr std::size_t most_sets = 48;
constexpr int rounds = 3;

const char* family_of(const kernel::machine& target) {
    if (target.simulated)
        return "sim";
    return target.arch == kernel::architecture::nvptx ? "cuda" : "hip";
}

/// A copy of each input and output of a kernel.
class tensor_set {
public:
    tensor_set(runtime::device& device, const fused_kernel& source, const symbol_values& sizes)
        : inputs_(source.body().get_parameters().size()) {
        for (const expr& count : source.buffer_sizes()) {
            const std::size_t i = memory_.size();
            const element_type type =
                (i < inputs_ ? source.body().get_parameters()[i] : source.outputs()[i - inputs_])->type();
            bytes_.push_back(static_cast<std::size_t>(count.evaluate(sizes)) * size_of(type));
            memory_.push_back(device.allocate(bytes_.back()));
            if (i < inputs_)
                fill(device, type, memory_.back().get(), bytes_.back());
        }
    }

    std::size_t bytes() const { return std::accumulate(bytes_.begin(), bytes_.end(), std::size_t{0}); }

    runtime::launch launch_of(const built_variant& build, const symbol_values& sizes,
                              const std::uint32_t* fault) const {
        runtime::launch work{.grid = {std::max<std::int64_t>(build.blocks.evaluate(sizes), 1), 1, 1}};
        for (const kernel_parameter& parameter : build.parameters) {
            using enum kernel_parameter::kind;
            const std::size_t i = parameter.index + (parameter.what == output ? inputs_ : 0);
            const bool is_tensor = parameter.what == input || parameter.what == output;
            const void* address = is_tensor ? static_cast<const void*>(memory_[i].get()) : fault;
            const bool is_address = is_tensor || parameter.what == fault_word;
            work.arguments.push_back(is_address ? reinterpret_cast<std::uint64_t>(address)
                                                : static_cast<std::uint64_t>(parameter.size.evaluate(sizes)));
            work.extents.push_back(is_tensor ? bytes_[i] : (is_address ? sizeof(*fault) : 0));
        }
        return work;
    }

private:
    /// A GPU draws more power, and so slows down, with numbers that vary. Wide integers may be indices, and stay 0.
    static void fill(runtime::device& device, element_type type, char* to, std::size_t bytes) {
        std::vector<char> pattern(std::min<std::size_t>(bytes, 1U << 12U));
        std::minstd_rand bits(bytes);
        std::uniform_real_distribution<double> numbers(is_float(type) ? -1 : 0, is_float(type) ? 1 : 100);
        for (std::size_t i = 0; i < pattern.size() && (is_float(type) || size_of(type) == 1); i += size_of(type))
            write_real(type, &pattern[i], numbers(bits));
        device.copy(to, pattern.data(), pattern.size(), nullptr);
        device.wait(nullptr);
        for (std::size_t done = pattern.size(); done < bytes; done *= 2)
            device.copy(to + done, to, std::min(done, bytes - done), nullptr);
    }

    std::size_t inputs_;
    std::vector<std::size_t> bytes_;
    std::vector<std::shared_ptr<char>> memory_;
};

/// Has a plan's candidates built, as if they were the variants of a kernel.
class candidate_backend final : public backend {
public:
    candidate_backend(const backend& target, const kernel_plan& plan) : target_(&target), plan_(&plan) {}

    const kernel::machine& machine() const override { return target_->machine(); }
    bool specializes() const override { return true; }

    std::vector<kernel_plan> plan(const fused_kernel& /*source*/, bool general) const override {
        std::vector<kernel_plan> plans;
        for (std::size_t i = 0; i < plan_->candidates.size() && !general; ++i)
            plans.push_back({.generate = plan_->candidates[i].generate});
        return plans;
    }

    expr generate_with_holes(emitter& body, const kernel_plan& plan) const override {
        return target_->generate_with_holes(body, plan);
    }

private:
    const backend* target_;
    const kernel_plan* plan_;
};

std::vector<double> time_builds(const kernel::machine& target, const fused_kernel& source,
                                const std::vector<built_variant>& builds, symbol_values sizes, int device_index) {
    const runtime::host_program program{.family = family_of(target), .chip = target.processor};
    runtime::device& device = runtime::get_device(program.family, device_index);
    sizes[runtime::multiprocessors_symbol().name()] = device.multiprocessors(program);
    std::vector<std::unique_ptr<runtime::loaded_kernel>> kernels(builds.size());
    runtime::parallel_ranges(std::ssize(builds), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i)
            kernels[i] = device.load(program, builds[i].binary);
    });

    std::vector<tensor_set> sets;
    const std::size_t most = target.simulated ? 1 : most_sets;
    while (sets.size() < most && (sets.size() < least_sets || sets.size() * sets[0].bytes() < rotated_bytes))
        sets.emplace_back(device, source, sizes);
    const std::shared_ptr<std::uint32_t> fault = device.allocate_shared_word();
    std::vector<std::unique_ptr<runtime::graph>> graphs;
    for (std::size_t i = 0; i < builds.size(); ++i) {
        std::vector<runtime::launch> launches;
        for (const tensor_set& set : sets)
            launches.emplace_back(set.launch_of(builds[i], sizes, fault.get())).kernel = kernels[i].get();
        graphs.push_back(device.record(launches));
    }

    // Rounds go there and back, so that a clock that drifts favours none.
    std::vector<double> seconds(builds.size(), std::numeric_limits<double>::infinity());
    for (int round = 0; round < rounds; ++round) {
        for (std::size_t turn = 0; turn < builds.size(); ++turn) {
            const std::size_t i = round % 2 == 0 ? turn : builds.size() - 1 - turn;
            seconds[i] = std::min(seconds[i], device.time(*graphs[i]) / static_cast<double>(sets.size()));
        }
    }
    return seconds;
}

/// A line for each candidate, from the fastest on: its name and its microseconds.
std::string race(const kernel_plan& plan, const fused_kernel& source, const backend& target, const symbol_values& sizes,
                 bool use_cache, int device) {
    const std::vector<built_variant> builds =
        build_variants({source}, {"candidate"}, candidate_backend{target, plan}, {.use_cache = use_cache}).front();
    const std::vector<double> seconds = time_builds(target.machine(), source, builds, sizes, device);
    std::multimap<double, std::string> ranking;
    for (std::size_t i = 0; i < seconds.size(); ++i)
        ranking.emplace(seconds[i], plan.candidates.at(i).name);
    std::string table;
    for (const auto& [taken, name] : ranking)
        table += to_text(name, ' ', taken * 1e6, '\n');
    return table;
}

} // namespace

void tune(kernel_plan& plan, const fused_kernel& source, const backend& target, const compile_options& options,
          int device) {
    if (plan.candidates.size() < 2)
        return;
    symbol_values sizes = plan.typical_sizes;
    for (const expr& count : source.buffer_sizes())
        for (const expr& symbol : count.symbols())
            sizes.try_emplace(symbol.name(), typical_value(symbol));
    const kernel::machine& machine = target.machine();
    std::string key = to_text("tune ", compiler_identity(), '\n', machine.processor, ' ',
                              machine.simulated ? "sim" : runtime::probe_gpu(family_of(machine), device).description,
                              '\n', source.key());
    for (const auto& [symbol, size] : sizes)
        key += to_text('\n', symbol, '=', size);
    for (const kernel_plan::candidate& each : plan.candidates)
        key += '\n' + each.name;
    const runtime::disk_cache cache = options.use_cache ? runtime::disk_cache::of_user() : runtime::disk_cache{};
    std::string table;
    try {
        table = cache.get(key, [&] { return race(plan, source, target, sizes, options.use_cache, device); });
    } catch (const error& problem) {
        fail("cannot tune ", source.domain().cores().at(0)->describe(), ": ", problem.what());
    }
    if (options.emit)
        options.emit(to_text("product_", std::hash<std::string>{}(key)), "tuning",
                     to_text("# ", source.domain().dims(), ' ', source.domain().cores().at(0)->input(0)->get_shape(),
                             '\n', table));
    const auto winner =
        std::ranges::find(plan.candidates, table.substr(0, table.find(' ')), &kernel_plan::candidate::name);
    if (winner != plan.candidates.end())
        plan.generate = winner->generate;
}

} // namespace ingot::codegen
