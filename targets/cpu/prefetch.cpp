#include "targets/cpu/prefetch.hpp"

#include "targets/cpu/cost.hpp"

namespace ingot::cpu {

void prefetch_position(codegen::emitter& e, const tensor_index& at) {
    const codegen::fused_kernel& source = e.source();
    for (const element_access& each : accesses_of(source, at)) {
        const bool is_streamed = each.tensor->get_shape().element_count() == product(source.domain().dims());
        if (!is_streamed || each.depends_on_data() || !(each.output || each.tensor->is_parameter()))
            continue;
        const kernel::buffer memory =
            each.output ? e.output_buffer(*each.output) : e.input_buffer(source.input_number(each.tensor));
        memory.prefetch(e.indices().evaluate(each.offset));
    }
}

} // namespace ingot::cpu
