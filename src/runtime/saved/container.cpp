#include "src/runtime/saved/container.hpp"

#include "src/runtime/device/cpu/parallel.hpp"
#include "src/runtime/saved/checksum.hpp"

#include <ingot/error.hpp>

#include <array>
#include <bit>
#include <cstring>

namespace ingot::saved {
namespace {

static_assert(std::endian::native == std::endian::little);

/// As in PNG, a transfer as text changes the first byte or the line ends.
constexpr std::array<char, 8> signature = {'\x89', 'I', 'N', 'G', 'O', 'T', '\r', '\n'};
constexpr std::size_t blob_alignment = 256;
constexpr std::array<char, blob_alignment> zeros = {};

/// The signature and the version are where they are in every format.
struct prefix {
    std::array<char, 8> magic = signature;
    std::uint32_t version = format_version;
    std::uint32_t header_bytes = 0;
    std::uint64_t header_checksum = 0;
};
static_assert(sizeof(prefix) == 24);

std::string_view padding_after(std::size_t offset) { return {zeros.data(), -offset % blob_alignment}; }

std::vector<std::uint64_t> checksums_of(std::span<const std::string_view> blobs) {
    std::vector<std::uint64_t> checksums(blobs.size());
    runtime::parallel_ranges(std::ssize(blobs), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i)
            checksums[i] = runtime::checksum_of(blobs[i]);
    });
    return checksums;
}

/// Gives a file's parts in order.
class cursor {
public:
    explicit cursor(std::string_view file) : file_(file) {}

    std::size_t offset() const { return offset_; }

    std::string_view take(std::uint64_t bytes) {
        if (bytes > file_.size() - offset_)
            damaged(to_text("it is cut short, at ", file_.size(), " bytes"));
        offset_ += bytes;
        return file_.substr(offset_ - bytes, bytes);
    }

private:
    std::string_view file_;
    std::size_t offset_ = 0;
};

} // namespace

void damaged(std::string_view how) { fail("the file is damaged (", how, "); copy it or compile the model again"); }

file_image::file_image(proto::Header header, std::span<const std::string_view> blobs, std::uint32_t version) {
    const std::vector<std::uint64_t> checksums = checksums_of(blobs);
    for (std::size_t i = 0; i < blobs.size(); ++i) {
        proto::Blob& listed = *header.add_blobs();
        listed.set_bytes(blobs[i].size());
        listed.set_checksum(checksums[i]);
    }
    std::string encoded;
    if (!header.SerializeToString(&encoded))
        fail("its header would be larger than 2 GB");
    const prefix first{.version = version,
                       .header_bytes = static_cast<std::uint32_t>(encoded.size()),
                       .header_checksum = runtime::checksum_of(encoded)};
    start_ = std::string(reinterpret_cast<const char*>(&first), sizeof(first)) + encoded;

    pieces_.push_back(start_);
    std::size_t offset = start_.size();
    for (const std::string_view blob : blobs) {
        pieces_.insert(pieces_.end(), {padding_after(offset), blob});
        offset += padding_after(offset).size() + blob.size();
    }
}

file_contents open_container(std::string_view file) {
    if (!file.starts_with(std::string_view(signature.data(), signature.size())))
        fail(file.empty() ? "the file is empty" : "the file is not a saved executable, or its start is damaged",
             "; make one with ingot compile -o");
    cursor next(file);
    prefix first;
    std::memcpy(&first, next.take(sizeof(first)).data(), sizeof(first));
    if (first.version > format_version)
        fail("the file has the newer format ", first.version, ", and this Ingot reads formats up to ", format_version,
             "; upgrade Ingot, or compile the model again");
    if (first.version == 0)
        damaged("its format is 0");

    file_contents contents;
    contents.version = first.version;
    const std::string_view header = next.take(first.header_bytes);
    if (runtime::checksum_of(header) != first.header_checksum)
        damaged("its header fails its checksum");
    if (header.size() > std::numeric_limits<int>::max() ||
        !contents.header.ParseFromArray(header.data(), static_cast<int>(header.size())))
        damaged("its header cannot be parsed");

    for (const proto::Blob& listed : contents.header.blobs()) {
        if (const std::string_view padding = padding_after(next.offset()); next.take(padding.size()) != padding)
            damaged(to_text("the padding before byte ", next.offset(), " is not zero"));
        contents.blobs.push_back(next.take(listed.bytes()));
    }
    if (next.offset() != file.size())
        damaged(to_text("it has ", file.size() - next.offset(), " bytes too many"));

    const std::vector<std::uint64_t> checksums = checksums_of(contents.blobs);
    for (int i = 0; i < contents.header.blobs_size(); ++i)
        if (checksums[i] != contents.header.blobs(i).checksum())
            damaged(to_text("the code or weights at byte ", contents.blobs[i].data() - file.data(),
                            " fail their checksum"));
    return contents;
}

} // namespace ingot::saved
