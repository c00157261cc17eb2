# A libFuzzer program for each file of targets/. tools/fuzz builds and runs them.

file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
file(GLOB support CONFIGURE_DEPENDS *.c)

if(NOT MGPU_FUZZ)
    # Never built: it tells clang-tidy how to read these files.
    add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${targets} ${support})
    target_link_libraries(fuzz_sources PRIVATE mgpu_tools_common)
    return()
endif()

# Only what reads input is optimised and instrumented, which keeps the build short.
set(sanitizers address,undefined,float-cast-overflow)
set(checked -O1 -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer)
file(GLOB_RECURSE readers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/host/*.c ${PROJECT_SOURCE_DIR}/tools/*.c)
list(FILTER readers INCLUDE REGEX "/host/(core|formats|data|network|checkpoint|convert|train)/|\
/host/model/model\\.c$|/tools/(common|datafiles|mgpu_train)/")
list(FILTER readers EXCLUDE REGEX "/crc32c\\.c$")
set_source_files_properties(${readers}
    DIRECTORY ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tools . PROPERTIES
    COMPILE_OPTIONS "${checked};-fsanitize=fuzzer-no-link"
    COMPILE_DEFINITIONS FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
set_source_files_properties(${targets} ${support} PROPERTIES COMPILE_OPTIONS "${checked}")

# The kernels only draw a model's first weights here, so one instruction set stands in for both.
if(TARGET mgpu_cpu_avx2)
    set_target_properties(mgpu_cpu_avx2 PROPERTIES SOURCES ${PROJECT_SOURCE_DIR}/kernels/cpu/team.h
        LINKER_LANGUAGE C)
    target_compile_definitions(mgpu_cpu PRIVATE mgpu_avx2_kernels=mgpu_portable_kernels)
endif()

set(train ${PROJECT_SOURCE_DIR}/tools/mgpu_train)
add_library(fuzz_support STATIC ${support} ${train}/options.c ${train}/parse_options.c)
target_link_libraries(fuzz_support PUBLIC mgpu_tools_common ZLIB::ZLIB)

add_custom_target(fuzzers)
foreach(source ${targets})
    cmake_path(GET source STEM name)
    add_executable(fuzz_${name} ${source})
    target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer,${sanitizers})
    add_dependencies(fuzzers fuzz_${name})
endforeach()
