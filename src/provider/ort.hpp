#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <ingot/error.hpp>

/// Ingot as a plugin execution provider of ONNX Runtime.
namespace ingot::provider {

inline constexpr const char* provider_name = "IngotExecutionProvider";

/// No exception may reach ONNX Runtime, so each function that it calls does its work in this.
template <class Work>
OrtStatus* as_status(const Work& work) noexcept {
    try {
        work();
        return nullptr;
    } catch (const Ort::Exception& failure) {
        return Ort::Status(failure).release();
    } catch (const std::exception& failure) {
        return Ort::GetApi().CreateStatus(ORT_EP_FAIL, to_text("Ingot: ", failure.what()).c_str());
    }
}

} // namespace ingot::provider
