mgpu_add_test(formats_test UNITY SOURCES bundle_test.cpp formats_test.cpp user_files_test.cpp
    LIBRARIES mgpu_tools_common ZLIB::ZLIB PkgConfig::JANSSON)
