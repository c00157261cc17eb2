// Event logs to write, and to read back. tests/tools/test_tensorboard.py has the independent
// reader.
#ifndef MGPU_TESTS_SUMMARY_LOG_H
#define MGPU_TESTS_SUMMARY_LOG_H

#include <filesystem>
#include <map>
#include <set>

#include <png.h>

extern "C" {
#include "host/core/crc32c.h"
}
#include "host/formats/tensorflow/events.pb-c.h"
#include "mgpu/events.h"
#include "tests/support/assertions.h"
#include "tests/support/files.h"
#include "tests/support/training.h"

namespace mgpu_test {

using Series = std::vector<std::pair<int64_t, double>>;

inline std::vector<std::string> files_in(const std::string &folder) {
    std::set<std::string> names;
    for (const auto &entry : std::filesystem::directory_iterator(folder))
        if (entry.path().filename().string().find("tfevents") != std::string::npos)
            names.insert(entry.path());
    return {names.begin(), names.end()};
}

// Every event of a folder. Throws unless each record is whole and has the right CRCs.
class Log {
public:
    explicit Log(const std::string &folder) {
        for (const std::string &path : files_in(folder)) {
            const std::string bytes = read_file(path);
            for (size_t at = 0; at < bytes.size();) {
                uint64_t length;
                checked(bytes, at, 8).copy(reinterpret_cast<char *>(&length), 8);
                add(checked(bytes, at, length));
            }
        }
    }

    std::set<std::string> tags() const {
        std::set<std::string> all;
        for (const auto &[tag, values] : values_)
            all.insert(tag);
        return all;
    }

    std::vector<int64_t> steps(const std::string &tag) const {
        std::vector<int64_t> all;
        for (const auto &[step, value] : values_.at(tag))
            all.push_back(step);
        return all;
    }

    Series scalars(const std::string &tag) const {
        Series series;
        for (const auto &[step, value] : values_.at(tag))
            series.emplace_back(step, value->scalar);
        return series;
    }

    const Mgpu__Tf__Value &at(const std::string &tag, int64_t step) const {
        for (const auto &[its_step, value] : values_.at(tag))
            if (its_step == step)
                return *value;
        throw std::runtime_error(tag + " lacks step " + std::to_string(step));
    }

    Table pixels(const std::string &tag, int64_t step) const {
        const Mgpu__Tf__Image &image = *at(tag, step).image;
        png_image png{};
        png.version = PNG_IMAGE_VERSION;
        png_image_begin_read_from_memory(&png, image.png.data, image.png.len);
        std::vector<uint8_t> bytes(PNG_IMAGE_SIZE(png));
        if (!png_image_finish_read(&png, nullptr, bytes.data(), 0, nullptr))
            throw std::runtime_error(png.message);
        const int64_t line = image.width * image.channels;
        return tabulate(image.height, line,
                        [&](int64_t r, int64_t c) { return bytes.at(r * line + c); });
    }

    Table curve(const std::string &tag, int64_t step) const {
        const Mgpu__Tf__Tensor &tensor = *at(tag, step).tensor;
        const int64_t cols = tensor.shape->dim[1]->size;
        return tabulate(tensor.shape->dim[0]->size, cols,
                        [&](int64_t r, int64_t c) { return tensor.floats[r * cols + c]; });
    }

    std::vector<const Mgpu__Tf__Event *> of_kind(Mgpu__Tf__Event__WhatCase kind) const {
        std::vector<const Mgpu__Tf__Event *> found;
        for (const auto &event : events_)
            if (event->what_case == kind)
                found.push_back(event.get());
        return found;
    }

private:
    static std::string checked(const std::string &bytes, size_t &at, uint64_t length) {
        uint32_t crc = 0;
        if (length + 4 > bytes.size() - at)
            throw std::runtime_error("a record is cut short");
        bytes.copy(reinterpret_cast<char *>(&crc), 4, at + length);
        if (crc != mgpu_crc32c_masked(mgpu_crc32c(0, &bytes[at], static_cast<int64_t>(length))))
            throw std::runtime_error("a CRC is wrong");
        at += length + 4;
        return bytes.substr(at - length - 4, length);
    }

    void add(const std::string &payload) {
        Mgpu__Tf__Event *event = mgpu__tf__event__unpack(
            nullptr, payload.size(), reinterpret_cast<const uint8_t *>(payload.data()));
        if (!event)
            throw std::runtime_error("a record is no event");
        events_.emplace_back(event, [](auto *e) { mgpu__tf__event__free_unpacked(e, nullptr); });
        if (event->what_case == MGPU__TF__EVENT__WHAT_SUMMARY)
            for (size_t i = 0; i < event->summary->n_value; i++)
                values_[event->summary->value[i]->tag].emplace_back(event->step,
                                                                    event->summary->value[i]);
    }

    std::vector<std::shared_ptr<Mgpu__Tf__Event>> events_;
    std::map<std::string, std::vector<std::pair<int64_t, const Mgpu__Tf__Value *>>> values_;
};

class Events : public Handle<mgpu_events> {
public:
    Events(const Device &device, const std::string &folder, int64_t device_bytes = 1 << 19)
        : Handle(mgpu_events_destroy), folder_(folder) {
        auto options = defaults(mgpu_events_options_init);
        options.device_bytes = device_bytes;
        mgpu_events *events = nullptr;
        ok(mgpu_events_create(device, folder.c_str(), &options, &events));
        handle_.reset(events);
    }

    Log read() const {
        ok(mgpu_events_flush(*this));
        return Log(folder_);
    }
    void close() { handle_.reset(); }

private:
    std::string folder_;
};

class LogTest : public BackendTest {
protected:
    TempDir folder;
    Events events{device, folder.path()};
};

} // namespace mgpu_test
#endif
