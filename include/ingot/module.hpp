#pragma once

#include <ingot/instruction.hpp>

#include <unordered_map>

namespace ingot {

/// A list of instructions in which each comes after its inputs. It owns the submodules that they refer to.
///
/// While a submodule is being built, it may use the values of the modules around it. When an instruction is given the
/// submodule, those become its last parameters, and the instruction's last inputs.
class module {
public:
    /// Adds the copy of an instruction ahead of `before`, given its op, and the copies of its inputs and submodules.
    using inserter = std::function<instruction_ref(module& m, instruction_ref before, const operation& op,
                                                   const std::vector<instruction_ref>& inputs,
                                                   const std::vector<module_ref>& modules)>;

    explicit module(std::string name = "main");
    module(const module& other);
    /// References to the instructions stay valid, and lead into the new module.
    module(module&& other) noexcept;
    module& operator=(module other) noexcept;
    ~module();

    const std::string& name() const { return name_; }

    instruction_ref add_parameter(std::string name, const shape& s);
    instruction_ref add_literal(literal values);
    template <class T>
    instruction_ref add_literal(const shape& s, const std::vector<T>& values) {
        return add_literal(literal{s, values});
    }
    /// Takes whatever a `literal` is made from.
    template <class... Parts>
        requires(!(std::same_as<std::remove_cvref_t<Parts>, literal> && ...))
    instruction_ref add_literal(Parts&&... parts) {
        return add_literal(literal{std::forward<Parts>(parts)...});
    }
    /// Parameters and literals always come first, so these ignore `before`.
    instruction_ref insert_parameter(instruction_ref before, std::string name, const shape& s);
    instruction_ref insert_literal(instruction_ref before, literal values);
    void rename_parameter(instruction_ref parameter, const std::string& name);

    /// Appends an instruction, ahead of the return if there is one. An error says why the op refuses the inputs.
    instruction_ref add_instruction(const operation& op, std::vector<instruction_ref> inputs,
                                    std::vector<module_ref> modules = {});
    template <std::same_as<instruction_ref>... Inputs>
    instruction_ref add_instruction(const operation& op, Inputs... inputs) {
        return add_instruction(op, std::vector<instruction_ref>{inputs...});
    }

    /// Inserts an instruction ahead of `before`, whose origin it takes. At `end()`, it appends.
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
    /// Sets other outputs. They keep the names if there are as many as before.
    instruction_ref replace_return(std::vector<instruction_ref> outputs);
    /// Makes the implicit output explicit, so that a rewrite cannot change which instruction it is.
    void ensure_return();

    /// Removes an instruction that has no users, and gives the next.
    instruction_ref remove_instruction(instruction_ref ins);
    /// Removes those from `first` up to `last`, which no other may use.
    instruction_ref remove_instructions(instruction_ref first, instruction_ref last);
    /// Removes what no output needs, apart from parameters, and the submodules that nothing refers to.
    void remove_dead_code();

    /// Puts `ins` ahead of `before`. The order must be valid again by the end of the pass. A parameter does not move.
    instruction_ref move_instruction(instruction_ref ins, instruction_ref before);
    /// Likewise, with all that it depends on and that does not lie ahead of `before` yet.
    instruction_ref move_instructions(instruction_ref ins, instruction_ref before);
    /// Moves what depends on `ins` and lies ahead of `place` to just after it.
    void move_output_instructions_after(instruction_ref ins, instruction_ref place);
    /// Puts the instructions in an order that follows from the graph alone, so that `==` can compare graphs.
    module& sort();

    /// Copies instructions of any module, with their submodules, ahead of `before`. Gives the copies of the results: of
    /// what a return among them returns, else of the last. `copies` says what stands for an instruction, and takes the
    /// new ones. An input that it does not list is used as it is, and a parameter is added to this module.
    std::vector<instruction_ref> insert_instructions(instruction_ref before, const std::vector<instruction_ref>& source,
                                                     instruction_map* copies = nullptr, const inserter& insert = {});
    std::vector<instruction_ref> insert_instructions(instruction_ref before, instruction_ref first,
                                                     instruction_ref last, instruction_map* copies = nullptr,
                                                     const inserter& insert = {});
    /// If `source` is a submodule of `before`, its parameters stand for that instruction's last inputs.
    std::vector<instruction_ref> insert_instructions(instruction_ref before, const_module_ref source,
                                                     instruction_map* copies = nullptr, const inserter& insert = {});
    std::vector<instruction_ref> add_instructions(const std::vector<instruction_ref>& source,
                                                  instruction_map* copies = nullptr, const inserter& insert = {});
    std::vector<instruction_ref> add_instructions(instruction_ref first, instruction_ref last,
                                                  instruction_map* copies = nullptr, const inserter& insert = {});
    std::vector<instruction_ref> add_instructions(const_module_ref source, instruction_map* copies = nullptr,
                                                  const inserter& insert = {});
    /// Copies what `source` computes, with `inputs` for its parameters, and gives its results.
    std::vector<instruction_ref> insert_inline(instruction_ref before, const module& source,
                                               const std::vector<instruction_ref>& inputs,
                                               instruction_map* copies = nullptr, const inserter& insert = {});

    /// Adds a parameter for each of another module's values that `copies` does not list yet.
    void add_params(const std::vector<instruction_ref>& values, instruction_map* copies = nullptr);
    /// Appends copies, with a new parameter for each input that they take from elsewhere.
    std::vector<instruction_ref> fuse(const std::vector<instruction_ref>& source, instruction_map* copies = nullptr,
                                      const inserter& insert = {});
    std::vector<instruction_ref> fuse(const module& source, const std::vector<instruction_ref>& inputs,
                                      instruction_map* copies = nullptr, const inserter& insert = {});
    /// The values that its parameters stand for in `copies`, in order.
    std::vector<instruction_ref> get_inputs(const instruction_map& copies) const;
    /// Maps each of `inputs` to its parameter, or the other way round.
    instruction_map get_ins_param_map(const std::vector<instruction_ref>& inputs, bool reverse = false) const;

    module_ref create_module(std::string name);
    module_ref create_module(std::string name, module body);
    /// The outermost module around it, or itself.
    module& get_root();
    /// Passes are never run on the body of an op, so this has nothing to do.
    void set_bypass(bool /*bypass*/ = true) {}
    /// The modules that its instructions refer to, in order of first use.
    std::vector<module_ref> get_sub_modules() const;

    /// The instructions in order, as they are now: the module may be changed while the result is walked.
    std::vector<instruction_ref> instructions() const;
    std::size_t size() const { return instructions_.size(); }
    bool has_instruction(instruction_ref ins) const { return ins != nullptr && ins->owner_ == this && ins != end(); }
    instruction_ref begin() const { return at(instructions_.begin()); }
    instruction_ref end() const { return &end_; }
    /// The return if there is one, else `end()`.
    instruction_ref insert_end() const { return return_ != nullptr ? return_ : end(); }

    /// In the order in which they were added.
    const std::vector<instruction_ref>& get_parameters() const { return parameters_; }
    std::vector<std::string> get_parameter_names() const;
    instruction_ref get_parameter(const std::string& name) const;
    shape get_parameter_shape(const std::string& name) const { return get_parameter(name)->get_shape(); }
    std::unordered_map<std::string, shape> get_parameter_shapes() const;
    std::vector<instruction_ref> get_returns() const;
    std::vector<shape> get_output_shapes() const;
    std::vector<std::string> get_output_names() const;

    /// An error if an instruction precedes an input, or its shape is not what its op gives. Else `end()`.
    instruction_ref validate() const;

    /// Calls `step` until it changes no instruction, but at most `most` times.
    void repeat_while_changes(std::size_t most, const std::function<void()>& step);

    /// These print the text form, or some of its lines, to the standard output.
    void debug_print() const;
    void debug_print(instruction_ref ins) const;
    void debug_print(const std::vector<instruction_ref>& some) const;

    /// True for equal instructions in the same order, and the same outputs. The modules' names and the places of
    /// literals do not count.
    friend bool operator==(const module& a, const module& b);

private:
    friend class instruction_ref;

    /// A parameter of a submodule that is being built, and the value from around it that it stands for.
    struct capture {
        instruction_ref parameter;
        instruction_ref value;
    };

    instruction_ref at(std::list<instruction>::iterator position) const {
        return position == instructions_.end() ? end() : instruction_ref{&*position};
    }
    std::list<instruction>::iterator after_parameters();
    void expect_place(instruction_ref before) const;
    void swap_contents(module& other) noexcept;
    instruction_ref local(instruction_ref value);
    void pass_captures(std::vector<instruction_ref>& inputs, const std::vector<module_ref>& modules);
    void adopt(module_ref body);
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
    /// What `end()` points to. It is not in the list.
    mutable instruction end_;
    module_ref parent_ = nullptr;
    /// An instruction has been given this module, so its parameters are settled.
    bool is_attached_ = false;
    /// Those of all modules under this one, if it is the root.
    std::vector<capture> captures_;
    std::size_t changes_ = 0;
};

/// Prints the text form.
std::ostream& operator<<(std::ostream& out, const module& m);

/// A module has `begin()`, but is not to be printed as a list.
template <>
inline void detail::write_text(std::ostream& out, const module& part) {
    out << part;
}

} // namespace ingot
