load("//tools:compile_error_test.bzl", "compile_error_test")

# What the compiler says about mistakes in the use of the public headers.
compile_error_test(
    name = "element_type_test",
    src = "element_type_test.cc",
    errors = {
        "MATRIX_OF_UINT16": "BLAS lacks this element type",
        "VECTOR_OF_INT64": "BLAS lacks this element type",
    },
    deps = ["//stream_executor"],
)
