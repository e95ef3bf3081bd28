#include "src/runtime/device/cuda/indirect_ptx.hpp"

#include "src/runtime/device/device.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <regex>
#include <sstream>
#include <vector>

namespace ingot::runtime {
namespace {

struct parameter {
    std::string name;
    bool is_tensor_map = false;
};

std::vector<parameter> parameters_in(const std::string& list) {
    const std::regex declaration(R"(([\w$]+)(\[128\])?\s*(,|$))");
    std::vector<parameter> found;
    for (auto it = std::sregex_iterator(list.begin(), list.end(), declaration); it != std::sregex_iterator(); ++it)
        found.push_back({(*it)[1], (*it)[2].matched});
    return found;
}

/// Every value is loaded here, so that a block waits for memory only once. Those beyond the call's grid then end.
///
/// The host has rewritten the tensor maps since they were last cached. A kernel has a barrier before it uses one.
std::string prologue(const std::vector<parameter>& parameters) {
    std::string text = "\n.reg .b64 %place;\n.reg .b32 %index, %grid_x, %grid_y, %grid_z;\n.reg .pred %holds;\n";
    const auto load = [&](const std::string& name, const char* type, const std::string& to) {
        text += to_text("ld.param.b64 %place, [", name, "];\nld.global.nc", type, ' ', to, ", [%place];\n");
    };
    for (const char axis : {'x', 'y', 'z'})
        load(to_text("call_grid_", axis), ".u32", to_text("%grid_", axis));
    for (const parameter& it : parameters) {
        if (!it.is_tensor_map) {
            text += to_text(".reg .b64 %of_", it.name, ";\n");
            load(it.name, ".b64", "%of_" + it.name);
        }
    }
    text += "mov.u32 %index, %tid.x;\nsetp.eq.u32 %holds, %index, 0;\n";
    for (const parameter& it : parameters)
        if (it.is_tensor_map)
            text += to_text("ld.param.b64 %place, [", it.name,
                            "];\n@%holds fence.proxy.tensormap::generic.acquire.gpu [%place], 128;\n");
    text += "mov.pred %holds, 0;\n";
    for (const char axis : {'x', 'y', 'z'})
        text +=
            to_text("mov.u32 %index, %ctaid.", axis, ";\nsetp.ge.or.u32 %holds, %index, %grid_", axis, ", %holds;\n");
    return text + "@%holds ret;\n";
}

class line_rewriter {
public:
    explicit line_rewriter(const std::vector<parameter>& parameters) : parameters_(&parameters) {}

    std::optional<std::string> operator()(const std::string& line) const {
        const auto mentions = [&](std::string_view word) { return line.find(word) != std::string::npos; };
        if (mentions("%nclusterid"))
            return std::nullopt;
        if (mentions("%nctaid"))
            return std::regex_replace(line, grid_, "%grid_$1");
        const auto is_named = [&](const parameter& it) { return mentions(it.name); };
        if (!mentions(".param") && std::ranges::none_of(*parameters_, is_named))
            return line;

        std::smatch parts;
        // Like a load, a conversion extends its result to the width of the register.
        if (std::regex_match(line, parts, load_) && is_parameter(parts[4], false))
            return to_text(parts[2] == "64" ? "mov.b64"
                                            : to_text("cvt.", parts[1] == "s" ? 's' : 'u', parts[2], ".u64"),
                           ' ', parts[3], ", %of_", parts[4], ';');
        if (std::regex_match(line, parts, address_) && is_parameter(parts[2], true))
            return to_text("ld.param.b64 ", parts[1], ", [", parts[2], "];");
        if (std::regex_match(line, parts, conversion_))
            return to_text("cvta.global.u64 ", parts[1]);
        if (std::regex_match(line, parts, prefetch_))
            return to_text("prefetch.tensormap ", parts[1]);
        return std::nullopt;
    }

private:
    bool is_parameter(const std::string& name, bool is_tensor_map) const {
        const auto found = std::ranges::find(*parameters_, name, &parameter::name);
        return found != parameters_->end() && found->is_tensor_map == is_tensor_map;
    }

    const std::vector<parameter>* parameters_;
    std::regex grid_{R"(%nctaid\.([xyz]))"};
    std::regex load_{R"(\s*ld\.param\.([bus])(8|16|32|64)\s+(%\w+), \[([\w$]+)\];)"};
    std::regex address_{R"(\s*mov\.[bu]64\s+(\S+), ([\w$]+);)"};
    std::regex prefetch_{R"(\s*prefetch\.param\.tensormap\s+(\[%\w+\];))"};
    std::regex conversion_{R"(\s*cvta\.param\.u64\s+(%\w+, %\w+;))"};
};

} // namespace

std::optional<std::string> with_indirect_arguments(std::string_view ptx) {
    const std::size_t entry = ptx.find(".entry");
    const std::size_t list = ptx.find('(', entry);
    const std::size_t list_end = ptx.find(')', list);
    const std::size_t body = ptx.find('{', list_end);
    if (body == std::string_view::npos || ptx.rfind(".entry") != entry || ptx.find(".func") != std::string_view::npos)
        return std::nullopt;
    const std::vector<parameter> parameters = parameters_in(std::string(ptx.substr(list + 1, list_end - list - 1)));

    std::string twin(ptx.substr(0, list + 1));
    // The fence for tensor maps came with 8.3.
    if (std::ranges::any_of(parameters, &parameter::is_tensor_map))
        twin = std::regex_replace(twin, std::regex(R"(\.version 8\.[0-2])"), ".version 8.3");
    for (const parameter& it : parameters)
        twin += to_text("\n.param .u64 ", it.name, ',');
    twin += "\n.param .u64 call_grid_x,\n.param .u64 call_grid_y,\n.param .u64 call_grid_z\n";
    twin += ptx.substr(list_end, body + 1 - list_end);
    twin += prologue(parameters);

    const line_rewriter rewrite(parameters);
    std::istringstream lines(std::string(ptx.substr(body + 1)));
    for (std::string line; std::getline(lines, line);) {
        const std::optional<std::string> rewritten = rewrite(line);
        if (!rewritten)
            return std::nullopt;
        twin += *rewritten + '\n';
    }
    return twin;
}

std::string line_writer_ptx(bool writes_tensor_maps) {
    constexpr std::size_t line_bytes = 8 * line_writer::words;
    return to_text(writes_tensor_maps ? ".version 8.3\n.target sm_90" : ".version 6.5\n.target sm_60", R"(
.address_size 64
.visible .entry write_lines(.param .u64 first, .param .align 8 .b8 lines[)",
                   8 * (line_writer::arguments - 1), R"(])
{
.reg .b32 %line, %word;
.reg .b64 %from, %to, %number, %value;
mov.u32 %line, %ctaid.x;
mov.u32 %word, %tid.x;
mov.b64 %from, lines;
mad.wide.u32 %from, %line, )",
                   8 + line_bytes, R"(, %from;
ld.param.b64 %number, [%from];
mad.wide.u32 %from, %word, 8, %from;
ld.param.b64 %value, [%from+8];
ld.param.b64 %to, [first];
mad.lo.u64 %to, %number, )",
                   line_bytes, R"(, %to;
mad.wide.u32 %to, %word, 8, %to;
st.global.b64 [%to], %value;
)",
                   writes_tensor_maps ? "fence.proxy.tensormap::generic.release.gpu;\n" : "", "ret;\n}\n");
}

} // namespace ingot::runtime
