/* An epoch's order, and initial weights. */
#include "kernels/cpu/common/kernels.h"
#include "kernels/cpu/common/philox.h"

enum { SHUFFLE_RUN = 256 };

/* mgpu_permute() applies its network until an entry lands below the population, a number of times
 * that no branch predictor knows. Here each turn applies it once to all that have not yet landed.
 */
static void permute_run(const mgpu_shuffle_args *a, int64_t first, int count) {
    int64_t domain = 256, pending[SHUFFLE_RUN], *order = a->order + first;
    while (domain < a->population)
        domain *= 4;
    for (int i = 0; i < count; i++)
        order[i] = first + i, pending[i] = i;
    while (count > 0) {
        for (int i = 0; i < count; i++)
            order[pending[i]] = mgpu_permute(order[pending[i]], domain, a->key);
        int left = 0;
        for (int i = 0; i < count; i++) {
            pending[left] = pending[i];
            left += order[pending[i]] >= a->population;
        }
        count = left;
    }
}

static void shuffle_entries(const void *job, mgpu_range entries) {
    const mgpu_shuffle_args a = *(const mgpu_shuffle_args *)job;
    for (int64_t first = entries.begin; first < entries.end; first += SHUFFLE_RUN)
        permute_run(&a, first, (int)min64(SHUFFLE_RUN, entries.end - first));
    for (int64_t i = entries.begin; a.source && i < entries.end; i++)
        a.order[i] = a.source[a.order[i]];
}

KERNEL(shuffle) {
    mgpu_team_for(cpu, args->count, args->count * 100, shuffle_entries, args);
}

static void glorot_rows(const void *job, mgpu_range rows) {
    const mgpu_glorot_args a = *(const mgpu_glorot_args *)job;
    uint32_t words[PHILOX_RUN];
    for (int64_t r = rows.begin; r < rows.end; r++) {
        for (int64_t col = 0; col < a.w.cols; col += PHILOX_RUN) {
            const int64_t count = min64(PHILOX_RUN, a.w.cols - col);
            philox_words(mgpu_weight_counter(a.layer, r, col), a.seed, count, words);
            float *to = row_of(&a.w, r) + col * a.w.col_stride;
            for (int64_t i = 0; i < count; i++)
                to[i * a.w.col_stride] = mgpu_uniform(words[i], a.limit);
        }
    }
}

KERNEL(glorot) {
    mgpu_team_for(cpu, args->w.rows, args->w.rows * args->w.cols * 4, glorot_rows, args);
}
