# A libFuzzer program for each file of targets/. tools/fuzz builds and runs them.

file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
file(GLOB support CONFIGURE_DEPENDS *.c)
file(GLOB modules CONFIGURE_DEPENDS modules/*.c)

if(NOT MGPU_FUZZ)
    # Never built: it tells clang-tidy how to read these files.
    add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${targets} ${support} ${modules})
    target_link_libraries(fuzz_sources PRIVATE mgpu_tools_common)
    if(MGPU_HAVE_NETCDF)
        target_include_directories(fuzz_sources SYSTEM PRIVATE ${MGPU_NETCDF_INCLUDE})
        target_link_libraries(fuzz_sources PRIVATE hdf5::hdf5)
    endif()
    return()
endif()

if(NOT MGPU_HAVE_NETCDF)
    message(FATAL_ERROR "MGPU_FUZZ needs netCDF-C and a serial HDF5.")
endif()

# Only what reads input is optimised and instrumented, which keeps the build short.
set(sanitizers address,undefined,float-cast-overflow)
set(checked -O1 -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer)
file(GLOB_RECURSE readers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/host/*.c ${PROJECT_SOURCE_DIR}/tools/*.c)
list(FILTER readers INCLUDE REGEX "/host/(core|formats|data|network|checkpoint|convert|train)/|\
/host/model/model\\.c$|/tools/(common|datafiles|keras|mgpu_(hdf5|netcdf|predict|train))/")
list(FILTER readers EXCLUDE REGEX "/crc32c\\.c$")
set_source_files_properties(${readers}
    DIRECTORY ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tools . PROPERTIES
    COMPILE_OPTIONS "${checked};-fsanitize=fuzzer-no-link"
    COMPILE_DEFINITIONS FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
set_source_files_properties(${targets} ${support} ${modules} PROPERTIES COMPILE_OPTIONS "${checked}")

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

# These link a module's code in, and replace what would run it in a child process.
set(tools ${PROJECT_SOURCE_DIR}/tools)
add_library(fuzz_modules OBJECT modules/hdf5_outline.c modules/in_process.c)
target_include_directories(fuzz_modules SYSTEM PUBLIC ${MGPU_NETCDF_INCLUDE})
target_link_libraries(fuzz_modules PUBLIC mgpu_tools_common hdf5::hdf5)

target_sources(fuzz_keras PRIVATE ${tools}/mgpu_hdf5/plugin.c)
target_link_libraries(fuzz_keras PRIVATE fuzz_modules)
target_link_options(fuzz_keras PRIVATE LINKER:--wrap=program_module_path,--export-dynamic)

file(GLOB netcdf CONFIGURE_DEPENDS ${tools}/mgpu_netcdf/*.c modules/netcdf_*.c)
target_sources(fuzz_netcdf PRIVATE ${netcdf} ${tools}/mgpu_predict/netcdf_output.c)
target_link_libraries(fuzz_netcdf PRIVATE fuzz_modules ${MGPU_NETCDF_LIBRARY})
