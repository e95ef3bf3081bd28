// Usage: ingot_stress FILE threads|calls|exhaust COUNT
// FILE is a saved executable whose one input is x, float[rows, columns], and whose outputs are no larger than that.

#include <ingot/error.hpp>
#include <ingot/executable.hpp>
#include <ingot/generate.hpp>

#include <algorithm>
#include <array>
#include <future>
#include <iostream>
#include <latch>

#include <dlfcn.h>
#include <malloc.h>

namespace {

using namespace ingot;

shape sized(std::int64_t rows, std::int64_t columns) { return {float_type, {rows, columns}}; }

std::vector<argument> outputs_on_device(const executable& exe, session& s, const parameter_map& inputs) {
    std::vector<argument> outputs;
    for (const shape& each : exe.output_shapes(inputs))
        outputs.push_back(s.allocate(each));
    return outputs;
}

std::vector<argument> run_queued(const executable& exe, session& s, const argument& x) {
    const parameter_map inputs = {{"x", s.to_device(x)}};
    std::vector<argument> outputs = outputs_on_device(exe, s, inputs);
    s.run_async(inputs, outputs);
    s.synchronize();
    for (argument& output : outputs)
        output = s.to_host(output);
    return outputs;
}

/// Half of the threads share the executable's own sessions, and half make theirs. All start on one that has never run.
void threads(const std::string& file, std::int64_t calls) {
    constexpr int thread_count = 16;
    constexpr int case_count = 37;
    std::vector<argument> inputs;
    std::vector<std::vector<argument>> expected;
    const executable alone = load(file);
    for (int i = 0; i < case_count; ++i) {
        inputs.push_back(generate_argument(sized(i, 1 + (i * 97 % 600)), i));
        expected.push_back(alone.eval({{"x", inputs.back()}}));
    }

    const executable exe = load(file);
    std::latch start(thread_count);
    const auto work = [&](int thread) {
        start.arrive_and_wait();
        std::optional<session> own;
        for (std::int64_t call = 0; call < calls; ++call) {
            if (thread % 2 == 0 && call % 16 == 0)
                own = exe.create_session();
            const std::size_t i = ((call * (thread + 1)) + thread) % case_count;
            if ((own ? run_queued(exe, *own, inputs[i]) : exe.eval({{"x", inputs[i]}})) != expected[i])
                fail("call ", call, " of thread ", thread, " differs from the same call on one thread");
        }
    };
    std::vector<std::future<void>> running;
    for (int thread = 0; thread < thread_count; ++thread)
        running.push_back(std::async(std::launch::async, work, thread));
    for (std::future<void>& each : running)
        each.get();
    std::cout << thread_count * calls << " calls on " << thread_count << " threads gave the same bits\n";
}

template <class... Arguments>
void ask_driver(const char* name, Arguments... arguments) {
    const bool is_cuda = std::string_view(name).starts_with("cu");
    void* driver = dlopen(is_cuda ? "libcuda.so.1" : "libamdhip64.so", RTLD_NOW);
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
    if (function == nullptr || function(arguments...) != 0)
        fail(name, " failed");
}

std::int64_t used_on_gpu(device_id where) {
    std::size_t available = 0;
    std::size_t total = 0;
    if (where.kind == device_kind::cuda) {
        void* context = nullptr;
        ask_driver("cuDevicePrimaryCtxRetain", &context, where.index);
        ask_driver("cuCtxSetCurrent", context);
        ask_driver("cuMemGetInfo_v2", &available, &total);
    } else if (where.kind == device_kind::hip) {
        ask_driver("hipMemGetInfo", &available, &total);
    }
    return static_cast<std::int64_t>(total - available);
}

std::int64_t used_on_host() {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

/// Most calls have one of 64 sets of sizes, and every eighth has one of 65,536, which no cache holds.
void calls(const std::string& file, std::int64_t count) {
    constexpr std::int64_t most_rows = 16;
    constexpr std::int64_t most_columns = 4096;
    const executable exe = load(file);
    session s = exe.create_session();
    const argument whole = s.to_device(generate_argument(sized(most_rows, most_columns)));
    const std::vector<argument> buffers = outputs_on_device(exe, s, {{"x", whole}});
    const auto view = [](const argument& memory, const shape& type) {
        return argument(type, memory.data(), nullptr, {}, memory.device());
    };
    const auto call = [&](const shape& type) {
        const parameter_map inputs = {{"x", view(whole, type)}};
        std::vector<argument> outputs;
        for (const shape& each : exe.output_shapes(inputs))
            outputs.push_back(view(buffers[outputs.size()], each));
        s.run_async(inputs, outputs);
    };
    const auto run = [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) {
            const std::int64_t rare = i / 8;
            call(i % 8 == 0 ? sized(1 + (rare / most_columns % most_rows), 1 + (rare * 61 % most_columns))
                            : sized(1 + (i / 8 % 8), 1 + (i % 8)));
        }
        s.synchronize();
        return std::pair(used_on_host(), used_on_gpu(s.device()));
    };

    call(whole.get_shape());
    constexpr std::int64_t warm_up = 40'000;
    constexpr int part_count = 10;
    const std::int64_t part = count / part_count;
    const auto at_start = run(0, warm_up);
    auto used = at_start;
    std::array<std::int64_t, part_count> gpu_growth = {};
    for (int i = 0; i < part_count; ++i) {
        const std::int64_t before = used.second;
        used = run(warm_up + (i * part), warm_up + ((i + 1) * part));
        gpu_growth[i] = used.second - before;
    }
    const std::int64_t heap_growth = used.first - at_start.first;
    std::cout << to_text(part * part_count, " calls grew the heap by ", heap_growth,
                         " bytes, and each tenth of them the GPU's memory by ", gpu_growth, '\n');
    // The smallest block of the heap, lost once for each new set of sizes, would be 4 bytes a call. The GPU's figure
    // also counts other processes, but only a leak grows all the time.
    const auto growing_parts = std::ranges::count_if(gpu_growth, [](std::int64_t bytes) { return bytes > 0; });
    if (heap_growth > count / 2 || growing_parts >= part_count - 2)
        fail("memory leaks");
}

/// Takes all of a GPU's memory, so that a call finds none for its scratch.
void exhaust(const std::string& file, std::int64_t rounds) {
    const executable exe = load(file);
    const parameter_map small = {{"x", generate_argument(sized(4, 100))}};
    const parameter_map large = {{"x", generate_argument(sized(2048, 2048))}};
    const std::vector<argument> expected_small = exe.eval(small);
    const std::vector<argument> expected_large = exe.eval(large);
    for (std::int64_t round = 0; round < rounds; ++round) {
        session s = exe.create_session();
        if (s.device().kind == device_kind::cpu)
            fail("only a GPU's memory may be exhausted");
        s.run(small);
        std::vector<argument> ballast;
        for (std::int64_t bytes = std::int64_t{1} << 36U; bytes >= 1 << 20U;) {
            try {
                ballast.push_back(s.allocate(shape(uint8_type, {bytes})));
            } catch (const out_of_memory&) {
                bytes /= 2;
            }
        }
        try {
            s.run(large);
            fail("a call found memory where there is none");
        } catch (const out_of_memory& reason) {
            std::cout << "refused with: " << reason.what() << '\n';
        }
        ballast.clear();
        if (s.run(small) != expected_small || s.run(large) != expected_large)
            fail("the session is wrong after it ran out of memory");
    }
    std::cout << "the session went on\n";
}

} // namespace

int main(int argc, char** argv) {
    const std::map<std::string, void (*)(const std::string&, std::int64_t)> modes = {
        {"threads", threads}, {"calls", calls}, {"exhaust", exhaust}};
    try {
        if (argc != 4 || !modes.contains(argv[2]))
            fail("usage: ingot_stress FILE threads|calls|exhaust COUNT");
        modes.at(argv[2])(argv[1], std::stoll(argv[3]));
        return 0;
    } catch (const std::exception& failure) {
        std::cerr << "error: " << failure.what() << '\n';
        return 1;
    }
}
