// NumPy's files, decimal numbers, and names for spreadsheets. tests/tools has CSV as users meet it.
#include <gtest/gtest.h>

#include <clocale>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <random>

extern "C" {
#include "host/formats/safetensors.h"
#include "host/formats/text_file.h"
#include "tools/datafiles/csv_escape.h"
#include "tools/datafiles/decimal.h"
#include "tools/datafiles/npy.h"
}
#include "tests/support/files.h"

namespace user_files_test {

using namespace std::string_literals;
using namespace mgpu_test;

struct Loaded {
    explicit Loaded(const std::string &path, const char *member = nullptr)
        : status(mgpu_npy_read(path.c_str(), member, &array, nullptr)) {}
    ~Loaded() { mgpu_array_free(&array); }

    bool refused(const char *part) const {
        return status == MGPU_ERROR_DATA && !array.data && strstr(mgpu_last_error(), part);
    }

    mgpu_array array;
    mgpu_status status;
};

void expect_equal(const Loaded &file, const mgpu_array &expected) {
    ASSERT_EQ(file.status, MGPU_OK) << mgpu_last_error();
    EXPECT_EQ(file.array.type, expected.type);
    ASSERT_STREQ(mgpu_array_shape_text(&file.array).text, mgpu_array_shape_text(&expected).text);
    for (int64_t i = 0; i < mgpu_array_count(&expected); i++)
        ASSERT_EQ(mgpu_array_get(&file.array, i), mgpu_array_get(&expected, i)) << i;
}

TEST(Npy, ReadsWhatNumPyWrote) {
    const std::string folder = data_path("numpy/");
    mgpu_tensors expected;
    ASSERT_EQ(mgpu_safetensors_read((folder + "expected.safetensors").c_str(), &expected), MGPU_OK);
    int files = 0, members = 0;
    for (const mgpu_tensor *t = expected.tensors; t < expected.tensors + expected.count; t++) {
        SCOPED_TRACE(t->name);
        const std::string name = t->name + ".npy"s;
        if (std::filesystem::exists(folder + name)) {
            expect_equal(Loaded(folder + name), t->array);
            files++;
        }
        for (const char *archive : {"mixed.npz", "mnist.npz", "mnist_compressed.npz"}) {
            if (read_file(folder + archive).find(name) == std::string::npos)
                continue;
            expect_equal(Loaded(folder + archive, name.c_str()), t->array);
            members++;
        }
    }
    mgpu_tensors_free(&expected);
    EXPECT_EQ(files, 11);
    EXPECT_GE(members, 16);
    EXPECT_TRUE(Loaded(folder + "reject_object.npy").refused("Python objects"));
    EXPECT_TRUE(Loaded(folder + "reject_structured.npy").refused("structured array"));
}

TEST(Npy, MapsWhatADataSetCanUse) {
    for (const auto &[name, mapped] : {std::pair{"float32", true},
                                       {"float64", true},
                                       {"fortran", false},
                                       {"big_endian_f4", false},
                                       {"float16", false}})
        EXPECT_EQ(Loaded(data_path("numpy/"s + name + ".npy")).array.mapping != nullptr, mapped);
}

std::string npy_with(const std::string &type, const std::string &shape) {
    const std::string text = "{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape;
    return "\x93NUMPY\1\0"s + static_cast<char>(text.size() + 1) + '\0' + text + "}";
}

TEST(Npy, RefusesAHeaderThatIsFalse) {
    const TempDir folder;
    std::string deep = "(";
    for (int i = 0; i < 33; i++)
        deep += "1,";
    for (const auto &[bytes, part] :
         {std::pair{npy_with("<f4", "(1000000000000, 1000)") + "data", "but only 4 bytes follow"},
          {npy_with("<f8", "(4294967296, 4294967296, 99999999999999999999)"), "truncated"},
          {npy_with("|u1", "(3,)") + "data", "trailing bytes"},
          {npy_with("<f4", "(-1,)"), "no valid 'shape'"},
          {npy_with("<f4", "(1 1)"), "no valid 'shape'"},
          {npy_with("<f4", deep + ")"), "more than 32 dimensions"},
          {npy_with("<c8", "(0,)"), "the type 'c8'"},
          {npy_with("<U3", "(0,)"), "array of texts"},
          {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "header of 4294967295 bytes"},
          {"\x93NUMPY\4\0\0\0"s, "version 1 to 3"}}) {
        write_file(folder / "a", bytes);
        EXPECT_TRUE(Loaded(folder / "a").refused(part)) << part << ": " << mgpu_last_error();
    }
}

TEST(Npy, DamageIsRefusedOrHarmless) {
    const TempDir folder;
    const std::string whole = read_file(data_path("numpy/fortran.npy"));
    for (size_t length = 0; length < whole.size(); length += 5) {
        write_file(folder / "a", whole.substr(0, length));
        EXPECT_EQ(Loaded(folder / "a").status, MGPU_ERROR_DATA) << length;
    }
    const std::string archive = read_file(data_path("numpy/mixed.npz"));
    const Loaded intact(data_path("numpy/float32.npy"));
    int refusals = 0;
    for (size_t at = 0; at < archive.size(); at += 17) {
        std::string bytes = archive;
        bytes[at] ^= 0x55;
        write_file(folder / "a", bytes);
        const Loaded file(folder / "a", "float32.npy");
        if (file.status == MGPU_OK)
            expect_equal(file, intact.array);
        refusals += file.status == MGPU_ERROR_DATA;
    }
    EXPECT_GT(refusals, 10);
}

// NaN if it is no number.
double parsed(const char *text) {
    mgpu_decimal number;
    return mgpu_decimal_parse(mgpu_text_of(text), &number) ? number.value : NAN;
}

void expect_spellings() {
    for (const auto &[text, value] : {std::pair{"1.5", 1.5},
                                      {"-1,5", -1.5},
                                      {"+.5e1", 5.0},
                                      {"5.", 5.0},
                                      {"1.0D+02", 100.0},
                                      {"2.5q-1", 0.25},
                                      {"1.5-100", 1.5e-100},
                                      {"0e99999999999", 0.0},
                                      {"9007199254740993", 9007199254740992.0},
                                      {"9007199254740993.0000000001", 9007199254740994.0},
                                      {"0.00000000000000000000123", 1.23e-21}})
        EXPECT_EQ(parsed(text), value) << text;
    for (const char *text : {"", "-", ".", "1,", "1e", "1e+", "e5", "1-2", "1.5-2", "1 2", "0x10",
                             "nan", "inf", "1,234.5", "--1", "1.5f", "1.5.0", "12-100"})
        EXPECT_TRUE(std::isnan(parsed(text))) << text;
}

TEST(Decimal, RoundsAsTheCLibraryDoes) {
    expect_spellings();
    std::mt19937_64 random(1);
    for (int trial = 0; trial < 100000; trial++) {
        const double value = std::ldexp(static_cast<double>(random()), trial % 200 - 160);
        // Next to the middle between two doubles, where rounding twice would show.
        const long double middle = (1.0L * value + std::nextafter(value, 0)) / 2;
        char text[64];
        snprintf(text, sizeof text, trial % 3 ? "%.*Le" : "%.*Lg", 6 + trial % 17, middle);
        ASSERT_EQ(parsed(text), strtod(text, nullptr)) << text;
    }
}

// Few machines have such a locale installed, so the test compiles one.
TEST(Decimal, IgnoresALocaleWithDecimalCommas) {
    const TempDir folder;
    write_file(folder / "characters", "CHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n");
    write_file(folder / "source", "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"<U002E>\""
                                  "\ngrouping 3\nEND LC_NUMERIC\n");
    const std::string command =
        "cd '" + folder.path() + "' && localedef -c -f ./characters -i ./source ./commas 2>log";
    ASSERT_NE(system(command.c_str()), -1);
    const ScopedVariable path("LOCPATH", folder.path().c_str());
    ASSERT_NE(setlocale(LC_NUMERIC, "commas"), nullptr) << read_file(folder / "log");
    EXPECT_EQ(strtod("1,5", nullptr), 1.5);
    expect_spellings();
    setlocale(LC_NUMERIC, "C");
}

TEST(Text, CharactersAndLineEndsSpanItsPieces) {
    const TempDir folder;
    std::string expected, utf16 = "\xff\xfe";
    for (int line = 0; line < 90000; line++) { // of 14 bytes, so pieces end at each place in one
        expected += "a\U0001F600bc\n";
        utf16 += "a\0\x3d\xd8\0\xde"
                 "b\0c\0\r\0\n\0"s;
    }
    write_file(folder / "a", utf16);
    char *text = nullptr;
    ASSERT_EQ(mgpu_text_file_read((folder / "a").c_str(), INT64_MAX, &text), MGPU_OK);
    EXPECT_TRUE(text == expected);
    free(text);
}

std::string cell_for(const char *name) {
    mgpu_buffer text{};
    mgpu_spreadsheet_add_name(&text, name);
    std::string cell(text.data, text.bytes);
    mgpu_buffer_free(&text);
    return cell;
}

TEST(Spreadsheet, OnlyNamesThatItWouldChangeAreMarked) {
    for (const char *name :
         {"=1+1", "+a",  "-a", "@SUM(A1)", "007",  "1-2",   "3/4",     "1e3",  "1.50",
          "12%",  "(5)", "$5", "10:30 PM", "TRUE", "SEPT2", "1 March", "#N/A", "12345678901234567",
          "'007", "-0"}) {
        EXPECT_EQ(cell_for(name), "'"s + name);
        EXPECT_TRUE(mgpu_spreadsheet_is_marked(cell_for(name).c_str())) << name;
    }
    for (const char *name :
         {"cat", "7", "-1", "0", "3rd", "A1", "E5", "May", "'s-Gravenhage", "'"}) {
        EXPECT_EQ(cell_for(name), name);
        EXPECT_FALSE(mgpu_spreadsheet_is_marked(name)) << name;
    }
    EXPECT_EQ(cell_for("a,\"b\""), "\"a,\"\"b\"\"\"");
}

} // namespace user_files_test
