/* Usage: run_saved FILE.ingot
 * Runs a saved model that has one float input and one float output, on a batch of 2, with the runtime alone. */
#include <ingot/ingot.h>

#include <stdio.h>
#include <stdlib.h>

static void check(ingot_status status) {
    if (status != INGOT_OK) {
        fprintf(stderr, "error: %s\n", ingot_last_error());
        exit((int)status);
    }
}

/* Views new memory of the caller's own as a tensor. */
static float* make_buffer(const ingot_shape* shape, size_t* count, ingot_tensor** tensor) {
    *count = 1;
    for (size_t i = 0; i < shape->rank; ++i)
        *count *= (size_t)shape->dims[i];
    float* data = calloc(*count, sizeof(float));
    if (shape->type != INGOT_TYPE_FLOAT) {
        fprintf(stderr, "error: this example takes only floats\n");
        exit(EXIT_FAILURE);
    }
    check(ingot_tensor_view(shape, NULL, INGOT_MEMORY_HOST, data, tensor));
    return data;
}

int main(int argc, char** argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: run_saved FILE.ingot\n");
        return EXIT_FAILURE;
    }
    ingot_executable* exe = NULL;
    ingot_session* session = NULL;
    check(ingot_load(argv[1], 0, &exe));
    check(ingot_session_create(exe, INGOT_OWN_DEVICE, &session));

    ingot_tensor_info info;
    check(ingot_executable_input(exe, 0, &info));
    for (size_t i = 0; i < info.shape.rank; ++i)
        if (info.shape.dims[i] < 0)
            info.shape.dims[i] = 2;
    size_t count = 0;
    ingot_tensor* x = NULL;
    float* x_data = make_buffer(&info.shape, &count, &x);
    for (size_t i = 0; i < count; ++i)
        x_data[i] = (float)i / 8;

    const ingot_input input = {info.name, x};
    ingot_shape y_shape;
    ingot_tensor* y = NULL;
    check(ingot_executable_output_shapes(exe, &input, 1, &y_shape, 1));
    float* y_data = make_buffer(&y_shape, &count, &y);

    void* stream = NULL;
    check(ingot_session_run_async(session, &input, 1, &y, 1, stream));
    check(ingot_session_synchronize(session));
    for (size_t i = 0; i < count; ++i)
        printf("%.9g\n", y_data[i]);

    ingot_tensor_destroy(x);
    ingot_tensor_destroy(y);
    ingot_session_destroy(session);
    ingot_executable_destroy(exe);
    free(x_data);
    free(y_data);
    return EXIT_SUCCESS;
}
