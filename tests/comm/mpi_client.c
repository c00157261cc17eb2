/* mpi_client [SIGNAL TIMEOUT] -- DEVICE...: rank r takes the r-th device. The ranks average arrays,
 * all together and then the odd and the even apart. With a signal, the last raises it in between;
 * for signal 0 it leaves for a barrier, and for a negative one it raises that before it joins.
 * This is strict C on the shared library, as a caller's program would be. */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mgpu/mpi.h"

enum { COUNT = 140001 }; /* more than one message */

static void give_up(const char *message) {
    fprintf(stderr, "%s\n", message);
    _Exit(3);
}

static void check(mgpu_status status) {
    if (status != MGPU_OK)
        give_up(mgpu_last_error());
}

static void print(void *user, mgpu_log_level level, const char *message) {
    (void)user, (void)level;
    puts(message);
}

/* Each rank brings its `value` plus the index, and the values' mean is `mean`. */
static void average(mgpu_device *device, mgpu_comm *comm, float *values, int count, int value,
                    double mean) {
    static float host[COUNT];
    for (int i = 0; i < count; i++)
        host[i] = (float)(value + i % 97);
    check(mgpu_device_copy(device, values, host, count * (int64_t)sizeof *host));
    check(mgpu_comm_all_reduce_mean(comm, values, count));
    check(mgpu_comm_wait(comm));
    check(mgpu_device_copy(device, host, values, count * (int64_t)sizeof *host));
    for (int i = 0; i < count; i++)
        if (!(fabs(host[i] - (mean + i % 97)) < 2e-5))
            give_up("a wrong mean");
}

/* These sums round, so their bits depend on their order. */
static void compare_bits(mgpu_device *device, mgpu_comm *comm, float *values, int count) {
    static float mine[COUNT], first[COUNT];
    const int64_t bytes = count * (int64_t)sizeof *mine;
    for (int i = 0; i < count; i++)
        mine[i] = 1 / (float)(3 + i % 89 + 7 * mgpu_comm_rank(comm));
    check(mgpu_device_copy(device, values, mine, bytes));
    check(mgpu_comm_all_reduce_mean(comm, values, count));
    check(mgpu_device_copy(device, mine, values, bytes));
    memcpy(first, mine, (size_t)bytes);
    MPI_Bcast(first, count, MPI_FLOAT, 0, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++)
        if (mine[i] != first[i])
            give_up("the ranks' bits differ");
}

int main(int argc, char **argv) {
    int threads, rank, size;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threads);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const bool fails = strcmp(argv[1], "--") != 0, is_lost = fails && rank == size - 1;
    const int signal = (int)strtol(argv[1], NULL, 10);

    mgpu_device_options where;
    mgpu_device_options_init(&where, sizeof where);
    where.name = argv[argc - size + rank];
    where.threads = 1;
    where.log = print;
    mgpu_device *device;
    void *values;
    check(mgpu_device_create(&where, &device));
    check(mgpu_device_alloc(device, COUNT * sizeof(float), &values));

    mgpu_comm_options options;
    mgpu_comm_options_init(&options, sizeof options);
    if (fails)
        options.timeout = strtod(argv[2], NULL);
    mgpu_comm *comm;
    if (mgpu_comm_create_from_mpi(device, MPI_COMM_NULL, &options, &comm) != MGPU_ERROR_ARGUMENT)
        give_up("MPI_COMM_NULL was accepted");
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_lost && signal < 0)
        raise(-signal);
    check(mgpu_comm_create_from_mpi(device, MPI_COMM_WORLD, &options, &comm));
    if (is_lost && signal > 0)
        raise(signal);
    if (is_lost)
        MPI_Barrier(MPI_COMM_WORLD);
    average(device, comm, values, fails ? 5 : COUNT, rank, (size - 1) / 2.0);
    compare_bits(device, comm, values, 100);
    compare_bits(device, comm, values, COUNT);
    mgpu_comm_destroy(comm);

    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    check(mgpu_comm_create_from_mpi(device, half, &options, &comm));
    average(device, comm, values, 5, rank, rank % 2 + mgpu_comm_size(comm) - 1);
    mgpu_comm_destroy(comm);
    if (size > 1) {
        MPI_Comm between;
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &between);
        if (mgpu_comm_create_from_mpi(device, between, &options, &comm) != MGPU_ERROR_ARGUMENT)
            give_up("an intercommunicator was accepted");
        MPI_Comm_free(&between);
    }
    MPI_Comm_free(&half);

    mgpu_device_destroy(device);
    printf("rank %d agrees\n", rank);
    return MPI_Finalize();
}
