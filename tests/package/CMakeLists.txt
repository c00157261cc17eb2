# mgpu as others get it: installed, packaged, cloned, or added to their own project.

list(LENGTH CMAKE_CUDA_ARCHITECTURES architectures)
set(environment MGPU_BUILD_DIR=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND}
    CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} MGPU_ARCHITECTURES=${architectures})
if(MGPU_HAVE_FORTRAN)
    list(APPEND environment FC=${CMAKE_Fortran_COMPILER})
endif()

# mgpu_add_package_test(<name> <label>... CASES <class or method>...)
function(mgpu_add_package_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "CASES")
    add_test(NAME package.${name}
        COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_package.py ${arg_CASES})
    set(labels scripts ${arg_UNPARSED_ARGUMENTS})
    set_tests_properties(package.${name} PROPERTIES
        LABELS "${labels}" ENVIRONMENT "${environment}" TIMEOUT 3600)
endfunction()

add_test(NAME package.local_gpus
    COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_local_gpus.py)
set_tests_properties(package.local_gpus PROPERTIES LABELS scripts ENVIRONMENT "${environment}")

# A client would need the sanitizers' flags too.
if(MGPU_SANITIZE)
    return()
endif()
mgpu_add_package_test(installed CASES Installed)
mgpu_add_package_test(subdirectory full CASES Subdirectory)
mgpu_add_package_test(clone full CASES Clone)
mgpu_add_package_test(archives full CASES Archives)
