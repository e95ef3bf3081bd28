#pragma once

#include <ingot/expr.hpp>

#include <ingot_saved.pb.h>

#include <unordered_map>

/// A file holds expressions as plain arithmetic, which does not depend on the canonical form of one release.
namespace ingot::saved {

/// Lists each expression once, after its operands.
class expression_writer {
public:
    explicit expression_writer(proto::Header& header) : header_(&header) {}

    std::uint32_t index_of(const expr& e);

private:
    proto::Expression encode(const expr& e);

    proto::Header* header_;
    std::unordered_map<expr, std::uint32_t> indices_;
};

class expression_reader {
public:
    explicit expression_reader(const proto::Header& header);

    const expr& at(std::uint32_t index) const;

private:
    expr decode(const proto::Expression& node) const;

    std::vector<expr> expressions_;
};

} // namespace ingot::saved
