#include "src/runtime/runtime.hpp"
#include "targets/cuda/chips.hpp"
#include "targets/gpu/report/kernel_report.hpp"
#include "targets/hip/chips.hpp"

#include <ingot/error.hpp>
#include <ingot/machine_code.hpp>

#include <map>

namespace ingot {

std::vector<kernel_report> report_machine_code(const program& p, const target& t, compile_options options) {
    if (t.family() != "cuda" && t.family() != "hip")
        fail("the target ", t.name(), " has no machine code of a GPU; name a chip, as in hip:gfx942 or cuda:sm_80");
    std::map<std::string, kernel::compiled_kernel> forms;
    options.emit = [&forms, given = options.emit](const std::string& kernel, std::string_view form,
                                                  std::string_view contents) {
        if (form == "llvm")
            forms[kernel].llvm = contents;
        else if (form == "asm")
            forms[kernel].assembly = contents;
        if (given)
            given(kernel, form, contents);
    };
    const executable compiled = p.compile(t, options);
    const runtime::host_program* host = runtime::program_of(compiled);
    if (host == nullptr || !compiled.constant_inputs().empty())
        fail("this program is compiled at each call, for its inputs ", compiled.constant_inputs(),
             ", so it has no machine code yet");

    const gpu::chip chip = t.family() == "cuda" ? cuda::describe_chip(t.chip()) : hip::describe_chip(t.chip());
    std::vector<kernel_report> reports;
    for (const runtime::kernel_binary& binary : host->binaries)
        if (const auto found = forms.find(binary.entry); found != forms.end())
            reports.push_back(gpu::report_on(chip, binary, found->second));
    return reports;
}

} // namespace ingot
