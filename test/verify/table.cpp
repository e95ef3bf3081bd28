#include "test/verify/table.hpp"

#include <ingot/generate.hpp>

namespace ingot::test {
namespace {

std::vector<instruction_ref> refs_of(const tensors& values) {
    std::vector<instruction_ref> refs;
    for (const tensor& each : values)
        refs.push_back(each.ins);
    return refs;
}

std::vector<instruction_ref> refs_of(const tensor& first, tensors others) {
    others.insert(others.begin(), first);
    return refs_of(others);
}

std::string input_name(std::size_t position) { return to_text("x", position); }

} // namespace

tensor tensor::op(std::string_view name, std::initializer_list<attribute> values, const tensors& others) const {
    return {owner, owner->add_instruction(make_op(name, values), refs_of(*this, others))};
}

tensor tensor::with(std::string_view name, const tensors& others) const {
    return {owner, builder(*owner).elementwise(name, refs_of(*this, others))};
}

tensor tensor::number(double x) const { return {owner, builder(*owner).scalar(ins->type(), x)}; }
tensor tensor::to(element_type type) const { return op("convert", {{"target_type", type}}); }
tensor tensor::reshape(const dims& sizes) const { return op("reshape", {{"dims", sizes}, {"allowzero", true}}); }
tensor tensor::transpose(const integers& permutation) const { return op("transpose", {{"permutation", permutation}}); }
tensor tensor::broadcast(const dims& sizes) const { return {owner, builder(*owner).broadcast(ins, sizes)}; }
tensor tensor::softmax(std::int64_t axis) const { return op("softmax", {{"axis", axis}}); }

tensor tensor::slice(std::int64_t axis, const expr& start, const expr& end, std::int64_t step) const {
    return op("slice", {{"axes", axis}, {"starts", start}, {"ends", end}, {"steps", step}});
}

tensor tensor::reduce(const std::string& kind, const integers& axes) const {
    return op("reduce_" + kind, {{"axes", axes}});
}

tensor tensor::dot(const tensor& right) const {
    const auto leading = [](const tensor& x) { return std::span(x.ins->dims()).first(x.ins->dims().size() - 2); };
    const dims batch = broadcast_dims(leading(*this), leading(right));
    const auto batched = [&](const tensor& x) {
        dims sizes = batch;
        sizes.insert(sizes.end(), x.ins->dims().end() - 2, x.ins->dims().end());
        return x.broadcast(sizes);
    };
    return batched(*this).op("dot", {}, {batched(right)});
}

tensor graph::input(const dims& sizes, element_type type) const {
    return {module_, module_->add_parameter(input_name(module_->get_parameters().size()), shape{type, sizes})};
}

tensor graph::weights(const dims& sizes) const { return constant(generate_literal({type_, sizes}, module_->size())); }
tensor graph::constant(const literal& values) const { return {module_, module_->add_literal(values)}; }

tensor graph::source(std::string_view name, std::initializer_list<attribute> values) const {
    return {module_, module_->add_instruction(make_op(name, values))};
}

table::table(std::string section, std::initializer_list<void (*)(const table&)> parts) : section_(std::move(section)) {
    for (const auto part : parts)
        part(*this);
}

void table::add(const std::string& name, const types& each_type, const build_function& build,
                const verify_case& extras) const {
    for (const element_type type : each_type) {
        verify_case added = extras;
        added.name = to_text(section_, '/', name, '/', name_of(type));
        added.section = section_;
        added.create_program = [=] {
            program p;
            module& m = *p.get_main_module();
            m.add_return(refs_of(build(graph(m, type)).values));
            return p;
        };
        register_verify_case(std::move(added));
    }
}

void table::add_combinations(const std::string& name, element_type type, const std::vector<double>& values,
                             std::size_t inputs, const std::function<outputs(const tensors&)>& build) const {
    std::size_t count = 1;
    for (std::size_t i = 0; i < inputs; ++i)
        count *= values.size();
    const auto get_inputs = [=] {
        parameter_map given;
        for (std::size_t i = 0, repeats = 1; i < inputs; ++i, repeats *= values.size()) {
            std::vector<double> elements(count);
            for (std::size_t k = 0; k < count; ++k)
                elements[k] = values[k / repeats % values.size()];
            given[input_name(i)] = argument::from_reals(shape{type, {count}}, elements);
        }
        return given;
    };
    const auto build_from_inputs = [=](const graph& g) {
        tensors all;
        while (all.size() < inputs)
            all.push_back(g.input({count}));
        return build(all);
    };
    add(name, {type}, build_from_inputs, {.get_inputs = get_inputs});
}

std::string label(const dims& sizes) {
    std::string text;
    for (const expr& size : sizes)
        text += to_text(text.empty() ? "" : "x", size);
    return text.empty() ? "scalar" : text;
}

std::string label(const integers& numbers) {
    std::string text;
    for (const std::int64_t number : numbers)
        text += to_text(text.empty() ? "" : ",", number);
    return text.empty() ? "all" : text;
}

} // namespace ingot::test
