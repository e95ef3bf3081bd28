#pragma once

#include <ingot/element_type.hpp>

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <vector>

/// The kernel language. Running a generator builds one MLIR function; this header hides MLIR behind handles.
namespace ingot::kernel {

enum class architecture : std::uint8_t { host, nvptx, amdgpu };

/// What a kernel is compiled for, in LLVM's terms.
struct machine {
    architecture arch = architecture::host;
    /// `sm_90a`, `gfx942`, `icelake-server`, ...
    std::string processor;
    std::string features;
    /// For a host: the bytes of one vector register, and how many there are.
    int vector_bytes = 16;
    int vector_registers = 16;
    /// For a GPU: `compile` gives host code that runs one of the kernel's threads in the simulator.
    bool simulated = false;
};

/// The processor that this runs on.
const machine& host_machine();

class function;

/// A scalar, or a vector of `lanes` elements, in registers.
///
/// Any element type can be held, moved, selected and converted. Arithmetic takes float32, float64 and the integers.
/// A bool is one bit here and one byte in memory. The operands of an operator have one element type, and a scalar
/// beside a vector is repeated.
class value {
public:
    value() = default;
    value(function& owner, void* handle, element_type type, int lanes)
        : owner_(&owner), handle_(handle), type_(type), lanes_(lanes) {}

    bool defined() const { return handle_ != nullptr; }
    function& owner() const { return *owner_; }
    void* handle() const { return handle_; }
    element_type type() const { return type_; }
    /// 1 for a scalar.
    int lanes() const { return lanes_; }

private:
    function* owner_ = nullptr;
    void* handle_ = nullptr;
    element_type type_ = float_type;
    int lanes_ = 1;
};
using values = std::vector<value>;

/// A value, or a C++ number that takes the type of the value beside it.
struct operand {
    value held;
    double real = 0;
    std::int64_t integer = 0;
    bool is_number = true;
    bool is_integer = false;

    operand(const value& v) : held(v), is_number(false) {}
    template <std::integral T>
    operand(T x) : real(static_cast<double>(x)), integer(static_cast<std::int64_t>(x)), is_integer(true) {}
    template <std::floating_point T>
    operand(T x) : real(static_cast<double>(x)) {}
};

// Floats follow IEEE 754, with no contraction or reassociation. Integers wrap; `/` truncates, and it and `%` (integers
// only) are undefined where C's are. `>>` is arithmetic on a signed type. `&`, `|` and `^` also take bool.
value operator+(const operand& a, const operand& b);
value operator-(const operand& a, const operand& b);
value operator*(const operand& a, const operand& b);
value operator/(const operand& a, const operand& b);
value operator%(const operand& a, const operand& b);
value operator&(const operand& a, const operand& b);
value operator|(const operand& a, const operand& b);
value operator^(const operand& a, const operand& b);
value operator<<(const operand& a, const operand& b);
value operator>>(const operand& a, const operand& b);
value operator-(const value& a);
value operator!(const value& a);
// Each is false where an operand is NaN, apart from `!=`, which is true.
value operator<(const operand& a, const operand& b);
value operator<=(const operand& a, const operand& b);
value operator>(const operand& a, const operand& b);
value operator>=(const operand& a, const operand& b);
value operator==(const operand& a, const operand& b);
value operator!=(const operand& a, const operand& b);

/// `a * b + c`. Floats round once, except on a host with no such instruction.
value fma(const operand& a, const operand& b, const operand& c);
/// These give NaN if either operand is NaN, and either zero for +0 and -0.
value min(const operand& a, const operand& b);
value max(const operand& a, const operand& b);
value abs(const value& x);
value sqrt(const value& x);
value floor(const value& x);
value ceil(const value& x);
/// To the nearest integer, ties to even.
value nearbyint(const value& x);
value select(const value& condition, const operand& if_true, const operand& if_false);

/// One conversion instruction, among bool, the integers, float32 and float64; and between float32 and half or bf16
/// where `function::converts_natively`. A float that an integer type cannot hold gives an undefined result.
/// `convert` in kernel_math.hpp takes any two types.
value cast(const value& x, element_type type);
/// The same bits as another type. The number of lanes changes if the types' sizes differ.
value bitcast(const value& x, element_type type);

/// Repeats a scalar; a vector of that many lanes is returned as it is.
value splat(const value& x, int lanes);
value extract(const value& vector, int lane);
/// The lanes at `picks` of `a` followed by `b`. One pick gives a scalar. (`picks` is taken by value so that
/// `std::shuffle` is never the better match.)
value shuffle(const value& a, const value& b, std::vector<int> picks);
/// `count` lanes from `first` on.
value slice(const value& vector, int first, int count);
/// The lanes of all parts, scalars or vectors, in order.
value concat(const values& parts);

enum class memory_space : std::uint8_t { global, shared, local };

/// How a load or store reaches memory.
struct access {
    /// The address is a multiple of this many bytes; 0 promises only the element's size.
    int alignment = 0;
    /// A bool, scalar or one for each lane. Where it is false, memory is not touched and a load gives 0.
    value mask;
};

/// The address of elements of one type. Offsets count elements, are int32 (from -2^30 up) or int64, and may be
/// negative.
class buffer {
public:
    buffer() = default;
    buffer(function& owner, void* handle, element_type type, memory_space space)
        : owner_(&owner), handle_(handle), type_(type), space_(space) {}

    function& owner() const { return *owner_; }
    void* handle() const { return handle_; }
    element_type type() const { return type_; }
    memory_space space() const { return space_; }

    /// The same address, as elements of another type.
    buffer as(element_type type) const { return {*owner_, handle_, type, space_}; }
    /// The address of the element at a scalar offset.
    buffer at(const operand& offset) const;

    /// `lanes` neighbouring elements from a scalar offset on.
    value load(const operand& offset, int lanes = 1, const access& how = {}) const;
    void store(const operand& offset, const value& x, const access& how = {}) const;
    /// One element for each lane of `offsets`.
    value gather(const value& offsets, const value& mask = {}) const;
    void scatter(const value& offsets, const value& x, const value& mask = {}) const;
    /// A hint, which never faults.
    void prefetch(const operand& offset) const;

private:
    function* owner_ = nullptr;
    void* handle_ = nullptr;
    element_type type_ = float_type;
    memory_space space_ = memory_space::global;
};

enum class ordering : std::uint8_t { acquire, release };
enum class fence_scope : std::uint8_t { warp, block };

struct value_type {
    element_type element = float_type;
    int lanes = 1;

    friend bool operator==(const value_type&, const value_type&) = default;
};

/// An operand of an intrinsic: a value, or an address.
struct intrinsic_operand {
    value held;
    buffer address;

    intrinsic_operand(const value& v) : held(v) {}
    intrinsic_operand(const buffer& b) : address(b) {}
};

/// One kernel while it is being built. It owns its MLIR context, so different functions may be built on different
/// threads. Every operation is appended at the end of the innermost loop or branch that is open.
class function {
public:
    function(machine target, std::string name);
    function(const function&) = delete;
    function& operator=(const function&) = delete;
    ~function();

    const machine& target() const;
    const std::string& name() const;

    // Parameters may be added at any time, and are visible everywhere. They are passed in the order of these calls.
    /// A buffer that is not `written` is not written through any other parameter either. No written buffer overlaps
    /// another.
    buffer add_buffer_parameter(element_type type, bool written);
    /// An int64.
    value add_integer_parameter();
    /// On NVIDIA, the address of a `runtime::tensor_map` that is passed by value. Only bulk copies can use it.
    buffer add_tensor_map_parameter(element_type type);

    /// On a host, the int64 range of blocks that this call is to do.
    value first_block() const;
    value end_block() const;
    /// On a GPU, the exact number of threads in a block.
    void set_threads(int count);
    int threads() const;
    /// On a GPU, how many neighbouring blocks run at the same time and reach each other's shared memory. The grid is a
    /// multiple of it, and a block's rank is its index modulo it.
    void set_cluster(int blocks);
    int cluster() const;

    /// Constants are visible everywhere. `real` rounds to any float type, `integer` takes the integers and bool.
    value real(element_type type, double x);
    value integer(element_type type, std::int64_t x);
    /// The vector of these integers.
    value integers(element_type type, const std::vector<std::int64_t>& lanes);
    value zero(element_type type, int lanes = 1);

    /// Memory that a GPU block shares, aligned to 128 bytes. It is visible everywhere.
    buffer shared(element_type type, std::int64_t count);
    /// The same at a multiple of up to 1,024 bytes.
    buffer shared(element_type type, std::int64_t count, int alignment);
    std::int64_t shared_bytes() const;
    /// Memory on one thread's stack, aligned to 64 bytes. It is visible everywhere.
    buffer local(element_type type, std::int64_t count);

    /// `for (i = begin; i < end; i += step) carried = body(i, carried)`. The counter has the type of whichever bound
    /// is a value, else int32. The backend does not unroll it.
    values loop(const operand& begin, const operand& end, std::int64_t step, const values& carried,
                const std::function<values(const value& i, const values& carried)>& body);
    void loop(const operand& begin, const operand& end, std::int64_t step,
              const std::function<void(const value& i)>& body);
    /// `while (condition(carried)) carried = body(carried)`.
    values loop_while(const values& carried, const std::function<value(const values&)>& condition,
                      const std::function<values(const values&)>& body);
    /// The condition is a scalar bool. Both sides give values of the same types.
    values branch(const value& condition, const std::function<values()>& if_true,
                  const std::function<values()>& if_false);
    void when(const value& condition, const std::function<void()>& body);

    /// True if `x` may be used here: it was not made inside a loop or branch that has since closed.
    bool is_visible(const value& x) const;

    /// True if `cast` goes between float32 and this narrower float without calling a library.
    bool converts_natively(element_type type) const;

    /// Calls an LLVM intrinsic. Several results are the fields of the struct that it returns.
    values intrinsic(const std::string& name, const std::vector<value_type>& results,
                     const std::vector<intrinsic_operand>& operands);

    /// One instruction for which LLVM has no intrinsic, as LLVM's inline assembly. The simulator knows it by its
    /// first word.
    values assembly(const std::string& text, const std::string& constraints, const std::vector<value_type>& results,
                    const std::vector<intrinsic_operand>& operands);

    /// A memory fence on AMD, where a barrier orders no accesses by itself.
    void fence(ordering order, fence_scope among = fence_scope::block);

    /// The MLIR behind it, for the files that implement the language.
    struct state;
    state& get_state() const { return *state_; }

private:
    std::unique_ptr<state> state_;
};

} // namespace ingot::kernel
