#include "src/runtime/saved/expressions.hpp"
#include "src/runtime/saved/program.hpp"

namespace ingot::saved {
namespace {

using namespace runtime;

class encoder {
public:
    file_contents run(const host_program& program) && {
        contents_.header.set_producer("ingot " INGOT_VERSION);
        write(program, *contents_.header.mutable_program());
        return std::move(contents_);
    }

private:
    std::uint32_t index_of(const expr& e) { return expressions_.index_of(e); }

    std::uint32_t add_blob(std::string_view bytes) {
        contents_.blobs.push_back(bytes);
        return static_cast<std::uint32_t>(contents_.blobs.size() - 1);
    }

    template <class Message>
    void write(const auto& items, google::protobuf::RepeatedPtrField<Message>* out) {
        for (const auto& item : items)
            write(item, *out->Add());
    }

    void write(std::span<const expr> items, google::protobuf::RepeatedField<std::uint32_t>* out) {
        for (const expr& item : items)
            out->Add(index_of(item));
    }

    static void write(std::span<const std::size_t> items, google::protobuf::RepeatedField<std::uint64_t>* out) {
        out->Add(items.begin(), items.end());
    }

    template <class... Kinds>
    void write(const std::variant<Kinds...>& one, auto& out) {
        std::visit([&](const auto& it) { this->write(it, out); }, one);
    }

    static void write(const std::string& text, std::string& out) { out = text; }

    void write(const host_program& program, proto::Program& out) {
        out.set_family(program.family);
        out.set_chip(program.chip);
        write(program.host_features, out.mutable_host_features());
        write(program.inputs, out.mutable_inputs());
        write(program.outputs, out.mutable_outputs());
        write(program.metadata, out.mutable_metadata());
        write(program.slow_paths, out.mutable_slow_paths());
        write(program.index_limits, out.mutable_index_limits());
        write(program.binaries, out.mutable_binaries());
        write(program.weights, out.mutable_weights());
        write(program.scratch, out.mutable_scratch());
        write(program.steps, out.mutable_steps());
        write(program.faults, out.mutable_faults());
        if (program.strided_copy)
            out.set_strided_copy(*program.strided_copy);
        out.set_guard_memory(program.guard_memory);
        write(program.variables, out.mutable_variables());
        write(program.control, out.mutable_control());
        write(program.results, out.mutable_results());
        write(program.ties, out.mutable_ties());
    }

    void write(const shape& s, proto::Shape& out) {
        out.set_type(std::string(name_of(s.type())));
        write(s.dims(), out.mutable_dims());
    }

    void write(const tensor_info& tensor, proto::Tensor& out) {
        out.set_name(tensor.name);
        write(tensor.type, *out.mutable_shape());
    }

    static void write(const std::pair<const std::string, std::string>& entry, proto::Entry& out) {
        out.set_key(entry.first);
        out.set_value(entry.second);
    }

    void write(const std::pair<const std::string, expr>& limit, proto::IndexLimit& out) {
        out.set_input(limit.first);
        out.set_largest(index_of(limit.second));
    }

    void write(const literal& weight, proto::Weight& out) {
        write(weight.get_shape(), *out.mutable_shape());
        out.set_blob(add_blob({weight.data(), weight.get_shape().bytes()}));
    }

    void write(const scratch_buffer& buffer, proto::Scratch& out) {
        out.set_slot(buffer.slot);
        out.set_bytes(index_of(buffer.bytes));
    }

    void write(const kernel_binary& binary, proto::Binary& out) {
        out.set_entry(binary.entry);
        out.set_blob(add_blob(binary.code));
        out.set_threads(binary.threads);
        out.set_shared_bytes(binary.shared_bytes);
        out.set_cluster_blocks(binary.cluster_blocks);
        if (binary.overlaps)
            out.set_overlaps(true);
        write(binary.tensor_maps, out.mutable_tensor_maps());
    }

    static void write(const tensor_map& map, proto::TensorMap& out) {
        out.set_argument(map.argument);
        out.set_element_bytes(map.element_bytes);
        if (map.rounds_to_tf32)
            out.set_rounds_to_tf32(true);
        out.mutable_box()->Add(map.box.begin(), map.box.begin() + map.rank);
    }

    static void write(const buffer_ref& buffer, proto::Buffer& out) {
        switch (buffer.where) {
        case buffer_ref::space::input:
            return out.set_input(buffer.index);
        case buffer_ref::space::output:
            return out.set_output(buffer.index);
        case buffer_ref::space::weight:
            return out.set_weight(buffer.index);
        case buffer_ref::space::scratch:
            return out.set_scratch(buffer.index);
        case buffer_ref::space::variable:
            return out.set_variable(buffer.index);
        }
    }

    static void write(const buffer_ref& buffer, proto::Argument& out) { write(buffer, *out.mutable_buffer()); }
    void write(const expr& number, proto::Argument& out) { out.set_number(index_of(number)); }
    static void write(fault_word /*word*/, proto::Argument& out) { out.set_fault_word(true); }

    void write(const launch_variant& variant, proto::Variant& out) {
        out.set_guard(index_of(variant.guard));
        out.set_binary(variant.binary);
        write(variant.grid, out.mutable_grid());
        write(variant.arguments, out.mutable_arguments());
    }

    static void write(const written_buffer& written, proto::Written& out) {
        write(written.buffer, *out.mutable_buffer());
        if (written.is_part)
            out.set_is_part(true);
    }

    void write(const launch_step& step, proto::Step& any) {
        proto::Launch& out = *any.mutable_launch();
        out.set_name(step.info.name);
        out.set_family(step.info.family);
        write(step.info.ops, out.mutable_ops());
        write(step.info.nodes, out.mutable_nodes());
        out.set_bytes(index_of(step.info.bytes));
        out.set_flops(index_of(step.info.flops));
        write(step.variants, out.mutable_variants());
        write(step.writes, out.mutable_writes());
    }

    void write(const slow_path& path, proto::SlowPath& out) {
        write(path.nodes, out.mutable_nodes());
        out.set_reason(path.reason);
        out.set_advice(path.advice);
    }

    void write(const copy_step& step, proto::Step& any) {
        proto::Copy& out = *any.mutable_copy();
        write(step.from, *out.mutable_from());
        write(step.to, *out.mutable_to());
        out.set_bytes(index_of(step.bytes));
    }

    /// It is both a step and a control step.
    void write(const check_step& step, auto& any) {
        proto::Check& out = *any.mutable_check();
        out.set_condition(index_of(step.condition));
        out.set_message(step.message);
    }

    void write(const variable& value, proto::Variable& out) {
        out.set_bytes(index_of(value.bytes));
        if (value.output)
            out.set_output(*value.output);
    }

    void write(const stage_step& step, proto::Control& any) {
        proto::Stage& out = *any.mutable_stage();
        out.set_first_step(step.first_step);
        out.set_end_step(step.end_step);
        out.set_first_scratch(step.first_scratch);
        out.set_end_scratch(step.end_scratch);
        write(step.writes, out.mutable_writes());
        write(step.symbols, out.mutable_symbols());
    }

    void write(const read_step& step, proto::Control& any) {
        proto::Read& out = *any.mutable_read();
        write(step.from, *out.mutable_from());
        out.set_type(std::string(name_of(step.type)));
        write(step.symbols, out.mutable_symbols());
        out.set_origin(step.origin);
    }

    void write(const define_step& step, proto::Control& any) {
        proto::Define& out = *any.mutable_define();
        write(step.symbols, out.mutable_symbols());
        write(step.values, out.mutable_values());
        out.set_origin(step.origin);
    }

    void write(const jump_step& step, proto::Control& any) {
        proto::Jump& out = *any.mutable_jump();
        out.set_condition(index_of(step.condition));
        out.set_to(step.to);
    }

    void write(const assign_step& step, proto::Control& any) {
        proto::Assign& out = *any.mutable_assign();
        write(step.to, out.mutable_to());
        write(step.from, out.mutable_from());
    }

    void write(const append_step& step, proto::Control& any) {
        proto::Append& out = *any.mutable_append();
        out.set_to(step.to);
        out.set_offset(index_of(step.offset));
        write(step.from, *out.mutable_from());
        out.set_bytes(index_of(step.bytes));
    }

    static void write(const release_step& step, proto::Control& any) {
        write(step.variables, any.mutable_release()->mutable_variables());
    }

    static proto::Tie::Method method_of(const tied_buffer& tie) {
        switch (tie.how) {
        case tied_buffer::method::overwritten:
            return proto::Tie::OVERWRITTEN;
        case tied_buffer::method::updated:
            return proto::Tie::UPDATED;
        case tied_buffer::method::copied:
            break;
        }
        return proto::Tie::COPIED;
    }

    void write(const tied_buffer& tie, proto::Tie& out) {
        out.set_output(tie.output);
        out.set_input(tie.input);
        out.set_method(method_of(tie));
        if (tie.capacity)
            out.set_capacity(index_of(*tie.capacity));
        out.set_axis(tie.axis);
    }

    file_contents contents_;
    expression_writer expressions_{contents_.header};
};

} // namespace

file_contents encode(const host_program& program) {
    file_contents contents = encoder().run(program);
    contents.version = program.format.value_or(format_version);
    return contents;
}

} // namespace ingot::saved
