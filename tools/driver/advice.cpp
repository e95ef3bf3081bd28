#include "advice.hpp"

#include "files.hpp"

#include <ingot/error.hpp>

#include <map>

namespace ingot::driver {
namespace {

constexpr std::string_view tensorflow = "Ingot reads no TensorFlow graphs; convert the model to ONNX, as tf2onnx does";
constexpr std::string_view no_log = "there is no log; errors go to standard error, and --trace-passes shows a compile";
constexpr std::string_view no_json = "programs are not kept as JSON; give the ONNX file, or what ingot read -o writes";

const std::map<std::string_view, std::string_view> advice{
    {"tf", tensorflow},
    {"--tf", tensorflow},
    {"--nhwc", tensorflow},
    {"--nchw", tensorflow},
    {"roctx", "there are no markers to record; ingot perf --trace FILE writes each kernel's time for Perfetto"},
    {"--ort-sha", "Ingot is not built against ONNX Runtime; --version gives its own version"},
    {"--log-level", no_log},
    {"--log-file", no_log},
    {"--migraphx-json", no_json},
    {"--skip-unknown-operators",
     "no op is ever skipped; ingot params lists all that are lacking, and --output-names ends the graph ahead of them"},
    {"--mlir", "every kernel goes through MLIR; ingot compile --emit mlir --output-dir DIR writes them"},
    {"--strip-context", "a program holds no context; leave the flag out"},
    {"--brief", "read is brief unless --full is given, and --graphviz has one form; leave the flag out"},
    {"--load-arg", "give --input NAME=FILE, with a .npy file or an ONNX tensor"},
    {"--ref-use-double", "the default tolerance already comes from runs in double; leave the flag out"},
};

} // namespace

std::optional<std::string> advice_for_word(std::string_view word) {
    const auto found = advice.find(word);
    return found == advice.end() ? std::nullopt : std::optional{to_text(word, ": ", found->second)};
}

std::optional<std::string> advice_for_file(const std::string& path) {
    const auto say = [&](std::string_view text) { return to_text("'", path, "': ", text); };
    if (path.ends_with(".pb"))
        return say(tensorflow);
    if (path.ends_with(".json"))
        return say(no_json);
    if (path.ends_with(".py"))
        return say("the driver runs no Python; have the script write str(program) to a file, and give that");
    // MessagePack starts a short map with a byte from 0x80 to 0x8f.
    if (const std::string start = read_file(path, 1); !start.empty() && (start[0] & 0xf0) == 0x80)
        return say("Ingot cannot read what MIGraphX has saved; compile the ONNX file again");
    return std::nullopt;
}

} // namespace ingot::driver
