#pragma once

#include <ingot/argument.hpp>
#include <ingot/error.hpp>
#include <ingot/index_map.hpp>
#include <ingot/instruction_ref.hpp>
#include <ingot/value.hpp>

#include <tuple>
#include <typeinfo>

namespace ingot {

class builder;
class external_call;
class kernel_builder;

/// A condition on sizes that could not be proved, and is tested at each call.
struct size_check {
    expr condition;
    /// Says what is wrong when the condition fails.
    std::string message;
};

/// What an op's shape rule is given.
class input_shapes {
public:
    explicit input_shapes(std::vector<shape> shapes, std::vector<module_ref> modules = {})
        : shapes_(std::move(shapes)), modules_(std::move(modules)) {}

    std::size_t size() const { return shapes_.size(); }
    /// An error if there is no such input.
    const shape& operator[](std::size_t i) const;
    const std::vector<shape>& all() const { return shapes_; }
    operator const std::vector<shape>&() const { return shapes_; }
    const std::vector<module_ref>& modules() const { return modules_; }

    void expect_count(std::size_t count) const { expect_count(count, count); }
    void expect_count(std::size_t least, std::size_t most) const;

    /// Fails now if `condition` cannot hold, and has it tested at each call if it cannot be proved.
    template <class... Parts>
    void require(const expr& condition, const Parts&... message) const {
        if (!proved(condition))
            add_check({condition, to_text(message...)});
    }
    /// Requires the same rank and equal dimensions of two inputs.
    void require_same_dims(std::size_t a, std::size_t b) const;

    const std::vector<size_check>& checks() const { return checks_; }

private:
    void add_check(size_check check) const;

    std::vector<shape> shapes_;
    std::vector<module_ref> modules_;
    mutable std::vector<size_check> checks_;
};

/// What an op's reference evaluation is given: row-major host tensors.
using input_values = std::vector<argument>;

/// Counts a negative axis from the end; an error if it is not one of `rank` axes.
std::size_t normalize_axis(std::int64_t axis, std::size_t rank);

template <class T>
struct op_field {
    std::string_view name;
    T* content;
};
template <class T>
op_field<T> field(std::string_view name, T& content) {
    return {name, &content};
}
template <class... T>
std::tuple<op_field<T>...> fields(op_field<T>... all) {
    return {all...};
}

/// `fields`, for a `reflect(self, f)` that returns `pack(f(self.axis, "axis"))`.
template <class... T>
std::tuple<op_field<T>...> pack(op_field<T>... all) {
    return {all...};
}

namespace detail {

template <class Struct>
void for_each_field(Struct& self, auto&& visit) {
    using plain = std::remove_const_t<Struct>;
    const auto each = [&](const auto&... all) { (visit(all.name, *all.content), ...); };
    const auto named = [](auto& content, std::string_view name) { return field(name, content); };
    if constexpr (requires { plain::reflect(self); })
        std::apply(each, plain::reflect(self));
    else if constexpr (requires { plain::reflect(self, named); })
        std::apply(each, plain::reflect(self, named));
}

attributes attributes_of(const auto& self) {
    attributes result;
    for_each_field(
        self, [&](std::string_view key, const auto& content) { result.push_back({std::string(key), value(content)}); });
    return result;
}

} // namespace detail

/// An op is a plain struct:
///
///     static constexpr std::string_view name = "...";          // or a member function name()
///     static auto reflect(auto& self) { return fields(field("axis", self.axis)); }     // if it has attributes
///     shape compute_shape(const input_shapes&) const;
///     argument evaluate(const shape& output, const input_values&) const;               // the reference
///
/// and, unless it is one of the generators' primitives, one of:
///
///     instruction_ref decompose(builder&, const std::vector<instruction_ref>&) const;  // in terms of other ops
///     index_map source_of(const index_query&) const;                                   // a view: moves no data
///     void generate(kernel_builder&) const;                                            // see <ingot/own_kernel.hpp>
///     void external_kernel(external_call&) const;                                      // likewise
///
/// An op with a decomposition may leave out `evaluate`; the reference then evaluates the decomposition. `evaluate` may
/// also be named `compute`. These are optional:
///
///     value attributes() const;                                                        // {{"pointwise", true}}
///     instruction_ref expand(builder&, const std::vector<instruction_ref>&, const std::vector<module_ref>&) const;
///
/// A module calls `expand` as the op is added, and takes what it gives in the op's place, unless that is null. Unlike a
/// decomposition, it may add loops and define sizes.
template <class Op>
concept op_struct = requires(const Op& op, const input_shapes& inputs) {
    { op.compute_shape(inputs) } -> std::same_as<shape>;
};

/// A struct that only holds the attributes of the op whose name is its `spells`, as those of <ingot/ops.hpp> do.
template <class Op>
concept op_spelling = requires { std::string_view{Op::spells}; };

/// Any op, as a value. Copies share one immutable struct.
class operation {
public:
    template <op_struct Op>
    operation(Op op) : self_(std::make_shared<const model<Op>>(std::move(op))) {}
    template <op_spelling Op>
    operation(const Op& op) : operation(Op::spells, detail::attributes_of(op)) {}
    /// Reads what `<<` prints.
    static operation from_text(std::string_view text);

    const std::string& name() const { return self_->name; }
    ingot::attributes get_attributes() const { return self_->get_attributes(); }
    /// A copy with some attributes replaced. An error names an attribute that the op does not have.
    operation with_attributes(const ingot::attributes& changes) const;
    /// The attributes as a dictionary.
    value to_value() const;
    /// Replaces the attributes that the dictionary has.
    void from_value(const value& changes);
    /// A dictionary of traits: `pointwise`, `commutative` and `reduce` are in it where they hold.
    value attributes() const { return self_->traits(); }
    /// A copy with symbols in its attributes replaced by their values.
    operation substitute(const symbol_values& values) const;
    /// A copy with each expression in its attributes replaced by what `change` gives for it.
    operation transform(const std::function<expr(const expr&)>& change) const;

    shape compute_shape(const input_shapes& inputs) const { return self_->compute_shape(inputs).as_standard(); }
    shape compute_shape(const std::vector<shape>& inputs) const { return compute_shape(input_shapes{inputs}); }

    bool can_expand() const { return self_->can_expand; }
    instruction_ref expand(builder& b, const std::vector<instruction_ref>& inputs,
                           const std::vector<module_ref>& modules) const {
        return self_->expand(b, inputs, modules);
    }

    bool can_evaluate() const { return self_->can_evaluate; }
    argument evaluate(const shape& output, const input_values& inputs) const { return self_->evaluate(output, inputs); }
    argument compute(const shape& output, input_values inputs) const;

    bool can_decompose() const { return self_->can_decompose; }
    instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const {
        return self_->decompose(b, inputs);
    }

    bool is_view() const { return self_->is_view; }
    index_map source_of(const index_query& query) const { return self_->source_of(query); }

    bool can_generate() const { return self_->can_generate; }
    void generate(kernel_builder& k) const { self_->generate(k); }
    bool has_external_kernel() const { return self_->has_external_kernel; }
    void external_kernel(external_call& call) const { self_->external_kernel(call); }

    /// The struct, or null if this is another op.
    template <class Op>
    const Op* get_if() const {
        return self_->type() == typeid(Op) ? &static_cast<const model<Op>&>(*self_).op : nullptr;
    }

    std::size_t hash() const;
    friend bool operator==(const operation& a, const operation& b);

private:
    operation(std::string_view name, const ingot::attributes& values);

    struct concept_base {
        std::string name;
        bool can_evaluate = false;
        bool can_decompose = false;
        bool can_expand = false;
        bool is_view = false;
        bool can_generate = false;
        bool has_external_kernel = false;

        virtual ~concept_base() = default;
        virtual const std::type_info& type() const = 0;
        virtual ingot::attributes get_attributes() const = 0;
        virtual value traits() const = 0;
        virtual instruction_ref expand(builder& b, const std::vector<instruction_ref>& inputs,
                                       const std::vector<module_ref>& modules) const = 0;
        /// Sets an attribute of a copy; null if the op has none of that name.
        virtual std::shared_ptr<const concept_base> with(const attribute& change) const = 0;
        virtual shape compute_shape(const input_shapes& inputs) const = 0;
        virtual argument evaluate(const shape& output, const input_values& inputs) const = 0;
        virtual instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const = 0;
        virtual index_map source_of(const index_query& query) const = 0;
        virtual void generate(kernel_builder& k) const = 0;
        virtual void external_kernel(external_call& call) const = 0;
        [[noreturn]] void lacks(const char* what) const;
    };

    template <class Op>
    struct model final : concept_base {
        static constexpr bool evaluates = requires { &Op::evaluate; };
        static constexpr bool computes = requires(const Op& op, const shape& s, input_values x) { op.compute(s, x); };
        static constexpr bool decomposes = requires { &Op::decompose; };
        static constexpr bool expands = requires { &Op::expand; };
        static constexpr bool views = requires { &Op::source_of; };
        static constexpr bool generates = requires(const Op& op, kernel_builder& k) { op.generate(k); };
        static constexpr bool brings_kernel = requires { &Op::external_kernel; };

        Op op;

        explicit model(Op from) : op(std::move(from)) {
            if constexpr (requires { op.name(); })
                name = op.name();
            else
                name = Op::name;
            can_evaluate = evaluates || computes;
            can_decompose = decomposes;
            can_expand = expands;
            is_view = views;
            can_generate = generates;
            has_external_kernel = brings_kernel;
        }

        const std::type_info& type() const override { return typeid(Op); }
        ingot::attributes get_attributes() const override { return detail::attributes_of(op); }
        value traits() const override {
            if constexpr (requires { op.attributes(); })
                return op.attributes();
            else
                return {};
        }
        instruction_ref expand(builder& b, const std::vector<instruction_ref>& inputs,
                               const std::vector<module_ref>& modules) const override {
            if constexpr (expands)
                return op.expand(b, inputs, modules);
            else
                return nullptr;
        }
        std::shared_ptr<const concept_base> with(const attribute& change) const override {
            Op copy = op;
            bool found = false;
            detail::for_each_field(copy, [&]<class T>(std::string_view key, T& content) {
                if (key == change.name) {
                    content = change.content.to<T>();
                    found = true;
                }
            });
            return found ? std::make_shared<const model>(std::move(copy)) : nullptr;
        }
        shape compute_shape(const input_shapes& inputs) const override { return op.compute_shape(inputs); }
        argument evaluate(const shape& output, const input_values& inputs) const override {
            if constexpr (evaluates)
                return op.evaluate(output, inputs);
            else if constexpr (computes)
                return op.compute(output, inputs).contiguous();
            else
                lacks("a reference evaluation");
        }
        instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const override {
            if constexpr (decomposes)
                return op.decompose(b, inputs);
            else
                lacks("a decomposition");
        }
        index_map source_of(const index_query& query) const override {
            if constexpr (views)
                return op.source_of(query);
            else
                lacks("an index map");
        }
        void generate(kernel_builder& k) const override {
            if constexpr (generates)
                op.generate(k);
            else
                lacks("a kernel generator");
        }
        void external_kernel(external_call& call) const override {
            if constexpr (brings_kernel)
                op.external_kernel(call);
            else
                lacks("an external kernel");
        }
    };

    std::shared_ptr<const concept_base> self_;
};

/// Prints as `transpose{permutation=[1, 0]}`.
std::ostream& operator<<(std::ostream& out, const operation& op);

namespace detail {
/// An error unless `op` is named `name`, and has its defaults for all attributes but those `held`.
void expect_spelled_by(const operation& op, std::string_view name, const attributes& held);
} // namespace detail

/// The op as its struct. An error if it is another op.
template <op_struct Op>
const Op& any_cast(const operation& op) {
    const Op* found = op.get_if<Op>();
    if (found == nullptr)
        fail(op, " is not the op that was asked for");
    return *found;
}

/// The op's attributes in a struct that spells it. An error if that cannot hold them all.
template <op_spelling Op>
Op any_cast(const operation& op) {
    Op result{};
    detail::expect_spelled_by(op, Op::spells, detail::attributes_of(result));
    const value all = op.to_value();
    detail::for_each_field(result, [&]<class T>(std::string_view key, T& content) {
        if (all.contains(key) && !all[key].empty())
            content = all[key].to<T>();
    });
    if constexpr (requires { result.fill_defaults(all); })
        result.fill_defaults(all);
    return result;
}

} // namespace ingot
