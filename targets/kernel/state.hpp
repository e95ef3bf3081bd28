#pragma once

#include "targets/kernel/toolchain/builder.hpp"

#include <ingot/error.hpp>

/// What the files that implement the kernel language share.
namespace ingot::kernel {

#ifdef __aarch64__
inline constexpr bool host_is_aarch64 = true;
#else
inline constexpr bool host_is_aarch64 = false;
#endif

struct function::state {
    machine target;
    std::string name;
    builder ir;
    value first_block;
    value end_block;
    int threads = 1;
    int cluster = 1;
    std::int64_t shared_bytes = 0;
    bool keeps_loads_early = false;
    bool reduces_strength = true;
    /// Set by `overlap_launches`.
    std::optional<std::vector<bool>> constant_parameters;

    state(function& owner, machine for_target, std::string with_name)
        : target(std::move(for_target)), name(std::move(with_name)), ir(owner, target, name) {}
};

/// `feature` is spelled as in LLVM, without its sign.
bool has_feature(const machine& target, std::string_view feature);

/// 90 for `sm_90a`, and 0 for what is not NVIDIA's.
int compute_capability(const machine& target);

/// The builder of the function that owns a value or a buffer.
template <class Held>
builder& builder_of(const Held& x) {
    if (x.handle() == nullptr)
        fail("a kernel uses a value or buffer that was never defined");
    return x.owner().get_state().ir;
}

/// `float` or `8 x half`.
std::ostream& operator<<(std::ostream& out, value_type type);

/// The value of an operand; a number becomes a constant of that type.
value value_of(const operand& x, function& f, value_type type);

} // namespace ingot::kernel
