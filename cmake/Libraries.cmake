# The libraries, each shared and static, from one set of objects:
#   mgpu::ops,  mgpu::ops_static   the kernels, and host/ down to comm/
#   mgpu::mgpu, mgpu::mgpu_static  everything

find_package(Threads REQUIRED)

# What code needs to include the project's own headers: the libraries, tools, benchmarks and tests.
add_library(mgpu_internal INTERFACE)
target_include_directories(mgpu_internal INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(mgpu_internal INTERFACE
    $<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>
    MGPU_VERSION="${PROJECT_VERSION}"
    MGPU_HAVE_CUDA=$<BOOL:${MGPU_HAVE_CUDA}>)

# mgpu_add_objects(<name> <source>...) compiles one part of a library, and adds it to `objects`.
function(mgpu_add_objects name)
    add_library(${name} OBJECT ${ARGN})
    target_link_libraries(${name} PRIVATE mgpu_internal ${dependencies})
    target_compile_definitions(${name} PRIVATE
        $<$<COMPILE_LANGUAGE:C>:MGPU_HAVE_NVTX=$<BOOL:${MGPU_HAVE_NVTX}>>)
    set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
    set_property(GLOBAL APPEND PROPERTY mgpu_objects $<TARGET_OBJECTS:${name}>)
endfunction()

# Links all the objects added so far. Each library is whole, so a program links just one.
function(mgpu_add_libraries name alias)
    get_property(objects GLOBAL PROPERTY mgpu_objects)
    add_library(${name} SHARED ${objects})
    add_library(${name}_static STATIC ${objects})
    foreach(target ${name} ${name}_static)
        target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
        target_link_libraries(${target} PRIVATE "$<BUILD_INTERFACE:${dependencies}>")
        set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C)
    endforeach()
    # The code outlasts dlclose, since the threads of a handle that is still open run it.
    target_link_options(${name} PRIVATE LINKER:-z,nodelete
        LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
    set_target_properties(${name} PROPERTIES
        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
    add_library(mgpu::${alias} ALIAS ${name})
    add_library(mgpu::${alias}_static ALIAS ${name}_static)
    mgpu_install_libraries(${name} ${alias} ${dependencies})
endfunction()

# Every C file in these folders of host/, but not in their subfolders.
function(mgpu_host_sources variable)
    list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/host/\\1/*.c")
    file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
    set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# The C code for each .proto file of host/, included as "host/<folder>/<name>.pb-c.h".
function(mgpu_protobuf_sources variable)
    find_program(MGPU_PROTOC NAMES protoc-c protoc REQUIRED DOC "protobuf-c's compiler")
    file(GLOB_RECURSE schemas CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/host/*.proto)
    set(folder ${PROJECT_BINARY_DIR}/generated)
    file(MAKE_DIRECTORY ${folder})
    foreach(schema ${schemas})
        file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${schema})
        string(REPLACE .proto .pb-c name ${name})
        list(APPEND outputs ${folder}/${name}.c ${folder}/${name}.h)
    endforeach()
    add_custom_command(OUTPUT ${outputs} DEPENDS ${schemas}
        COMMAND ${MGPU_PROTOC} -I${PROJECT_SOURCE_DIR} --c_out=${folder} ${schemas})
    target_include_directories(mgpu_internal SYSTEM INTERFACE ${folder})
    set(${variable} ${outputs} PARENT_SCOPE)
endfunction()

set(dependencies Threads::Threads m)
add_subdirectory(kernels/cpu)
set(folders core device device/cpu ops comm)
if(MGPU_HAVE_CUDA)
    list(APPEND dependencies CUDA::cudart ${CMAKE_DL_LIBS})
    list(APPEND folders device/cuda comm/cuda)
    add_subdirectory(kernels/cuda)
endif()
if(MGPU_HAVE_CUBLASLT)
    list(APPEND folders device/cuda/cublaslt)
endif()
if(MGPU_HAVE_CUDNN)
    list(APPEND folders device/cuda/cudnn)
endif()
if(MGPU_HAVE_NCCL)
    list(APPEND folders comm/nccl)
endif()
mgpu_host_sources(sources ${folders})
mgpu_add_objects(mgpu_ops_objects ${sources})
target_link_libraries(mgpu_ops_objects PRIVATE mgpu_cudnn_header mgpu_nccl_header)
target_compile_definitions(mgpu_ops_objects PRIVATE
    MGPU_HAVE_CUBLASLT=$<BOOL:${MGPU_HAVE_CUBLASLT}>
    MGPU_TOOLKIT_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
mgpu_add_libraries(mgpu_ops ops)

if(MGPU_OPS_ONLY)
    return()
endif()

find_package(Iconv REQUIRED) # glibc's, unless conda's header comes first
find_package(ZLIB REQUIRED)
find_package(PNG 1.6 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.11)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c>=1.3)
list(APPEND dependencies Iconv::Iconv ZLIB::ZLIB PNG::PNG PkgConfig::JANSSON PkgConfig::PROTOBUF_C)
mgpu_host_sources(sources formats formats/onnx formats/tensorflow data network network/ops executor
    executor/derivatives model checkpoint convert convert/c_export convert/onnx convert/onnx_export summary train
    train/hooks tool_api)
mgpu_protobuf_sources(messages)
mgpu_add_objects(mgpu_objects ${sources} ${messages})
mgpu_add_libraries(mgpu mgpu)
