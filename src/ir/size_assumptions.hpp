#pragma once

#include <ingot/program.hpp>

namespace ingot {

/// The dimensions of a call's inputs, by their names.
using input_dims = std::map<std::string, std::vector<std::int64_t>>;

struct input_axis {
    std::string input;
    std::size_t axis = 0;
};

/// Tells the calls for which an import holds.
struct size_guard {
    /// For each symbol, the dimensions that it stands for. They must be equal.
    std::map<std::string, std::vector<input_axis>> places;
    std::vector<expr> conditions;

    /// True if every call meets it.
    bool is_trivial() const;
    /// `size_at` gives nothing for an input that is absent or has too few dimensions. What depends on that holds, so
    /// that the program itself can say what is wrong.
    bool holds(const std::function<std::optional<std::int64_t>(const input_axis&)>& size_at) const;
};

/// Tells whether a module has been edited. It keeps no weights alive.
class module_snapshot {
public:
    explicit module_snapshot(const module& m);
    friend bool operator==(const module_snapshot&, const module_snapshot&) = default;

private:
    struct step {
        operation op;
        shape result;
        std::vector<std::size_t> inputs;
        const char* data = nullptr;
        /// Tells a literal from a later one at the same address.
        std::weak_ptr<const void> owner;

        bool operator==(const step& other) const;
    };

    void add(const module& m);

    std::vector<step> steps_;
    std::vector<std::string> output_names_;
};

/// What an importer took for granted of the inputs' sizes, to give faster kernels and fixed ranks.
struct size_assumptions {
    size_guard guard;
    module_snapshot imported;
    /// Imports the model for the last of these calls. Sizes of one name share a symbol if they agree in all of them.
    std::function<program(const std::vector<input_dims>& calls)> import_for;
};

} // namespace ingot
