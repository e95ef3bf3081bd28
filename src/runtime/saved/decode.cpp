#include "src/runtime/saved/expressions.hpp"
#include "src/runtime/saved/program.hpp"

#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::saved {
namespace {

using namespace runtime;

std::size_t below(std::uint64_t index, std::size_t count, std::string_view what) {
    if (index >= count)
        fail("there is no ", what, ' ', index);
    return index;
}

element_type type_named(const std::string& name) {
    const std::optional<element_type> type = element_type_named(name);
    if (!type || type == tuple_type)
        fail("there is no element type '", name, "'");
    return *type;
}

/// The releases that wrote format 1 loaded straight into the local data share in a way that LLVM miscompiles.
std::string defect_of(const host_program& program) {
    const bool is_cdna = program.chip == "gfx90a" || program.chip == "gfx942" || program.chip == "gfx950";
    if (program.format != 1U || program.family != "hip" || !is_cdna)
        return {};
    return to_text("this executable must be compiled again from its model: the release that saved it miscompiled ",
                   "matrix products for hip:", program.chip, ", so it could give wrong results");
}

class decoder {
public:
    decoder(const file_contents& contents, std::shared_ptr<const void> owner)
        : blobs_(contents.blobs), owner_(std::move(owner)), expressions_(contents.header) {}

    host_program run(const proto::Program& in) && {
        program_.family = in.family();
        program_.chip = in.chip();
        if (program_.family.empty())
            fail("it has no target");
        program_.host_features = read_all(in.host_features());
        program_.inputs = read_all(in.inputs());
        program_.outputs = read_all(in.outputs());
        program_.slow_paths = read_all(in.slow_paths());
        for (const proto::Entry& entry : in.metadata())
            program_.metadata[entry.key()] = entry.value();
        for (const proto::IndexLimit& limit : in.index_limits())
            program_.index_limits[limit.input()] = read(limit.largest());
        program_.binaries = read_all(in.binaries());
        program_.weights = read_all(in.weights());
        program_.scratch = read_all(in.scratch());
        program_.faults = read_all(in.faults());
        if (in.has_strided_copy())
            program_.strided_copy = binary_at(in.strided_copy());
        program_.guard_memory = in.guard_memory();
        // Each list comes after those that it refers to, against which its indices are checked.
        program_.variables = read_all(in.variables());
        program_.results = read_all(in.results());
        program_.ties = read_all(in.ties());
        program_.steps = read_all(in.steps());
        control_steps_ = in.control_size();
        program_.control = read_all(in.control());
        if (control_steps_ != 0 && program_.results.size() != program_.outputs.size())
            fail("it has ", program_.results.size(), " results for ", program_.outputs.size(), " outputs");
        return std::move(program_);
    }

private:
    std::string_view blob_at(std::uint32_t index) const { return blobs_[below(index, blobs_.size(), "blob")]; }
    std::size_t binary_at(std::uint64_t index) const { return below(index, program_.binaries.size(), "binary"); }

    std::size_t variable_at(std::uint64_t index) const { return below(index, program_.variables.size(), "variable"); }
    std::size_t output_at(std::uint64_t index) const { return below(index, program_.outputs.size(), "output"); }
    std::size_t input_at(std::uint64_t index) const { return below(index, program_.inputs.size(), "input"); }

    std::vector<std::size_t> variables_at(const google::protobuf::RepeatedField<std::uint64_t>& indices) const {
        std::vector<std::size_t> variables;
        for (const std::uint64_t index : indices)
            variables.push_back(variable_at(index));
        return variables;
    }

    std::vector<expr> symbols_at(const google::protobuf::RepeatedField<std::uint32_t>& indices) const {
        std::vector<expr> symbols;
        for (const std::uint32_t index : indices)
            if (!symbols.emplace_back(read(index)).is_symbol())
                fail(symbols.back(), " is not a symbol");
        return symbols;
    }

    static std::string read(const std::string& text) { return text; }
    expr read(std::uint32_t expression) const { return expressions_.at(expression); }

    shape read(const proto::Shape& in) const { return {type_named(in.type()), read_all(in.dims())}; }
    tensor_info read(const proto::Tensor& in) const { return {in.name(), read(in.shape())}; }
    scratch_buffer read(const proto::Scratch& in) const { return {.slot = in.slot(), .bytes = read(in.bytes())}; }

    literal read(const proto::Weight& in) const {
        const shape s = read(in.shape());
        const std::string_view bytes = blob_at(in.blob());
        if (s.bytes() != bytes.size())
            fail("a weight of ", s, " has ", bytes.size(), " bytes");
        return literal(argument(s, const_cast<char*>(bytes.data()), owner_));
    }

    static tensor_map read(const proto::TensorMap& in) {
        tensor_map map{
            .argument = in.argument(), .element_bytes = in.element_bytes(), .rounds_to_tf32 = in.rounds_to_tf32()};
        map.rank = below(in.box_size(), map.box.size() + 1, "tensor map of rank");
        std::ranges::copy(in.box(), map.box.begin());
        return map;
    }

    kernel_binary read(const proto::Binary& in) const {
        if (in.threads() == 0 || in.cluster_blocks() == 0)
            fail("kernel ", in.entry(), " has no threads");
        return {.entry = in.entry(),
                .code = std::string(blob_at(in.blob())),
                .threads = in.threads(),
                .shared_bytes = in.shared_bytes(),
                .cluster_blocks = in.cluster_blocks(),
                .tensor_maps = read_all(in.tensor_maps()),
                .overlaps = in.overlaps()};
    }

    buffer_ref read(const proto::Buffer& in) const {
        switch (in.space_case()) {
        case proto::Buffer::kInput:
            return {buffer_ref::space::input, input_at(in.input())};
        case proto::Buffer::kOutput:
            return {buffer_ref::space::output, output_at(in.output())};
        case proto::Buffer::kWeight:
            return {buffer_ref::space::weight, below(in.weight(), program_.weights.size(), "weight")};
        case proto::Buffer::kScratch:
            return {buffer_ref::space::scratch, below(in.scratch(), program_.scratch.size(), "scratch buffer")};
        case proto::Buffer::kVariable:
            return {buffer_ref::space::variable, variable_at(in.variable())};
        case proto::Buffer::SPACE_NOT_SET:
            break;
        }
        fail("a buffer is of an unknown kind");
    }

    kernel_argument read(const proto::Argument& in) const {
        switch (in.kind_case()) {
        case proto::Argument::kBuffer:
            return read(in.buffer());
        case proto::Argument::kNumber:
            return read(in.number());
        case proto::Argument::kFaultWord:
            return fault_word{};
        case proto::Argument::KIND_NOT_SET:
            break;
        }
        fail("a kernel's argument is of an unknown kind");
    }

    launch_variant read(const proto::Variant& in) const {
        launch_variant variant{
            .guard = read(in.guard()), .binary = binary_at(in.binary()), .arguments = read_all(in.arguments())};
        if (in.grid_size() != std::ssize(variant.grid))
            fail("a grid has ", in.grid_size(), " dimensions");
        std::ranges::copy(read_all(in.grid()), variant.grid.begin());
        for (const tensor_map& map : program_.binaries[variant.binary].tensor_maps)
            if (!map.fits(variant.arguments.size()))
                fail("a tensor map does not fit its kernel's arguments");
        return variant;
    }

    written_buffer read(const proto::Written& in) const { return {read(in.buffer()), in.is_part()}; }

    launch_step read(const proto::Launch& in) const {
        if (in.variants().empty())
            fail("kernel ", in.name(), " has no variant");
        return {.info = {.name = in.name(),
                         .family = in.family(),
                         .ops = read_all(in.ops()),
                         .nodes = read_all(in.nodes()),
                         .bytes = read(in.bytes()),
                         .flops = read(in.flops())},
                .variants = read_all(in.variants()),
                .writes = read_all(in.writes())};
    }

    slow_path read(const proto::SlowPath& in) const {
        return {.nodes = read_all(in.nodes()), .reason = in.reason(), .advice = in.advice()};
    }

    copy_step read(const proto::Copy& in) const {
        const copy_step step{.from = read(in.from()), .to = read(in.to()), .bytes = read(in.bytes())};
        if (step.to.where == buffer_ref::space::weight)
            fail("a step writes to a weight");
        return step;
    }

    check_step read(const proto::Check& in) const {
        return {.condition = read(in.condition()), .message = in.message()};
    }

    host_step read(const proto::Step& in) const {
        switch (in.kind_case()) {
        case proto::Step::kLaunch:
            return read(in.launch());
        case proto::Step::kCopy:
            return read(in.copy());
        case proto::Step::kCheck:
            return read(in.check());
        case proto::Step::KIND_NOT_SET:
            break;
        }
        fail("a step is of an unknown kind");
    }

    variable read(const proto::Variable& in) const {
        return {.bytes = read(in.bytes()),
                .output = in.has_output() ? std::optional(output_at(in.output())) : std::nullopt};
    }

    stage_step read(const proto::Stage& in) const {
        return {.first_step = below(in.first_step(), in.end_step() + 1, "step"),
                .end_step = below(in.end_step(), program_.steps.size() + 1, "step"),
                .first_scratch = below(in.first_scratch(), in.end_scratch() + 1, "scratch buffer"),
                .end_scratch = below(in.end_scratch(), program_.scratch.size() + 1, "scratch buffer"),
                .writes = variables_at(in.writes()),
                .symbols = symbols_at(in.symbols())};
    }

    read_step read(const proto::Read& in) const {
        return {.from = read(in.from()),
                .type = type_named(in.type()),
                .symbols = symbols_at(in.symbols()),
                .origin = in.origin()};
    }

    define_step read(const proto::Define& in) const {
        if (in.symbols_size() != in.values_size())
            fail("a step has ", in.values_size(), " values for ", in.symbols_size(), " symbols");
        return {.symbols = symbols_at(in.symbols()), .values = read_all(in.values()), .origin = in.origin()};
    }

    jump_step read(const proto::Jump& in) const {
        return {.condition = read(in.condition()), .to = below(in.to(), control_steps_ + 1, "control step")};
    }

    assign_step read(const proto::Assign& in) const {
        if (in.to_size() != in.from_size())
            fail("a step has ", in.from_size(), " buffers for ", in.to_size(), " variables");
        return {.to = variables_at(in.to()), .from = read_all(in.from())};
    }

    append_step read(const proto::Append& in) const {
        return {.to = variable_at(in.to()),
                .offset = read(in.offset()),
                .from = read(in.from()),
                .bytes = read(in.bytes())};
    }

    control_step read(const proto::Control& in) const {
        switch (in.kind_case()) {
        case proto::Control::kStage:
            return read(in.stage());
        case proto::Control::kCheck:
            return read(in.check());
        case proto::Control::kRead:
            return read(in.read());
        case proto::Control::kDefine:
            return read(in.define());
        case proto::Control::kJump:
            return read(in.jump());
        case proto::Control::kAssign:
            return read(in.assign());
        case proto::Control::kAppend:
            return read(in.append());
        case proto::Control::kRelease:
            return release_step{variables_at(in.release().variables())};
        case proto::Control::KIND_NOT_SET:
            break;
        }
        fail("a control step is of an unknown kind");
    }

    tied_buffer read(const proto::Tie& in) const {
        tied_buffer tie{.output = output_at(in.output()), .input = input_at(in.input()), .axis = in.axis()};
        if (!in.has_method())
            fail("a tie is of an unknown kind");
        if (in.method() == proto::Tie::OVERWRITTEN)
            tie.how = tied_buffer::method::overwritten;
        if (in.method() == proto::Tie::UPDATED)
            tie.how = tied_buffer::method::updated;
        if (in.has_capacity()) {
            tie.capacity = read(in.capacity());
            below(tie.axis, program_.outputs[tie.output].type.ndim(), "axis");
        }
        return tie;
    }

    template <class List>
    auto read_all(const List& in) const -> std::vector<decltype(read(*in.begin()))> {
        std::vector<decltype(read(*in.begin()))> items;
        items.reserve(in.size());
        for (const auto& item : in)
            items.push_back(read(item));
        return items;
    }

    std::span<const std::string_view> blobs_;
    std::shared_ptr<const void> owner_;
    expression_reader expressions_;
    host_program program_;
    std::size_t control_steps_ = 0;
};

} // namespace

host_program decode(const file_contents& contents, const std::shared_ptr<const void>& owner) {
    try {
        host_program program = decoder(contents, owner).run(contents.header.program());
        program.format = contents.version;
        program.defect = defect_of(program);
        return program;
    } catch (const error& inconsistency) {
        damaged(inconsistency.what());
    }
}

} // namespace ingot::saved
