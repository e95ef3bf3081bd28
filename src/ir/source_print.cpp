#include "src/ir/source_terms.hpp"

#include <ingot/export.hpp>

#include <ranges>

namespace ingot {
namespace source {
namespace {

/// What the calls that build a program differ in, between the languages.
struct syntax {
    language name;
    std::string_view imports, from_hex, opening, declare, arrow, end, closing;
};

constexpr syntax cpp{.name = language::cpp,
                     .imports = "#include <ingot/ingot.hpp>\n\n#include <charconv>\n#include <cmath>\n\n",
                     .from_hex = R"(static ingot::literal from_hex(const ingot::shape& s, const char* hex) {
    const ingot::argument values(s);
    for (std::size_t i = 0; i < s.bytes(); ++i)
        std::from_chars(hex + 2 * i, hex + 2 * i + 2, reinterpret_cast<unsigned char&>(values.data()[i]), 16);
    return ingot::literal(values);
}

)",
                     .opening = "ingot::program create_program() {\n    ingot::program p;\n",
                     .declare = "auto ",
                     .arrow = "->",
                     .end = ";\n",
                     .closing = "    return p;\n}\n"};

constexpr syntax python{.name = language::python,
                        .imports = "import numpy as np\n\nimport ingot\n\n\n",
                        .from_hex = R"(def from_hex(shape, digits):
    return np.frombuffer(bytes.fromhex(digits), shape.dtype).reshape(shape.dims)


)",
                        .opening = "def create_program():\n    p = ingot.Program()\n",
                        .arrow = ".",
                        .end = "\n",
                        .closing = "    return p\n"};

/// Keeps the order of the text form, so that the program that is built prints as this one does.
class program_writer {
public:
    explicit program_writer(const syntax& chosen) : syntax_(chosen), terms_(chosen.name) {}

    void write(std::ostream& out, const program& p) {
        std::vector<std::string> entries;
        for (const auto& [key, content] : p.metadata) {
            const std::string first = terms_.text(key);
            entries.push_back(is_cpp() ? terms_.list({first, terms_.text(content)})
                                       : first + ": " + terms_.text(content));
        }
        if (const std::string all = terms_.list(entries); !entries.empty())
            statement("p.metadata = {", all.substr(1, all.size() - 2), '}');
        statement(syntax_.declare, "m = p.get_main_module()");
        fill(*p.get_main_module(), "m");

        out << syntax_.imports << (terms_.uses_hex() ? syntax_.from_hex : "") << syntax_.opening;
        for (const std::string& declaration : terms_.declarations())
            out << "    " << declaration << syntax_.end;
        out << body_.view() << syntax_.closing;
    }

private:
    bool is_cpp() const { return syntax_.name == language::cpp; }
    void statement(const auto&... parts) { ((body_ << "    ") << ... << parts) << syntax_.end; }

    void fill(const module& m, const std::string& owner) {
        if (m.size() == 0)
            return;
        for (instruction_ref parameter : m.get_parameters())
            define(parameter, owner);
        const std::vector<instruction_ref> all = m.instructions();
        const std::vector<instruction_ref> results = m.get_returns();
        for (instruction_ref ins : std::views::reverse(all))
            if (ins->is_literal() && ins->outputs().empty() && results != std::vector{ins})
                define(ins, owner);
        for (instruction_ref ins : all)
            if (!ins->is_literal() && !ins->is_return())
                define(ins, owner);
        const std::string outputs = define_all(results, owner);
        std::vector<std::string> names;
        for (const std::string& name : m.get_output_names())
            names.push_back(terms_.text(name));
        // Two texts in bare braces would be the ends of one string.
        statement(owner, syntax_.arrow, "add_return(", outputs, ", ", is_cpp() ? "std::vector<std::string>" : "",
                  terms_.list(names), ')');
    }

    template <class Item>
    std::string define_all(const std::vector<Item>& items, const std::string& owner) {
        std::vector<std::string> names;
        for (const Item& item : items)
            names.push_back(define(item, owner));
        return terms_.list(names);
    }

    std::string define(module_ref child, const std::string& owner) {
        const auto [found, is_new] = modules_.try_emplace(child, to_text('m', modules_.size()));
        std::string name = found->second;
        if (is_new) {
            statement(syntax_.declare, name, " = ", owner, syntax_.arrow, "create_module(", terms_.text(child->name()),
                      ')');
            fill(*child, name);
        }
        return name;
    }

    std::string define(instruction_ref ins, const std::string& owner) {
        if (const auto found = values_.find(ins); found != values_.end())
            return found->second;
        const std::string call = call_for(ins, owner);
        const std::string& name = values_.emplace(ins, to_text('v', values_.size())).first->second;
        statement(syntax_.declare, name, " = ", owner, syntax_.arrow, call);
        if (!ins->origin().empty())
            statement(name, is_cpp() ? "->set_origin(" : ".origin = ", terms_.text(ins->origin()), is_cpp() ? ")" : "");
        return name;
    }

    std::string call_for(instruction_ref ins, const std::string& owner) {
        if (ins->is_parameter())
            return to_text("add_parameter(", terms_.text(ins->parameter_name()), ", ", terms_.of(ins->get_shape()),
                           ')');
        if (ins->is_literal())
            return "add_literal(" + terms_.of(ins->get_literal()) + ')';
        if (ins->name() == "compiled_at_call")
            fail(
                "the graph depends on the values or shapes of inputs that give axes or ranks; fix those at the import");
        const std::string inputs = define_all(ins->inputs(), owner);
        const std::string modules = ins->module_inputs().empty() ? "" : ", " + define_all(ins->module_inputs(), owner);
        return to_text("add_instruction(", terms_.of(ins->get_operator()), ", ", inputs, modules, ')');
    }

    syntax syntax_;
    term_writer terms_;
    std::ostringstream body_;
    std::unordered_map<instruction_ref, std::string> values_;
    std::unordered_map<module_ref, std::string> modules_;
};

} // namespace
} // namespace source

void print_cpp(std::ostream& out, const program& p) { source::program_writer(source::cpp).write(out, p); }
void print_python(std::ostream& out, const program& p) { source::program_writer(source::python).write(out, p); }

} // namespace ingot
