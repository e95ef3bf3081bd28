#include "src/runtime/program/call_plan.hpp"

#include "src/runtime/memory/tensors.hpp"
#include "src/runtime/session/tied_tensors.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <atomic>
#include <utility>

namespace ingot::runtime {
namespace {

using space = buffer_ref::space;

class planner {
public:
    planner(const loaded_program& loaded, symbol_values sizes, const std::uint32_t* fault)
        : loaded_(loaded), program_(loaded.program()), fault_(fault) {
        plan_.sizes = std::move(sizes);
        plan_.sizes.insert(loaded.facts().begin(), loaded.facts().end());
    }

    call_plan plan_whole() && {
        for (const tensor_info& output : program_.outputs)
            plan_.outputs.push_back(output.type.substitute(plan_.sizes));
        std::vector<buffer_ref> written;
        for (std::size_t i = 0; i < program_.outputs.size(); ++i)
            if (update_of(i) == nullptr)
                written.push_back({space::output, i});
        return std::move(*this).plan({.end_step = program_.steps.size(), .end_scratch = program_.scratch.size()},
                                     written);
    }

    call_plan plan(const stage_step& part, const std::vector<buffer_ref>& written) && {
        first_scratch_ = part.first_scratch;
        if (program_.guard_memory)
            place_between_guards(part.end_scratch, written);
        else
            place_in_slots(part.end_scratch);

        const std::vector<size_index::totals>& before = loaded_.sizes().before_step;
        launches_ = before[part.first_step].launches;
        end_launches_ = before[part.end_step].launches;
        first_source_ = before[part.first_step].sources;
        plan_.values.resize(before[part.end_step].sources - first_source_);
        is_known_.resize(plan_.values.size());
        for (step_ = part.first_step; step_ < part.end_step; ++step_)
            std::visit([this](const auto& it) { add(it); }, program_.steps[step_]);
        for (const auto& [buffer, stand_in] : stand_ins_)
            if (const std::size_t bytes = extent_of(buffer); bytes != 0)
                plan_.steps.emplace_back(planned_copy{own_place_of(buffer), stand_in, bytes});
        return std::move(plan_);
    }

private:
    std::size_t count(const expr& e) const {
        return static_cast<std::size_t>(std::max<std::int64_t>(e.evaluate(plan_.sizes), 0));
    }

    std::size_t reserve(std::size_t bytes) {
        // Far more than any device has, and far enough from 2^64 that no sum of offsets wraps.
        constexpr std::size_t limit = std::size_t{1} << 56U;
        if (bytes > limit || plan_.scratch_bytes > limit)
            throw out_of_memory(
                to_text("out of memory: inputs of these sizes need more than ", limit, " bytes of scratch memory"));
        return std::exchange(plan_.scratch_bytes, align_up(plan_.scratch_bytes + bytes));
    }

    /// The tie that has kernels update this output where it lies, if there is one.
    const tied_buffer* update_of(std::size_t output) const {
        const auto found = std::ranges::find(program_.ties, output, &tied_buffer::output);
        return found != program_.ties.end() && found->how == tied_buffer::method::updated ? &*found : nullptr;
    }

    void place_in_slots(std::size_t end) {
        const size_index& index = loaded_.sizes();
        // First their bytes, then their offsets.
        std::vector<std::size_t> slots(index.slot_count);
        for (std::size_t i = first_scratch_; i < end; ++i) {
            std::size_t& bytes = slots[index.scratch_slots[i]];
            bytes = std::max<std::size_t>(bytes, std::max<std::int64_t>(numbers_[index.scratch_bytes[i]], 0));
        }
        for (std::size_t& slot : slots)
            slot = reserve(slot);
        scratch_.reserve(end - first_scratch_);
        for (std::size_t i = first_scratch_; i < end; ++i)
            scratch_.push_back({address_table::scratch, slots[index.scratch_slots[i]]});
    }

    void place_between_guards(std::size_t end, const std::vector<buffer_ref>& written) {
        const auto place = [&](buffer_ref buffer) {
            const std::size_t bytes = extent_of(buffer);
            const std::size_t offset = reserve(bytes + (2 * guarded_buffer::guard_bytes)) + guarded_buffer::guard_bytes;
            plan_.guarded.push_back({buffer, offset, bytes});
            return planned_value{address_table::scratch, offset};
        };
        for (std::size_t i = first_scratch_; i < end; ++i)
            scratch_.push_back(place({space::scratch, i}));
        for (const buffer_ref& buffer : written)
            stand_ins_.emplace_back(buffer, place(buffer));
    }

    planned_value own_place_of(const buffer_ref& buffer) const {
        if (buffer.where == space::scratch)
            return scratch_.at(buffer.index - first_scratch_);
        return place_of(loaded_, buffer);
    }

    planned_value value_of(const buffer_ref& buffer) const {
        const auto found = std::ranges::find(stand_ins_, buffer, &std::pair<buffer_ref, planned_value>::first);
        return found == stand_ins_.end() ? own_place_of(buffer) : found->second;
    }

    planned_value value_of(expr_table::id size) { return {.offset = static_cast<std::uint64_t>(numbers_[size])}; }
    planned_value value_of(fault_word /*word*/) const { return {.offset = address_of(fault_)}; }

    /// Most values are asked for many times, so the way to a known one is kept short.
    [[gnu::noinline]] void find_value(std::size_t source) {
        plan_.values[source - first_source_] =
            std::visit([this](const auto& it) { return this->value_of(it); }, loaded_.sizes().sources[source]);
        is_known_[source - first_source_] = 1;
    }

    const planned_value& value_at(std::size_t source) {
        if (is_known_[source - first_source_] == 0)
            find_value(source);
        return plan_.values[source - first_source_];
    }

    std::uint64_t extent_of(const buffer_ref& buffer) const {
        if (buffer.where == space::input)
            return program_.inputs[buffer.index].type.substitute(plan_.sizes).bytes();
        if (buffer.where == space::weight)
            return program_.weights[buffer.index].get_shape().bytes();
        if (buffer.where != space::output)
            return count(buffer.where == space::variable ? program_.variables[buffer.index].bytes
                                                         : program_.scratch[buffer.index].bytes);
        const shape& output = plan_.outputs[buffer.index];
        const tied_buffer* update = update_of(buffer.index);
        return update != nullptr && update->capacity
                   ? bytes_with_capacity(output, update->axis, count(*update->capacity))
                   : output.bytes();
    }
    static std::uint64_t extent_of(const expr& /*number*/) { return 0; }
    std::uint64_t extent_of(fault_word /*word*/) const { return sizeof(*fault_); }

    stretch& open_stretch() {
        static std::atomic<std::uint64_t> stretches = 0;
        if (plan_.steps.empty() || !std::holds_alternative<stretch>(plan_.steps.back())) {
            stretch next{.serial = ++stretches};
            // Most plans have only one.
            const std::size_t likely = plan_.steps.empty() ? end_launches_ - launches_ + 1 : 0;
            next.launches.reserve(likely);
            next.signature.reserve(2 * likely);
            plan_.steps.emplace_back(std::move(next));
        }
        return std::get<stretch>(plan_.steps.back());
    }

    void add(const launch_step& step) {
        const std::vector<size_index::variant>& all = loaded_.sizes().variants[step_];
        const auto sized = std::ranges::find_if(all, [&](const auto& it) { return numbers_[it.guard] != 0; });
        if (sized == all.end())
            fail("kernel ", step.info.name, " has no variant for inputs of these sizes");

        planned_launch planned{.position = launches_++,
                               .step = &step,
                               .variant = &step.variants[sized - all.begin()],
                               .kernel = loaded_.kernel(sized->binary)};
        planned.sources = &*sized;
        planned.values = {plan_.values, first_source_};
        std::ranges::transform(sized->grid, planned.grid.begin(),
                               [&](std::uint32_t it) { return static_cast<std::int64_t>(value_at(it).offset); });
        if (std::ranges::min(planned.grid) <= 0)
            return;
        std::size_t last_base = address_table::zero;
        for (const std::uint32_t source : sized->arguments)
            last_base = std::max(last_base, value_at(source).base);
        planned.has_callers_tensors = last_base > address_table::scratch;
        if (is_on_host_)
            for (const kernel_argument& argument : planned.variant->arguments)
                planned.extents.push_back(std::visit([this](const auto& it) { return this->extent_of(it); }, argument));

        stretch& current = open_stretch();
        current.signature.push_back(planned.position);
        current.signature.push_back(sized->binary);
        current.launches.push_back(std::move(planned));
    }

    void add(const copy_step& step) {
        if (const std::size_t bytes = count(step.bytes); bytes != 0)
            plan_.steps.emplace_back(planned_copy{value_of(step.to), value_of(step.from), bytes});
    }

    /// The sizes passed every check when they were bound.
    void add(const check_step& /*step*/) {}

    const loaded_program& loaded_;
    const host_program& program_;
    const std::uint32_t* fault_;
    call_plan plan_;
    std::vector<planned_value> scratch_;
    std::size_t first_scratch_ = 0;
    std::size_t first_source_ = 0;
    std::vector<std::uint8_t> is_known_;
    std::vector<std::pair<buffer_ref, planned_value>> stand_ins_;
    bool is_on_host_ = loaded_.get_device().id().kind == device_kind::cpu;
    std::size_t step_ = 0;
    std::size_t launches_ = 0;
    std::size_t end_launches_ = 0;
    expr_table::values numbers_{loaded_.sizes().table, plan_.sizes};
};

} // namespace

bool planned_launch::resolve(const address_table& addresses, launch& work) const {
    const std::vector<std::uint32_t>& arguments = sources->arguments;
    bool changed = work.kernel != kernel || work.grid != grid || work.extents != extents ||
                   work.arguments.size() != arguments.size();
    work.kernel = kernel;
    work.grid = grid;
    work.extents = extents;
    work.arguments.resize(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const std::uint64_t value = values[arguments[i]].in(addresses);
        changed |= std::exchange(work.arguments[i], value) != value;
    }
    return changed;
}

void planned_copy::queue(device& where, const address_table& addresses, void* stream) const {
    // An output that is its tied input is there already.
    if (to.in(addresses) != from.in(addresses))
        where.copy(pointer_to(to.in(addresses)), pointer_to(from.in(addresses)), bytes, stream);
}

call_plan plan_call(const loaded_program& loaded, symbol_values sizes, const std::uint32_t* fault) {
    return planner(loaded, std::move(sizes), fault).plan_whole();
}

call_plan plan_stage(const loaded_program& loaded, const stage_step& stage, symbol_values sizes,
                     const std::uint32_t* fault) {
    std::vector<buffer_ref> written;
    written.reserve(stage.writes.size());
    for (const std::size_t index : stage.writes)
        written.push_back({space::variable, index});
    return planner(loaded, std::move(sizes), fault).plan(stage, written);
}

planned_value place_of(const loaded_program& loaded, const buffer_ref& buffer) {
    if (buffer.where == space::input)
        return {address_table::input(buffer.index)};
    if (buffer.where == space::weight)
        return {address_table::zero, address_of(loaded.weight(buffer.index))};
    return {buffer.where == space::output ? address_table::output(loaded.program(), buffer.index)
                                          : address_table::variable(loaded.program(), buffer.index)};
}

} // namespace ingot::runtime
