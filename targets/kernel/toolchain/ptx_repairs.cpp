#include "targets/kernel/toolchain/ptx_repairs.hpp"

#include <ingot/error.hpp>

namespace ingot::kernel {

std::string hide_negations(std::string ptx) {
    for (const int bits : {16, 32}) {
        const std::string negation = to_text("\tneg.s", bits);
        for (std::size_t start = ptx.find(negation); start != std::string::npos;
             start = ptx.find(negation, start + 1)) {
            const std::size_t result = start + negation.size();
            const std::size_t comma = ptx.find(',', result);
            const std::size_t end = ptx.find(';', comma) + 1;
            ptx.replace(start, end - start,
                        to_text("\t{ .reg .b", bits, " zero; mov.u", bits, " zero, %ctaid.z; sub.s", bits,
                                ptx.substr(result, comma - result), ", zero", ptx.substr(comma, end - comma), " }"));
        }
    }
    return ptx;
}

std::string admit_fp8_products(std::string ptx) {
    if (ptx.find("mma.sync.aligned.m16n8k32.row.col.f32.e") == std::string::npos)
        return ptx;
    const std::size_t start = ptx.find(".version ");
    const std::string version = ptx.substr(start, ptx.find('\n', start) - start);
    return ptx.replace(start, version.size(), std::max<std::string>(version, ".version 8.4"));
}

} // namespace ingot::kernel
