// TensorFlow's checkpoints. tests/tools has what TensorFlow makes of those that we write.
#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <map>

extern "C" {
#include "host/formats/safetensors.h"
#include "host/formats/tensorflow/bundle.h"
#include "host/formats/tensorflow/state.h"
#include "host/formats/tensorflow/table.h"
}
#include "tests/support/assertions.h"
#include "tests/support/files.h"

namespace bundle_test {

using namespace mgpu_test;

// Each tensor's type, shape and bytes.
using Contents = std::map<std::string, std::string>;

mgpu_status read_with(mgpu_status (*read)(const char *, mgpu_tensors *), const std::string &path,
                      Contents &contents) {
    mgpu_tensors file;
    const mgpu_status status = read(path.c_str(), &file);
    contents.clear();
    for (int64_t i = 0; i < file.count; i++) {
        const mgpu_array &array = file.tensors[i].array;
        contents[file.tensors[i].name] =
            std::string(mgpu_element_name(array.type)) + mgpu_array_shape_text(&array).text +
            std::string(static_cast<char *>(array.data), mgpu_array_bytes(&array));
    }
    mgpu_tensors_free(&file);
    return status;
}

Contents bundle(const std::string &prefix) {
    Contents contents;
    ok(read_with(mgpu_tf_bundle_read, prefix, contents));
    return contents;
}

Contents expected_in(const std::string &folder) {
    Contents contents;
    ok(read_with(mgpu_safetensors_read, folder + "/expected.safetensors", contents));
    contents.erase("logits");
    return contents;
}

std::string latest(const std::string &folder) {
    mgpu_path prefix;
    ok(mgpu_tf_latest(folder.c_str(), &prefix));
    return prefix.text;
}

class Bundle : public testing::Test {
protected:
    void copy(const std::string &name) const {
        std::filesystem::copy(data_path("checkpoints/" + name), folder.path());
    }
    mgpu_status read() { return read_with(mgpu_tf_bundle_read, prefix, contents); }
    mgpu_status find() const {
        mgpu_path path;
        return mgpu_tf_latest(folder.path().c_str(), &path);
    }

    TempDir folder;
    const std::string prefix = folder / "model.ckpt", state = folder / "checkpoint";
    Contents contents;
};

TEST_F(Bundle, HoldsWhatTensorFlowReads) {
    for (const std::string name : {"relative", "absolute", "sharded", "object", "dtypes"}) {
        const std::string path = data_path("checkpoints/" + name);
        Contents expected = expected_in(path);
        if (name == "object")
            expected["_CHECKPOINTABLE_OBJECT_GRAPH"] = "STRING[]";
        if (name == "dtypes")
            expected["string"] = "STRING[3]";
        EXPECT_TRUE(bundle(latest(path)) == expected) << name;
    }
}

TEST_F(Bundle, WithAnIndexOfSeveralBlocks) {
    const std::string path = data_path("checkpoints/many"), values = expected_in(path).at("values");
    const Contents many = bundle(latest(path));
    ASSERT_EQ(many.size(), 1060U);
    for (int i = 0; i < 1060; i++) {
        const std::string name =
            "v" + std::to_string(10000 + i).substr(1) + "/" + std::string(480, 'x');
        EXPECT_EQ(many.at(name), "F32[2]" + values.substr(strlen("F32[1060, 2]") + 8 * i, 8));
    }
}

TEST_F(Bundle, ReadsWhatItWrites) {
    const std::string path = data_path("checkpoints/dtypes");
    mgpu_tensors file;
    ok(mgpu_safetensors_read((path + "/expected.safetensors").c_str(), &file));
    EXPECT_EQ(mgpu_tf_bundle_write(prefix.c_str(), &file), MGPU_OK);
    mgpu_tensors_free(&file);
    EXPECT_TRUE(bundle(prefix) == expected_in(path));
}

// Padding, the metaindex and the strings are not read, so damage there changes nothing.
TEST_F(Bundle, NeverGivesWrongValuesWhenCutOrFlipped) {
    copy("dtypes");
    const Contents whole = bundle(prefix);
    for (const std::string &path : {prefix + ".index", prefix + ".data-00000-of-00001"}) {
        const std::string bytes = read_file(path);
        size_t harmless = 0;
        for (size_t i = 0; i < bytes.size(); i++) {
            write_file(path, bytes.substr(0, i));
            ASSERT_TRUE(fails(read(), MGPU_ERROR_DATA, "is not a whole TensorFlow")) << i;
            std::string flipped = bytes;
            flipped[i] ^= static_cast<char>(1 << i % 8);
            write_file(path, flipped);
            const mgpu_status status = read();
            ASSERT_TRUE(status == MGPU_OK ? contents == whole : status == MGPU_ERROR_DATA) << i;
            harmless += status == MGPU_OK;
        }
        EXPECT_LT(harmless, bytes.size() / 10) << path;
        write_file(path, bytes);
    }
}

// These pass the index's checksums, and so reach the checks of sizes, offsets and partitions.
TEST_F(Bundle, SurvivesEntriesThatLie) {
    copy("dtypes");
    const std::string index = prefix + ".index";
    mgpu_tf_table table;
    ok(mgpu_tf_table_read(index.c_str(), &table));
    int refusals = 0;
    for (int64_t i = 0; i < table.count; i++) {
        char *value = static_cast<char *>(const_cast<void *>(table.records[i].value.data));
        for (int64_t j = 0; j < table.records[i].value.count; j++) {
            const char bit = static_cast<char>(1 << (i + j) % 8);
            value[j] ^= bit;
            ok(mgpu_tf_table_write(index.c_str(), table.records, table.count));
            value[j] ^= bit;
            const mgpu_status status = read();
            EXPECT_TRUE(status == MGPU_OK || status == MGPU_ERROR_DATA) << mgpu_last_error();
            refusals += status == MGPU_ERROR_DATA;
        }
    }
    mgpu_tf_table_free(&table);
    EXPECT_GT(refusals, 250);
}

TEST_F(Bundle, NamesAMissingShard) {
    copy("sharded");
    std::filesystem::remove(prefix + "-12.data-00001-of-00003");
    EXPECT_TRUE(fails(read_with(mgpu_tf_bundle_read, prefix + "-12", contents), MGPU_ERROR_DATA,
                      "model.ckpt-12.data-00001-of-00003 is missing"));
}

TEST_F(Bundle, StateFilesAsTheyAreSaved) {
    copy("relative");
    const std::string original = data_path("checkpoints/relative/model.ckpt-8");
    for (const std::string &text :
         std::vector<std::string>{"model_checkpoint_path: \"model.ckpt-8\"",
                                  "\xEF\xBB\xBFmodel_checkpoint_path: \"model.ckpt-8\"\r\n\r\n",
                                  "# note\n\tmodel_checkpoint_path : 'model.ckpt-8' # n",
                                  R"(model_checkpoint_path: "\155odel\x2eckpt-8")",
                                  R"(model_checkpoint_path: "C:\\runs\\first\\model.ckpt-8")",
                                  R"(model_checkpoint_path: "C:\runs\new\model.ckpt-8")",
                                  R"(model_checkpoint_path: "runs/first/model.ckpt-8")",
                                  R"(model_checkpoint_path: "gs://bucket/model.ckpt-8")",
                                  "model_checkpoint_path: \"" + original + "\""}) {
        write_file(state, text);
        EXPECT_EQ(latest(folder.path()), prefix + "-8") << text;
    }
    std::filesystem::remove(prefix + "-8.index");
    EXPECT_EQ(latest(folder.path()), original);
}

TEST_F(Bundle, WithoutAStateFileTheHighestNumberIsTheNewest) {
    EXPECT_EQ(latest(folder / "missing"), "");
    write_file(folder / "search.index", "of another program");
    write_file(state, "not TensorFlow's");
    EXPECT_EQ(latest(folder.path()), "");
    std::filesystem::remove(state);
    copy("relative");
    std::filesystem::remove(state);
    EXPECT_EQ(latest(folder.path()), prefix + "-12");
}

TEST_F(Bundle, AFolderThatCannotBeReadIsNotEmpty) {
    copy("absolute");
    write_file(state, "model_checkpoint_path: \"model.ck");
    EXPECT_TRUE(fails(find(), MGPU_ERROR_DATA, "has no line like"));
    write_file(state, "model_checkpoint_path: \"model.ckpt-13\"");
    EXPECT_TRUE(fails(find(), MGPU_ERROR_DATA, "there is no " + prefix + "-13.index"));
    // A V1 checkpoint is one table, under the prefix itself.
    std::filesystem::rename(prefix + "-12.index", prefix + "-13");
    EXPECT_TRUE(fails(find(), MGPU_ERROR_DATA, "V1 format"));
    std::filesystem::remove(state);
    EXPECT_TRUE(fails(find(), MGPU_ERROR_DATA, "V1 format"));
}

TEST_F(Bundle, ANewStateKeepsTheOldEntries) {
    copy("object");
    const std::string old = read_file(state), odd = folder / "a \"b\" \xC3\xA9";
    write_file(odd + ".index", "");
    for (int repeat = 0; repeat < 2; repeat++)
        ok(mgpu_tf_set_latest(odd.c_str()));
    EXPECT_EQ(latest(folder.path()), odd);
    const std::string text = read_file(state);
    EXPECT_NE(text.find(old.substr(old.find('\n'))), std::string::npos);
    EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), 6); // one more path, and its time

    write_file(state, "my notes");
    EXPECT_TRUE(fails(mgpu_tf_set_latest(odd.c_str()), MGPU_ERROR_DATA, "not TensorFlow's"));
    EXPECT_EQ(read_file(state), "my notes");
}

} // namespace bundle_test
