#pragma once

#include <list>
#include <map>

namespace ingot::runtime {

/// Holds at most `capacity` values. A hit allocates nothing.
template <class Key, class Value>
class lru_cache {
public:
    explicit lru_cache(std::size_t capacity) : capacity_(capacity) {}
    lru_cache(const lru_cache&) = delete;
    lru_cache& operator=(const lru_cache&) = delete;
    ~lru_cache() = default;

    bool full() const { return entries_.size() >= capacity_; }

    /// On a miss `make()` gives the value, and the one that was asked for longest ago makes room for it.
    template <class Make>
    Value& get(const Key& key, const Make& make) {
        if (const auto found = entries_.find(key); found != entries_.end()) {
            by_age_.splice(by_age_.end(), by_age_, found->second.place);
            return found->second.value;
        }
        Value made = make();
        if (full()) {
            entries_.erase(by_age_.front());
            by_age_.pop_front();
        }
        std::list<Key> newest{key};
        Value& value = entries_.emplace(key, entry{std::move(made), newest.begin()}).first->second.value;
        by_age_.splice(by_age_.end(), newest);
        return value;
    }

private:
    struct entry {
        Value value;
        std::list<Key>::iterator place;
    };

    std::size_t capacity_;
    std::list<Key> by_age_;
    std::map<Key, entry> entries_;
};

} // namespace ingot::runtime
