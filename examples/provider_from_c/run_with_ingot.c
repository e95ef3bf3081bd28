// Runs a model with one float input of 24 elements, through ONNX Runtime's C API, on Ingot's best device.
// Usage: run_with_ingot LIBINGOT_ONNXRUNTIME.SO MODEL.ONNX INPUT OUTPUT

#include <onnxruntime_c_api.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi* ort;

static void check(OrtStatus* status) {
    if (status != NULL) {
        fprintf(stderr, "error: %s\n", ort->GetErrorMessage(status));
        exit(2);
    }
}

static void add_ingot(OrtEnv* env, OrtSessionOptions* options, const char* library) {
    check(ort->RegisterExecutionProviderLibrary(env, "ingot", library));
    const OrtEpDevice* const* devices = NULL;
    size_t count = 0;
    check(ort->GetEpDevices(env, &devices, &count));
    while (strcmp(ort->EpDevice_EpName(*devices), "IngotExecutionProvider") != 0)
        ++devices;
    const char* keys[] = {"precision"};
    const char* values[] = {"fp16"};
    check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, devices, 1, keys, values, 1));
}

int main(int argc, const char** argv) {
    if (argc != 5) {
        fprintf(stderr, "usage: run_with_ingot LIBRARY MODEL INPUT OUTPUT\n");
        return 2;
    }
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv* env = NULL;
    OrtSessionOptions* options = NULL;
    OrtSession* session = NULL;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
    check(ort->CreateSessionOptions(&options));
    add_ingot(env, options, argv[1]);
    // With this, a node that Ingot does not take is an error.
    check(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
    check(ort->CreateSession(env, argv[2], options, &session));

    float elements[24] = {1, 2, 3};
    const int64_t dims[] = {1, 24};
    OrtMemoryInfo* host = NULL;
    OrtValue* input = NULL;
    OrtValue* output = NULL;
    float* results = NULL;
    check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host));
    check(ort->CreateTensorWithDataAsOrtValue(host, elements, sizeof elements, dims, 2,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
    check(ort->Run(session, NULL, &argv[3], (const OrtValue* const*)&input, 1, &argv[4], 1, &output));
    check(ort->GetTensorMutableData(output, (void**)&results));
    printf("%g %g %g\n", results[0], results[1], results[2]);

    ort->ReleaseValue(output);
    ort->ReleaseValue(input);
    ort->ReleaseMemoryInfo(host);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
