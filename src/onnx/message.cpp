#include "src/onnx/message.hpp"

#include <ingot/error.hpp>

#include <google/protobuf/io/zero_copy_stream.h>

#include <algorithm>
#include <array>

namespace ingot::onnx {
namespace {

using namespace std::string_view_literals;

/// The parser copies the weights, so the pages behind it are given up as it goes.
class releasing_stream final : public google::protobuf::io::ZeroCopyInputStream {
public:
    explicit releasing_stream(const mapped_file& source) : source_(&source) {}

    bool Next(const void** data, int* size) override {
        constexpr std::size_t block_bytes = std::size_t{4} << 20U;
        release_pages({last_, source_->owner});
        last_ = source_->bytes.substr(position_, block_bytes);
        position_ += last_.size();
        *data = last_.data();
        *size = static_cast<int>(last_.size());
        return !last_.empty();
    }
    void BackUp(int count) override { position_ -= static_cast<std::size_t>(count); }
    bool Skip(int count) override {
        const std::size_t wanted = position_ + static_cast<std::size_t>(count);
        position_ = std::min(wanted, source_->bytes.size());
        return position_ == wanted;
    }
    std::int64_t ByteCount() const override { return static_cast<std::int64_t>(position_); }

private:
    const mapped_file* source_;
    std::string_view last_;
    std::size_t position_ = 0;
};

struct other_format {
    std::size_t offset;
    std::string_view magic;
    std::string_view name;
    std::string_view advice;
};

constexpr std::string_view export_it = "export the model to ONNX";
constexpr std::string_view download_it = "download the file itself, not its page";
constexpr auto other_formats = std::to_array<other_format>({
    {0, "version https://git-lfs", "a Git LFS pointer", "fetch the file with 'git lfs pull'"},
    {0, "PK\3\4", "a ZIP archive, as PyTorch's checkpoints are", "unpack it, or export the model to ONNX"},
    {0, "\x1f\x8b", "compressed with gzip", "unpack it"},
    {0, "GGUF", "a GGUF file", export_it},
    {0, "\x89HDF", "an HDF5 file", export_it},
    {0, "\x93NUMPY", "a .npy file", "give it as an input"},
    {0, "\x80\2", "a Python pickle", export_it},
    {0, "\x80\4", "a Python pickle", export_it},
    {0, "\x80\5", "a Python pickle", export_it},
    {4, "ORTM", "in ONNX Runtime's own format", "use the file that it was converted from"},
    {4, "TFL3", "a TensorFlow Lite file", export_it},
    {4, "\0\0\0\0{\""sv, "a safetensors file, which has only weights", export_it},
    {0, "<!DOCTYPE", "a web page", download_it},
    {0, "<!doctype", "a web page", download_it},
    {0, "<html", "a web page", download_it},
    {0, "{\"", "JSON", "give the model's binary file"},
    {0, "ir_version:", "in Protobuf's text format", "save it in the binary one with onnx.save"},
});

const other_format* find_other_format(std::string_view bytes) {
    const auto found = std::ranges::find_if(other_formats, [&](const other_format& format) {
        return bytes.substr(std::min(format.offset, bytes.size())).starts_with(format.magic);
    });
    return found == other_formats.end() ? nullptr : &*found;
}

} // namespace

void refuse_message(std::string_view bytes, std::string_view what) {
    if (const other_format* format = find_other_format(bytes))
        fail("it is ", format->name, ", not an ONNX ", what, "; ", format->advice);
    if (bytes.empty())
        fail("it is empty, and so not an ONNX ", what);
    if (bytes.size() > INT32_MAX)
        fail("an ONNX file cannot be over 2 GB; export the model with external data");
    fail("it is truncated, nested too deeply or not an ONNX ", what, "; export or download it again");
}

void parse_message(google::protobuf::MessageLite& message, const mapped_file& source, std::string_view what) {
    releasing_stream stream{source};
    if (source.bytes.empty() || source.bytes.size() > INT32_MAX || !message.ParseFromZeroCopyStream(&stream))
        refuse_message(source.bytes, what);
}

} // namespace ingot::onnx
