#include "src/onnx/message.hpp"

#include <ingot/error.hpp>
#include <ingot/interrupt.hpp>

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <array>

namespace ingot::onnx {
namespace {

using namespace std::string_view_literals;

/// The parser copies the weights, so it gets the file in blocks, and its copy is the only one.
class source_stream final : public google::protobuf::io::CopyingInputStream {
public:
    explicit source_stream(const byte_source& source) : source_(&source) {}

    int Read(void* buffer, int size) override {
        check_interrupt();
        const std::size_t count = std::min(static_cast<std::size_t>(size), source_->size - position_);
        source_->read(position_, {static_cast<char*>(buffer), count});
        position_ += count;
        return static_cast<int>(count);
    }

private:
    const byte_source* source_;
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

void refuse_message(const byte_source& source, std::string_view what) {
    constexpr std::size_t longest_magic = 64;
    std::string start(std::min(source.size, longest_magic), '\0');
    source.read(0, start);
    if (const other_format* format = find_other_format(start))
        fail("it is ", format->name, ", not an ONNX ", what, "; ", format->advice);
    if (source.size == 0)
        fail("it is empty, and so not an ONNX ", what);
    if (source.size > INT32_MAX)
        fail("an ONNX file cannot be over 2 GB; export the model with external data");
    fail("it is truncated, nested too deeply or not an ONNX ", what, "; export or download it again");
}

void parse_message(google::protobuf::MessageLite& message, const byte_source& source, std::string_view what) {
    constexpr int block_bytes = 256 << 10;
    source_stream reader{source};
    google::protobuf::io::CopyingInputStreamAdaptor stream(&reader, block_bytes);
    if (source.size == 0 || source.size > INT32_MAX || !message.ParseFromZeroCopyStream(&stream))
        refuse_message(source, what);
}

} // namespace ingot::onnx
