#include "src/runtime/runtime.hpp"

#include <ingot/error.hpp>

namespace ingot {

std::ostream& operator<<(std::ostream& out, const slow_path& path) {
    constexpr std::size_t shown = 3;
    for (std::size_t i = 0; i < std::min(shown, path.nodes.size()); ++i)
        out << (i == 0 ? "" : ", ") << path.nodes[i];
    if (path.nodes.size() > shown)
        out << " and " << path.nodes.size() - shown << " more";
    return out << ": " << path.reason << ". " << path.advice << '.';
}

std::ostream& operator<<(std::ostream& out, const executable& exe) {
    out << "executable for " << exe.target_name() << '\n';
    if (const runtime::host_program* program = runtime::program_of(exe)) {
        if (!program->host_features.empty())
            out << "needs " << to_text(program->host_features) << '\n';
        std::size_t bytes = 0;
        for (const literal& weight : program->weights)
            bytes += weight.get_shape().bytes();
        out << program->weights.size() << " weights of " << bytes << " bytes in all\n";
    }
    for (const auto& [key, text] : exe.metadata())
        out << "metadata " << key << ": " << text << '\n';
    for (const tensor_info& input : exe.inputs())
        out << "input " << input.name << ": " << input.type << '\n';
    for (const tensor_info& output : exe.outputs())
        out << "output " << output.name << ": " << output.type << '\n';
    for (const kernel_info& kernel : exe.kernels())
        out << kernel.family << " kernel " << kernel.name << ": " << to_text(kernel.ops) << '\n';
    return out;
}

} // namespace ingot
