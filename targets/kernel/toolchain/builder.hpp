#pragma once

#include "targets/kernel/toolchain/foreign_types.hpp"
#include <ingot/kernel.hpp>

#include <optional>
#include <string_view>

namespace ingot::kernel {

/// LLVM's numbers, which NVPTX and AMDGPU have in common.
inline constexpr unsigned global_address_space = 1;
inline constexpr unsigned shared_address_space = 3;
/// NVPTX's for the shared memory of a whole cluster, and AMDGPU's for descriptors.
inline constexpr unsigned cluster_address_space = 7;
inline constexpr unsigned buffer_resource_address_space = 8;

inline value_type type_of(const value& x) { return {x.type(), x.lanes()}; }

/// Appends MLIR operations to a function. Its callers check types; it checks only that operands are visible.
///
/// Floats narrower than float32 are held as integers, so that no backend converts them when it only has to move them.
class builder {
public:
    builder(function& owner, const machine& target, const std::string& name);
    builder(const builder&) = delete;
    builder& operator=(const builder&) = delete;
    ~builder();

    buffer buffer_parameter(element_type type, bool written);
    value integer_parameter();
    /// It is the only kind of a GPU's parameter that points into the generic address space.
    buffer tensor_map_parameter(element_type type);
    buffer shared(element_type type, std::int64_t byte_offset, int alignment);
    buffer local(element_type type, std::int64_t bytes);
    /// Constant bytes in a processor's code. The tables of one name are one.
    buffer table(const std::string& name, std::string_view bytes);

    /// `bits` has one entry for each lane, or one for all.
    value constant(value_type type, const std::vector<std::int64_t>& bits);
    value poison(value_type type);

    /// An operation that has no attributes, such as `arith.addf`.
    value operation(std::string_view name, value_type result, std::initializer_list<value> operands);
    /// See `vendor_op`.
    values operation(const std::string& name, const std::string& attributes, const std::vector<value_type>& results,
                     const std::vector<intrinsic_operand>& operands);
    /// An operation that gives an address, which stands for the same elements as `model`.
    buffer address(const std::string& name, const std::vector<intrinsic_operand>& operands, unsigned address_space,
                   const buffer& model);
    /// The predicate is spelled as in `arith.cmpf` or `arith.cmpi`.
    value compare(std::string_view predicate, const value& a, const value& b);
    /// Between float32 and half or bf16.
    value convert_narrow(const value& x, element_type type);
    /// `a` and `b` are vectors of one type; a pick of -1 is any value.
    value shuffle(const value& a, const value& b, const std::vector<int>& picks);
    /// `callee` is inline assembly if there are constraints, and otherwise the name of an intrinsic.
    values call(const std::string& callee, const std::optional<std::string>& constraints,
                const std::vector<value_type>& results, const std::vector<intrinsic_operand>& operands);

    /// The address without the constant that `offset` added last, and that constant in bytes.
    std::pair<buffer, std::int64_t> split_offset(const buffer& address) const;
    buffer offset(const buffer& base, const value& elements);
    /// A mask is undefined, or a vector.
    value load(const buffer& from, int lanes, int alignment, const value& mask);
    void store(const buffer& to, const value& x, int alignment, const value& mask);
    value gather(const buffer& from, const value& offsets, const value& mask);
    void scatter(const buffer& to, const value& offsets, const value& x, const value& mask);
    /// Takes the larger of the unsigned `x` and what is there, or else their sum.
    void atomic(const buffer& to, const value& x, bool takes_larger);
    void fence(ordering order, fence_scope among);

    values loop(const value& begin, const value& end, const value& step, const values& carried,
                const std::function<values(const value&, const values&)>& body);
    values loop_while(const values& carried, const std::function<value(const values&)>& condition,
                      const std::function<values(const values&)>& body);
    values branch(const value& condition, const std::function<values()>& if_true,
                  const std::function<values()>& if_false);
    bool is_visible(const value& x) const;

    /// Ends the function, and gives the module that holds it.
    mlir::Operation* finish();

private:
    struct impl;
    std::unique_ptr<impl> impl_;
};

} // namespace ingot::kernel
