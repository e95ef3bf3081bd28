#include "src/compile/recompile.hpp"

#include "src/ir/size_assumptions.hpp"
#include "src/runtime/program/recompiler.hpp"
#include "src/runtime/session/lru_cache.hpp"

#include <algorithm>
#include <mutex>

namespace ingot {
namespace {

using shape_map = runtime::recompiler::shape_map;

const shape& shape_of(const shape* s) { return *s; }
const shape& shape_of(const argument* tensor) { return tensor->get_shape(); }

bool is_fixed_tensor(const shape& s) { return s.type() != tuple_type && !s.dynamic(); }

template <class Inputs>
bool fits(const size_guard& guard, const Inputs& inputs) {
    return guard.holds([&](const input_axis& place) -> std::optional<std::int64_t> {
        const auto found = inputs.find(place.input);
        if (found == inputs.end())
            return std::nullopt;
        const shape& s = shape_of(&found->second);
        return is_fixed_tensor(s) && place.axis < s.ndim() ? std::optional{s.dims()[place.axis].constant()}
                                                           : std::nullopt;
    });
}

/// What an executable of a module would check of a call before it runs.
class call_check final : public executable_impl {
public:
    /// An error if it would refuse these inputs.
    call_check(const module& m, const shape_map& given) {
        shape_map taken;
        for (instruction_ref parameter : m.get_parameters()) {
            if (const auto found = given.find(parameter->parameter_name()); found != given.end()) {
                inputs.push_back({found->first, parameter->get_shape()});
                taken.insert(*found);
            }
        }
        const symbol_values sizes = bind_sizes(taken);
        const auto is_bound = [&](const expr& symbol) { return sizes.contains(symbol.name()); };
        for (instruction_ref ins : m.instructions())
            for (const size_check& check : ins->checks())
                if (std::ranges::all_of(check.condition.symbols(), is_bound))
                    checks.emplace_back(check.condition, ins->describe() + ": " + check.message);
        bind_sizes(taken);
    }

    std::unique_ptr<session_impl> create_session(const session_options& /*options*/) const override { return nullptr; }
};

class importing_recompiler final : public runtime::recompiler {
public:
    importing_recompiler(const size_assumptions& assumed, target t, const compile_options& options)
        : guard_(assumed.guard), import_for_(assumed.import_for), target_(std::move(t)),
          options_(options_for_later(options)) {}

    bool is_needed(const parameter_map& inputs) const override { return !fits(guard_, inputs); }
    bool is_needed(const shape_map& inputs) const override { return !fits(guard_, inputs); }

    outcome executable_for(const shape_map& inputs) const override {
        const std::scoped_lock lock(mutex_);
        for (const auto& [guard, exe] : compiled_)
            if (fits(guard, inputs))
                return exe;
        std::string key;
        for (const auto& [name, s] : inputs)
            key += to_text(name, ':', s);
        return outcomes_.get(key, [&] { return compile_for(inputs); });
    }

private:
    static constexpr std::size_t outcomes_kept = 64;

    outcome compile_for(const shape_map& inputs) const {
        std::vector<input_dims> calls = calls_;
        input_dims& call = calls.emplace_back();
        for (const auto& [name, s] : inputs)
            if (is_fixed_tensor(s))
                call[name].assign(s.lens().begin(), s.lens().end());
        program p;
        try {
            p = import_for_(calls);
            // Most such calls are mistakes, which must not cost a compile.
            const call_check accepted{*p.get_main_module(), inputs};
        } catch (const out_of_memory&) {
            throw;
        } catch (const error& cause) {
            return cause.what();
        }
        const std::shared_ptr<const size_assumptions> assumed = std::move(p.assumptions);
        executable exe = p.compile(target_, options_);
        compiled_.emplace_back(assumed != nullptr ? assumed->guard : size_guard{}, exe);
        calls_ = std::move(calls);
        return exe;
    }

    size_guard guard_;
    decltype(size_assumptions::import_for) import_for_;
    target target_;
    compile_options options_;

    mutable std::mutex mutex_;
    /// Sizes that differed in one of these calls stay apart, so the number of compiles is bounded.
    mutable std::vector<input_dims> calls_;
    mutable std::vector<std::pair<size_guard, executable>> compiled_;
    /// Spares a wrong call that is repeated its import.
    mutable runtime::lru_cache<std::string, outcome> outcomes_{outcomes_kept};
};

argument own_copy(const argument& given) {
    if (given.is_sequence()) {
        std::vector<argument> items = given.items();
        std::ranges::transform(items, items.begin(), own_copy);
        return argument::sequence(std::move(items));
    }
    if (given.is_none() || !given.on_host())
        return given;
    argument copy{given.get_shape()};
    std::copy_n(given.contiguous().data(), copy.get_shape().bytes(), copy.data());
    return copy;
}

} // namespace

void attach_recompiler(const executable& exe, const program& p, const target& t, const compile_options& options) {
    // A user's pass may refer to what is gone by the time of a call.
    const auto is_own = [](const pass& each) { return !each.traits().is_self_contained; };
    if (p.assumptions == nullptr || std::ranges::any_of(options.passes.value_or(options.extra_passes), is_own) ||
        module_snapshot{*p.get_main_module()} != p.assumptions->imported)
        return;
    std::const_pointer_cast<executable_impl>(exe.impl().shared_from_this())->recompiler =
        std::make_shared<importing_recompiler>(*p.assumptions, t, options);
}

compile_options options_for_later(compile_options options) {
    options.progress = nullptr;
    options.emit = nullptr;
    for (parameter_map& sample : options.calibration)
        for (auto& [name, tensor] : sample)
            tensor = own_copy(tensor);
    return options;
}

} // namespace ingot
