#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// The instructions from `first` up to `last`, each as an `instruction_ref`.
struct instruction_range {
    struct iterator {
        using iterator_category = std::input_iterator_tag;
        using iterator_concept = std::forward_iterator_tag;
        using value_type = instruction_ref;
        using difference_type = std::ptrdiff_t;

        instruction_ref at;

        instruction_ref operator*() const { return at; }
        iterator& operator++() {
            ++at;
            return *this;
        }
        iterator operator++(int) { return {at++}; }
        friend bool operator==(const iterator&, const iterator&) = default;
    };

    instruction_ref first;
    instruction_ref last;

    iterator begin() const { return {first}; }
    iterator end() const { return {last}; }
};

/// Walks a module, or a stretch of one, as it changes: what is inserted further on is visited too. The current
/// instruction must not be removed. `module::instructions` gives a list that does not change.
template <class Instructions>
    requires std::same_as<decltype(std::declval<const Instructions&>().begin()), instruction_ref>
instruction_range iterator_for(const Instructions& all) {
    return {all.begin(), all.end()};
}

/// The instructions as they are now, last first.
std::vector<instruction_ref> reverse_iterator_for(const module& m);

} // namespace ingot
