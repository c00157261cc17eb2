file(GLOB sources CONFIGURE_DEPENDS common/*.c)
add_library(mgpu_tools_common STATIC ${sources})
target_link_libraries(mgpu_tools_common PUBLIC mgpu_internal mgpu_static PkgConfig::JANSSON m)

# Each program is every C file in the folder of its name.
foreach(program mgpu_ckpt mgpu_eval mgpu_train)
    file(GLOB sources CONFIGURE_DEPENDS ${program}/*.c)
    add_executable(${program} ${sources})
    target_link_libraries(${program} PRIVATE mgpu_tools_common)
endforeach()

# mgpu_train names this copy, beside itself, when a data set is missing.
configure_file(fetch_data ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mgpu_fetch_data COPYONLY)
