#include <ingot/ingot.h>

#include <doctest/doctest.h>

#include <array>
#include <memory>
#include <string>
#include <thread>
#include <vector>

namespace {

/// Owns a handle, and converts to what the functions take and to where they put a new one.
template <class T, void (*Destroy)(T*)>
class owned {
public:
    owned() = default;
    owned(const owned&) = delete;
    owned& operator=(const owned&) = delete;
    ~owned() { Destroy(handle_); }

    operator T*() const { return handle_; }
    T** out() {
        Destroy(handle_);
        handle_ = nullptr;
        return &handle_;
    }

private:
    T* handle_ = nullptr;
};
using tensor = owned<ingot_tensor, ingot_tensor_destroy>;
using executable = owned<ingot_executable, ingot_executable_destroy>;
using session = owned<ingot_session, ingot_session_destroy>;
using program = owned<ingot_program, ingot_program_destroy>;
using floats = std::vector<float>;

void ok(ingot_status status) { REQUIRE_MESSAGE(status == INGOT_OK, std::string(ingot_last_error())); }

void refused(ingot_status status, ingot_status expected, const char* reason) {
    CHECK(status == expected);
    CHECK(doctest::String(ingot_last_error()) == doctest::Contains(reason));
}

floats values_of(const ingot_tensor* t, std::size_t count) {
    void* data = nullptr;
    ok(ingot_tensor_data(t, &data));
    return {static_cast<float*>(data), static_cast<float*>(data) + count};
}

struct compiled_negation {
    executable exe;
    session s;
    floats x_data = {1, 2, 3, 4, 5, 6};
    const floats expected = {-1, -2, -3, -4, -5, -6};
    const ingot_shape matrix = {INGOT_TYPE_FLOAT, 2, {2, 3}};
    tensor x;
    ingot_input input = {"x", nullptr};

    explicit compiled_negation(const char* target = "cpu") {
        program p;
        ok(ingot_parse_text(R"(x = @param "x" : float[n, 3]  y = neg(x)  @return(y as "y"))", p.out()));
        ok(ingot_compile(p, target, nullptr, exe.out()));
        ok(ingot_session_create(exe, INGOT_OWN_DEVICE, s.out()));
        ok(ingot_tensor_view(&matrix, nullptr, INGOT_MEMORY_HOST, x_data.data(), x.out()));
        input.tensor = x;
    }
};

TEST_CASE_FIXTURE(compiled_negation, "C: an executable describes itself") {
    ingot_executable_info info;
    ok(ingot_executable_describe(exe, &info));
    CHECK(std::string(info.target) == "cpu");
    CHECK(std::array{info.input_count, info.output_count, info.kernel_count} == std::array<std::size_t, 3>{1, 1, 1});
    ingot_tensor_info y;
    ok(ingot_executable_output(exe, 0, &y));
    CHECK(std::string(y.name) == "y");
    CHECK(std::vector(y.shape.dims, y.shape.dims + y.shape.rank) == std::vector<std::int64_t>{-1, 3});
    ok(ingot_executable_output_shapes(exe, &input, 1, &y.shape, 1));
    CHECK(y.shape.dims[0] == 2);
    const char* text = "";
    ok(ingot_executable_metadata(exe, "absent", &text));
    CHECK(text == nullptr);
}

TEST_CASE_FIXTURE(compiled_negation, "C: a session outlives its executable, and takes strides") {
    tensor bytes;
    ingot_shape size;
    void* data = nullptr;
    ok(ingot_executable_to_bytes(exe, bytes.out()));
    ok(ingot_tensor_shape(bytes, &size));
    ok(ingot_tensor_data(bytes, &data));
    ok(ingot_load_buffer(data, size.dims[0], 0, exe.out()));
    ok(ingot_session_create(exe, 0, s.out()));
    exe.out();
    bytes.out();

    const std::array<std::int64_t, 2> transposed = {1, 2};
    ok(ingot_tensor_view(&matrix, transposed.data(), INGOT_MEMORY_HOST, x_data.data(), x.out()));
    input.tensor = x;
    tensor y;
    ok(ingot_session_run(s, &input, 1, y.out(), 1));
    CHECK(values_of(y, 6) == floats{-1, -3, -5, -2, -4, -6});
}

TEST_CASE("C: a call is queued on the caller's buffers on a device") {
    for (const char* target : {static_cast<const char*>(nullptr), "sim:sm_80"}) {
        compiled_negation it(target);
        tensor x;
        tensor y;
        tensor result;
        ok(ingot_session_to_device(it.s, it.x, x.out()));
        ok(ingot_session_allocate(it.s, &it.matrix, y.out()));
        const ingot_input input = {"x", x};
        ingot_tensor* output = y;
        ok(ingot_session_run_async(it.s, &input, 1, &output, 1, nullptr));
        ok(ingot_session_synchronize(it.s));
        ok(ingot_session_to_host(it.s, y, result.out()));
        CHECK(values_of(result, 6) == it.expected);

        ok(ingot_session_run_on_device(it.s, &input, 1, y.out(), 1, nullptr));
        ok(ingot_session_to_host(it.s, y, result.out()));
        CHECK(values_of(result, 6) == it.expected);
    }
}

TEST_CASE_FIXTURE(compiled_negation, "C: each kind of failure has its status and a message, and the handles go on") {
    executable other;
    program p;
    tensor y;
    refused(ingot_load("/absent.ingot", 0, other.out()), INGOT_FILE_ERROR, "/absent.ingot");
    refused(ingot_load_buffer("junk", 4, 0, other.out()), INGOT_FILE_ERROR, "not a saved executable");
    refused(ingot_load(nullptr, 0, other.out()), INGOT_INVALID_ARGUMENT, "'path' is NULL");
    refused(ingot_parse_onnx_buffer("junk", 4, nullptr, p.out()), INGOT_ERROR, "ONNX");
    refused(ingot_compile(nullptr, "cpu", nullptr, other.out()), INGOT_INVALID_ARGUMENT, "'program' is NULL");
    CHECK(other == nullptr);
    refused(ingot_session_create(exe, 5, session().out()), INGOT_DEVICE_ERROR, "no cpu device 5");
    refused(ingot_executable_input(exe, 1, std::make_unique<ingot_tensor_info>().get()), INGOT_INVALID_ARGUMENT,
            "no input 1");
    refused(ingot_session_run(s, nullptr, 0, y.out(), 1), INGOT_ERROR, "input 'x' is missing");
    refused(ingot_session_run(s, &input, 1, y.out(), 0), INGOT_INVALID_ARGUMENT, "output_count is 0");
    refused(ingot_session_run(s, std::array{input, input}.data(), 2, y.out(), 1), INGOT_INVALID_ARGUMENT, "more than");
    for (const ingot_shape& wrong :
         {ingot_shape{INGOT_TYPE_UNDEFINED}, ingot_shape{INGOT_TYPE_FLOAT, 33}, ingot_shape{INGOT_TYPE_FLOAT, 1, {-1}}})
        CHECK(ingot_tensor_create(&wrong, y.out()) == INGOT_INVALID_ARGUMENT);
    const ingot_shape huge = {INGOT_TYPE_FLOAT, 2, {1 << 28, 1 << 28}};
    refused(ingot_session_allocate(s, &huge, y.out()), INGOT_OUT_OF_MEMORY, "out of memory");

    std::thread([] { CHECK(std::string(ingot_last_error()).empty()); }).join();
    ok(ingot_session_run(s, &input, 1, y.out(), 1));
    CHECK(values_of(y, 6) == expected);
}

} // namespace
