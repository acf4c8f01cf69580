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

compile_error_test(
    name = "launch_test",
    src = "launch_test.cc",
    errors = {
        "ASSIGNMENT_UNDER_A_BARE_IF": "put_braces_around_SLUICE_ASSIGN_OR_RETURN",
        "CONST_VIEW_FOR_AN_OUTPUT": "Launch",
        "VIEW_OF_THE_SAME_SIZE": "Launch",
    },
    most_errors = 3,
    deps = [
        "//stream_executor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)
