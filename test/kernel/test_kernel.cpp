#include "test/kernel/test_kernel.hpp"

#include "src/runtime/runtime.hpp"
#include "targets/cuda/chips.hpp"
#include "targets/kernel/compile.hpp"
#include "targets/sim/chips.hpp"

#include <algorithm>
#include <numeric>

namespace ingot::test {

numbers tabulate(int count, const std::function<double(int)>& f) {
    numbers all;
    for (int i = 0; i < count; ++i)
        all.push_back(f(i));
    return all;
}

place on_host() { return {"cpu", {.machine = kernel::host_machine()}}; }

place simulated(std::string_view chip) { return {"sim", sim::describe_chip(chip)}; }

std::vector<place> all_simulated() {
    std::vector<place> all;
    for (const std::string& name : sim::chip_names())
        all.push_back(simulated(name));
    return all;
}

std::vector<place> all_on_nvidia_card() {
    std::vector<place> all;
    const std::string card = runtime::probe_gpu("cuda").chip;
    if (card.empty())
        return all;
    for (const std::string& name : cuda::chip_names()) {
        all.push_back({"cuda", cuda::describe_chip(name)});
        if (name == cuda::describe_chip(card).name)
            break;
    }
    return all;
}

test_kernel::test_kernel(place where, int threads)
    : function(where.chip.machine, "tested"), where_(std::move(where)), device_(runtime::get_device(where_.family, 0)) {
    if (target().arch != kernel::architecture::host)
        set_threads(threads);
}

kernel::buffer test_kernel::add_buffer(element_type type, const numbers& contents, bool written, bool is_boxed) {
    std::vector<char> bytes(contents.size() * size_of(type));
    for (std::size_t i = 0; i < contents.size(); ++i)
        write_real(type, &bytes[i * size_of(type)], contents[i]);
    memory_.push_back(device_.allocate(bytes.size()));
    device_.copy(memory_.back().get(), bytes.data(), bytes.size(), nullptr);
    device_.wait(nullptr);
    launch_.arguments.push_back(reinterpret_cast<std::uint64_t>(memory_.back().get()));
    launch_.extents.push_back(bytes.size());
    return is_boxed ? add_tensor_map_parameter(type) : add_buffer_parameter(type, written);
}

kernel::buffer test_kernel::input(element_type type, const numbers& contents) {
    return add_buffer(type, contents, false);
}

kernel::buffer test_kernel::output(element_type type, int count) {
    outputs_.push_back({type, launch_.arguments.size()});
    return add_buffer(type, numbers(count, unwritten), true);
}

kernel::buffer test_kernel::boxed(element_type type, const std::vector<int>& sizes, const std::vector<int>& box,
                                  const numbers& contents) {
    runtime::tensor_map& map = tensor_maps_.emplace_back();
    map = {static_cast<std::uint32_t>(launch_.arguments.size()), static_cast<std::uint32_t>(sizes.size()),
           static_cast<std::uint32_t>(size_of(type))};
    std::ranges::copy(box, map.box.begin());
    std::vector<int> counts(sizes.size());
    std::partial_sum(sizes.begin(), sizes.end(), counts.begin(), std::multiplies{});
    if (contents.empty())
        outputs_.push_back({type, launch_.arguments.size()});
    const kernel::buffer parameter =
        add_buffer(type, contents.empty() ? numbers(counts.back(), unwritten) : contents, contents.empty(), true);
    number(0);
    for (const int size : sizes)
        number(size);
    for (std::size_t i = 0; i + 1 < counts.size(); ++i)
        number(std::int64_t{counts[i]} * map.element_bytes);
    return parameter;
}

kernel::value test_kernel::number(std::int64_t x) {
    launch_.arguments.push_back(x);
    launch_.extents.push_back(0);
    return add_integer_parameter();
}

kernel::value test_kernel::loaded(element_type type, const numbers& lanes) {
    return input(type, lanes).load(0, static_cast<int>(lanes.size()));
}

numbers test_kernel::run(std::int64_t blocks,
                         const std::function<void(runtime::kernel_binary&, runtime::launch&)>& alter) {
    runtime::kernel_binary binary = {name(), kernel::compile(*this).code, static_cast<std::uint32_t>(threads()),
                                     static_cast<std::uint32_t>(shared_bytes()), static_cast<std::uint32_t>(cluster())};
    binary.tensor_maps = tensor_maps_;
    launch_.grid[0] = blocks;
    if (alter)
        alter(binary, launch_);
    const auto code = device_.load({.family = where_.family, .chip = where_.chip.name}, binary);
    launch_.kernel = code.get();
    device_.run(launch_, nullptr);

    numbers results;
    for (const auto& [type, argument] : outputs_) {
        std::vector<char> bytes(launch_.extents[argument]);
        device_.copy(bytes.data(), reinterpret_cast<char*>(launch_.arguments[argument]), bytes.size(), nullptr);
        device_.wait(nullptr);
        for (std::size_t i = 0; i < bytes.size(); i += size_of(type))
            results.push_back(read_real(type, &bytes[i]));
    }
    return results;
}

} // namespace ingot::test
