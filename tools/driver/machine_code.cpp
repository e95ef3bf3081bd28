#include "commands.hpp"
#include "model.hpp"
#include "saved.hpp"

#include <ingot/error.hpp>
#include <ingot/machine_code.hpp>

namespace ingot::driver {
namespace {

cell if_known(const std::optional<int>& count) { return count ? cell{std::int64_t{*count}} : cell{"unknown"}; }

std::vector<cell> row_of(const kernel_report& kernel, std::initializer_list<std::int64_t> counts) {
    std::vector<cell> row{kernel.name};
    row.insert(row.end(), counts.begin(), counts.end());
    return row;
}

} // namespace

report machine_code_command(const options& given) {
    if (is_saved(given.model))
        fail("a saved executable keeps no assembly to report on; give the model that it was compiled from");
    report r;
    const target t = choose_target(given, r);
    const program p = load_model(given);
    table kernels{"kernels",
                  {{"name", "kernel"},
                   {"threads", "threads"},
                   {"shared_bytes", "shared bytes"},
                   {"registers", "registers"},
                   {"spilled_bytes", "spilled bytes"},
                   {"warps_per_simd", "warps/SIMD"},
                   {"bank_conflicts", "bank conflicts"},
                   {"has_loop", "loop"}}};
    table mixes{"main_loops",
                {{"name", "main loop of"},
                 {"matrix", "matrix"},
                 {"vector", "vector"},
                 {"scalar", "scalar"},
                 {"shared_reads", "shared reads"},
                 {"shared_writes", "shared writes"},
                 {"loads", "loads"},
                 {"stores", "stores"},
                 {"waits", "waits"}}};
    table losses{"losses",
                 {{"name", "main loop of"},
                  {"spills", "spills"},
                  {"accumulator_moves", "accumulator moves"},
                  {"cache_invalidations", "invalidations"},
                  {"narrow_shared_reads", "16-bit shared reads"},
                  {"narrow_loads", "loads under 16 bytes"}}};
    table products{"matrix_loops",
                   {{"name", "main loop of"},
                    {"others_per_matrix", "others for each matrix instruction"},
                    {"matrix_during_loads", "matrix instructions during loads"}}};
    for (const kernel_report& kernel : report_machine_code(p, t, compile_options_of(p, given))) {
        const instruction_mix& mix = kernel.main_loop;
        kernels.rows.push_back({kernel.name, std::int64_t{kernel.threads}, std::int64_t{kernel.shared_bytes},
                                if_known(kernel.registers), if_known(kernel.spilled_bytes), kernel.warps_per_simd,
                                kernel.bank_conflicts, kernel.has_loop});
        mixes.rows.push_back(row_of(kernel, {mix.matrix, mix.vector, mix.scalar, mix.shared_reads, mix.shared_writes,
                                             mix.loads, mix.stores, mix.waits}));
        losses.rows.push_back(row_of(kernel, {mix.spills, mix.accumulator_moves, mix.cache_invalidations,
                                              mix.narrow_shared_reads, mix.narrow_loads}));
        if (mix.matrix > 0)
            products.rows.push_back(
                {kernel.name, static_cast<double>(mix.others()) / mix.matrix, if_known(mix.matrix_during_loads)});
    }
    r.tables = {kernels, mixes, losses, products};
    return r;
}

} // namespace ingot::driver
