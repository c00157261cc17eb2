/* mgpu_scaling times one workload on one number of ranks, and prints a line of JSON. It starts its
 * ranks as mgpu_train does. perf/peers/scaling.py runs it, and perf/README.md has the method.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/comm/comm.h"
#include "host/core/clock.h"
#include "host/core/crc32c.h"
#include "host/core/sizes.h"
#include "kernels/random.h"
#include "mgpu/mgpu.h"
#include "tools/ranks/launcher.h"
#include "tools/ranks/threads.h"

static const char usage[] = "usage: mgpu_scaling cpu|gpu RANKS INPUTS HIDDEN OUTPUTS BATCH BATCHES "
                            "classify|regress fp32|bf16 SAMPLES\n"
                            "Under mpirun a rank is a process, and otherwise a thread with a GPU. "
                            "Use perf/peers/scaling.py.\n";

enum { MOST_RANKS = 4096, TIMEOUT = 120, EXIT_USAGE = 2 };

typedef struct workload {
    bool on_gpu, classify, bf16;
    const char *hidden;
    int64_t ranks, inputs, outputs, batch, batches, samples;
} workload;

typedef struct replica {
    mgpu_model *model;
    mgpu_dataset *dataset;
    mgpu_trainer *trainer;
} replica;

typedef struct rank {
    const workload *w;
    mgpu_device *device;
    mgpu_comm *comm;         /* NULL for one rank, as in a plain run */
    replica together, alone; /* the second has the same share of a batch, and no other ranks */
    void *message;           /* as long as the gradients */
    int64_t parameters;
} rank;

/* mpirun ends the other ranks, and _Exit the other threads. */
static void must(mgpu_status status) {
    if (status == MGPU_OK)
        return;
    fprintf(stderr, "mgpu_scaling: %s\n", mgpu_last_error());
    _Exit(EXIT_FAILURE);
}

/* Labels below `classes`, or if that is 0, numbers in [-1, 1]. The caller frees them. */
static mgpu_matrix random_rows(int64_t rows, int64_t cols, int64_t classes) {
    void *data = calloc((size_t)(rows * cols), 4);
    must(data ? MGPU_OK : MGPU_OUT_OF_MEMORY("the data set"));
    for (int64_t i = 0; i < rows * cols; i++) {
        const uint64_t bits = mgpu_mix((uint64_t)i + mgpu_mix((uint64_t)cols));
        if (classes)
            ((int32_t *)data)[i] = (int32_t)(bits % (uint64_t)classes);
        else
            ((float *)data)[i] = mgpu_uniform((uint32_t)bits, 1.0f);
    }
    return mgpu_matrix_packed(data, classes ? MGPU_I32 : MGPU_F32, rows, cols);
}

static mgpu_loss_kind loss_of(const workload *w) {
    return w->classify ? MGPU_LOSS_CROSS_ENTROPY : MGPU_LOSS_MSE;
}

static replica create(const rank *me, mgpu_comm *comm, mgpu_matrix x, mgpu_matrix y,
                      int64_t batch) {
    const workload *w = me->w;
    replica r;
    mgpu_model_options model;
    mgpu_model_options_init(&model, sizeof model);
    model.layers = w->hidden;
    model.precision = w->bf16 ? MGPU_PRECISION_BF16 : MGPU_PRECISION_FP32;
    must(mgpu_model_create(me->device, w->inputs, w->outputs, &model, &r.model));
    mgpu_dataset_options data;
    mgpu_dataset_options_init(&data, sizeof data);
    data.comm = comm;
    data.same_rows = true;
    x.rows = y.rows = batch * w->batches;
    must(mgpu_dataset_create(me->device, x, y, &data, &r.dataset));
    mgpu_trainer_options training;
    mgpu_trainer_options_init(&training, sizeof training);
    training.loss = loss_of(w);
    training.batch_size = batch;
    must(mgpu_trainer_create(r.model, r.dataset, &training, &r.trainer));
    return r;
}

static void destroy(replica r) {
    mgpu_trainer_destroy(r.trainer);
    mgpu_dataset_destroy(r.dataset);
    mgpu_model_destroy(r.model);
}

/* ---- Timing ---- */

static double greatest(const rank *me, double mine) {
    double all[MOST_RANKS] = {mine};
    if (me->comm)
        must(mgpu_comm_gather(me->comm, &mine, all, sizeof mine));
    for (int r = 0; r < mgpu_comm_size(me->comm); r++)
        mine = fmax(mine, all[r]);
    return mine;
}

typedef enum job { STEP, ALONE, ALL_REDUCE, JOBS } job;

/* The slowest rank's, from a common start. */
static double seconds_of(const rank *me, job j, int64_t count) {
    greatest(me, 0);
    const double start = mgpu_seconds();
    if (j == ALL_REDUCE) {
        for (int64_t i = 0; i < count; i++)
            must(mgpu_comm_start_all_reduce(me->comm, me->message, me->parameters, true));
        must(mgpu_comm_join(me->comm));
        must(mgpu_comm_wait(me->comm));
    } else {
        mgpu_trainer *trainer = j == STEP ? me->together.trainer : me->alone.trainer;
        must(mgpu_trainer_run(trainer, mgpu_trainer_progress(trainer)->step + count));
    }
    return greatest(me, mgpu_seconds() - start);
}

/* Microseconds a call, for each job and sample. A run of steps begins by broadcasting the state, so
 * a sample is the difference between a long run and a short one. */
static json_t *time_jobs(const rank *me, bool simulated) {
    static const char *const names[JOBS] = {"step_us", "alone_us", "all_reduce_us"};
    const job end = me->comm ? JOBS : ALONE;
    int64_t counts[JOBS];
    json_t *report = json_object();
    for (job j = 0; j < end; j++) {
        json_object_set_new(report, names[j], json_array());
        seconds_of(me, j, 2);
        for (counts[j] = 8; !simulated && seconds_of(me, j, counts[j]) < 0.1;)
            counts[j] *= 2;
    }
    for (int64_t sample = 0; sample < me->w->samples && !simulated; sample++)
        for (job j = 0; j < end; j++) {
            const double extra = seconds_of(me, j, counts[j] + 1) - seconds_of(me, j, 1);
            json_array_append_new(json_object_get(report, names[j]),
                                  json_real(1e6 * extra / (double)counts[j]));
        }
    return report;
}

/* ---- Checks ---- */

static double loss_now(const rank *me) {
    mgpu_scores scores;
    must(mgpu_model_evaluate(me->together.model, me->together.dataset, loss_of(me->w), &scores));
    return scores.loss;
}

static bool replicas_agree(const rank *me) {
    uint32_t crc = 0;
    const mgpu_parameter_info *p;
    for (int i = 0; (p = mgpu_model_parameter(me->together.model, i)); i++) {
        const mgpu_matrix values = random_rows(p->rows, p->cols, 0);
        must(
            mgpu_model_read_parameter(me->together.model, p->name, values.data, p->rows * p->cols));
        crc = mgpu_crc32c(crc, values.data, 4 * p->rows * p->cols);
        free(values.data);
    }
    const double highest = greatest(me, crc), lowest = -greatest(me, -(double)crc);
    return highest == lowest;
}

/* ---- A rank ---- */

static void open_rank(rank *me, const world *ranks) {
    char name[16];
    snprintf(name, sizeof name, "gpu:%d", ranks->local_rank);
    mgpu_device_options options;
    mgpu_device_options_init(&options, sizeof options);
    options.name = me->w->on_gpu ? name : "cpu";
    options.threads = 1;
    must(mgpu_device_create(&options, &me->device));
    if (ranks->ranks.count > 1)
        must(mgpu_comm_create(me->device, &ranks->ranks, &ranks->comm_options, &me->comm));
}

static int run_rank(world *ranks, void *argument) {
    const workload *w = argument;
    if (ranks->ranks.count != w->ranks)
        must(MGPU_FAIL(MGPU_ERROR_ARGUMENT, "the launcher started %d tasks, but RANKS is %lld",
                       ranks->ranks.count, (long long)w->ranks));
    rank me = {.w = w};
    open_rank(&me, ranks);
    const int64_t rows = w->batch * w->batches;
    const mgpu_matrix x = random_rows(rows, w->inputs, 0);
    const mgpu_matrix y =
        w->classify ? random_rows(rows, 1, w->outputs) : random_rows(rows, w->outputs, 0);
    me.together = create(&me, me.comm, x, y, w->batch);
    me.alone = create(&me, NULL, x, y, mgpu_ceil_div(w->batch, w->ranks));
    me.parameters = mgpu_trainer_sizes(me.together.trainer)->parameters / (int64_t)sizeof(float);
    must(mgpu_device_reserve_zeros(me.device, "a message", me.parameters * (int64_t)sizeof(float),
                                   &me.message));

    const double first_loss = loss_now(&me);
    json_t *report = time_jobs(&me, mgpu_switch_is_on("GPUSIM"));
    const bool learned = loss_now(&me) < first_loss, agree = replicas_agree(&me);
    json_object_set_new(report, "ok", json_boolean(learned && agree));
    json_object_set_new(report, "route",
                        json_string(me.comm ? mgpu_comm_describe(me.comm)->transport : "none"));
    if (world_leads(ranks) && json_dumpf(report, stdout, JSON_REAL_PRECISION(6)) == 0)
        putchar('\n');
    json_decref(report);

    destroy(me.together);
    destroy(me.alone);
    mgpu_comm_destroy(me.comm);
    mgpu_device_destroy(me.device);
    free(x.data);
    free(y.data);
    return EXIT_SUCCESS;
}

static int64_t count_in(const char *text, int64_t most) {
    char *end;
    const long long count = strtoll(text, &end, 10);
    if (*end || count < 1 || count > most) {
        fprintf(stderr, "mgpu_scaling: '%s' is not from 1 to %lld\n%s", text, (long long)most,
                usage);
        exit(EXIT_USAGE);
    }
    return count;
}

int main(int argc, char **argv) {
    if (argc != 11) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    workload w = {.on_gpu = strcmp(argv[1], "gpu") == 0,
                  .ranks = count_in(argv[2], MOST_RANKS),
                  .inputs = count_in(argv[3], 1 << 20),
                  .hidden = argv[4],
                  .outputs = count_in(argv[5], 1 << 20),
                  .batch = count_in(argv[6], 1 << 30),
                  .batches = count_in(argv[7], 1 << 10),
                  .classify = strcmp(argv[8], "classify") == 0,
                  .bf16 = strcmp(argv[9], "bf16") == 0,
                  .samples = count_in(argv[10], 1 << 20)};
    int status = EXIT_FAILURE;
    bool only_task;
    must(launcher_run(launcher_find(), TIMEOUT, run_rank, &w, &status, &only_task));
    if (only_task)
        must(threads_run((int)w.ranks, TIMEOUT, run_rank, &w, &status));
    return status;
}
