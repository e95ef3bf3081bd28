#pragma once

#include <ingot/operation.hpp>

#include <list>

namespace ingot {

/// One op applied to the results of earlier instructions. Its module owns it, and alone changes it.
///
/// Three kinds are the module's own: `@param`, `@literal` and `@return`.
class instruction {
public:
    explicit instruction(operation op) : op_(std::move(op)) {}

    std::string_view name() const { return op_.name(); }
    const operation& get_operator() const { return op_; }
    const shape& get_shape() const { return shape_; }
    const std::vector<expr>& dims() const { return shape_.dims(); }
    element_type type() const { return shape_.type(); }

    const std::vector<instruction_ref>& inputs() const { return inputs_; }
    instruction_ref input(std::size_t i) const { return inputs_.at(i); }
    std::vector<shape> input_shapes() const;
    const std::vector<module_ref>& module_inputs() const { return modules_; }
    /// The users, one entry for each use, in no particular order.
    const std::vector<instruction_ref>& outputs() const { return outputs_; }

    template <class Op>
    bool is() const {
        return op_.get_if<Op>() != nullptr;
    }
    template <class Op>
    const Op& as() const {
        const Op* op = op_.get_if<Op>();
        if (op == nullptr)
            fail("the instruction is a ", name(), ", not the op that was asked for");
        return *op;
    }

    bool is_parameter() const;
    bool is_literal() const;
    bool is_return() const;
    const std::string& parameter_name() const;
    const literal& get_literal() const;

    /// What the op needs of its sizes and could not prove.
    const std::vector<size_check>& checks() const { return checks_; }

    /// The name of the ONNX node that it came from, if any.
    const std::string& origin() const { return origin_; }
    void set_origin(std::string origin) { origin_ = std::move(origin); }
    /// For messages: `node 'name' (op)`, or the op alone.
    std::string describe() const;

private:
    friend class module;

    operation op_;
    shape shape_;
    literal literal_;
    std::vector<instruction_ref> inputs_;
    std::vector<module_ref> modules_;
    std::vector<size_check> checks_;
    std::string origin_;

    // Each use is linked both ways, so that it is removed in constant time however many users a value has:
    // inputs_[i]->outputs_[use_slots_[i]] is this, and outputs_[j]->inputs_[input_slots_[j]] is this.
    std::vector<instruction_ref> outputs_;
    std::vector<std::size_t> use_slots_;
    std::vector<std::size_t> input_slots_;

    const module* owner_ = nullptr;
    std::list<instruction>::iterator position_;
};

} // namespace ingot
