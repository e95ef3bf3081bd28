/* Ingot's C API. The first part is in the runtime's library, and the second in the compiler's.
 *
 * A function that can fail returns a status, and then sets a handle that it would have made to NULL. Each handle is
 * released by its destroy function, which takes NULL too, in any order: a session keeps its executable alive. */
#ifndef INGOT_INGOT_H
#define INGOT_INGOT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ingot_status {
    INGOT_OK = 0,
    /* A model, an option or an input is wrong, or a kernel met an index out of range. */
    INGOT_ERROR = 1,
    /* A null pointer, an index past the end of a list, or an unknown enumerator. */
    INGOT_INVALID_ARGUMENT = 2,
    /* On the host or on a GPU. All handles stay usable. */
    INGOT_OUT_OF_MEMORY = 3,
    /* A saved executable cannot be read or written, is damaged, or has a newer format. */
    INGOT_FILE_ERROR = 4,
    /* A device is absent, cannot run this executable, or has failed. */
    INGOT_DEVICE_ERROR = 5
} ingot_status;

/* The message of this thread's last failure. It is valid until the next. */
const char* ingot_last_error(void);
const char* ingot_version(void);

/* How many threads, the calling one included, share a CPU kernel, a compile or a load. It holds for the whole process.
   The default is INGOT_NUM_THREADS, else the number of cores that the process may use. */
ingot_status ingot_set_threads(int count);
ingot_status ingot_get_threads(int* count);

/* ---- Tensors */

/* Elements of fewer than 8 bits each take a byte. */
typedef enum ingot_type {
    INGOT_TYPE_UNDEFINED = 0,
    INGOT_TYPE_FLOAT = 1,
    INGOT_TYPE_UINT8 = 2,
    INGOT_TYPE_INT8 = 3,
    INGOT_TYPE_UINT16 = 4,
    INGOT_TYPE_INT16 = 5,
    INGOT_TYPE_INT32 = 6,
    INGOT_TYPE_INT64 = 7,
    INGOT_TYPE_BOOL = 9,
    INGOT_TYPE_HALF = 10,
    INGOT_TYPE_DOUBLE = 11,
    INGOT_TYPE_UINT32 = 12,
    INGOT_TYPE_UINT64 = 13,
    INGOT_TYPE_BF16 = 16,
    INGOT_TYPE_FP8E4M3FN = 17,
    INGOT_TYPE_FP8E4M3FNUZ = 18,
    INGOT_TYPE_FP8E5M2 = 19,
    INGOT_TYPE_FP8E5M2FNUZ = 20,
    INGOT_TYPE_UINT4 = 21,
    INGOT_TYPE_INT4 = 22,
    INGOT_TYPE_FP4E2M1 = 23,
    INGOT_TYPE_FP8E8M0 = 24,
    INGOT_TYPE_UINT2 = 25,
    INGOT_TYPE_INT2 = 26,
    INGOT_TYPE_FP6E2M3 = 27,
    INGOT_TYPE_FP6E3M2 = 28
} ingot_type;

typedef enum ingot_memory { INGOT_MEMORY_HOST = 0, INGOT_MEMORY_DEVICE = 1 } ingot_memory;

#define INGOT_MAX_RANK 32

typedef struct ingot_shape {
    ingot_type type;
    size_t rank;
    /* In the shape of an executable's input or output, -1 is a size that each call decides. */
    int64_t dims[INGOT_MAX_RANK];
} ingot_shape;

typedef struct ingot_tensor ingot_tensor;

/* Zeros on the host, row-major. */
ingot_status ingot_tensor_create(const ingot_shape* shape, ingot_tensor** tensor);
/* Views the caller's memory: on the host, or on the GPU of the session that it is given to. The memory must stay until
 * the calls that use it are done. Strides count elements; NULL means row-major. */
ingot_status ingot_tensor_view(const ingot_shape* shape, const int64_t* strides, ingot_memory memory, void* data,
                               ingot_tensor** tensor);
/* A list of tensors, for an input that is a sequence. It shares their memory. */
ingot_status ingot_tensor_sequence(ingot_tensor* const* items, size_t count, ingot_tensor** sequence);
void ingot_tensor_destroy(ingot_tensor* tensor);

ingot_status ingot_tensor_shape(const ingot_tensor* tensor, ingot_shape* shape);
/* One for each dimension, in elements. They live as long as the handle. */
ingot_status ingot_tensor_strides(const ingot_tensor* tensor, const int64_t** strides);
ingot_status ingot_tensor_data(const ingot_tensor* tensor, void** data);
ingot_status ingot_tensor_item_count(const ingot_tensor* sequence, size_t* count);
ingot_status ingot_tensor_item(const ingot_tensor* sequence, size_t index, ingot_tensor** item);

/* ---- Executables. Any number of threads may use one. */

typedef struct ingot_executable ingot_executable;

/* A saved file holds native code: trust it as you would a program. `device` is the index of a GPU. */
ingot_status ingot_load(const char* path, int device, ingot_executable** executable);
ingot_status ingot_load_buffer(const void* bytes, size_t size, int device, ingot_executable** executable);
ingot_status ingot_executable_save(const ingot_executable* executable, const char* path);
/* The bytes of that file, as a host tensor of uint8. */
ingot_status ingot_executable_to_bytes(const ingot_executable* executable, ingot_tensor** bytes);
void ingot_executable_destroy(ingot_executable* executable);

/* Its text lives as long as the executable's handle. */
typedef struct ingot_executable_info {
    const char* target;
    size_t input_count;
    size_t output_count;
    size_t kernel_count;
    /* 1 if a call has to wait for the device midway. */
    int synchronizes;
    /* 0 if the outputs' shapes are known only after a call, so that only `ingot_session_run*` can make them. */
    int predicts_output_shapes;
} ingot_executable_info;

typedef struct ingot_tensor_info {
    const char* name;
    ingot_shape shape;
    int is_sequence;
    int is_optional;
} ingot_tensor_info;

ingot_status ingot_executable_describe(const ingot_executable* executable, ingot_executable_info* info);
ingot_status ingot_executable_input(const ingot_executable* executable, size_t index, ingot_tensor_info* info);
ingot_status ingot_executable_output(const ingot_executable* executable, size_t index, ingot_tensor_info* info);
/* Gives NULL if the model has no such key. */
ingot_status ingot_executable_metadata(const ingot_executable* executable, const char* key, const char** value);

/* A NULL tensor is an optional input that has no value. */
typedef struct ingot_input {
    const char* name;
    const ingot_tensor* tensor;
} ingot_input;

/* In all that follows, `output_count` must be the executable's. */
ingot_status ingot_executable_output_shapes(const ingot_executable* executable, const ingot_input* inputs,
                                            size_t input_count, ingot_shape* shapes, size_t output_count);

/* ---- Sessions. One serves one thread at a time. A stream is a CUstream or a hipStream_t; NULL is the default one. */

typedef struct ingot_session ingot_session;

/* `device` is the index of a GPU, or this for the executable's own. */
#define INGOT_OWN_DEVICE (-1)

ingot_status ingot_session_create(const ingot_executable* executable, int device, ingot_session** session);
void ingot_session_destroy(ingot_session* session);

/* Runs, waits, and makes a host tensor for each output; NULL for an optional one that has no value. */
ingot_status ingot_session_run(ingot_session* session, const ingot_input* inputs, size_t input_count,
                               ingot_tensor** outputs, size_t output_count);
/* The same on a stream, and the outputs stay on the session's device. */
ingot_status ingot_session_run_on_device(ingot_session* session, const ingot_input* inputs, size_t input_count,
                                         ingot_tensor** outputs, size_t output_count, void* stream);
/* Queues a call that writes into the caller's tensors, which have the shapes of `ingot_executable_output_shapes`.
   An index out of range fails a later call on the session, at the latest the first after this one has finished. */
ingot_status ingot_session_run_async(ingot_session* session, const ingot_input* inputs, size_t input_count,
                                     ingot_tensor* const* outputs, size_t output_count, void* stream);
ingot_status ingot_session_synchronize(ingot_session* session);

ingot_status ingot_session_allocate(ingot_session* session, const ingot_shape* shape, ingot_tensor** tensor);
ingot_status ingot_session_to_device(ingot_session* session, const ingot_tensor* host, ingot_tensor** tensor);
ingot_status ingot_session_to_host(ingot_session* session, const ingot_tensor* on_device, ingot_tensor** tensor);

/* ---- The compiler. Options may be NULL, for the defaults. */

typedef struct ingot_program ingot_program;
typedef struct ingot_onnx_options ingot_onnx_options;
typedef struct ingot_compile_options ingot_compile_options;

ingot_status ingot_onnx_options_create(ingot_onnx_options** options);
void ingot_onnx_options_destroy(ingot_onnx_options* options);
/* Sets any option by its name, as `ingot_compile_options_set` does. */
ingot_status ingot_onnx_options_set(ingot_onnx_options* options, const char* name, const char* key, const char* value);
ingot_status ingot_onnx_options_set_input_dims(ingot_onnx_options* options, const char* input, const int64_t* dims,
                                               size_t rank);
/* Bounds a named size, or fixes it if both ends are the same. */
ingot_status ingot_onnx_options_set_dim_range(ingot_onnx_options* options, const char* name, int64_t low, int64_t high);
/* Makes an input of integers a constant. */
ingot_status ingot_onnx_options_set_input_values(ingot_onnx_options* options, const char* input, const int64_t* values,
                                                 size_t count);
/* Unless `wanted` is 0, assumes nothing of the sizes, so that no call needs another compile. */
ingot_status ingot_onnx_options_set_any_sizes(ingot_onnx_options* options, int wanted);
/* The values that are added take the place of the graph's outputs. */
ingot_status ingot_onnx_options_add_output(ingot_onnx_options* options, const char* name);

ingot_status ingot_parse_onnx(const char* path, const ingot_onnx_options* options, ingot_program** program);
ingot_status ingot_parse_onnx_buffer(const void* bytes, size_t size, const ingot_onnx_options* options,
                                     ingot_program** program);
ingot_status ingot_parse_text(const char* text, ingot_program** program);
void ingot_program_destroy(ingot_program* program);

typedef enum ingot_quantization {
    INGOT_QUANTIZATION_NONE = 0,
    INGOT_QUANTIZATION_INT8 = 1,
    INGOT_QUANTIZATION_FP8 = 2,
    INGOT_QUANTIZATION_INT4_WEIGHTS = 3
} ingot_quantization;

ingot_status ingot_compile_options_create(ingot_compile_options** options);
void ingot_compile_options_destroy(ingot_compile_options* options);
/* Sets any option by its name, from text such as "true", "64", "int8+fp16" or "1 3 224 224". To a list or a map it
   adds one entry. `key` is NULL unless the option is a map. */
ingot_status ingot_compile_options_set(ingot_compile_options* options, const char* name, const char* key,
                                       const char* value);
/* Each of these sets the field of that name of C++'s `compile_options`. */
ingot_status ingot_compile_options_set_precision(ingot_compile_options* options, ingot_type precision);
ingot_status ingot_compile_options_set_quantize(ingot_compile_options* options, ingot_quantization how);
ingot_status ingot_compile_options_set_weight_group_size(ingot_compile_options* options, int64_t size);
ingot_status ingot_compile_options_set_tf32(ingot_compile_options* options, int allowed);
ingot_status ingot_compile_options_set_exhaustive_tune(ingot_compile_options* options, int wanted);
ingot_status ingot_compile_options_set_use_cache(ingot_compile_options* options, int wanted);
ingot_status ingot_compile_options_add_keep_fp32(ingot_compile_options* options, const char* nodes);
ingot_status ingot_compile_options_add_tie(ingot_compile_options* options, const char* outputs, const char* inputs);
/* Memory that the tensors view must stay until the compile is done. */
ingot_status ingot_compile_options_add_calibration(ingot_compile_options* options, const ingot_input* inputs,
                                                   size_t input_count);

/* A NULL target is GPU 0 if Ingot knows its chip, else "cpu". "cuda:1" is GPU 1. */
ingot_status ingot_compile(const ingot_program* program, const char* target, const ingot_compile_options* options,
                           ingot_executable** executable);

#ifdef __cplusplus
}
#endif

#endif
