#include "test/machine_code/amd_waits.hpp"

#include "targets/gpu/report/amd_assembly.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace ingot::test {
namespace {

using gpu::amd_kernel;
using gpu::listed_instruction;
using queue = gpu::amd_queue;

/// A load, or an access to LDS, that may not be complete on some path.
struct operation {
    std::size_t instruction;
    queue in;
    /// For a load to LDS: the barriers that it has crossed, up to one too many.
    int barriers = 0;

    friend auto operator<=>(const operation&, const operation&) = default;
};

/// For each, the fewest operations that keep order with it and have followed it.
using in_flight = std::map<operation, int>;

/// What an instruction starts.
struct effect {
    std::vector<queue> queues;
    bool keeps_order = true;
    bool loads_to_lds = false;
    /// Halves of registers.
    std::vector<int> results;
};

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::vector<int> results_of(const listed_instruction& load) {
    const std::vector<int>& whole = load.operands.at(0);
    if (whole.size() != 2 || !has(load.mnemonic, "d16"))
        return whole;
    return {whole[has(load.mnemonic, "_hi") ? 1 : 0]};
}

effect effect_of(const listed_instruction& it, int generation) {
    const std::string& name = it.mnemonic;
    if (name.starts_with("ds_")) {
        constexpr std::array updates{"write", "store", "_add_", "_max_", "_min_"};
        const bool only_writes =
            std::ranges::any_of(updates, [&](const char* part) { return has(name, part); }) && !has(name, "rtn");
        return {.queues = {queue::lds}, .results = only_writes ? std::vector<int>{} : results_of(it)};
    }
    if (name.starts_with("s_load") || name.starts_with("s_buffer_load") || name.starts_with("s_mem") ||
        name.starts_with("s_sendmsg_rtn"))
        return {.queues = {queue::scalar}, .keeps_order = false, .results = results_of(it)};
    const bool is_flat = name.starts_with("flat_");
    if (!is_flat && !name.starts_with("global_") && !name.starts_with("buffer_") && !name.starts_with("scratch_"))
        return {};
    // An atomic counts as a load if it returns the old value, and else as a store.
    const bool is_atomic = has(name, "atomic");
    const bool returns = has(it.text, " glc") || has(it.text, " sc0") || has(it.text, "TH_ATOMIC_RETURN");
    const bool loads = is_atomic ? returns : has(name, "_load");
    effect found{.keeps_order = !is_flat, .loads_to_lds = has(name, "_lds") || has(it.text, " lds")};
    if (loads || (generation == 9 && (is_atomic || has(name, "_store"))))
        found.queues.push_back(queue::memory);
    if (is_flat)
        found.queues.push_back(queue::lds);
    if (loads && !found.loads_to_lds)
        found.results = results_of(it);
    return found;
}

class wait_checker {
public:
    explicit wait_checker(amd_kernel kernel) : kernel_(std::move(kernel)), is_joined_(kernel_.instructions.size()) {
        for (std::size_t i = 0; i < kernel_.instructions.size(); ++i) {
            effects_.push_back(effect_of(kernel_.instructions[i], kernel_.generation));
            for (const std::size_t next : kernel_.instructions[i].successors)
                is_joined_[next] = is_joined_[next] || next != i + 1;
        }
    }

    /// Walks from each place where paths join, again whenever more may be in flight there.
    std::vector<std::string> run() {
        reach(0, {});
        while (!pending_.empty()) {
            const std::size_t start = pending_.extract(pending_.begin()).value();
            in_flight now = at_joins_.at(start);
            for (std::optional<std::size_t> i = start; i;) {
                step(*i, now);
                const std::vector<std::size_t>& successors = kernel_.instructions[*i].successors;
                i.reset();
                for (const std::size_t next : successors) {
                    if (is_joined_[next])
                        reach(next, now);
                    else
                        i = next;
                }
            }
        }
        std::vector<std::string> all;
        for (const auto& [instruction, finding] : findings_)
            all.push_back(finding);
        return all;
    }

private:
    void reach(std::size_t join, const in_flight& arriving) {
        const auto [known, is_new] = at_joins_.try_emplace(join);
        bool has_grown = is_new;
        for (const auto& [each, followers] : arriving) {
            const auto [entry, is_added] = known->second.try_emplace(each, followers);
            has_grown = has_grown || is_added || followers < entry->second;
            entry->second = std::min(entry->second, followers);
        }
        if (has_grown)
            pending_.insert(join);
    }

    std::string quoted(std::size_t i) const {
        return to_text("line ", kernel_.instructions[i].line, ", `", kernel_.instructions[i].text, "`");
    }

    void report(std::size_t i, std::string_view does, std::size_t earlier) {
        findings_.try_emplace(i, to_text(quoted(i), ", ", does, " before the wait for ", quoted(earlier)));
    }

    bool is_barrier(std::size_t i) const {
        return kernel_.instructions[i].mnemonic == "s_barrier" ||
               kernel_.instructions[i].mnemonic == "s_barrier_signal";
    }

    bool uses_results(std::size_t i, const operation& earlier) const {
        const effect& own = effects_[i];
        const effect& other = effects_[earlier.instruction];
        // A load may overwrite what an earlier one has yet to write, if it writes later. RDNA4's need not.
        const bool writes_later = !own.results.empty() && own.queues == other.queues && own.keeps_order &&
                                  other.keeps_order && (kernel_.generation < 12 || earlier.in == queue::lds);
        const std::vector<std::vector<int>>& operands = kernel_.instructions[i].operands;
        for (std::size_t slot = writes_later ? 1 : 0; slot < operands.size(); ++slot) {
            const std::vector<int>& used = slot == 0 && !own.results.empty() ? own.results : operands[slot];
            if (std::ranges::find_first_of(used, other.results) != used.end())
                return true;
        }
        return false;
    }

    void check(std::size_t i, const in_flight& now) {
        const listed_instruction& it = kernel_.instructions[i];
        if (effects_[i].loads_to_lds && has(it.text, " offset:"))
            findings_.try_emplace(i, quoted(i) + ", has an offset that also moves its place in LDS");
        const bool reads_lds = it.mnemonic.starts_with("ds_read") || it.mnemonic.starts_with("ds_load");
        for (const auto& [earlier, followers] : now) {
            if (uses_results(i, earlier))
                report(i, "uses a register", earlier.instruction);
            else if (earlier.in == queue::lds && is_barrier(i) &&
                     !has(kernel_.instructions[earlier.instruction].mnemonic, "permute"))
                report(i, "lets other waves go on", earlier.instruction);
            else if (effects_[earlier.instruction].loads_to_lds && is_barrier(i) &&
                     earlier.barriers == kernel_.ring_barriers)
                report(i, "hands over a stage", earlier.instruction);
            else if (earlier.barriers > kernel_.ring_barriers.value_or(0) && reads_lds)
                report(i, "reads LDS", earlier.instruction);
        }
    }

    void step(std::size_t i, in_flight& now) {
        for (const auto& [in, count] : waits_of(kernel_.instructions[i]))
            std::erase_if(now, [&](const auto& each) {
                const bool keeps_order = effects_[each.first.instruction].keeps_order;
                return each.first.in == in && (keeps_order ? each.second : 0) >= count;
            });
        check(i, now);
        const effect& own = effects_[i];
        for (const queue in : own.queues) {
            for (auto& [earlier, followers] : now)
                followers += earlier.in == in && own.keeps_order ? 1 : 0;
            if (!own.results.empty() || own.loads_to_lds || in == queue::lds)
                now[{i, in}] = 0;
        }
        if (!is_barrier(i))
            return;
        for (const auto& [earlier, followers] : std::exchange(now, {})) {
            operation later = earlier;
            if (effects_[earlier.instruction].loads_to_lds && later.barriers <= kernel_.ring_barriers.value_or(0))
                ++later.barriers;
            int& fewest = now.try_emplace(later, followers).first->second;
            fewest = std::min(fewest, followers);
        }
    }

    amd_kernel kernel_;
    std::vector<effect> effects_;
    std::vector<bool> is_joined_;
    std::map<std::size_t, in_flight> at_joins_;
    std::set<std::size_t> pending_;
    std::map<std::size_t, std::string> findings_;
};

} // namespace

std::vector<std::string> check_amd_waits(std::string_view assembly) {
    return wait_checker{gpu::parse_amd_assembly(assembly)}.run();
}

} // namespace ingot::test
