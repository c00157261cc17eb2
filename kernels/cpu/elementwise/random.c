/* An epoch's order, and initial weights. */
#include "kernels/cpu/common/kernels.h"
#include "kernels/cpu/common/philox.h"

static void shuffle_entries(const void *job, mgpu_range entries) {
    const mgpu_shuffle_args a = *(const mgpu_shuffle_args *)job;
    for (int64_t i = entries.begin; i < entries.end; i++) {
        const int64_t place = mgpu_permute(i, a.population, a.key);
        a.order[i] = a.source ? a.source[place] : place;
    }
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
