#include "src/base/expr_node.hpp"
#include "src/ir/text_literal.hpp"

#include <ingot/text.hpp>

#include <iostream>
#include <ranges>

namespace ingot {
namespace text {
namespace {

constexpr std::size_t all_elements = std::numeric_limits<std::size_t>::max();
constexpr std::size_t few_elements = 8;

using symbol_ranges = std::map<std::string, interval>;

void collect_symbols(const expr& e, symbol_ranges& found) {
    for (const expr& symbol : e.symbols())
        found.emplace(symbol.name(), symbol.range());
}

void collect_symbols(const shape& s, symbol_ranges& found) {
    if (s.type() == tuple_type) {
        for (const shape& result : s.sub_shapes())
            collect_symbols(result, found);
        return;
    }
    for (const expr& dim : s.dims())
        collect_symbols(dim, found);
}

void collect_symbols(const module& m, symbol_ranges& found) {
    for (instruction_ref ins : m.instructions()) {
        collect_symbols(ins->get_shape(), found);
        for (const attribute& each : ins->get_operator().get_attributes()) {
            each.content.transform([&](const expr& e) {
                collect_symbols(e, found);
                return e;
            });
        }
    }
    for (module_ref child : m.get_sub_modules())
        collect_symbols(*child, found);
}

void write_symbols(std::ostream& out, const module& m) {
    symbol_ranges found;
    collect_symbols(m, found);
    for (const auto& [name, range] : found) {
        if (range == interval{0, expr::largest_size})
            continue;
        out << "symbol ";
        write_name(out, name);
        out << ' ' << range.low << ' ' << range.high << '\n';
    }
}

/// Prints parameters first, and each literal and submodule just ahead of its first user, so that the text does not
/// depend on when a pass happened to add them.
class module_printer {
public:
    module_printer(std::ostream& out, std::size_t most_elements, std::string indent = {})
        : out_(out), most_elements_(most_elements), indent_(std::move(indent)) {}

    void print(const module& m) {
        if (m.size() == 0)
            return;
        for (instruction_ref parameter : m.get_parameters())
            define(parameter);
        const std::vector<instruction_ref> all = m.instructions();
        // A module puts each new literal ahead of the others, so this order reads back as it is.
        for (instruction_ref ins : std::views::reverse(all)) {
            if (ins->is_literal() && ins->outputs().empty() && m.get_returns() != std::vector{ins})
                define(ins);
        }
        for (instruction_ref ins : all) {
            if (!ins->is_return() && !ins->is_literal())
                define(ins);
        }
        print_return(m);
    }

    /// Prints some of the module's lines, numbered as in the whole. The stream is silenced for all else.
    void print_only(const module& m, const std::vector<instruction_ref>& some) {
        out_.setstate(std::ios::failbit);
        print(m);
        out_.clear();
        for (instruction_ref ins : some) {
            if (!m.has_instruction(ins))
                fail("an instruction to print is not in the module '", m.name(), "'");
            if (ins->is_return())
                print_return(m);
            else
                print_line(ins);
        }
    }

private:
    void define(instruction_ref ins) {
        if (values_.contains(ins))
            return;
        for (instruction_ref input : ins->inputs())
            define(input);
        for (module_ref child : ins->module_inputs())
            define(child);
        const std::size_t number = values_.size();
        values_[ins] = number;
        print_line(ins);
    }

    void print_line(instruction_ref ins) {
        out_ << indent_ << 'v' << values_.at(ins) << " = ";
        print_instruction(ins);
        if (!ins->origin().empty()) {
            out_ << " from ";
            write_quoted(out_, ins->origin(), '"');
        }
        out_ << '\n';
    }

    void define(module_ref child) {
        const std::size_t number = modules_.size();
        if (!modules_.emplace(child, number).second)
            return;
        out_ << indent_ << 'm' << number << " = @module ";
        write_quoted(out_, child->name(), '"');
        out_ << " {\n";
        module_printer(out_, most_elements_, indent_ + "    ").print(*child);
        out_ << indent_ << "}\n";
    }

    void print_instruction(instruction_ref ins) {
        if (ins->is_literal()) {
            out_ << "@literal " << ins->get_shape() << ' ';
            write_elements(out_, ins->get_literal(), most_elements_);
            return;
        }
        if (ins->is_parameter()) {
            out_ << "@param ";
            write_quoted(out_, ins->parameter_name(), '"');
        } else {
            print_operation(ins->get_operator());
            print_labels("(", 'v', ins->inputs(), values_, ")");
            if (!ins->module_inputs().empty())
                print_labels(" [", 'm', ins->module_inputs(), modules_, "]");
        }
        out_ << " : " << ins->get_shape();
    }

    void print_operation(const operation& op) {
        if (is_identifier(op.name())) {
            out_ << op;
            return;
        }
        write_quoted(out_, op.name(), '\'');
        out_ << to_text(op).substr(op.name().size());
    }

    template <class T>
    void print_labels(std::string_view open, char prefix, const std::vector<T>& items,
                      const std::unordered_map<T, std::size_t>& numbers, std::string_view close) {
        out_ << open;
        for (std::size_t i = 0; i < items.size(); ++i)
            out_ << (i > 0 ? ", " : "") << prefix << numbers.at(items[i]);
        out_ << close;
    }

    void print_return(const module& m) {
        const std::vector<instruction_ref> outputs = m.get_returns();
        const std::vector<std::string> names = m.get_output_names();
        for (instruction_ref output : outputs)
            define(output);
        out_ << indent_ << "@return(";
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            out_ << (i > 0 ? ", " : "") << 'v' << values_.at(outputs[i]);
            if (names[i] != default_output_name(i)) {
                out_ << " as ";
                write_quoted(out_, names[i], '"');
            }
        }
        out_ << ")\n";
    }

    std::ostream& out_;
    std::size_t most_elements_;
    std::string indent_;
    std::unordered_map<instruction_ref, std::size_t> values_;
    std::unordered_map<module_ref, std::size_t> modules_;
};

void write_module(std::ostream& out, const module& m, std::size_t most_elements) {
    write_symbols(out, m);
    module_printer(out, most_elements).print(m);
}

void write_program(std::ostream& out, const program& p, std::size_t most_elements) {
    out << "ingot " << version << '\n';
    for (const auto& [key, content] : p.metadata) {
        out << "metadata ";
        write_quoted(out, key, '"');
        out << ' ';
        write_quoted(out, content, '"');
        out << '\n';
    }
    write_module(out, *p.get_main_module(), most_elements);
}

} // namespace
} // namespace text

std::ostream& operator<<(std::ostream& out, const module& m) {
    text::write_module(out, m, text::all_elements);
    return out;
}

std::ostream& operator<<(std::ostream& out, const program& p) {
    text::write_program(out, p, text::all_elements);
    return out;
}

void print_abbreviated(std::ostream& out, const program& p) { text::write_program(out, p, text::few_elements); }

void program::debug_print() const { print_abbreviated(std::cout, *this); }
void module::debug_print() const { text::write_module(std::cout, *this, text::few_elements); }
void module::debug_print(instruction_ref ins) const { debug_print(std::vector{ins}); }
void instruction::debug_print() const { owner_->debug_print(&*position_); }

void module::debug_print(const std::vector<instruction_ref>& some) const {
    std::ostringstream lines;
    text::module_printer(lines, text::few_elements).print_only(*this, some);
    std::cout << lines.str();
}

} // namespace ingot
