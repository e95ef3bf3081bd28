#include "src/ir/symbols.hpp"

#include <algorithm>

namespace ingot {
namespace {

void visit_shape(const shape& s, const symbol_visitor& visit) {
    for (const expr& dim : s.dims())
        std::ranges::for_each(dim.symbols(), visit);
    for (const shape& part : s.sub_shapes())
        visit_shape(part, visit);
}

void visit_own_symbols(instruction_ref ins, const symbol_visitor& visit) {
    visit_shape(ins->get_shape(), visit);
    ins->get_operator().transform([&](const expr& e) {
        std::ranges::for_each(e.symbols(), visit);
        return e;
    });
}

class scope_checker {
public:
    explicit scope_checker(const module& m) {
        for (instruction_ref parameter : m.get_parameters())
            for (const expr& dim : parameter->dims())
                if (dim.is_symbol())
                    bound_.emplace(dim.name(), dim);
    }

    void check(const module& m) {
        std::vector<std::string> added;
        for (instruction_ref ins : m.instructions()) {
            for (const expr& symbol : symbols_defined_by(ins)) {
                if (!bound_.emplace(symbol.name(), symbol).second)
                    fail(ins->describe(), " defines the size ", symbol, ", which has a value already");
                added.push_back(symbol.name());
            }
            visit_own_symbols(ins, [&](const expr& symbol) { expect_bound(ins, symbol); });
            for (module_ref body : ins->module_inputs())
                check(*body);
        }
        for (const std::string& name : added)
            bound_.erase(name);
    }

private:
    void expect_bound(instruction_ref ins, const expr& symbol) const {
        const auto found = bound_.find(symbol.name());
        if (found == bound_.end())
            fail(ins->describe(), " uses the size ", symbol,
                 ", which is not a dimension of any input, nor defined by an earlier instruction");
        if (found->second != symbol)
            fail(ins->describe(), " gives the size ", symbol, " another range than an input does");
    }

    std::map<std::string, expr> bound_;
};

} // namespace

std::vector<expr> symbols_defined_by(instruction_ref ins) {
    if (ins->type() == tuple_type)
        for (const attribute& each : ins->get_operator().get_attributes())
            if (each.name == "defines")
                return each.content.to<std::vector<expr>>();
    return {};
}

void for_each_symbol(instruction_ref ins, const symbol_visitor& visit) {
    visit_own_symbols(ins, visit);
    for (module_ref body : ins->module_inputs())
        for (instruction_ref inner : body->instructions())
            for_each_symbol(inner, visit);
}

void expect_bound_symbols(const module& m) { scope_checker{m}.check(m); }

} // namespace ingot
