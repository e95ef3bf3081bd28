#include "src/runtime/session/container_session.hpp"

#include "src/base/containers.hpp"
#include "src/runtime/session/forwarding_session.hpp"

#include <ingot/device.hpp>
#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::runtime {
namespace {

using containers::most_dimensions;

/// An input or output as callers see it, and where its own tensors are among the program's.
struct group {
    tensor_info info;
    std::size_t present = 0;
    std::size_t value = 0;
    bool has_any_rank = false;
};

std::optional<std::string> stem_of(const std::string& name, std::string_view ending) {
    return name.ends_with(ending) ? std::optional{name.substr(0, name.size() - ending.size())} : std::nullopt;
}

std::optional<std::string> sequence_at(const std::vector<tensor_info>& tensors, std::size_t i) {
    const std::optional<std::string> name = stem_of(tensors[i].name, containers::elements);
    if (!name || i + 1 == tensors.size() || stem_of(tensors[i + 1].name, containers::dims) != name)
        return std::nullopt;
    const shape& table = tensors[i + 1].type;
    const bool fits = table.type() == int64_type && table.ndim() == 2 && table.dims()[1] == most_dimensions;
    return fits && tensors[i].type.ndim() == 1 ? name : std::nullopt;
}

std::optional<std::string> any_rank_at(const std::vector<tensor_info>& tensors, std::size_t i) {
    const std::optional<std::string> name = stem_of(tensors[i].name, containers::flat);
    if (!name || i + 1 == tensors.size() || stem_of(tensors[i + 1].name, containers::dims) != name)
        return std::nullopt;
    const shape& dims = tensors[i + 1].type;
    return dims.type() == int64_type && dims.ndim() == 1 && tensors[i].type.ndim() == 1 ? name : std::nullopt;
}

std::vector<group> groups_of(const std::vector<tensor_info>& tensors) {
    std::vector<group> groups;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
        const std::size_t first = i;
        const std::optional<std::string> optional = stem_of(tensors[i].name, containers::present);
        if (optional && tensors[i].type == shape{bool_type} && i + 1 < tensors.size() &&
            (tensors[i + 1].name == optional || sequence_at(tensors, i + 1) == optional))
            ++i;
        group& found = groups.emplace_back(group{tensors[i], first, i});
        found.info.optional = i != first;
        if (const std::optional<std::string> name = sequence_at(tensors, i)) {
            found.info = {*name, shape{tensors[i].type.type()}, true, found.info.optional};
            ++i;
        } else if (const std::optional<std::string> stem = any_rank_at(tensors, i)) {
            found.info = {*stem, shape{tensors[i].type.type(), std::vector{expr::symbol(*stem + "_elements")}}};
            found.has_any_rank = true;
            ++i;
        }
    }
    return groups;
}

std::pair<argument, argument> pack(const tensor_info& input, const std::vector<argument>& items, session_impl* reader) {
    std::vector<std::int64_t> table;
    std::size_t total = 0;
    for (const argument& item : items) {
        const shape& s = item.get_shape();
        if (s.type() != input.type.type() || s.ndim() > most_dimensions)
            fail("input '", input.name, "' holds a tensor of ", s, ", but must be a sequence of ", input.type.type(),
                 " with at most ", most_dimensions, " dimensions");
        table.insert(table.end(), s.lens().begin(), s.lens().end());
        table.insert(table.end(), most_dimensions - s.ndim(), -1);
        total += s.elements();
    }
    const argument elements{shape{input.type.type(), std::vector<expr>{total}}};
    char* next = elements.data();
    for (const argument& item : items) {
        const argument row_major = reader != nullptr && !item.on_host() ? reader->to_host(item) : to_host(item);
        next = std::copy_n(row_major.data(), item.get_shape().bytes(), next);
    }
    return {elements, argument::from_integers({int64_type, {items.size(), most_dimensions}}, table)};
}

/// The tensors are views of `elements`.
argument unpack(const std::string& name, const argument& elements, const std::vector<std::int64_t>& table) {
    std::vector<argument> items;
    std::size_t offset = 0;
    for (auto row = table.begin(); row != table.end(); row += most_dimensions) {
        const std::vector<std::int64_t> lens(row, std::find(row, row + most_dimensions, -1));
        const shape s = elements.get_shape().with_dims({lens.begin(), lens.end()});
        if (s.bytes() > elements.get_shape().bytes() - offset)
            fail("output '", name, "' has fewer elements than the dimensions of its tensors need");
        items.emplace_back(s, elements.data() + offset, elements.owner(), std::vector<std::int64_t>{},
                           elements.device());
        offset += s.bytes();
    }
    return argument::sequence(std::move(items));
}

/// The same memory under other dimensions.
argument reshaped(const std::string& name, const argument& tensor, const std::vector<std::int64_t>& lens) {
    const shape s = tensor.get_shape().with_dims({lens.begin(), lens.end()});
    if (!tensor.is_contiguous() || s.elements() != tensor.get_shape().elements())
        fail("output '", name, "' must be row-major, and have the elements of ", s);
    return {s, tensor.data(), tensor.owner(), {}, tensor.device()};
}

/// Zeros, in the sizes that the other inputs have, or else in the least that are allowed.
argument stand_in(const tensor_info& absent, const std::vector<tensor_info>& tensors, const parameter_map& given) {
    symbol_values sizes;
    for (const tensor_info& input : tensors) {
        const auto found = given.find(input.name);
        if (found == given.end() || found->second.get_shape().ndim() != input.type.ndim())
            continue;
        for (std::size_t d = 0; d < input.type.ndim(); ++d)
            if (input.type.dims()[d].is_symbol())
                sizes.emplace(input.type.dims()[d].name(), found->second.get_shape().lens()[d]);
    }
    for (const expr& dim : absent.type.dims())
        if (dim.is_symbol())
            sizes.emplace(dim.name(), dim.range().low);
    return argument{absent.type.substitute(sizes)};
}

class container_session final : public forwarding_session {
public:
    container_session(std::unique_ptr<session_impl> inner, std::shared_ptr<const executable_impl> owner)
        : forwarding_session(std::move(inner)), owner_(std::move(owner)), outputs_(groups_of(owner_->outputs)) {}

    std::vector<argument> run(const parameter_map& inputs) override { return grouped(inner().run(flat(inputs))); }
    std::vector<argument> run_on_device(const parameter_map& inputs, void* stream) override {
        return grouped(inner().run_on_device(flat(inputs), stream));
    }

    void run_async(const parameter_map& inputs, const std::vector<argument>& outputs, void* stream) override {
        if (has_containers(group_containers(owner_->outputs)))
            fail("an output is a sequence or an optional, for which no tensor can be given; use run or run_on_device");
        if (outputs_.size() == owner_->outputs.size())
            inner().run_async(flat(inputs), outputs, stream);
        else
            run_with_any_ranks(inputs, outputs, stream);
    }

    std::vector<kernel_timing> profile(const parameter_map& inputs, std::size_t iterations) override {
        return inner().profile(flat(inputs), iterations);
    }

private:
    parameter_map flat(const parameter_map& inputs) { return flatten_containers(owner_->inputs, inputs, &inner()); }

    /// It waits, to compare the dimensions that the call finds with those of the caller's tensors.
    void run_with_any_ranks(const parameter_map& inputs, const std::vector<argument>& outputs, void* stream) {
        if (outputs.size() != outputs_.size())
            fail("the program has ", outputs_.size(), " outputs, but ", outputs.size(), " tensors were given for them");
        std::vector<argument> tensors;
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const shape& s = outputs[i].get_shape();
            if (outputs_[i].has_any_rank) {
                tensors.push_back(
                    reshaped(outputs_[i].info.name, outputs[i], {static_cast<std::int64_t>(s.elements())}));
                tensors.push_back(allocate(shape{int64_type, std::vector<expr>{s.ndim()}}));
            } else {
                tensors.push_back(outputs[i]);
            }
        }
        inner().run_async(flat(inputs), tensors, stream);
        synchronize();
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            if (!outputs_[i].has_any_rank)
                continue;
            const std::vector<std::int64_t> lens = to_host(tensors[outputs_[i].value + 1]).integers();
            if (const shape& given = outputs[i].get_shape(); given != given.with_dims({lens.begin(), lens.end()}))
                fail("output '", outputs_[i].info.name, "' has the dimensions ", lens,
                     " for these inputs, but the tensor for it is ", given);
        }
    }

    std::vector<argument> grouped(const std::vector<argument>& tensors) {
        std::vector<argument> results;
        for (const auto& [info, present, value, has_any_rank] : outputs_) {
            if (info.optional && to_host(tensors[present]).integers().at(0) == 0)
                results.push_back(argument::none());
            else if (info.sequence)
                results.push_back(unpack(info.name, tensors[value], to_host(tensors[value + 1]).integers()));
            else if (has_any_rank)
                results.push_back(reshaped(info.name, tensors[value], to_host(tensors[value + 1]).integers()));
            else
                results.push_back(tensors[value]);
        }
        return results;
    }

    std::shared_ptr<const executable_impl> owner_;
    std::vector<group> outputs_;
};

} // namespace

std::vector<tensor_info> group_containers(const std::vector<tensor_info>& tensors) {
    std::vector<tensor_info> grouped;
    for (group& each : groups_of(tensors))
        grouped.push_back(std::move(each.info));
    return grouped;
}

bool has_containers(const std::vector<tensor_info>& grouped) {
    return std::ranges::any_of(grouped, [](const tensor_info& it) { return it.sequence || it.optional; });
}

parameter_map flatten_containers(const std::vector<tensor_info>& tensors, const parameter_map& given,
                                 session_impl* reader) {
    parameter_map flat = given;
    for (const auto& [info, present, value, has_any_rank] : groups_of(tensors)) {
        if ((!info.sequence && !info.optional) || given.contains(tensors[present].name))
            continue;
        const auto found = given.find(info.name);
        const bool is_there = found != given.end() && !found->second.is_none();
        if (!is_there && !info.optional)
            fail("input '", info.name, "' is missing; it is a sequence of ", info.type.type());
        if (is_there && found->second.is_sequence() != info.sequence)
            fail("input '", info.name, "' must be a ", info.sequence ? "sequence" : "tensor, not a sequence");
        if (info.optional)
            flat[tensors[present].name] = argument::from_values(shape{bool_type}, std::vector<int>{is_there ? 1 : 0});
        if (info.sequence) {
            flat.erase(info.name);
            std::tie(flat[tensors[value].name], flat[tensors[value + 1].name]) =
                pack(info, is_there ? found->second.items() : std::vector<argument>{}, reader);
        } else if (!is_there) {
            flat[info.name] = stand_in(info, tensors, given);
        }
    }
    return flat;
}

std::unique_ptr<session_impl> with_containers(std::unique_ptr<session_impl> inner,
                                              std::shared_ptr<const executable_impl> owner) {
    return std::make_unique<container_session>(std::move(inner), std::move(owner));
}

} // namespace ingot::runtime
