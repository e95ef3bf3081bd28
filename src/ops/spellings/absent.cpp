// MIGraphX's ops that can have no meaning here. Each says what to use.

#include "src/ir/op_registry.hpp"

namespace ingot::op {
namespace {

op_respelling absent(std::string_view name, const char* advice) {
    return {name, {}, [=](const value& /*attributes*/) -> operation {
                fail("there is no op named '", name, "': ", advice);
            }};
}

const op_respelling respelled[] = {
    absent("as_shape", "an instruction has no strides; use reshape, transpose or slice"),
    absent("load", "the compiler places tensors in memory; use slice and bit_cast"),
    absent("outline", "use allocate for a tensor that only gives its shape"),
    absent("capture", "return the value as an output, or give samples in compile_options::calibration"),
    absent("run_on_target", "a program has one target; compile each part for its own"),
};

} // namespace
} // namespace ingot::op
