#pragma once

#include <ingot/matcher.hpp>
#include <ingot/text.hpp>

#include <sstream>

namespace ingot::test {

/// A program whose instructions can be named by their labels. Each line of its text is one statement, and those that
/// are indented by exactly four spaces get their label as their origin.
class labelled {
public:
    explicit labelled(const std::string& text) : p(parse_text(with_origins(text))), m(*p.get_main_module()) {}

    instruction_ref operator[](const std::string& label) const {
        for (instruction_ref ins : m.instructions())
            if (ins->origin() == label)
                return ins;
        fail("there is no label ", label);
    }

    /// The labels of the instructions that match, in the module's order.
    std::string matching(const match::pattern& wanted) const {
        std::vector<instruction_ref> all = m.instructions();
        std::erase_if(all, [&](auto ins) { return ins->is_return() || !match::instruction_matches(m, ins, wanted); });
        return labels(all);
    }

    static std::string labels(const std::vector<instruction_ref>& some) {
        std::string text;
        for (instruction_ref ins : some)
            text += (text.empty() ? "" : " ") + (ins->origin().empty() ? ins->name() : ins->origin());
        return text;
    }

    program p;
    module& m;

private:
    static std::string with_origins(const std::string& text) {
        std::istringstream lines(text);
        std::string result;
        for (std::string line; std::getline(lines, line); result += line + '\n') {
            const std::size_t end = line.find(" = ");
            if (line.find_first_not_of(' ') == 4 && end != std::string::npos && line.find("@module") == line.npos)
                line += " from \"" + line.substr(4, end - 4) + '"';
        }
        return result;
    }
};

} // namespace ingot::test
