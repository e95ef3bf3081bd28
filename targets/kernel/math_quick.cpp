#include "targets/kernel/math_support.hpp"

#include <numbers>

namespace ingot::kernel {
namespace {

bool has_approximations(const value& x) {
    return x.type() == float_type && x.owner().target().arch != architecture::host;
}

value approximate(const value& x, const char* on_nvptx, const char* on_amdgpu) {
    function& f = x.owner();
    const char* name = f.target().arch == architecture::nvptx ? on_nvptx : on_amdgpu;
    values lanes;
    for (int i = 0; i < x.lanes(); ++i)
        lanes.push_back(f.intrinsic(name, {{float_type}}, {extract(x, i)}).front());
    return concat(lanes);
}

} // namespace

value quick_exp(const value& x) { return has_approximations(x) ? quick_exp2(x * std::numbers::log2e) : exp(x); }

value quick_exp2(const value& x) {
    if (!has_approximations(x))
        return exp(x * std::numbers::ln2);
    return approximate(x, "llvm.nvvm.ex2.approx.ftz", "llvm.amdgcn.exp2");
}

value moderate_quotient(const value& a, const value& b) {
    if (!has_approximations(b))
        return a / b;
    const value reciprocal = quick_reciprocal(b);
    const value estimate = a * reciprocal;
    return fma(-fma(estimate, b, -a), reciprocal, estimate);
}

value quick_reciprocal(const value& x) {
    real_format("quick_reciprocal", x);
    return has_approximations(x) ? approximate(x, "llvm.nvvm.rcp.approx.ftz.f", "llvm.amdgcn.rcp") : 1 / x;
}

} // namespace ingot::kernel
