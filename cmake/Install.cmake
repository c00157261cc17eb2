# What `cmake --install` puts in a prefix. No file there names the prefix, so it can be moved.

include(CMakePackageConfigHelpers)
set(MGPU_CONFIG_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/mgpu)

# The -L and -l flags of these targets and libraries. They name no target, so an installed static
# library serves a project in any language, and pkg-config.
function(mgpu_link_flags variable)
    set(flags "")
    foreach(item ${ARGN})
        if(TARGET ${item})
            get_target_property(type ${item} TYPE)
            get_property(parts TARGET ${item} PROPERTY INTERFACE_LINK_LIBRARIES)
            if(NOT type STREQUAL INTERFACE_LIBRARY)
                get_target_property(file ${item} LOCATION)
                list(PREPEND parts ${file})
            endif()
            mgpu_link_flags(inner ${parts})
            list(APPEND flags ${inner})
        elseif(item MATCHES "^(/.*)/lib([^/]+)\\.(so|a)[.0-9]*$")
            if(NOT CMAKE_MATCH_1 IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
                list(APPEND flags -L${CMAKE_MATCH_1})
            endif()
            list(APPEND flags -l${CMAKE_MATCH_2})
        elseif(item MATCHES "^-")
            list(APPEND flags ${item})
        elseif(item MATCHES "^[a-z]")
            list(APPEND flags -l${item})
        endif()
    endforeach()
    list(REMOVE_DUPLICATES flags)
    set(${variable} ${flags} PARENT_SCOPE)
endfunction()

# mgpu_install_pkg_config(<name> <library> [REQUIRES <name>] [INCLUDE <folder>] [PRIVATE <flag>...])
function(mgpu_install_pkg_config name library)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" "REQUIRES;INCLUDE" "PRIVATE")
    list(JOIN arg_PRIVATE " " arg_PRIVATE)
    if(NOT arg_INCLUDE)
        set(arg_INCLUDE "\${includedir}")
    endif()
    foreach(folder LIBDIR INCLUDEDIR)
        file(RELATIVE_PATH ${folder} ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_${folder}})
    endforeach()
    set(PREFIX ${CMAKE_INSTALL_PREFIX})
    cmake_path(RELATIVE_PATH PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
    configure_file(${PROJECT_SOURCE_DIR}/cmake/mgpu.pc.in package/${name}.pc @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/package/${name}.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# mgpu_install(<target> <argument of install>...), for a target whose run path suits both places.
# With one run path from the start, CMake pads it with no empty entry, which means "look here".
function(mgpu_install target)
    set_target_properties(${target} PROPERTIES
        BUILD_WITH_INSTALL_RPATH ${CMAKE_INSTALL_RPATH_USE_LINK_PATH})
    install(TARGETS ${target} ${ARGN})
endfunction()

# mgpu_install_libraries(<target> <name after mgpu::> <dependency>...), for shared and static.
function(mgpu_install_libraries name alias)
    mgpu_link_flags(flags ${ARGN})
    foreach(flag ${flags})
        if(flag MATCHES "^-L(.*)")
            target_link_directories(${name}_static INTERFACE $<INSTALL_INTERFACE:${CMAKE_MATCH_1}>)
        else()
            target_link_libraries(${name}_static INTERFACE $<INSTALL_INTERFACE:${flag}>)
        endif()
    endforeach()
    set_target_properties(${name} PROPERTIES EXPORT_NAME ${alias})
    set_target_properties(${name}_static PROPERTIES EXPORT_NAME ${alias}_static)
    foreach(target ${name} ${name}_static)
        mgpu_install(${target} EXPORT mgpu INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    endforeach()
    string(REPLACE _ - package ${name})
    mgpu_install_pkg_config(${package} ${name} PRIVATE ${flags})
endfunction()

install(DIRECTORY include/mgpu TYPE INCLUDE)
install(FILES README.md LICENSE CHANGELOG.md CONTRIBUTING.md TYPE DOC)
install(FILES perf/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/perf)
install(DIRECTORY docs examples TYPE DOC)

configure_package_config_file(cmake/mgpu-config.cmake.in package/mgpu-config.cmake
    INSTALL_DESTINATION ${MGPU_CONFIG_DIR} PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(package/mgpu-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT mgpu NAMESPACE mgpu:: FILE mgpu-targets.cmake DESTINATION ${MGPU_CONFIG_DIR})
install(FILES ${PROJECT_BINARY_DIR}/package/mgpu-config.cmake
              ${PROJECT_BINARY_DIR}/package/mgpu-config-version.cmake
    DESTINATION ${MGPU_CONFIG_DIR})
