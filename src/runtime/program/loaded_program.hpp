#pragma once

#include "src/runtime/device/device.hpp"
#include "src/runtime/program/indirect_kernels.hpp"
#include "src/runtime/program/size_index.hpp"

namespace ingot::runtime {

/// A program's kernels and weights on one device. All its sessions there share them.
class loaded_program {
public:
    /// `program` must outlive it.
    loaded_program(const host_program& program, device& where);

    const host_program& program() const { return *program_; }
    device& get_device() const { return *device_; }
    const loaded_kernel* kernel(std::size_t binary) const { return held_->kernels.at(binary).get(); }
    const indirect_kernels& twins() const { return twins_; }
    const char* weight(std::size_t index) const { return weights_.at(index); }
    const size_index& sizes() const { return sizes_; }
    /// The values of the symbols of `device_facts.hpp`.
    const symbol_values& facts() const { return facts_; }
    /// Keeps the kernels and a GPU's weights on the device, even after this has gone.
    std::shared_ptr<const void> resources() const { return held_; }

private:
    struct device_resources {
        std::vector<std::unique_ptr<loaded_kernel>> kernels;
        /// Holds every weight that kernels cannot read where the program has it.
        std::shared_ptr<char> copied_weights;
    };

    void load_kernels();
    void place_weights();
    void find_facts();

    const host_program* program_;
    device* device_;
    std::shared_ptr<device_resources> held_ = std::make_shared<device_resources>();
    std::vector<const char*> weights_;
    size_index sizes_;
    symbol_values facts_;
    indirect_kernels twins_{*program_, *device_};
};

} // namespace ingot::runtime
