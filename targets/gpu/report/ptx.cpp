#include "targets/gpu/report/ptx.hpp"

#include <algorithm>
#include <map>
#include <sstream>

namespace ingot::gpu {
namespace {

/// The bytes that `ld.global.v4.b32` or `cp.async.ca.shared.global [a], [b], 8;` moves for each thread.
int bytes_moved(const listed_instruction& it) {
    if (it.mnemonic.starts_with("cp.async"))
        return std::stoi(it.text.substr(it.text.rfind("], ") + 3));
    const std::size_t bits = it.mnemonic.find_last_not_of("0123456789") + 1;
    const int elements = it.is(".v2.") ? 2 : it.is(".v4.") ? 4 : it.is(".v8.") ? 8 : 1;
    return elements * std::stoi(it.mnemonic.substr(bits)) / 8;
}

} // namespace

listing parse_ptx(std::string_view ptx) {
    listing all;
    std::map<std::string, std::size_t> labels;
    // A statement may take several lines, and a line may have several in braces.
    std::istringstream lines{std::string(ptx.substr(ptx.find("\n{\n", ptx.find(".entry"))))};
    std::string statement;
    for (std::string line; std::getline(lines, line);) {
        line.erase(std::min(line.find("//"), line.size()));
        if (line.starts_with('$') && line.ends_with(':')) {
            labels[line.substr(0, line.size() - 1)] = all.size();
            continue;
        }
        statement += line;
        for (std::size_t end = statement.find(';'); end != std::string::npos; end = statement.find(';')) {
            const std::size_t start = statement.find_first_not_of(" \t{}");
            listed_instruction next{.text = statement.substr(start, end - start)};
            statement.erase(0, end + 1);
            std::istringstream words(next.text);
            words >> next.mnemonic;
            if (next.mnemonic.starts_with('@'))
                words >> next.mnemonic;
            if (!next.mnemonic.empty() && !next.mnemonic.starts_with('.'))
                all.push_back(std::move(next));
        }
    }
    for (std::size_t i = 0; i < all.size(); ++i) {
        listed_instruction& it = all[i];
        const bool jumps = it.mnemonic.starts_with("bra");
        if (jumps)
            it.successors.push_back(labels.at(it.text.substr(it.text.find('$'))));
        if (it.text.starts_with('@') || (!jumps && it.mnemonic != "ret"))
            it.successors.push_back(i + 1);
        std::erase(it.successors, all.size());
    }
    return all;
}

instruction_mix count_ptx_instructions(const listing& code) {
    instruction_mix mix;
    for (const listed_instruction& it : code) {
        const auto is_any = [&](std::initializer_list<std::string_view> starts) {
            return std::ranges::any_of(starts, [&](std::string_view start) { return it.mnemonic.starts_with(start); });
        };
        mix.spills += is_any({"ld.local", "st.local"}) ? 1 : 0;
        if (is_any({"mma.", "wgmma.mma"})) {
            ++mix.matrix;
        } else if (is_any({"bar", "mbarrier", "fence", "wgmma", "griddep"}) || it.is("commit") || it.is(".wait")) {
            ++mix.waits;
        } else if (is_any({"ld.shared", "ldmatrix"})) {
            ++mix.shared_reads;
            mix.narrow_shared_reads += it.is("ld.") && bytes_moved(it) <= 2 ? 1 : 0;
        } else if (is_any({"st.shared", "st.async", "stmatrix"})) {
            ++mix.shared_writes;
        } else if (is_any({"st.global", "st.local"}) || it.is(".global.shared")) {
            ++mix.stores;
        } else if (is_any({"ld.global", "cp.async.ca", "cp.async.cg"})) {
            ++mix.loads;
            mix.narrow_loads += bytes_moved(it) < 16 ? 1 : 0;
        } else if (is_any({"ld.local", "cp.async.bulk"})) {
            ++mix.loads;
        } else {
            ++(is_any({"bra", "ret"}) ? mix.scalar : mix.vector);
        }
    }
    return mix;
}

} // namespace ingot::gpu
