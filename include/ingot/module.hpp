#pragma once

#include <ingot/instruction.hpp>

#include <unordered_map>

namespace ingot {

/// A list of instructions in which each comes after its inputs. It owns the submodules that they refer to.
class module {
public:
    explicit module(std::string name = "main");
    module(const module& other);
    module& operator=(const module&) = delete;
    ~module();

    const std::string& name() const { return name_; }

    instruction_ref add_parameter(std::string name, const shape& s);
    instruction_ref add_literal(literal values);
    template <class T>
    instruction_ref add_literal(const shape& s, const std::vector<T>& values) {
        return add_literal(literal{s, values});
    }

    /// Appends an instruction, ahead of the return if there is one. An error says why the op refuses the inputs.
    instruction_ref add_instruction(const operation& op, std::vector<instruction_ref> inputs,
                                    std::vector<module_ref> modules = {});
    template <std::same_as<instruction_ref>... Inputs>
    instruction_ref add_instruction(const operation& op, Inputs... inputs) {
        return add_instruction(op, std::vector<instruction_ref>{inputs...});
    }

    /// Inserts an instruction ahead of `before`, whose origin it takes.
    instruction_ref insert_instruction(instruction_ref before, const operation& op, std::vector<instruction_ref> inputs,
                                       std::vector<module_ref> modules = {});
    template <std::same_as<instruction_ref>... Inputs>
    instruction_ref insert_instruction(instruction_ref before, const operation& op, Inputs... inputs) {
        return insert_instruction(before, op, std::vector<instruction_ref>{inputs...});
    }

    /// Gives `ins` another op and inputs, in place. Its users' shapes are computed again if its own changes.
    instruction_ref replace_instruction(instruction_ref ins, const operation& op, std::vector<instruction_ref> inputs,
                                        std::vector<module_ref> modules = {});
    template <std::same_as<instruction_ref>... Inputs>
    instruction_ref replace_instruction(instruction_ref ins, const operation& op, Inputs... inputs) {
        return replace_instruction(ins, op, std::vector<instruction_ref>{inputs...});
    }
    /// Makes the users of `ins`, other than `replacement` itself, use `replacement`.
    instruction_ref replace_instruction(instruction_ref ins, instruction_ref replacement);

    /// Sets the outputs. Without it, the last instruction is the one output. Names default to `output0`, ...
    instruction_ref add_return(std::vector<instruction_ref> outputs, std::vector<std::string> names = {});
    /// Makes the implicit output explicit, so that a rewrite cannot change which instruction it is.
    void ensure_return();

    /// Removes an instruction that has no users.
    void remove_instruction(instruction_ref ins);
    /// Removes what no output needs, apart from parameters, and the submodules that nothing refers to.
    void remove_dead_code();

    module_ref create_module(std::string name);
    /// The modules that its instructions refer to, in order of first use.
    std::vector<module_ref> get_sub_modules() const;

    /// The instructions in order, as they are now: the module may be changed while the result is walked.
    std::vector<instruction_ref> instructions() const;
    std::size_t size() const { return instructions_.size(); }
    bool has_instruction(instruction_ref ins) const { return ins != nullptr && ins->owner_ == this; }

    /// In the order in which they were added.
    const std::vector<instruction_ref>& get_parameters() const { return parameters_; }
    std::vector<std::string> get_parameter_names() const;
    instruction_ref get_parameter(const std::string& name) const;
    std::vector<instruction_ref> get_returns() const;
    std::vector<shape> get_output_shapes() const;
    std::vector<std::string> get_output_names() const;

    /// An error if an instruction precedes an input, or its shape is not what its op gives.
    void validate() const;

private:
    instruction_ref create(std::list<instruction>::iterator position, const operation& op,
                           std::vector<instruction_ref> inputs, std::vector<module_ref> modules, std::string origin);
    ingot::input_shapes shapes_of(const std::vector<instruction_ref>& inputs, std::vector<module_ref> modules) const;
    /// What `operation::expand` adds ahead of `before`, or at the end if that is null. Null if the op stays.
    instruction_ref expand(instruction_ref before, const operation& op, const std::vector<instruction_ref>& inputs,
                           const std::vector<module_ref>& modules);
    void propagate_shapes(std::vector<instruction_ref> stale);
    static void link(instruction_ref user, std::size_t slot);
    static void unlink(instruction_ref user, std::size_t slot);
    static void set_inputs(instruction_ref user, std::vector<instruction_ref> inputs);

    std::string name_;
    mutable std::list<instruction> instructions_;
    std::vector<instruction_ref> parameters_;
    std::unordered_map<std::string, instruction_ref> parameters_by_name_;
    instruction_ref return_ = nullptr;
    /// The implicit output: the latest instruction, literal or parameter that was added.
    instruction_ref last_added_ = nullptr;
    std::vector<std::string> output_names_;
    std::vector<std::unique_ptr<module>> children_;
};

/// Prints the text form.
std::ostream& operator<<(std::ostream& out, const module& m);

} // namespace ingot
