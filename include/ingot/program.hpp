#pragma once

#include <ingot/executable.hpp>
#include <ingot/module.hpp>
#include <ingot/target.hpp>

namespace ingot {

struct size_assumptions;

/// A model: a main module, and what its file said about it. Copies are deep, but share the literals' memory.
class program {
public:
    program();
    explicit program(module main);
    program(const program& other);
    program(program&& other) noexcept;
    program& operator=(program other) noexcept;
    ~program();

    module* get_main_module() { return main_.get(); }
    const module* get_main_module() const { return main_.get(); }

    /// A submodule for an instruction of any of its modules. It goes with the dead code if none has taken it by then.
    module* create_module(std::string name) { return main_->create_module(std::move(name)); }
    module* create_module(std::string name, module body);
    /// The main module, then all that instructions refer to, at any depth.
    std::vector<module*> get_modules();
    std::vector<const module*> get_modules() const;
    /// The first of those with that name.
    module* get_module(const std::string& name);
    const module* get_module(const std::string& name) const;

    std::size_t size() const { return main_->size(); }
    instruction_ref validate() const { return main_->validate(); }
    /// Sorts each module.
    program& sort();
    void debug_print() const;
    friend bool operator==(const program& a, const program& b) { return *a.main_ == *b.main_; }

    instruction_ref get_parameter(const std::string& name) const { return main_->get_parameter(name); }
    std::vector<std::string> get_parameter_names() const { return main_->get_parameter_names(); }
    /// With the strides that it was declared with, if any.
    shape get_parameter_shape(const std::string& name) const;
    std::map<std::string, shape> get_parameter_shapes() const;
    std::vector<shape> get_output_shapes() const { return main_->get_output_shapes(); }

    std::map<std::string, std::string> metadata;
    /// The model's file and its external data. `executable::save` refuses to overwrite them.
    std::vector<source_file> source_files;
    /// What the importer took for granted of the inputs' sizes, if anything. For Ingot's own libraries.
    std::shared_ptr<const size_assumptions> assumptions;

    /// Leaves this program as it is.
    [[nodiscard]] executable compile(const target& t, const compile_options& options = {}) const;
    /// The program as `compile` would hand it to the kernel generators: each instruction is one kernel.
    [[nodiscard]] program optimize(const target& t, const compile_options& options = {}) const;

private:
    std::unique_ptr<module> main_;
};

/// The passes that `compile` runs for a target, in order.
std::vector<pass> get_passes(const target& t, const compile_options& options = {});

/// Prints the text form, which `parse_text` reads back.
std::ostream& operator<<(std::ostream& out, const program& p);

} // namespace ingot
