#include "targets/codegen/host/kernel_cache.hpp"
#include "targets/codegen/own/own_launch.hpp"
#include "targets/kernel/overlap.hpp"

#include <algorithm>

namespace ingot {

using kind = codegen::kernel_parameter::kind;

struct kernel_builder::state {
    enum class place : std::uint8_t { before, in_elements, in_block, after };

    kernel::function& f;
    /// None on the CPU.
    std::optional<codegen::block_model> gpu;
    codegen::own_launch launch;
    int threads = gpu ? 256 : 1;
    place where = place::before;
    std::int64_t shared_bytes = 0;
    value thread;
    std::map<std::pair<kind, std::size_t>, kernel::buffer> buffers;
    std::unordered_map<expr, value> sizes;
    value first_fault;

    kernel::buffer buffer_for(kind what, std::size_t index, element_type type) {
        const auto [entry, is_new] = buffers.try_emplace({what, index});
        if (is_new) {
            launch.parameters.push_back({.what = what, .index = index});
            entry->second = f.add_buffer_parameter(type, what != kind::input);
        }
        return entry->second;
    }

    value integer_for(const codegen::kernel_parameter& parameter) {
        launch.parameters.push_back(parameter);
        return f.add_integer_parameter();
    }

    void expect_in_block(const char* call) const {
        if (where != place::in_block)
            fail(call, " belongs inside for_each_block");
    }

    void walk_blocks(const expr& count, place inside, const std::function<void(const value&)>& body) {
        if (where != place::before)
            fail("a kernel has only one for_each, for_each_vector or for_each_block");
        launch.grid[0] = count;
        where = inside;
        if (gpu) {
            f.set_threads(threads);
            thread = cast(gpu->thread_index(f), int64_type);
            body(cast(gpu->block_index(f), int64_type));
        } else {
            thread = f.zero(int64_type);
            f.loop(f.first_block(), f.end_block(), 1, body);
        }
        where = place::after;
    }

    value as_index(const kernel::operand& x) const {
        if (x.is_number ? !x.is_integer : is_float(x.held.type()))
            fail("a count must be an integer");
        return x.is_number ? f.integer(int64_type, x.integer) : cast(x.held, int64_type);
    }

    /// Every lane combines the same pairs, in one order or the other, so all get the same bits.
    value across_warp(value x, const std::function<value(const value&, const value&)>& combine) const {
        for (int mask = gpu->warp_size / 2; mask > 0; mask /= 2) {
            const value words = bitcast(x, int32_type);
            kernel::values others;
            for (int i = 0; i < words.lanes(); ++i)
                others.push_back(gpu->shuffle_xor(words.lanes() == 1 ? words : extract(words, i), mask));
            x = combine(x, bitcast(kernel::concat(others), x.type()));
        }
        return x;
    }
};

kernel::function& kernel_builder::code() const { return state_->f; }

kernel::value kernel_builder::size(const expr& e) {
    if (e.is_constant())
        return code().integer(int64_type, e.constant());
    value& known = state_->sizes[e];
    if (!known.defined())
        known = state_->integer_for({.what = kind::size, .size = e});
    return known;
}

kernel::buffer kernel_builder::input(std::size_t number) {
    if (number >= input_shapes().size())
        fail("the op has no input ", number);
    return state_->buffer_for(kind::input, number, input_shapes()[number].type());
}

kernel::buffer kernel_builder::output(std::size_t number) {
    if (number >= output_shapes().size())
        fail("the op has no output ", number);
    return state_->buffer_for(kind::output, number, output_shapes()[number].type());
}

kernel::value kernel_builder::load(std::size_t input, const kernel::operand& offset, int lanes,
                                   const kernel::access& how) {
    const kernel::buffer from = this->input(input);
    return convert(from.load(offset, lanes, how), compute_type(from.type()));
}

void kernel_builder::store(std::size_t output, const kernel::operand& offset, const value& x,
                           const kernel::access& how) {
    const kernel::buffer to = this->output(output);
    to.store(offset, convert(x, to.type()), how);
}

void kernel_builder::for_each(const expr& count, const std::function<void(const value&)>& body) {
    // A block of the CPU must be worth handing to a thread.
    const int in_block = state_->gpu ? threads() : 1024;
    state_->walk_blocks(ceil_div(count, in_block), state::place::in_elements, [&](const value& block) {
        const value first = block * in_block + state_->thread;
        if (state_->gpu)
            code().when(first < size(count), [&] { body(first); });
        else
            code().loop(first, min(first + in_block, size(count)), 1, body);
    });
}

void kernel_builder::for_each_vector(const expr& count, int lanes, const std::function<void(const value&, int)>& body) {
    if (lanes < 1 || lanes > 64)
        fail("a vector has 1 to 64 lanes, not ", lanes);
    for_each(ceil_div(count, lanes), [&](const value& run) {
        const value first = run * lanes;
        if (count % lanes == 0) {
            body(first, lanes);
            return;
        }
        const value is_whole = first + lanes <= size(count);
        code().when(is_whole, [&] { body(first, lanes); });
        code().when(!is_whole, [&] { code().loop(first, size(count), 1, [&](const value& i) { body(i, 1); }); });
    });
}

void kernel_builder::for_each_block(const expr& count, const std::function<void(const value&)>& body) {
    state_->walk_blocks(count, state::place::in_block, body);
}

int kernel_builder::threads() const { return state_->threads; }

void kernel_builder::set_threads(int count) {
    if (state_->where != state::place::before)
        fail("set_threads comes before the kernel's for_each or for_each_block");
    if (count < 64 || count > 1024 || count % 64 != 0)
        fail("a block's threads are a multiple of 64, up to 1024, not ", count);
    state_->threads = state_->gpu ? count : 1;
}

kernel::value kernel_builder::thread() const {
    state_->expect_in_block("thread");
    return state_->thread;
}

void kernel_builder::for_each_in_block(const kernel::operand& count, const std::function<void(const value&)>& body) {
    state_->expect_in_block("for_each_in_block");
    code().loop(thread(), state_->as_index(count), threads(), body);
}

kernel::value kernel_builder::reduce(const kernel::operand& count, const value& identity,
                                     const std::function<value(const value&)>& term,
                                     const std::function<value(const value&, const value&)>& combine) {
    state_->expect_in_block("reduce");
    if (identity.lanes() != 1 || size_of(identity.type()) < 4)
        fail("reduce takes a scalar of 4 or 8 bytes");
    const auto over = [&](const value& begin, const value& end, std::int64_t step, const auto& next) {
        const auto add = [&](const value& i, const values& so_far) { return values{combine(so_far[0], next(i))}; };
        return code().loop(begin, end, step, {identity}, add)[0];
    };
    // Each thread goes in runs, so that the rounding of a long sum grows no faster than on a GPU.
    const value end = state_->as_index(count);
    const std::int64_t run = std::int64_t{256} * threads();
    const value mine = over(thread(), end, run,
                            [&](const value& first) { return over(first, min(first + run, end), threads(), term); });
    if (!state_->gpu)
        return mine;

    const int warp_size = state_->gpu->warp_size;
    const int warps = threads() / warp_size;
    const value of_warp = state_->across_warp(mine, combine);
    const kernel::buffer parts = shared(identity.type(), warps);
    code().when(thread() % warp_size == 0, [&] { parts.store(thread() / warp_size, of_warp); });
    barrier();
    value total = parts.load(0);
    for (int warp = 1; warp < warps; ++warp)
        total = combine(total, parts.load(warp));
    // It may lie in a loop, whose next turn writes the parts again.
    barrier();
    return total;
}

kernel::buffer kernel_builder::shared(element_type type, std::int64_t count) {
    // A host kernel has 1 MiB of stack.
    const std::int64_t most = state_->gpu ? state_->gpu->shared_bytes : std::int64_t{512} << 10;
    if (count < 1 || count > most)
        fail("shared memory has 1 to ", most, " bytes, so it cannot hold ", count, " elements");
    const kernel::buffer memory = state_->gpu ? code().shared(type, count) : code().local(type, count);
    state_->shared_bytes = state_->gpu ? code().shared_bytes() : state_->shared_bytes + (count * size_of(type));
    if (state_->shared_bytes > most)
        fail("the kernel asks for ", state_->shared_bytes, " bytes of shared memory, and a block has ", most);
    return memory;
}

void kernel_builder::barrier() {
    state_->expect_in_block("barrier");
    if (state_->gpu)
        state_->gpu->barrier(code());
}

void kernel_builder::require(const value& condition, std::string message) {
    std::vector<std::string>& faults = state_->launch.faults;
    if (faults.empty())
        state_->first_fault = state_->integer_for({.what = kind::first_fault});
    const kernel::buffer word = state_->buffer_for(kind::fault_word, 0, uint32_type);
    code().when(!condition, [&] { word.store(0, cast(state_->first_fault + faults.size(), uint32_type)); });
    faults.push_back(std::move(message));
}

codegen::own_launch codegen::generate_own_kernel(instruction_ref ins, const std::string& entry, const backend& target,
                                                 const compile_options& options) {
    kernel::function f{target.machine(), entry};
    kernel_builder::state state{.f = f, .gpu = target.blocks()};
    kernel_builder k{ins->input_shapes(), result_shapes_of(ins), state};
    ins->get_operator().generate(k);
    if (state.where != kernel_builder::state::place::after)
        fail("its generator must call for_each, for_each_vector or for_each_block");
    for (std::size_t i = 0; i < k.output_shapes().size(); ++i)
        if (!state.buffers.contains({kind::output, i}))
            fail("its generator never writes output ", i);

    own_launch launch = std::move(state.launch);
    launch.flops = k.flops;
    launch.binary = {.entry = entry,
                     .threads = static_cast<std::uint32_t>(state.threads),
                     .shared_bytes = static_cast<std::uint32_t>(f.shared_bytes()),
                     .overlaps = kernel::can_overlap(f.target())};
    if (launch.binary.overlaps)
        kernel::overlap_launches(f, std::vector<bool>(launch.parameters.size()));
    const kernel::compiled_kernel forms = kernel::compile(f, static_cast<bool>(options.emit), kernel_cache(options));
    emit_forms(options, entry, forms);
    launch.binary.code = forms.code;
    return launch;
}

} // namespace ingot
