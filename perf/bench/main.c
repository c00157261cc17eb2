/* mgpu_bench: its options, and its exit status. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/error.h"
#include "host/core/text.h"
#include "host/device/device.h"
#include "perf/bench/bench.h"

enum { EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: mgpu_bench [OPTION]...\n"
    "Checks and times training steps, inference and single operations.\n"
    "\n"
    "  --device NAME    auto (the default), cpu, gpu, gpu:1, ...\n"
    "  --threads N      CPU threads (default: OMP_NUM_THREADS, else the usable cores)\n"
    "  --only PATTERN   only the rows whose names match, as 'step/*' or '*/small'; repeatable\n"
    "  --rows N         the science workloads take that many rows, in place of their own counts\n"
    "  --samples N      timed samples a row (default 15; 3 with --quick)\n"
    "  --quick          shrunken shapes and short samples: a check, not a measurement\n"
    "  --tiles          in place of the usual rows, each dense product with each tile (GPU)\n"
    "  --widths LIST    in place of the usual rows, one row of transport at each, as 128,133\n"
    "  --profile N      take no times, but make N calls a row in a range, for a profiler\n"
    "  --json FILE      also write the results there\n"
    "\n"
    "Exit status: 0 every check passed, 1 a check or a call failed, 2 bad usage.\n";

static _Noreturn void refuse(void) {
    fprintf(stderr, "mgpu_bench: %s\n", mgpu_last_error());
    exit(EXIT_USAGE);
}

#define REFUSE(...) (mgpu_set_error(__VA_ARGS__), refuse())

static int parse_count(const char *option, const char *text) {
    enum { MOST = 100000000 };
    char *end;
    const long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > MOST)
        REFUSE("%s is '%s', but must be a whole number from 1 to %d", option, text, MOST);
    return (int)count;
}

static void parse(int argc, char **argv, bench_settings *settings, const char **json_path) {
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'}, {"threads", required_argument, NULL, 't'},
        {"only", required_argument, NULL, 'o'},   {"samples", required_argument, NULL, 's'},
        {"json", required_argument, NULL, 'j'},   {"quick", no_argument, NULL, 'q'},
        {"tiles", no_argument, NULL, 'T'},        {"profile", required_argument, NULL, 'p'},
        {"rows", required_argument, NULL, 'r'},   {"widths", required_argument, NULL, 'w'},
        {"help", no_argument, NULL, 'h'},         {0}};
    const char **pattern = settings->only;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'd')
            settings->device.name = optarg;
        else if (option == 't')
            settings->device.threads = parse_count("--threads", optarg);
        else if (option == 'o')
            *pattern++ = optarg;
        else if (option == 'r')
            settings->rows = parse_count("--rows", optarg);
        else if (option == 's')
            settings->samples = parse_count("--samples", optarg);
        else if (option == 'j')
            *json_path = optarg;
        else if (option == 'q')
            settings->quick = true;
        else if (option == 'T')
            settings->tiles = true;
        else if (option == 'p')
            settings->profiled_calls = parse_count("--profile", optarg);
        else if (option == 'w')
            settings->widths = optarg;
        else if (option == 'h')
            exit(fputs(usage, stdout) < 0);
        else
            exit(EXIT_USAGE); /* getopt has said why */
    }
    if (optind < argc)
        REFUSE("unexpected argument '%s'; see --help", argv[optind]);
    if (!settings->samples)
        settings->samples = settings->quick ? 3 : 15;
}

static void describe_device(bench_settings *settings) {
    mgpu_device *device;
    if (mgpu_device_create(&settings->device, &device) != MGPU_OK)
        refuse();
    settings->info = *mgpu_device_describe(device);
    settings->why_no_bf16 = device->backend->lacks_precision(device, MGPU_PRECISION_BF16);
    settings->why_no_tf32 = device->backend->lacks_precision(device, MGPU_PRECISION_TF32);
    mgpu_device_destroy(device);
    settings->cpu_bf16 = strstr(settings->info.product, "bf16") != NULL;
    for (const char **pattern = settings->only; *pattern; pattern++)
        settings->cpu_bf16 |= strstr(*pattern, "bf16") != NULL;
    if (settings->tiles && !mgpu_bench_on_gpu(settings))
        REFUSE("--tiles sweeps the GPU's kernels, but the device is the CPU; use --device gpu");
    const char *gpusim = getenv("GPUSIM");
    settings->simulated = gpusim && strcmp(gpusim, "1") == 0;
}

static void sweep_widths(const bench_settings *settings, json_t *rows) {
    const char *list = settings->widths;
    for (mgpu_text item; mgpu_next_item(&list, &item);) {
        char text[32];
        snprintf(text, sizeof text, "%.*s", (int)item.length, item.start);
        mgpu_bench_width(settings, parse_count("a width", text), rows);
    }
}

static void run_rows(const bench_settings *settings, json_t *rows) {
    if (settings->widths) {
        sweep_widths(settings, rows);
    } else if (settings->tiles) {
        mgpu_bench_dense(settings, rows);
    } else {
        mgpu_bench_networks(settings, rows);
        mgpu_bench_science(settings, rows);
        mgpu_bench_derivatives(settings, rows);
        mgpu_bench_dense(settings, rows);
        mgpu_bench_operations(settings, rows);
        mgpu_bench_statistics(settings, rows);
    }
}

int main(int argc, char **argv) {
    bench_settings settings = {.only = mgpu_bench_host_zeros(argc, sizeof(char *))};
    const char *json_path = NULL;
    mgpu_device_options_init(&settings.device, sizeof settings.device);
    parse(argc, argv, &settings, &json_path);
    describe_device(&settings);

    mgpu_bench_print_heading(&settings);
    json_t *rows = json_array();
    run_rows(&settings, rows);
    free(settings.only);
    if (json_array_size(rows) == 0)
        REFUSE("--only matches no row; the names look like 'step/small'");

    json_t *report = mgpu_bench_report(&settings, rows);
    bool ok = json_is_true(json_object_get(report, "ok"));
    if (!ok)
        fprintf(stderr, "mgpu_bench: a check failed; see the rows marked FAILED\n");
    if (json_path && json_dump_file(report, json_path, JSON_INDENT(2) | JSON_REAL_PRECISION(6))) {
        fprintf(stderr, "mgpu_bench: cannot write %s\n", json_path);
        ok = false;
    }
    json_decref(report);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
