// The readers and writers on their own. tests/tools has what Python's packages make of our files.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <zlib.h>

#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

extern "C" {
#include "host/core/files.h"
#include "host/formats/json.h"
#include "host/formats/safetensors.h"
#include "tools/datafiles/idx.h"
}
#include "tests/support/files.h"

namespace {

using namespace std::string_literals;
using mgpu_test::read_file;
using mgpu_test::write_file;

class InFolder : public testing::Test {
protected:
    int64_t files_in_folder() const {
        return std::distance(std::filesystem::directory_iterator(folder.path()), {});
    }

    mgpu_test::TempDir folder;
    const std::string path = folder / "file";
};

testing::AssertionResult failed_with(mgpu_status status, mgpu_status expected, const char *part) {
    if (status == expected && strstr(mgpu_last_error(), part))
        return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "status " << status << ", last error " << mgpu_last_error() << "; expected " << part;
}

std::vector<double> values_of(const mgpu_array &array) {
    std::vector<double> values(mgpu_array_count(&array));
    for (size_t i = 0; i < values.size(); i++)
        values[i] = mgpu_array_get(&array, i);
    return values;
}

// ---- Atomic files ----

using Files = InFolder;

mgpu_status write_text(const std::string &path, const std::string &text) {
    const mgpu_bytes piece = {text.data(), static_cast<int64_t>(text.size())};
    return mgpu_write_file(nullptr, path.c_str(), &piece, 1);
}

TEST_F(Files, ReplacesAndHonoursTheUmask) {
    const mode_t mask = umask(027);
    ASSERT_EQ(write_text(path, "first"), MGPU_OK);
    umask(mask);
    EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms(0640));
    EXPECT_EQ(read_file(path), "first");
    ASSERT_EQ(write_text(path, "second"), MGPU_OK);
    EXPECT_EQ(read_file(path), "second");
    EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(Files, AWriteThatFailsHalfWayKeepsTheOldContents) {
    write_file(path, "old");
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit small = {100, before.rlim_max};
    const auto handler = signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    const mgpu_status status = write_text(path, std::string(1000, 'x'));
    setrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, handler);
    EXPECT_TRUE(failed_with(status, MGPU_ERROR_IO, "too large"));
    EXPECT_EQ(read_file(path), "old");
    EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(Files, MakesFoldersWithTheirParents) {
    const std::string deep = folder / "a//b/c/";
    ASSERT_EQ(mgpu_make_folders(deep.c_str()), MGPU_OK);
    EXPECT_TRUE(mgpu_is_folder(deep.c_str()));
    EXPECT_EQ(mgpu_make_folders(deep.c_str()), MGPU_OK);
    write_file(path, "");
    EXPECT_TRUE(
        failed_with(mgpu_make_folders((path + "/a").c_str()), MGPU_ERROR_IO, "Not a directory"));
    EXPECT_TRUE(failed_with(mgpu_make_folders(std::string(5000, 'a').c_str()), MGPU_ERROR_ARGUMENT,
                            "longer than"));
}

// ---- IDX ----

std::string idx_header(char type, const std::vector<uint32_t> &shape) {
    std::string bytes = {0, 0, type, static_cast<char>(shape.size())};
    for (uint32_t size : shape)
        for (int shift = 24; shift >= 0; shift -= 8)
            bytes += static_cast<char>(size >> shift);
    return bytes;
}

std::string noise(size_t count) {
    std::mt19937 random(1);
    std::string bytes(count, 0);
    for (char &byte : bytes)
        byte = static_cast<char>(random());
    return bytes;
}

class Idx : public InFolder {
protected:
    ~Idx() override { mgpu_array_free(&array); }

    mgpu_status read(const std::string &bytes) {
        mgpu_array_free(&array);
        write_file(path, bytes);
        return mgpu_idx_read(path.c_str(), INT64_MAX, &array);
    }

    std::string gzipped(const std::string &bytes) const {
        gzFile file = gzopen(path.c_str(), "wb1");
        gzwrite(file, bytes.data(), bytes.size());
        gzclose(file);
        return read_file(path);
    }

    std::string data() const {
        return {static_cast<const char *>(array.data), size_t(mgpu_array_bytes(&array))};
    }

    mgpu_array array{};
    const std::string small = idx_header(8, {2, 3}) + "abcdef";
};

TEST_F(Idx, ReadsEveryElementTypeAsBigEndian) {
    const struct {
        char code;
        std::string bytes;
        std::vector<double> values;
    } cases[] = {
        {0x08, "\x01\xFF", {1, 255}},
        {0x09, "\x01\xFF", {1, -1}},
        {0x0B, "\x01\x02\xFF\xFE", {258, -2}},
        {0x0C, "\x01\x02\x03\x04\xFF\xFF\xFF\xFE", {16909060, -2}},
        {0x0D, "\x3F\xC0\0\0\xC1\x20\0\0"s, {1.5, -10}},
        {0x0E, "\x3F\xF8\0\0\0\0\0\0\x3F\xB9\x99\x99\x99\x99\x99\x9A"s, {1.5, 0.1}},
    };
    for (const auto &c : cases) {
        ASSERT_EQ(read(idx_header(c.code, {2}) + c.bytes), MGPU_OK) << mgpu_last_error();
        EXPECT_EQ(values_of(array), c.values);
    }
}

TEST_F(Idx, ReadsScalarsEmptyArraysAndHighRanks) {
    ASSERT_EQ(read(idx_header(8, {}) + "x"), MGPU_OK);
    EXPECT_EQ(data(), "x");
    ASSERT_EQ(read(gzipped(idx_header(8, {0, 28, 28}))), MGPU_OK);
    EXPECT_STREQ(mgpu_array_shape_text(&array).text, "[0, 28, 28]");
    ASSERT_EQ(read(idx_header(8, {1, 300, 1, 2, 3}) + noise(1800)), MGPU_OK);
    EXPECT_STREQ(mgpu_array_shape_text(&array).text, "[1, 300, 1, 2, 3]");
    EXPECT_TRUE(failed_with(read(idx_header(8, std::vector<uint32_t>(33, 1)) + "x"),
                            MGPU_ERROR_DATA, "33 dimensions"));
}

TEST_F(Idx, InflatesAcrossChunksMembersAndGrowingBuffers) {
    for (const std::string &body : {noise(700001), std::string(5000000, 'z') + "end"}) {
        const std::string whole = idx_header(8, {uint32_t(body.size())}) + body;
        ASSERT_EQ(read(gzipped(whole)), MGPU_OK) << mgpu_last_error();
        EXPECT_TRUE(data() == body);
    }
    ASSERT_EQ(read(gzipped(small.substr(0, 5)) + gzipped(small.substr(5)) + gzipped("")), MGPU_OK);
    EXPECT_EQ(data(), "abcdef");
}

TEST_F(Idx, RefusesEveryTruncation) {
    for (const std::string &whole : {small, gzipped(small)}) {
        for (size_t length = 0; length < whole.size(); length++) {
            EXPECT_TRUE(failed_with(read(whole.substr(0, length)), MGPU_ERROR_DATA,
                                    length ? "truncated" : "empty"));
            EXPECT_EQ(array.data, nullptr);
        }
    }
}

TEST_F(Idx, NoFlippedBitInAGzippedFileChangesTheData) {
    const std::string whole = gzipped(small);
    for (size_t bit = 0; bit < 8 * whole.size(); bit++) {
        std::string damaged = whole;
        damaged[bit / 8] ^= 1 << bit % 8;
        const mgpu_status status = read(damaged);
        // The time stamp and a few other bits of gzip's header mean nothing.
        if (status == MGPU_OK && bit / 8 < whole.size() - 8)
            EXPECT_EQ(data(), "abcdef") << bit;
        else
            EXPECT_EQ(status, MGPU_ERROR_DATA) << bit;
    }
}

TEST_F(Idx, SaysWhatIsWrong) {
    const std::pair<std::string, const char *> cases[] = {
        {small + "\n", "trailing bytes"},
        {gzipped(small + "\n"), "trailing bytes"},
        {gzipped(small) + "\n", "trailing bytes"},
        {gzipped(small) + gzipped(small), "trailing bytes"},
        {gzipped(gzipped(small)), "gzipped twice"},
        {"<html>404</html>", "web page"},
        {"\x01\x08\0\0\x02\0\0\0ab"s, "little-endian"},
        {idx_header(0x0A, {1}) + "x", "00 00 0a 01"},
        // No allocator grants these sizes, so a reader that tried would report memory.
        {idx_header(0x0E, {~0u, ~0u, ~0u}) + "x", "truncated"},
        {gzipped(idx_header(8, {~0u, 1u << 20}) + "x"), "truncated"},
        {gzipped(idx_header(8, {1000, 1000}) + noise(2000)), "only 2000 bytes"},
    };
    for (const auto &[bytes, message] : cases)
        EXPECT_TRUE(failed_with(read(bytes), MGPU_ERROR_DATA, message));
}

TEST_F(Idx, RefusesWhatIsNoFileWithoutWaiting) {
    EXPECT_TRUE(
        failed_with(mgpu_idx_read(path.c_str(), INT64_MAX, &array), MGPU_ERROR_NOT_FOUND, "/file"));
    ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
    EXPECT_TRUE(
        failed_with(mgpu_idx_read(path.c_str(), INT64_MAX, &array), MGPU_ERROR_DATA, "pipe"));
    EXPECT_TRUE(failed_with(mgpu_idx_read("/", INT64_MAX, &array), MGPU_ERROR_DATA, "folder"));
}

// ---- safetensors ----

class Safetensors : public InFolder {
protected:
    ~Safetensors() override { mgpu_tensors_free(&contents); }

    mgpu_status read(const std::string &bytes) {
        mgpu_tensors_free(&contents);
        write_file(path, bytes);
        return mgpu_safetensors_read(path.c_str(), &contents);
    }

    static std::string file_of(const std::string &header, const std::string &data) {
        const uint64_t length = header.size();
        return std::string(reinterpret_cast<const char *>(&length), 8) + header + data;
    }

    static std::string entry(const std::string &name, const std::string &dtype,
                             const std::string &shape, const std::string &offsets) {
        return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
               R"(],"data_offsets":[)" + offsets + "]}";
    }

    std::vector<double> values(const char *name) const {
        const mgpu_array *array = mgpu_tensors_find(&contents, name);
        return array ? values_of(*array) : std::vector<double>{NAN};
    }

    mgpu_tensors contents{};
    // Out of order, unpadded and unaligned, all of which the format allows.
    const std::string mixed = file_of(
        "{" + entry("half", "F16", "4", "1,9") + "," + entry("flag", "BOOL", "", "0,1") + "," +
            entry("brain", "BF16", "1,1", "9,11") + "," + entry("none", "F32", "0,7", "9,9") + "," +
            entry("step", "I64", "", "11,19") + R"(,"__metadata__":{"k":"v"}})",
        "\x01"
        "\x00\x3E\x01\x00\xFF\xFB\x00\x7C"
        "\x20\xC1"
        "\x00\x00\x00\x00\x01\x00\x00\x00"s);
};

TEST_F(Safetensors, ReadsAnyLayoutAndWritesItBack) {
    ASSERT_EQ(read(mixed), MGPU_OK) << mgpu_last_error();
    ASSERT_EQ(mgpu_safetensors_write(nullptr, path.c_str(), &contents), MGPU_OK);
    const std::string written = read_file(path);
    EXPECT_EQ(written[0] % 8, 0);
    for (const std::string &bytes : {mixed, written}) {
        ASSERT_EQ(read(bytes), MGPU_OK) << mgpu_last_error();
        EXPECT_EQ(contents.count, 5);
        EXPECT_EQ(values("half"), (std::vector<double>{1.5, 0x1p-24, -65504, INFINITY}));
        EXPECT_EQ(values("flag"), std::vector<double>{1});
        EXPECT_EQ(values("brain"), std::vector<double>{-10});
        EXPECT_EQ(values("step"), std::vector<double>{0x1p32});
        EXPECT_EQ(values("none"), std::vector<double>{});
        EXPECT_STREQ(mgpu_tensors_metadata(&contents, "k"), "v");
        EXPECT_EQ(mgpu_tensors_metadata(&contents, "missing"), nullptr);
        EXPECT_EQ(mgpu_tensors_find(&contents, "missing"), nullptr);
    }
}

TEST_F(Safetensors, RefusesEveryTruncation) {
    for (size_t length = 0; length < mixed.size(); length++) {
        EXPECT_EQ(read(mixed.substr(0, length)), MGPU_ERROR_DATA) << length;
        EXPECT_EQ(contents.count, 0);
    }
}

TEST_F(Safetensors, SaysWhatIsWrong) {
    const std::string a = entry("a", "U8", "2", "0,2");
    const std::pair<std::string, const char *> cases[] = {
        {a, "2 bytes follow"},
        {a + "," + a, "duplicate"},
        {a + "," + entry("b", "U8", "1", "3,4"), "b starts at offset 3"},
        {a + "," + entry("b", "U8", "3", "1,4"), "b starts at offset 1"},
        {entry("a", "F32", "2", "0,4"), "does not fill"},
        {entry("a", "U8", "4294967296,4294967296,4", "0,4"), "does not fill"},
        {entry("a", "U8", "1000000000000000", "0,1000000000000000"), "data ends at 4"},
        {entry("a", "U8", "-2,-2", "0,4"), "no whole number"},
        {entry("a", "F8_E4M3", "4", "0,-4"), "does not fill"},
        {entry("a", "U8", "4", "0"), "two data_offsets"},
        {R"("__metadata__":{"k":1})", "no string"},
    };
    for (const auto &[entries, message] : cases)
        EXPECT_TRUE(
            failed_with(read(file_of("{" + entries + "}", "1234")), MGPU_ERROR_DATA, message));
    EXPECT_TRUE(failed_with(read(std::string(16, '\xFF')), MGPU_ERROR_DATA, "header claims"));
}

TEST_F(Safetensors, WritesNoFileWithANameTwice) {
    const mgpu_array scalar = {MGPU_ELEMENT_U8, 0, {}, nullptr, nullptr, false};
    void *data = nullptr;
    ASSERT_EQ(mgpu_tensors_add(&contents, "a", &scalar, &data), MGPU_OK);
    ASSERT_EQ(mgpu_tensors_add(&contents, "a", &scalar, &data), MGPU_OK);
    EXPECT_TRUE(failed_with(mgpu_safetensors_write(nullptr, path.c_str(), &contents),
                            MGPU_ERROR_ARGUMENT, "name a is taken"));
    EXPECT_EQ(files_in_folder(), 0);
}

// ---- JSON ----

TEST(Json, KeepsCharactersAndEscapesOtherBytes) {
    json_t *text = mgpu_json_text("é€😀 \xFF \xC0\x80 \xED\xA0\x80 \xE2\x82");
    EXPECT_STREQ(json_string_value(text), R"(é€😀 \xff \xc0\x80 \xed\xa0\x80 \xe2\x82)");
    json_decref(text);
}

} // namespace
