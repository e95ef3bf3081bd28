#pragma once

#include <ingot/module.hpp>

#include <unordered_map>

namespace ingot {

/// Goes through what `source` computes, with `inputs` for its parameters, and gives the copies of its results.
/// `copy` takes each instruction and the copies of its inputs, and gives the instruction's copy.
template <class Copy>
std::vector<instruction_ref> replay(const module& source, const std::vector<instruction_ref>& inputs,
                                    const Copy& copy) {
    std::unordered_map<instruction_ref, instruction_ref> copies;
    for (std::size_t i = 0; i < inputs.size(); ++i)
        copies.emplace(source.get_parameters().at(i), inputs[i]);
    const auto copies_of = [&](std::vector<instruction_ref> originals) {
        for (instruction_ref& each : originals)
            each = copies.at(each);
        return originals;
    };
    for (instruction_ref ins : source.instructions())
        if (!ins->is_parameter() && !ins->is_return())
            copies[ins] = copy(ins, copies_of(ins->inputs()));
    return copies_of(source.get_returns());
}

} // namespace ingot
