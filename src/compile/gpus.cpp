#include <ingot/gpus.hpp>

#include "src/runtime/runtime.hpp"

#include <ingot/error.hpp>
#include <ingot/target.hpp>

namespace ingot {

gpu_report find_gpus() {
    gpu_report report;
    for (const char* family : {"cuda", "hip"}) {
        for (int index = 0;; ++index) {
            const runtime::gpu_probe probe = runtime::probe_gpu(family, index);
            if (probe.chip.empty()) {
                if (index == 0)
                    report.problems[family] = probe.description;
                break;
            }
            gpu_info& gpu = report.found.emplace_back(gpu_info{to_text(family, ':', index), probe.description});
            try {
                gpu.target = make_target(gpu.device).name();
            } catch (const error&) {
                report.problems[gpu.device] = "Ingot does not compile for its chip, " + probe.chip;
            }
        }
    }
    return report;
}

} // namespace ingot
