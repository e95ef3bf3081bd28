#include "npy.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace ingot::driver {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// NumPy's kind and size: `f4`.
std::string type_code(element_type type) {
    if (type == bool_type)
        return "b1";
    if (is_integer(type) && !is_storage_only(type))
        return to_text(is_signed(type) ? 'i' : 'u', size_of(type));
    return to_text(type == half_type || size_of(type) >= sizeof(float) ? 'f' : 'V', size_of(type));
}

element_type type_of(std::string_view code, element_type wanted) {
    // ml_dtypes describes e5m2 as a float of one byte.
    if (code == "f1")
        return fp8e5m2_type;
    if (code == type_code(wanted))
        return wanted;
    for (int type = bool_type; type < tuple_type && !code.starts_with('V'); ++type) {
        if (code == type_code(static_cast<element_type>(type)))
            return static_cast<element_type>(type);
    }
    fail("its elements have NumPy's type '", code, "', but ", wanted, " is needed");
}

/// Takes `count` bytes from the front.
std::string_view take(std::string_view& bytes, std::size_t count) {
    if (bytes.size() < count)
        fail("it is cut short");
    const std::string_view front = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return front;
}

/// The header is a Python dictionary. This gives what follows one of its keys.
std::string_view entry(std::string_view header, std::string_view key) {
    const std::size_t start = header.find_first_not_of(": ", header.find(':', header.find(key)));
    if (start == std::string_view::npos)
        fail("its header has no '", key, "'");
    return header.substr(start);
}

std::vector<std::int64_t> read_sizes(std::string_view text) {
    std::vector<std::int64_t> sizes;
    while (true) {
        take(text, text.find_first_not_of("(, L"));
        if (text.starts_with(')'))
            return sizes;
        const auto [end, problem] = std::from_chars(text.begin(), text.end(), sizes.emplace_back());
        if (problem != std::errc{} || sizes.back() < 0)
            fail("the shape in its header is not a list of sizes");
        text = {end, text.end()};
    }
}

std::vector<std::int64_t> column_major_strides(const std::vector<std::int64_t>& sizes) {
    std::vector<std::int64_t> strides(sizes.size(), 1);
    for (std::size_t i = 1; i < sizes.size(); ++i)
        strides[i] = strides[i - 1] * sizes[i - 1];
    return strides;
}

} // namespace

argument decode_npy(std::string_view bytes, element_type wanted) {
    if (!bytes.starts_with(magic))
        fail("it is not a .npy file; write one with numpy.save");
    const char major_version = take(bytes, magic.size() + 2)[magic.size()];
    const std::string_view length_bytes = take(bytes, major_version == 1 ? 2 : 4);
    std::uint32_t header_length = 0;
    std::memcpy(&header_length, length_bytes.data(), length_bytes.size());
    const std::string_view header = take(bytes, header_length);

    std::string_view description = entry(header, "descr");
    const char byte_order = take(description, 2)[1];
    const element_type type = type_of(description.substr(0, description.find_first_of("'\"")), wanted);
    const std::vector<std::int64_t> sizes = read_sizes(entry(header, "shape"));
    const shape s{type, sizes};
    if (bytes.size() != s.bytes())
        fail("it has ", bytes.size(), " bytes of data, but ", s, " takes ", s.bytes());

    argument stored(s);
    std::ranges::copy(bytes, stored.data());
    for (std::size_t i = 0; byte_order == '>' && i < bytes.size(); i += size_of(type))
        std::reverse(stored.data() + i, stored.data() + i + size_of(type));
    if (entry(header, "fortran_order").starts_with("True") && !bytes.empty())
        return argument(s, stored.data(), stored.owner(), column_major_strides(sizes)).contiguous();
    return stored;
}

std::string encode_npy(const argument& tensor) {
    const shape& s = tensor.get_shape();
    std::string header = to_text("{'descr': '<", type_code(s.type()), "', 'fortran_order': False, 'shape': (");
    for (const std::size_t size : s.lens())
        header += to_text(size, ", ");
    header += ")}";
    // The data starts at a multiple of 64 bytes, after the magic, the version, the header's length and the header.
    constexpr std::size_t alignment = 64;
    header.append(alignment - 1 - (magic.size() + 4 + header.size()) % alignment, ' ').push_back('\n');

    std::string bytes = to_text(magic, '\1', '\0', static_cast<char>(header.size() % 256),
                                static_cast<char>(header.size() / 256), header);
    const argument ordered = tensor.contiguous();
    return bytes.append(ordered.data(), ordered.data() + s.bytes());
}

} // namespace ingot::driver
