#pragma once

#include <ingot/operation.hpp>

#include <list>
#include <unordered_map>
#include <unordered_set>

namespace ingot {

/// One op applied to the results of earlier instructions. Its module owns it, and alone changes it.
///
/// Three kinds are the module's own: `@param`, `@literal` and `@return`.
class instruction {
public:
    explicit instruction(operation op) : op_(std::move(op)) {}

    const std::string& name() const { return op_.name(); }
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

    /// True if its result depends on literals alone: on no parameter, no symbol and no submodule.
    bool can_eval() const;
    /// That result, or an empty argument if there is none.
    argument eval() const;

    module& get_module() const { return *owner_; }
    /// Gives it another op, as `module::replace_instruction` does.
    void replace(const operation& op);
    /// Makes `ins` use `replacement` wherever it used `input`.
    static void replace_argument(instruction_ref ins, instruction_ref input, instruction_ref replacement);

    /// What the op needs of its sizes and could not prove.
    const std::vector<size_check>& checks() const { return checks_; }

    /// The name of the ONNX node that it came from, if any.
    const std::string& origin() const { return origin_; }
    void set_origin(std::string origin) { origin_ = std::move(origin); }
    /// For messages: `node 'name' (op)`, or the op alone.
    std::string describe() const;
    /// Prints its line of the text form to the standard output.
    void debug_print() const;

    /// True for equal ops, or equal literals, with the very same inputs and submodules.
    friend bool operator==(const instruction& a, const instruction& b);

private:
    friend class module;
    friend class instruction_ref;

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

    module* owner_ = nullptr;
    std::list<instruction>::iterator position_;
};

using instruction_map = std::unordered_map<instruction_ref, instruction_ref>;

std::vector<shape> to_shapes(const std::vector<instruction_ref>& instructions);

/// True if `end` is `start`, or depends on it.
bool reaches(instruction_ref start, instruction_ref end, const_module_ref m = nullptr);
/// The instructions on any path from `start` to `end`, with both of them. None if there is no path.
std::unordered_set<instruction_ref> find_instructions_between(instruction_ref start, instruction_ref end,
                                                              const_module_ref m = nullptr);

} // namespace ingot
