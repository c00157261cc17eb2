mgpu_add_test(formats_test SOURCES formats_test.cpp LIBRARIES ZLIB::ZLIB PkgConfig::JANSSON)
