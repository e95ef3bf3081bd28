#include "src/runtime/session/staged_session.hpp"

#include "src/runtime/memory/memory_guard.hpp"
#include "src/runtime/memory/memory_pool.hpp"
#include "src/runtime/program/control_sizes.hpp"
#include "src/runtime/session/launching_session.hpp"
#include "src/runtime/session/profile.hpp"

#include <ingot/error.hpp>
#include <ingot/interrupt.hpp>
#include <ingot/result_allocator.hpp>

#include <algorithm>

namespace ingot::runtime {
namespace {

using block = memory_pool::block;
using space = buffer_ref::space;

class staged_session final : public launching_session {
public:
    using launching_session::launching_session;
    ~staged_session() override { drain(); }

    std::vector<argument> run(const parameter_map& inputs) override {
        return run_into(get_device("cpu", 0), inputs, nullptr, false);
    }
    std::vector<argument> run_on_device(const parameter_map& inputs, void* stream) override {
        return run_into(device_, inputs, stream, true);
    }

    void run_async(const parameter_map& inputs, const std::vector<argument>& outputs, void* stream) override {
        if (outputs.size() != program_.outputs.size())
            fail("the program has ", program_.outputs.size(), " outputs, but ", outputs.size(),
                 " tensors were given for them");
        call({.inputs = &inputs, .given = outputs, .stream = stream}, [&] { fill_given_outputs(); });
    }

    std::vector<kernel_timing> profile(const parameter_map& inputs, std::size_t iterations) override {
        if (iterations == 0)
            fail("a profile needs at least one iteration");
        timings_.assign(owner_->kernels.size(), {});
        first_seconds_.clear();
        call({.inputs = &inputs, .profiled_iterations = iterations}, [] {});
        synchronize();
        return timings_;
    }

private:
    static constexpr std::size_t plans_kept = 256;

    /// The call under way.
    struct request {
        const parameter_map* inputs = nullptr;
        /// The caller's outputs, if it has any.
        std::span<const argument> given;
        void* stream = nullptr;
        /// True if the caller is to get the very memory in which outputs are written.
        bool hands_over = false;
        /// True if that memory may come from the caller's allocator.
        bool takes_allocator = false;
        std::size_t profiled_iterations = 0;
        bool capturing = false;
        memory_pool* pool = nullptr;
    };

    std::vector<argument> run_into(runtime::device& where, const parameter_map& inputs, void* stream,
                                   bool takes_allocator) {
        if (capture_on(stream))
            fail("a call that makes its own outputs waits, so it cannot be captured; use run_async");
        std::vector<argument> outputs;
        call({.inputs = &inputs,
              .stream = stream,
              .hands_over = where.id() == device_.id(),
              .takes_allocator = takes_allocator},
             [&] {
                 for (std::size_t i = 0; i < program_.outputs.size(); ++i)
                     outputs.push_back(make_output(where, i));
             });
        synchronize();
        return outputs;
    }

    template <class Finish>
    void call(const request& wanted, const Finish& finish) {
        call_ = wanted;
        already_appended_.clear();
        sizes_ = owner_->bind_sizes(*call_.inputs);
        const auto work = [&] {
            std::ranges::fill(variables_, block{});
            std::ranges::fill(handed_, nullptr);
            const block staged = bind_tensors();
            for (next_ = 0; next_ < program_.control.size();)
                std::visit([this](const auto& step) { this->perform(step); }, program_.control[next_++]);
            finish();
            std::ranges::fill(variables_, block{});
            std::ranges::fill(handed_, nullptr);
        };
        const std::optional<std::uint64_t> capture = capture_on(call_.stream);
        if (!capture) {
            call_.pool = &pool_;
            pool_.trim(*last_call_);
            after_last_call(call_.stream, work);
            return;
        }
        if (owner_->synchronizes)
            fail("this executable waits for sizes that depend on data, so it cannot be captured");
        const std::shared_ptr<memory_pool> memory = captures_.memory_of(*capture, call_.stream);
        call_.pool = memory.get();
        call_.capturing = true;
        work();
    }

    /// Gives the memory of the tensors that kernels cannot use where they lie.
    block bind_tensors() {
        inputs_.clear();
        for (const tensor_info& input : program_.inputs)
            inputs_.push_back(&call_.inputs->at(input.name));
        interface_.outputs.clear();
        for (const argument& output : call_.given)
            interface_.outputs.push_back(output.get_shape());
        block staged = call_.pool->take(staging_.lay_out(interface_, inputs_, call_.given, call_.capturing));
        addresses_ = staging_.copy_in(staged.data.get(), call_.stream);
        return staged;
    }

    std::size_t count(const expr& e) const {
        return static_cast<std::size_t>(std::max<std::int64_t>(e.evaluate(sizes_), 0));
    }
    char* data_of(const buffer_ref& buffer) const { return pointer_to(place_of(loaded_, buffer).in(addresses_)); }
    static block borrowed(char* data) { return {std::shared_ptr<char>(std::shared_ptr<void>{}, data)}; }

    void set(std::size_t index, block memory) {
        addresses_[address_table::variable(program_, index)] = address_of(memory.data.get());
        variables_.at(index) = std::move(memory);
    }

    /// Never from the pool: only the caller can know when its other streams have finished with a result.
    std::shared_ptr<char> allocate_result(std::size_t bytes) {
        const std::shared_ptr<char> memory = call_.takes_allocator ? result_allocator_scope::allocate(bytes) : nullptr;
        return memory ? memory : device_.allocate(bytes);
    }

    block memory_for(const variable& value) {
        const std::size_t bytes = count(value.bytes);
        if (!value.output || bytes == 0)
            return call_.pool->take(bytes);
        if (call_.hands_over)
            return {handed_.at(*value.output) = allocate_result(bytes)};
        if (!call_.given.empty() && call_.given[*value.output].get_shape().bytes() == bytes)
            return borrowed(data_of({space::output, *value.output}));
        return call_.pool->take(bytes);
    }

    /// True if another input may lie in this one's memory.
    bool is_shared(std::size_t input) const {
        const address_range extent = extent_of(*inputs_.at(input));
        return std::ranges::count_if(inputs_, [&](const argument* it) { return extent.overlaps(extent_of(*it)); }) > 1;
    }

    /// True if `data` is the caller's memory of a tied input, and its output is to lie there too.
    bool is_in_place(const tied_buffer& tie, const char* data) const {
        const argument& input = *inputs_.at(tie.input);
        if (data == nullptr || data != input.data() || data != data_of({space::input, tie.input}) ||
            call_.profiled_iterations != 0)
            return false;
        if (call_.given.empty())
            return program_.outputs[tie.output].type == program_.inputs[tie.input].type && !is_shared(tie.input);
        const argument& output = call_.given[tie.output];
        return output.data() == data && output.is_contiguous() && output.get_shape() == input.get_shape();
    }

    /// The tie of an output whose result has stayed in its input's memory, if there is one.
    const tied_buffer* kept_in_place(std::size_t output) const {
        const auto tie = std::ranges::find(program_.ties, output, &tied_buffer::output);
        return tie != program_.ties.end() && is_in_place(*tie, data_of(program_.results.at(output))) ? &*tie : nullptr;
    }

    /// True if the variable names memory that no other does, and that is the session's own or a tied input's.
    bool may_overwrite(std::size_t index) const {
        const std::shared_ptr<char>& memory = variables_.at(index).data;
        const auto shares_it = [&](const block& other) {
            const bool has_same_owner = !other.data.owner_before(memory) && !memory.owner_before(other.data);
            return other.data == memory || (memory.use_count() != 0 && has_same_owner);
        };
        if (memory == nullptr || std::ranges::count_if(variables_, shares_it) > 1)
            return false;
        return memory.use_count() != 0 || std::ranges::any_of(program_.ties, [&](const tied_buffer& tie) {
                   return is_in_place(tie, memory.get());
               });
    }

    const call_plan& plan_of(const stage_step& stage) {
        key_.clear();
        for (const expr& symbol : stage.symbols)
            key_.push_back(symbol.evaluate(sizes_));
        return plans_.try_emplace(&stage, plans_kept).first->second.get(key_, [&] {
            symbol_values used;
            for (std::size_t i = 0; i < key_.size(); ++i)
                used.emplace(stage.symbols[i].name(), key_[i]);
            return plan_stage(loaded_, stage, std::move(used), fault_.get());
        });
    }

    /// If the stage under way ends a loop's body and this result is stacked: its place among the items.
    std::optional<block> place_in_stack(std::size_t index) {
        for (std::size_t i = next_; i < program_.control.size(); ++i) {
            const auto* append = std::get_if<append_step>(&program_.control[i]);
            if (append == nullptr && !std::holds_alternative<release_step>(program_.control[i]))
                break;
            if (append == nullptr || append->from != buffer_ref{space::variable, index})
                continue;
            const std::size_t offset = count(append->offset);
            const std::size_t bytes = count(append->bytes);
            if (offset % buffer_alignment != 0 || bytes == 0 || bytes != count(program_.variables.at(index).bytes))
                break;
            make_room(*append);
            already_appended_.push_back(append);
            const std::shared_ptr<char>& stack = variables_[append->to].data;
            return block{{stack, stack.get() + offset}, bytes};
        }
        return std::nullopt;
    }

    void perform(const stage_step& stage) {
        const call_plan& plan = plan_of(stage);
        // A variable that names memory already holds what the stage updates. The stage begins by copying that.
        moved_.clear();
        already_appended_.clear();
        for (const std::size_t index : stage.writes) {
            if (may_overwrite(index))
                continue;
            moved_.push_back(variables_.at(index));
            const std::optional<block> item = place_in_stack(index);
            set(index, item ? *item : memory_for(program_.variables.at(index)));
        }
        const block scratch = call_.pool->take(plan.scratch_bytes);
        addresses_[address_table::scratch] = address_of(scratch.data.get());
        if (program_.guard_memory)
            arm_guards(device_, plan, scratch.data.get(), call_.stream);
        issue_steps(plan, addresses_, call_.stream, call_.capturing);
        if (program_.guard_memory)
            check_guards(loaded_, plan, scratch.data.get(), call_.stream);
        if (call_.profiled_iterations != 0)
            add_timings(stage, plan);
        moved_.clear();
    }

    /// A stage is timed when it first runs, and that time counts for each run.
    void add_timings(const stage_step& stage, const call_plan& plan) {
        std::vector<double>& seconds = first_seconds_[&stage];
        if (seconds.empty())
            seconds = time_launches(device_, plan, addresses_, timings_.size(), call_.profiled_iterations);
        for (const auto& step : plan.steps) {
            const auto* work = std::get_if<stretch>(&step);
            for (std::size_t i = 0; work != nullptr && i < work->launches.size(); ++i) {
                const std::size_t position = work->launches[i].position;
                timings_[position].seconds += seconds[position];
                timings_[position].bytes += owner_->kernels[position].bytes.evaluate(plan.sizes);
                timings_[position].flops += owner_->kernels[position].flops.evaluate(plan.sizes);
            }
        }
    }

    void perform(const read_step& step) {
        if (step.from.where == space::input && inputs_.at(step.from.index)->on_host()) {
            read_sizes(step.symbols, *inputs_[step.from.index], step.origin, sizes_);
            return;
        }
        if (call_.capturing)
            fail(step.origin, ": it reads a size from the GPU, which waits, so the call cannot be captured");
        const argument elements{shape{step.type, std::vector<expr>{step.symbols.size()}}};
        device_.copy(elements.data(), data_of(step.from), elements.get_shape().bytes(), call_.stream);
        device_.wait(call_.stream);
        // What a kernel computed after a fault must not steer the call.
        report_fault();
        read_sizes(step.symbols, elements, step.origin, sizes_);
    }

    void perform(const check_step& step) { check_sizes(step.condition, step.message, sizes_); }
    void perform(const define_step& step) { define_sizes(step, sizes_); }

    void perform(const jump_step& step) {
        check_interrupt();
        next_ = step.condition.evaluate(sizes_) != 0 ? step.to : next_;
    }

    void perform(const assign_step& step) {
        moved_.clear();
        for (const buffer_ref& from : step.from)
            moved_.push_back(from.where == space::variable ? variables_.at(from.index) : borrowed(data_of(from)));
        for (std::size_t i = 0; i < step.to.size(); ++i)
            set(step.to[i], std::move(moved_.at(i)));
    }

    void make_room(const append_step& step) {
        const std::size_t offset = count(step.offset);
        const std::size_t bytes = count(step.bytes);
        if (const block old = variables_.at(step.to); offset == 0 || offset + bytes > old.bytes) {
            if (offset > old.bytes)
                fail("a loop appends behind the end of its output");
            // Each growth is a copy between the kernels.
            constexpr std::size_t small = 8 << 20;
            set(step.to, call_.pool->take(std::max(2 * (offset + bytes), std::min(64 * bytes, small))));
            copy(variables_[step.to].data.get(), old.data.get(), offset);
        }
    }

    void perform(const append_step& step) {
        if (std::erase(already_appended_, &step) != 0)
            return;
        make_room(step);
        copy(variables_[step.to].data.get() + count(step.offset), data_of(step.from), count(step.bytes));
    }

    void perform(const release_step& step) {
        for (const std::size_t index : step.variables)
            variables_.at(index) = {};
    }

    void copy(char* to, const char* from, std::size_t bytes) {
        if (bytes != 0 && to != from)
            device_.copy(to, from, bytes, call_.stream);
    }

    argument make_output(runtime::device& where, std::size_t index) {
        const shape s = program_.outputs[index].type.substitute(sizes_);
        char* data = data_of(program_.results.at(index));
        if (const tied_buffer* tie = kept_in_place(index); tie != nullptr && inputs_[tie->input]->get_shape() == s)
            return *inputs_[tie->input];
        if (handed_[index] && handed_[index].get() == data)
            return {s, data, handed_[index], {}, where.id()};
        const std::shared_ptr<char> memory =
            call_.hands_over && s.bytes() != 0 ? allocate_result(s.bytes()) : where.allocate(s.bytes());
        argument output{s, memory.get(), memory, {}, where.id()};
        copy(output.data(), data, s.bytes());
        return output;
    }

    void fill_given_outputs() {
        for (std::size_t i = 0; i < call_.given.size(); ++i)
            if (const shape s = program_.outputs[i].type.substitute(sizes_); s != call_.given[i].get_shape())
                fail("output '", program_.outputs[i].name, "' is ", s, " for these inputs, but the tensor for it is ",
                     call_.given[i].get_shape());
        for (std::size_t i = 0; i < call_.given.size(); ++i) {
            if (kept_in_place(i) != nullptr)
                staging_.leave_as_it_is(i);
            else
                copy(data_of({space::output, i}), data_of(program_.results.at(i)), call_.given[i].get_shape().bytes());
        }
        staging_.copy_out(call_.stream);
    }

    const host_program& program_ = loaded_.program();
    memory_pool pool_{device_};
    std::map<const stage_step*, lru_cache<std::vector<std::int64_t>, call_plan>> plans_;

    request call_;
    symbol_values sizes_;
    std::size_t next_ = 0;
    std::vector<const argument*> inputs_;
    /// Has only the shapes of the caller's outputs.
    call_plan interface_;
    address_table addresses_{program_};
    std::vector<block> variables_ = std::vector<block>(program_.variables.size());
    /// For each output, the memory that was allocated for the caller.
    std::vector<std::shared_ptr<char>> handed_ = std::vector<std::shared_ptr<char>>(program_.outputs.size());
    std::vector<std::int64_t> key_;
    std::vector<block> moved_;
    /// Those whose items the last stage has written in place.
    std::vector<const append_step*> already_appended_;
    std::vector<kernel_timing> timings_;
    std::map<const stage_step*, std::vector<double>> first_seconds_;
};

} // namespace

std::unique_ptr<session_impl> make_staged_session(std::shared_ptr<const executable_impl> owner,
                                                  const loaded_program& loaded) {
    return std::make_unique<staged_session>(std::move(owner), loaded);
}

} // namespace ingot::runtime
