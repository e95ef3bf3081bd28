#include "targets/gpu/report/amd_assembly.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <sstream>

namespace ingot::gpu {
namespace {

/// `v7`, `a[0:3]`, `s4`, `v3.h` or `vcc_lo`; nothing for any other word.
std::vector<int> halves_of(const std::string& word) {
    constexpr std::string_view files = "vas";
    constexpr int file_size = 512;
    constexpr int vcc = (2 * file_size) + 106;
    int first = 0;
    int last = 0;
    if (word.starts_with("vcc")) {
        first = vcc + (word == "vcc_hi" ? 1 : 0);
        last = vcc + (word == "vcc_lo" ? 0 : 1);
    } else if (const std::size_t file = files.find(word[0]); file != std::string_view::npos) {
        // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the assembler has no numbers that overflow.
        const int found = std::sscanf(word.c_str() + 1, word[1] == '[' ? "[%d:%d]" : "%d", &first, &last);
        if (found < 1)
            return {};
        last = (found == 1 ? first : last) + (static_cast<int>(file) * file_size);
        first += static_cast<int>(file) * file_size;
    } else {
        return {};
    }
    std::vector<int> halves;
    for (int half = (2 * first) + (word.ends_with(".h") ? 1 : 0); half <= (2 * last) + (word.ends_with(".l") ? 0 : 1);
         ++half)
        halves.push_back(half);
    return halves;
}

listed_instruction parse_instruction(int line, std::string text) {
    listed_instruction parsed{.line = line, .text = text};
    // What is left are mnemonics, registers, numbers and the names of modifiers.
    std::ranges::replace_if(
        text, [](char c) { return std::string_view{",()|-"}.find(c) != std::string_view::npos; }, ' ');
    std::istringstream words(text);
    words >> parsed.mnemonic;
    for (std::string word; words >> word;)
        parsed.operands.push_back(halves_of(word));
    if (parsed.mnemonic.starts_with("s_cbranch_vcc"))
        parsed.operands.push_back(halves_of("vcc"));
    return parsed;
}

/// The label of a block that a line mentions, or nothing.
std::string label_in(const std::string& text) {
    const std::size_t start = text.find(".LBB");
    return start == std::string::npos ? ""
                                      : text.substr(start, text.find_first_not_of(".LB0123456789_", start) - start);
}

void link(listing& all, const std::map<std::string, std::size_t>& labels) {
    // A far jump computes its address from a label, just before `s_setpc`.
    std::string label;
    for (std::size_t i = 0; i < all.size(); ++i) {
        const std::string& name = all[i].mnemonic;
        if (std::string mentioned = label_in(all[i].text); !mentioned.empty())
            label = std::move(mentioned);
        const bool always_jumps = name == "s_branch" || name.starts_with("s_setpc");
        if (always_jumps || name.starts_with("s_cbranch"))
            all[i].successors.push_back(labels.at(label));
        if (!always_jumps && name != "s_endpgm")
            all[i].successors.push_back(i + 1);
        std::erase(all[i].successors, all.size());
    }
}

bool mentions(const listed_instruction& it, std::string_view part) { return it.text.find(part) != std::string::npos; }

bool is_in_memory(const listed_instruction& it) {
    return std::ranges::any_of(std::array{"global_", "buffer_", "flat_", "scratch_"},
                               [&](const char* start) { return it.mnemonic.starts_with(start); });
}

/// On older chips the stack is a buffer, and the only one that is reached with no offset for each lane.
bool is_on_stack(const listed_instruction& it) {
    return it.is("scratch_") || (it.is("buffer_") && mentions(it, ", off, s["));
}

void count(const listed_instruction& it, instruction_mix& mix) {
    if (it.is_matrix()) {
        ++mix.matrix;
    } else if (it.is("ds_read") || it.is("ds_load")) {
        ++mix.shared_reads;
        mix.narrow_shared_reads += it.is("_u16") || it.is("_i16") || it.is("_u8") || it.is("_i8") ? 1 : 0;
    } else if (it.is("ds_write") || it.is("ds_store")) {
        ++mix.shared_writes;
    } else if (is_in_memory(it) && it.is("_load")) {
        ++mix.loads;
        mix.narrow_loads += it.is("dwordx4") || it.is("b128") || is_on_stack(it) ? 0 : 1;
    } else if (is_in_memory(it) && it.is("_store")) {
        ++mix.stores;
    } else if (is_in_memory(it) && it.is("inv")) {
        ++mix.waits;
        ++mix.cache_invalidations;
    } else if (it.is("s_wait") || it.is("s_barrier") || it.is("s_nop") || it.is("s_delay")) {
        ++mix.waits;
    } else {
        ++(it.mnemonic.starts_with("s_") ? mix.scalar : mix.vector);
    }
    mix.spills += is_on_stack(it) ? 1 : 0;
    mix.accumulator_moves += it.is("v_accvgpr") ? 1 : 0;
}

} // namespace

std::map<amd_queue, int> waits_of(const listed_instruction& it) {
    const auto number_after = [&](std::string_view start) {
        return std::stoi(it.text.substr(it.text.find(start) + start.size()), nullptr, 0);
    };
    std::map<amd_queue, int> counts;
    if (it.mnemonic == "s_waitcnt") {
        if (mentions(it, "vmcnt("))
            counts[amd_queue::memory] = number_after("vmcnt(");
        if (mentions(it, "lgkmcnt("))
            counts[amd_queue::lds] = counts[amd_queue::scalar] = number_after("lgkmcnt(");
    } else if (it.mnemonic.starts_with("s_wait_") && it.mnemonic.ends_with("cnt")) {
        // Where one instruction has two counts, that of LDS is in the low byte.
        const int count = number_after(it.mnemonic);
        const bool has_lds = it.mnemonic.ends_with("dscnt");
        if (has_lds)
            counts[amd_queue::lds] = count & 0xFF;
        if (it.is("loadcnt"))
            counts[amd_queue::memory] = has_lds ? count >> 8 : count;
        if (it.is("kmcnt"))
            counts[amd_queue::scalar] = count;
    }
    return counts;
}

instruction_mix count_amd_instructions(const listing& code, bool is_loop) {
    instruction_mix mix;
    int in_flight = 0;
    for (int turn = 0; turn < (is_loop ? 2 : 1); ++turn) {
        mix = {.matrix_during_loads = 0};
        for (const listed_instruction& it : code) {
            count(it, mix);
            if (const std::map<amd_queue, int> waits = waits_of(it); waits.contains(amd_queue::memory))
                in_flight = std::min(in_flight, waits.at(amd_queue::memory));
            in_flight += is_in_memory(it) && it.is("_load") ? 1 : 0;
            *mix.matrix_during_loads += it.is_matrix() && in_flight > 0 ? 1 : 0;
        }
    }
    return mix;
}

amd_kernel parse_amd_assembly(std::string_view assembly) {
    amd_kernel kernel;
    std::map<std::string, std::size_t> labels;
    std::istringstream lines{std::string(assembly)};
    int number = 0;
    for (std::string line; std::getline(lines, line) && line.find(".amdhsa_kernel") == std::string::npos;) {
        ++number;
        constexpr std::string_view ring = "; sched_group_barrier mask(0x00000000) size(";
        if (line.find(ring) != std::string::npos)
            kernel.ring_barriers = std::stoi(line.substr(line.find(ring) + ring.size()));
        line.erase(std::min(line.find(';'), line.size()));
        line.erase(line.find_last_not_of(" \t") + 1);
        line.erase(0, line.find_first_not_of(" \t"));
        if (line.starts_with(".amdgcn_target")) {
            const std::string chip = line.substr(line.find("gfx") + 3);
            kernel.generation = std::stoi(chip.substr(0, chip.starts_with('1') ? 2 : 1));
        } else if (line.ends_with(':')) {
            labels[line.substr(0, line.size() - 1)] = kernel.instructions.size();
        } else if (!line.empty() && line[0] != '.') {
            kernel.instructions.push_back(parse_instruction(number, line));
        }
    }
    if (kernel.generation == 0 || kernel.instructions.empty())
        fail("that is not the assembly of a kernel for an AMD chip");
    link(kernel.instructions, labels);
    return kernel;
}

} // namespace ingot::gpu
