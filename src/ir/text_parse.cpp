#include "src/base/stack.hpp"
#include "src/ir/text_literal.hpp"
#include "src/ir/text_terms.hpp"

#include <ingot/text.hpp>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace ingot {
namespace text {
namespace {

/// One module, and the labels that its statements have defined.
struct scope {
    module* target;
    std::unordered_map<std::string, instruction_ref> values;
    std::unordered_map<std::string, module_ref> modules;
};

class program_reader {
public:
    program_reader(std::string_view text, const text_options& options)
        : source_(text), terms_(source_, options.dim_params) {}

    program read() {
        read_version();
        read_statements(*result_.get_main_module());
        if (source_.peek().kind != token_kind::end)
            source_.expected("the end of the text");
        terms_.check_overrides_used();
        return std::move(result_);
    }

private:
    /// A keyword is a label like any other where `=` follows it.
    bool accept_keyword(std::string_view word) { return !source_.peek_second().is("=") && source_.accept(word); }

    void read_version() {
        const token start = source_.peek();
        if (!accept_keyword("ingot"))
            return;
        const std::int64_t written = source_.read_integer();
        if (written != version)
            fail_at(start, "this is version ", written, " of the text form, and this Ingot reads version ", version);
    }

    void read_statements(module& m) {
        const lexer::nesting level(source_);
        scope labels{&m};
        while (source_.peek().kind != token_kind::end && !source_.peek().is("}")) {
            const token start = source_.peek();
            if (source_.accept("@return")) {
                located(start, [&] { read_return(labels); });
                return;
            }
            located(start, [&] { read_statement(labels); });
        }
    }

    void read_statement(scope& labels) {
        if (accept_keyword("symbol")) {
            const std::string name = source_.read_name("a symbol's name");
            const std::int64_t low = source_.read_integer();
            terms_.declare_symbol(name, {low, source_.read_integer()});
        } else if (accept_keyword("metadata")) {
            const std::string key = source_.read_string("a key");
            if (!result_.metadata.emplace(key, source_.read_string("a value")).second)
                fail("the metadata \"", key, "\" is given twice");
        } else {
            read_definition(labels);
        }
    }

    void read_definition(scope& labels) {
        if (!source_.peek_second().is("="))
            source_.expected("a statement such as 'label = op(inputs)'");
        const std::string label = source_.read_name("a label");
        source_.expect("=");
        if (labels.values.contains(label) || labels.modules.contains(label))
            fail("'", label, "' is already defined");
        if (source_.accept("@module")) {
            labels.modules[label] = read_module(labels, label);
            return;
        }
        instruction_ref ins = read_instruction(labels);
        if (accept_keyword("from"))
            ins->set_origin(source_.read_string("a node's name"));
        labels.values[label] = ins;
    }

    module_ref read_module(const scope& labels, const std::string& label) {
        const bool named = source_.peek().kind == token_kind::string;
        module_ref child = labels.target->create_module(named ? source_.read_string("a name") : label);
        source_.expect("{");
        read_statements(*child);
        source_.expect("}");
        return child;
    }

    instruction_ref read_instruction(const scope& labels) {
        module& m = *labels.target;
        if (source_.accept("@param")) {
            std::string name = source_.read_string("the parameter's name");
            source_.expect(":");
            return m.add_parameter(std::move(name), terms_.read_shape());
        }
        if (source_.accept("@literal"))
            return m.add_literal(read_elements(source_, terms_.read_shape()));

        const operation op = terms_.read_operation();
        std::vector<instruction_ref> inputs;
        std::vector<module_ref> modules;
        if (source_.peek().is("("))
            source_.read_list("(", ")", [&] { inputs.push_back(read_use(labels.values, "value")); });
        if (source_.peek().is("["))
            source_.read_list("[", "]", [&] { modules.push_back(read_use(labels.modules, "module")); });
        instruction_ref ins = m.add_instruction(op, std::move(inputs), std::move(modules));
        if (source_.accept(":"))
            check_shape(ins);
        return ins;
    }

    void check_shape(instruction_ref ins) {
        const token start = source_.peek();
        const shape written = terms_.read_shape();
        // Reading an expression simplifies it again, which may give another form than the one that was printed.
        if (written != ins->get_shape() && source_.source_since(start) != to_text(ins->get_shape()))
            fail_at(start, ins->name(), " gives ", ins->get_shape(), ", not ", written);
    }

    template <class T>
    T read_use(const std::unordered_map<std::string, T>& defined, std::string_view what) {
        const token start = source_.peek();
        const std::string label = source_.read_name("a label");
        const auto found = defined.find(label);
        if (found == defined.end())
            fail_at(start, "no ", what, " '", label, "' is defined earlier in this module");
        return found->second;
    }

    void read_return(const scope& labels) {
        std::vector<instruction_ref> outputs;
        std::vector<std::string> names;
        source_.read_list("(", ")", [&] {
            outputs.push_back(read_use(labels.values, "value"));
            names.push_back(source_.accept("as") ? source_.read_string("the output's name")
                                                 : default_output_name(names.size()));
        });
        labels.target->add_return(std::move(outputs), std::move(names));
    }

    lexer source_;
    term_reader terms_;
    program result_;
};

std::string read_file(const std::string& path) {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
    std::string contents;
    std::array<char, 1U << 16U> block{};
    while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0)
        contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (!file || std::ferror(file.get()) != 0)
        fail("cannot read '", path, "': ", std::generic_category().message(errno));
    return contents;
}

} // namespace
} // namespace text

program parse_text(std::string_view text, const text_options& options) {
    return with_large_stack([&] { return text::program_reader(text, options).read(); });
}

program parse_text_file(const std::string& path, const text_options& options) {
    const std::string contents = text::read_file(path);
    try {
        program parsed = parse_text(contents, options);
        parsed.source_files.emplace_back(path);
        return parsed;
    } catch (const error& failure) {
        fail(path, ": ", failure.what());
    }
}

} // namespace ingot
