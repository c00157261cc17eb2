#include "tools/stats.h"

#include "core/counters.h"
#include "core/settings.h"

#include <filesystem>
#include <fstream>
#include <jansson.h>
#include <stdexcept>

namespace gpusim {
namespace {

struct Totals {
    uint64_t host_syncs = 0;
    uint64_t allocations = 0;
    uint64_t host_launches = 0;
    KernelCounters all;
    std::map<std::string, KernelCounters> kernels;
    Coverage coverage;
};

void add_reached(Coverage &coverage, const std::string &kernel, int target,
                 const std::string &reached) {
    std::string &merged =
        coverage.try_emplace({kernel, target, reached.size()}, reached).first->second;
    for (size_t i = 0; i < reached.size(); i++)
        merged[i] = std::max(merged[i], reached[i]);
}

// runtime/reports.cpp writes these files.
void add_process(Totals &totals, std::ifstream file) {
    uint64_t host_syncs = 0, allocations = 0, host_launches = 0;
    file >> host_syncs >> allocations >> host_launches;
    totals.host_launches += host_launches;
    totals.host_syncs += host_syncs;
    totals.allocations += allocations;
    for (;;) {
        KernelCounters read;
        for (const CounterName &counter : kCounterNames)
            file >> read.*counter.field;
        int target = 0;
        std::string reached, name, identity;
        file >> target >> reached >> std::ws;
        if (!std::getline(file, name) || !std::getline(file, identity))
            return;
        add_reached(totals.coverage, identity, target, reached);
        for (const CounterName &counter : kCounterNames) {
            totals.kernels[name].*counter.field += read.*counter.field;
            totals.all.*counter.field += read.*counter.field;
        }
    }
}

void set(json_t *object, const char *key, uint64_t value) {
    json_object_set_new(object, key, json_integer(static_cast<json_int_t>(value)));
}

json_t *kernel_row(const std::string &name, const KernelCounters &counters) {
    json_t *row = json_pack("{ss}", "name", name.c_str());
    for (const CounterName &counter : kCounterNames)
        set(row, counter.name, counters.*counter.field);
    const double requests = counters.global_requests;
    json_object_set_new(row, "sectors_per_request",
                        json_real(requests > 0 ? counters.global_sectors / requests : 0));
    return row;
}

} // namespace

bool write_stats(const std::string &run_folder, const std::string &path) {
    Totals totals;
    for (const auto &entry : std::filesystem::directory_iterator(run_folder))
        if (entry.path().filename().string().rfind(kCountsPrefix, 0) == 0)
            add_process(totals, std::ifstream(entry.path()));

    json_t *root = json_object(), *rows = json_array(), *coverage = json_array();
    set(root, "kernel_launches", totals.all.launches);
    set(root, "host_launches", totals.host_launches);
    set(root, "host_syncs", totals.host_syncs);
    set(root, "allocations", totals.allocations);
    set(root, "global_bytes_read", totals.all.global_bytes_read);
    set(root, "global_bytes_written", totals.all.global_bytes_written);
    set(root, "warp_instructions", totals.all.warp_instructions);
    for (const auto &[name, counters] : totals.kernels)
        json_array_append_new(rows, kernel_row(name, counters));
    json_object_set_new(root, "kernels", rows);
    for (const auto &[key, reached] : totals.coverage)
        json_array_append_new(coverage,
                              json_pack("{ss si ss}", "kernel", std::get<0>(key).c_str(), "target",
                                        std::get<1>(key), "reached", reached.c_str()));
    json_object_set_new(root, "coverage", coverage);
    const int result = json_dump_file(root, path.c_str(), JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    json_decref(root);
    return result == 0;
}

Coverage read_coverage(const std::string &folder) {
    Coverage coverage;
    for (const auto &entry : std::filesystem::directory_iterator(folder)) {
        if (entry.path().extension() != ".json")
            continue;
        json_t *root = json_load_file(entry.path().c_str(), 0, nullptr);
        if (!root)
            throw std::runtime_error("cannot read " + entry.path().string());
        const json_t *rows = json_object_get(root, "coverage");
        for (size_t i = 0; i < json_array_size(rows); i++) {
            const char *kernel = nullptr, *reached = nullptr;
            int target = 0;
            if (json_unpack(json_array_get(rows, i), "{ss si ss}", "kernel", &kernel, "target",
                            &target, "reached", &reached) == 0)
                add_reached(coverage, kernel, target, reached);
        }
        json_decref(root);
    }
    return coverage;
}

} // namespace gpusim
