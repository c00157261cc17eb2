/* The CPU kernels, as the host sees them. They have finished when they return. */
#ifndef MGPU_KERNELS_CPU_CPU_H
#define MGPU_KERNELS_CPU_CPU_H

#include <pthread.h>

#include "kernels/chain.h"
#include "kernels/spatial.h"
#include "kernels/tile_program.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A team of threads, their working memory, and the instruction set that they use. */
typedef struct mgpu_cpu mgpu_cpu;

/* The instruction sets that this processor can run, best first, such as "avx512", "avx2" and
 * "portable". NULL past the last. */
const char *mgpu_cpu_instruction_set(int index);

int64_t mgpu_cpu_size(int threads);

/* What a team needs from the host. */
typedef struct mgpu_cpu_host {
    bool (*start_thread)(const struct mgpu_cpu_host *host, pthread_t *thread, void *(*work)(void *),
                         void *argument);
    bool (*in_parallel_region)(void); /* where the cores are busy, so the caller works alone */
} mgpu_cpu_host;

/* Sets up a team at the start of mgpu_cpu_size(threads) bytes aligned to 64, which the host
 * allocates, and frees after mgpu_cpu_join. `instruction_set` is an index into the list above. The
 * caller is one of the threads. The others start when a job first needs them, if they can. */
mgpu_cpu *mgpu_cpu_init(void *memory, int threads, int instruction_set, const mgpu_cpu_host *host);
void mgpu_cpu_join(mgpu_cpu *cpu);

/* Calls work(context), whose operations follow each other too closely for the threads to fall
 * asleep. So even short ones are shared out. */
void mgpu_cpu_with_team(mgpu_cpu *cpu, void (*work)(void *context), void *context);

/* Bytes, enough for any batch of up to `rows` rows. None depends on the number of threads. */
int64_t mgpu_cpu_dense_scratch_size(int64_t rows, int64_t in, int64_t out);
int64_t mgpu_cpu_loss_scratch_size(void);
int64_t mgpu_cpu_conv_training_size(const mgpu_window_shape *s, int64_t rows);

/* Nor does this depend on them, or on the instruction set. */
mgpu_chain_fit mgpu_cpu_fit_chain(const mgpu_chain *chain, mgpu_chain_use use, int64_t max_rows);
mgpu_chain_fit mgpu_cpu_fit_tiles(const mgpu_tile_program *program);

#define MGPU_DECLARE(name) void mgpu_cpu_##name(mgpu_cpu *cpu, const mgpu_##name##_args *args);
MGPU_OPERATIONS(MGPU_DECLARE)
MGPU_CHAIN_OPERATIONS(MGPU_DECLARE)
MGPU_SPATIAL_OPERATIONS(MGPU_DECLARE)
MGPU_DECLARE(tile_forward)
#undef MGPU_DECLARE

#ifdef __cplusplus
}
#endif
#endif
