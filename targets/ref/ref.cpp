#include "targets/ref/ref.hpp"

#include "src/ir/symbols.hpp"
#include "src/ops/control_flow.hpp"
#include "src/runtime/program/executable_impl.hpp"
#include "src/runtime/session/tied_tensors.hpp"
#include "targets/ref/interpreter.hpp"
#include "targets/ref/wide_sums.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot::ref {
namespace {

void copy_into(const argument& to, const argument& from) {
    std::copy_n(from.contiguous().data(), from.get_shape().bytes(), to.data());
}

argument host_copy(const argument& tensor) {
    argument copy{tensor.get_shape()};
    copy_into(copy, tensor);
    return copy;
}

class ref_executable final : public executable_impl {
public:
    explicit ref_executable(const module& m) : module_(m) {
        module_.ensure_return();
        module_.remove_dead_code();
        keep_wide_sums(module_);
        target_name = "ref";
        for (instruction_ref parameter : module_.get_parameters())
            inputs.push_back({parameter->parameter_name(), parameter->get_shape()});
        const std::vector<shape> shapes = module_.get_output_shapes();
        for (const std::string& name : module_.get_output_names()) {
            const shape& output = shapes.at(outputs.size());
            if (output.type() == tuple_type)
                fail("output '", name, "' has several results; return each through get_tuple_elem");
            outputs.push_back({name, output});
        }
        // With control flow, the interpreter checks each op as it comes to it.
        if (!op::has_control(module_))
            add_checks(module_);
        std::unordered_set<expr> found_out;
        for (instruction_ref ins : module_.instructions())
            for (const expr& symbol : symbols_defined_by(ins))
                found_out.insert(symbol);
        for (const tensor_info& output : outputs)
            for (const expr& dim : output.type.dims())
                for (const expr& symbol : dim.symbols())
                    predicts_output_shapes = predicts_output_shapes && !found_out.contains(symbol);
    }

    std::unique_ptr<session_impl> create_session(const session_options& options) const override;

    /// The results may share memory with the inputs or the program's literals.
    std::vector<argument> evaluate(const parameter_map& given) const {
        const symbol_values sizes = bind_sizes(given);
        std::vector<argument> values;
        for (const tensor_info& input : inputs) {
            const argument& tensor = given.at(input.name);
            if (!tensor.on_host())
                fail("input '", input.name, "' is on a GPU, but the ref target runs on the host");
            values.push_back(tensor.contiguous());
        }
        return interpret(module_, values, sizes);
    }

private:
    void add_checks(const module& m) {
        for (instruction_ref ins : m.instructions()) {
            for (const size_check& check : ins->checks())
                checks.emplace_back(check.condition, to_text(ins->describe(), ": ", check.message));
            for (module_ref body : ins->module_inputs())
                add_checks(*body);
        }
    }

    module module_;
};

/// Runs each call before it returns, so there is never anything to wait for.
class ref_session final : public session_impl {
public:
    explicit ref_session(std::shared_ptr<const ref_executable> program) : program_(std::move(program)) {}

    device_id device() const override { return {}; }

    std::vector<argument> run(const parameter_map& inputs) override {
        std::vector<argument> results = program_->evaluate(inputs);
        std::ranges::transform(results, results.begin(), host_copy);
        return results;
    }

    void run_async(const parameter_map& inputs, const std::vector<argument>& outputs, void* /*stream*/) override {
        // Copies, as an output's memory may be an input's that a later result still views.
        const std::vector<argument> results = run(inputs);
        if (outputs.size() != results.size())
            fail("the program has ", results.size(), " outputs, but ", outputs.size(), " were given");
        for (std::size_t i = 0; i < results.size(); ++i) {
            const argument& output = outputs[i];
            const bool is_tied = std::ranges::find(program_->ties, i, &tie_info::output) != program_->ties.end();
            if (output.get_shape() != results[i].get_shape() || !output.on_host() ||
                !(is_tied || output.is_contiguous()))
                fail("output '", program_->outputs[i].name, "' must be a row-major ", results[i].get_shape(),
                     " on the host");
            runtime::copy_elements(runtime::get_device("cpu", 0), output, results[i], nullptr);
        }
    }

    void synchronize() override {}
    argument allocate(const shape& s) override { return argument{s}; }
    argument to_device(const argument& host) override { return host_copy(host); }
    argument to_host(const argument& on_device) override { return host_copy(on_device); }

    /// The interpreter launches no kernels.
    std::vector<kernel_timing> profile(const parameter_map& /*inputs*/, std::size_t /*iterations*/) override {
        return {};
    }

private:
    std::shared_ptr<const ref_executable> program_;
};

std::unique_ptr<session_impl> ref_executable::create_session(const session_options& /*options*/) const {
    return std::make_unique<ref_session>(std::static_pointer_cast<const ref_executable>(shared_from_this()));
}

} // namespace

executable make_executable(const module& m, std::map<std::string, std::string> metadata, std::vector<tie_info> ties) {
    auto program = std::make_shared<ref_executable>(m);
    program->metadata = std::move(metadata);
    program->ties = std::move(ties);
    return executable{std::move(program)};
}

} // namespace ingot::ref
