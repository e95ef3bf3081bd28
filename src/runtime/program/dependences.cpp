#include "src/runtime/program/dependences.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace ingot::runtime {
namespace {

using space = buffer_ref::space;
using launches = std::vector<std::size_t>;

void append(launches& to, const launches& more) { to.insert(to.end(), more.begin(), more.end()); }

/// The last uses of memory that several buffers may share. Each function adds what the new use must follow.
class memory_uses {
public:
    void read(std::size_t launch, launches& after) {
        append(after, writers_);
        readers_.push_back(launch);
    }

    /// `part_of` is the buffer, if other launches write its other parts.
    void write(std::size_t launch, launches& after, const std::optional<buffer_ref>& part_of = {}) {
        if (!part_of || part_of != part_of_ || !readers_.empty()) {
            before_writers_ = std::exchange(writers_, {});
            append(before_writers_, std::exchange(readers_, {}));
            part_of_ = part_of;
        }
        append(after, before_writers_);
        writers_.push_back(launch);
    }

private:
    launches before_writers_;
    launches writers_;
    std::optional<buffer_ref> part_of_;
    launches readers_;
};

/// Equal for buffers that may overlap.
std::pair<space, std::size_t> memory_of(const host_program& program, const buffer_ref& buffer) {
    if (buffer.where == space::scratch)
        return {space::scratch, program.scratch[buffer.index].slot};
    // Only the call decides which memory a variable names.
    if (!program.control.empty())
        return {space::variable, 0};
    if (const auto tie = std::ranges::find(program.ties, buffer.index, &tied_buffer::input);
        buffer.where == space::input && tie != program.ties.end())
        return {space::output, tie->output};
    return {buffer.where, buffer.index};
}

} // namespace

std::vector<std::vector<std::size_t>> find_dependences(const host_program& program,
                                                       std::span<const planned_launch> launches) {
    std::map<std::pair<space, std::size_t>, memory_uses> memories;
    // Of several faults, the last is the one that is reported.
    memory_uses fault;
    memory_uses everything;
    std::vector<std::vector<std::size_t>> all(launches.size());
    for (std::size_t i = 0; i < launches.size(); ++i) {
        std::vector<std::size_t>& after = all[i];
        const std::vector<written_buffer>& writes = launches[i].step->writes;
        if (writes.empty())
            everything.write(i, after);
        else
            everything.read(i, after);
        for (const kernel_argument& argument : launches[i].variant->arguments) {
            const auto* buffer = std::get_if<buffer_ref>(&argument);
            if (std::holds_alternative<fault_word>(argument))
                fault.write(i, after);
            else if (buffer != nullptr && buffer->where != space::weight &&
                     std::ranges::count(writes, *buffer, &written_buffer::buffer) == 0)
                memories[memory_of(program, *buffer)].read(i, after);
        }
        for (const written_buffer& each : writes)
            memories[memory_of(program, each.buffer)].write(i, after,
                                                            each.is_part ? std::optional{each.buffer} : std::nullopt);
        std::erase(after, i);
        std::ranges::sort(after);
        after.erase(std::ranges::unique(after).begin(), after.end());
    }
    return all;
}

} // namespace ingot::runtime
