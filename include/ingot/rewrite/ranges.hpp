#pragma once

#include <ingot/error.hpp>
#include <ingot/index_map.hpp>

#include <algorithm>
#include <initializer_list>
#include <numeric>
#include <ranges>
#include <set>
#include <string_view>

/// MIGraphX's names for the standard algorithms that its passes use on whole containers.
namespace ingot {

/// A set or a map has the key, a string has the part, or any other range has the item.
template <class Range, class T>
bool contains(const Range& all, const T& item) {
    if constexpr (requires { all.npos; })
        return all.find(item) != Range::npos;
    else if constexpr (requires { all.find(item) != all.end(); })
        return all.find(item) != all.end();
    else
        return std::find(std::begin(all), std::end(all), item) != std::end(all);
}
template <class Item, class T>
bool contains(std::initializer_list<Item> all, const T& item) {
    return std::find(all.begin(), all.end(), item) != all.end();
}

template <class Range, class Predicate>
bool all_of(const Range& all, Predicate holds) {
    return std::all_of(std::begin(all), std::end(all), holds);
}
template <class Range, class Predicate>
bool any_of(const Range& all, Predicate holds) {
    return std::any_of(std::begin(all), std::end(all), holds);
}
template <class Range, class Predicate>
bool none_of(const Range& all, Predicate holds) {
    return std::none_of(std::begin(all), std::end(all), holds);
}

template <class Range, class Output>
void copy(const Range& all, Output out) {
    std::copy(std::begin(all), std::end(all), out);
}

template <class Iterator>
auto range(Iterator first, Iterator last) {
    if constexpr (std::integral<Iterator>)
        return std::views::iota(first, last);
    else
        return std::ranges::subrange(first, last);
}
/// For what `equal_range` gives.
template <class Iterator>
auto range(std::pair<Iterator, Iterator> ends) {
    return range(ends.first, ends.second);
}
/// The numbers from 0 up to `count`.
inline auto range(std::ptrdiff_t count) { return range<std::ptrdiff_t>(0, count); }

inline std::vector<std::int64_t> invert_permutation(const std::vector<std::int64_t>& order) {
    return inverse_permutation(order);
}

inline bool starts_with(std::string_view text, std::string_view start) { return text.starts_with(start); }
inline bool ends_with(std::string_view text, std::string_view end) { return text.ends_with(end); }

} // namespace ingot

#define INGOT_THROW(message) ::ingot::fail(message)
