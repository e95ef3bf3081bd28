#include "src/runtime/program/executable_impl.hpp"

#include <ingot/verify.hpp>

#include <algorithm>

namespace ingot {

std::vector<argument> evaluate(const executable& exe, parameter_map inputs) {
    for (const tie_info& tie : exe.ties()) {
        const auto found = inputs.find(exe.inputs()[tie.input].name);
        if (found == inputs.end())
            continue;
        const argument original = found->second.contiguous();
        found->second = argument{original.get_shape()};
        std::copy_n(original.data(), original.get_shape().bytes(), found->second.data());
    }
    std::vector<argument> results = exe.outputs().size() != exe.impl().outputs.size()
                                        ? exe.impl().create_session({.device = exe.device_index()})->run(inputs)
                                        : exe.eval(inputs);
    std::ranges::transform(results, results.begin(), &argument::contiguous);
    return results;
}

} // namespace ingot
