// Word lists and pickled dictionaries.
#include <jansson.h>

extern "C" {
#include "host/formats/words.h"
}
#include "tests/summary/log.h"

namespace mgpu_test {
namespace {

using namespace std::string_literals;
using Words = std::vector<std::string>;

mgpu_status read_words(const std::string &path, Words &found) {
    mgpu_words words;
    const mgpu_status status = mgpu_words_read(path.c_str(), &words);
    found.clear();
    for (int64_t i = 0; i < words.count; i++)
        found.emplace_back(words.list[i].start, words.list[i].length);
    mgpu_words_free(&words);
    return status;
}

class WordFile : public testing::Test {
protected:
    mgpu_status read(const std::string &contents, const char *name = "words") {
        write_file(folder / name, contents);
        return read_words(folder / name, words);
    }

    TempDir folder;
    Words words;
};

TEST_F(WordFile, OfEachKindOfPickleHasPythonsKeysInOrder) {
    json_t *expected = json_load_file(data_path("pickle/expected.json").c_str(), 0, nullptr);
    EXPECT_EQ(json_object_size(expected), 13u);
    for (void *at = json_object_iter(expected); at; at = json_object_iter_next(expected, at)) {
        const json_t *list = json_object_iter_value(at);
        Words keys;
        for (size_t i = 0; i < json_array_size(list); i++)
            keys.emplace_back(json_string_value(json_array_get(list, i)));
        ok(read_words(data_path("pickle/"s + json_object_iter_key(at) + "/dictionary.pkl"), words));
        EXPECT_EQ(words, keys) << json_object_iter_key(at);
    }
    json_decref(expected);
}

TEST_F(WordFile, MayBeAPickleWithOtherValuesOrFromPython2) {
    // {"a": {"inner": None}, "b": [1.5, ("a", True)]}
    ok(read("\x80\x02}q\x00(U\x01"
            "aq\x01}X\x05\0\0\0innerNsU\x01"
            "b](G?\xf8\0\0\0\0\0\0h\x01\x88\x86"
            "eu."s));
    EXPECT_EQ(words, (Words{"a", "b"}));
}

TEST_F(WordFile, IsRefusedIfThePickleIsNoDictionaryOfWords) {
    const auto refuses = [&](const std::string &pickle, const char *cause) {
        return fails(read(pickle, "words.pkl"), MGPU_ERROR_DATA, cause);
    };
    EXPECT_TRUE(refuses("\x80\x02"
                        "cfractions\nFraction\n)R.",
                        "fractions.Fraction"));
    EXPECT_TRUE(refuses("\x80\x02"
                        "cbuiltins\nint\n)R.",
                        "runs no code"));
    EXPECT_TRUE(refuses("\x80\x02].", "other than a dictionary"));
    EXPECT_TRUE(refuses("\x80\x02}K\x01U\x01"
                        "as.",
                        "not its values"));
    EXPECT_TRUE(refuses("(dp0\nVa\np1\nI0\ns.", "protocol=4"));
    EXPECT_TRUE(refuses("\x80\x02}r\xff\xff\xff\x7f.", "damaged"));
    EXPECT_TRUE(refuses("\x80\x02}X\xff\xff\xff\xff.", "damaged"));
}

TEST_F(WordFile, SurvivesAPickleThatIsCutOrChangedAnywhere) {
    const std::string whole = read_file(data_path("pickle/defaultdict_p4/dictionary.pkl"));
    Random random(test_seed());
    for (size_t at = 1; at < whole.size(); at++) {
        EXPECT_EQ(read(whole.substr(0, at)), MGPU_ERROR_DATA) << at;
        std::string changed = whole;
        changed[at] = whole[random.below(static_cast<int64_t>(whole.size()))];
        const mgpu_status status = read(changed);
        EXPECT_TRUE(status == MGPU_OK || status == MGPU_ERROR_DATA) << at;
    }
}

TEST_F(WordFile, OfTextIsTheSameHoweverItWasSaved) {
    for (const std::string &text : {"a b\né\n \t\n1\n"s, "a b\né\n1"s,
                                    "\xEF\xBB\xBF"
                                    "a b\r\né\r\n1\r\n\r\n"s,
                                    "a b\ré\r\r1\r"s,
                                    "\xFF\xFE"
                                    "a\0 \0b\0\r\0\n\0\xE9\0\r\0\n\0"
                                    "1\0"s,
                                    "\xFE\xFF\0a\0 \0b\0\n\0\xE9\0\n\0"
                                    "1"s}) {
        ok(read(text));
        EXPECT_EQ(words, (Words{"a b", "é", "1"}));
    }
    EXPECT_TRUE(fails(read("a\r\ncaf\xE9\n"), MGPU_ERROR_DATA, "line 2"));
    EXPECT_TRUE(fails(read("ab\0\n"s), MGPU_ERROR_DATA, "zero byte"));
    EXPECT_TRUE(fails(read("\xFF\xFE"
                           "a\0b"s),
                      MGPU_ERROR_DATA, "UTF-16"));
}

} // namespace
} // namespace mgpu_test
