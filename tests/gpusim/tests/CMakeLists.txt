# Does gpusim catch what it should, and nothing else?

add_library(gpusim_cases OBJECT main.cpp)

add_library(gpusim_planted_clusters OBJECT planted_clusters.cu)
set_target_properties(gpusim_planted_clusters PROPERTIES CUDA_ARCHITECTURES 90-virtual)

# The cases name sm_80, for cp.async and for register counts. Newer GPUs take its PTX.
add_executable(gpusim_planted planted_host.cu planted_kernels.cu)
set_target_properties(gpusim_planted PROPERTIES CUDA_ARCHITECTURES "75-virtual;80")
target_link_libraries(gpusim_planted PRIVATE
    gpusim_cases gpusim_planted_clusters Threads::Threads ${CMAKE_DL_LIBS})

add_executable(gpusim_gated gated.cu)
set_target_properties(gpusim_gated PROPERTIES CUDA_ARCHITECTURES 80)
target_link_libraries(gpusim_gated PRIVATE gpusim_cases)

foreach(suite planted_bugs tools)
    add_test(NAME gpusim.${suite}
        COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py)
    set_tests_properties(gpusim.${suite} PROPERTIES TIMEOUT 300 ENVIRONMENT
        "GPUSIM_BIN=$<TARGET_FILE_DIR:gpusim>;GPUSIM_TOOLS=${venv}:${CUDAToolkit_BIN_DIR}")
endforeach()

add_executable(gpusim_instructions instructions.cu)
target_link_libraries(gpusim_instructions PRIVATE gpusim_cases)
mgpu_add_gpu_test(gpusim.instructions COMMAND $<TARGET_FILE:gpusim_instructions>)
foreach(architecture 75 80 120)
    if(architecture IN_LIST CMAKE_CUDA_ARCHITECTURES)
        add_test(NAME gpusim.instructions.sm_${architecture}
            COMMAND gpusim --arch ${architecture} -- $<TARGET_FILE:gpusim_instructions>)
    endif()
endforeach()
