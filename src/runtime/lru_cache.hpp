#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace ingot::runtime {

/// Holds at most `capacity` values. A hit allocates nothing.
template <class Key, class Value>
class lru_cache {
public:
    explicit lru_cache(std::size_t capacity) : capacity_(capacity) {}

    bool full() const { return entries_.size() >= capacity_; }

    /// On a miss `make()` gives the value, and the one that was asked for longest ago makes room for it.
    template <class Make>
    Value& get(const Key& key, const Make& make) {
        auto found = entries_.find(key);
        if (found == entries_.end()) {
            Value made = make();
            if (full())
                entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& it) { return it.second.used; }));
            found = entries_.emplace(key, entry{std::move(made)}).first;
        }
        found->second.used = ++clock_;
        return found->second.value;
    }

private:
    struct entry {
        Value value;
        std::uint64_t used = 0;
    };

    std::size_t capacity_;
    std::uint64_t clock_ = 0;
    std::map<Key, entry> entries_;
};

} // namespace ingot::runtime
