/* A row's loss, whether it is correct, and its gradient. The gradient may overwrite the outputs z,
 * so it is written last, and only after reading the same columns. */
#include "kernels/cpu/rows/loss.h"

#include "kernels/cpu/rows/short_rows.h"
#include "kernels/optimizer.h"

/* The rows are summed in parts that follow from the shape alone, and the parts in order. */
enum { MOST_PARTS = 128, PART_CYCLES = 2000 };

enum { TARGETS_AHEAD = 16 }; /* at which shuffled targets are asked for */

typedef struct row {
    const float *z;
    int64_t cols;
    float *gradient; /* optional */
    float gradient_scale;
} row;

/* Columns from `col` on of the row that is 1 at `label`. */
INLINE vec one_hot(int64_t label, int64_t col) {
    return keep(lane_numbers() == (int32_t)max64(label - col, -1), splat(1.0f));
}

INLINE vec probabilities(row x, int64_t col, float max, float inverse_sum) {
    return exponential(load_logits(x.z + col, x.cols - col) - max) * inverse_sum;
}

INLINE float cross_entropy(row x, int64_t label, float max) {
    const float margin = label < 0 ? NAN : max - x.z[label];
    const exponentials e = exponentiate(x.z, x.cols, max, x.gradient);
    if (x.gradient) {
        normalise(e, x.gradient_scale, x.gradient, x.cols);
        if (label >= 0)
            x.gradient[label] -= x.gradient_scale;
    }
    return logf(e.sum) + margin;
}

/* With error = p - one_hot, the gradient by z is 2 / cols * p * (error - the sum of p * error). */
INLINE float softmax_mse(row x, int64_t label, float max) {
    const float inverse_sum = 1.0f / exponentiate(x.z, x.cols, max, NULL).sum;
    row_sum squares = {0}, weighted = {0};
    for (int64_t c = 0; c < x.cols; c += LANES) {
        const vec p = probabilities(x, c, max, inverse_sum), error = p - one_hot(label, c);
        add_to_row_sum(&squares, c, error * error);
        add_to_row_sum(&weighted, c, p * error);
    }
    const float mean_error = row_total(weighted), scale = x.gradient_scale * 2.0f / (float)x.cols;
    for (int64_t c = 0; x.gradient && c < x.cols; c += LANES) {
        const vec p = probabilities(x, c, max, inverse_sum);
        store_first(x.gradient + c, scale * p * (p - one_hot(label, c) - mean_error), x.cols - c);
    }
    return label < 0 ? NAN : row_total(squares) / (float)x.cols;
}

/* A column's part in a loss on values, and its slope by z. */
typedef struct term {
    vec value, slope;
} term;

INLINE term term_of(mgpu_row_score score, float delta, vec z, vec target) {
    const vec d = z - target;
    switch (score) {
    case MGPU_SCORE_MSE:
        return (term){d * d, d + d};
    case MGPU_SCORE_L1:
        return (term){magnitude(d),
                      choose(d > 0.0f, splat(1.0f), choose(d < 0.0f, splat(-1.0f), d))};
    case MGPU_SCORE_HUBER: {
        const vec slope = clamp(d, delta);
        return (term){slope * (d - 0.5f * slope), slope};
    }
    case MGPU_SCORE_SIGMOID_CROSS_ENTROPY: {
        const vec excess = log_of_one_plus(exponential(-magnitude(z)));
        return (term){multiply_add(-z, target, larger(splat(0.0f), z)) + excess,
                      sigmoid(z) - target};
    }
    default:
        return (term){.value = z};
    }
}

/* `values` is NULL for MGPU_SCORE_MEAN. */
INLINE float mean_term(const mgpu_loss_args *args, mgpu_row_score score, row x,
                       const void *values) {
    const float scale = x.gradient_scale / (float)x.cols, *weights = args->terms.column_weights;
    const int64_t stride = args->targets.source.col_stride;
    row_sum sum = {0};
    for (int64_t c = 0; c < x.cols; c += LANES) {
        const int64_t left = x.cols - c;
        const vec target = score == MGPU_SCORE_MEAN
                               ? splat(0.0f)
                               : load_elements(values, MGPU_F32, stride, c, left);
        term t = term_of(score, args->terms.huber_delta, load_first(x.z + c, left), target);
        if (weights) {
            const vec w = load_first(weights + c, left);
            t = (term){keep(w != 0.0f, w * t.value), keep(w != 0.0f, w * t.slope)};
        } else if (score == MGPU_SCORE_SIGMOID_CROSS_ENTROPY) { /* whose term at 0 is not 0 */
            t.value = keep(first_lanes(left), t.value);
        }
        add_to_row_sum(&sum, c, t.value);
        if (x.gradient)
            store_first(x.gradient + c, scale * t.slope, left);
    }
    return row_total(sum) / (float)x.cols;
}

/* A sigmoid is right where it and its target are on the same side of 1/2. */
INLINE int64_t count_right(const mgpu_loss_args *args, row x, const void *values) {
    row_sum right = {0};
    for (int64_t c = 0; c < x.cols; c += LANES) {
        const int64_t left = x.cols - c;
        const vec target =
            load_elements(values, MGPU_F32, args->targets.source.col_stride, c, left);
        const ivec same = (load_first(x.z + c, left) > 0.0f) == (target > 0.5f);
        add_to_row_sum(&right, c, keep(same & first_lanes(left), splat(1.0f)));
    }
    return (int64_t)(right.rest + lane_sum(right.lanes));
}

INLINE const void *target_of(const mgpu_loss_args *args, int64_t r) {
    return element_at(&args->targets.source, source_row(&args->targets, r), 0);
}

/* -1 for a label that is no column. */
INLINE int64_t label_of(const mgpu_loss_args *args, int64_t r) {
    const void *at = target_of(args, r);
    const bool is_byte = args->targets.source.type == MGPU_U8;
    const int64_t label = is_byte ? *(const uint8_t *)at : *(const int32_t *)at;
    return label >= 0 && label < args->outputs.cols ? label : -1;
}

INLINE float weight_of(const mgpu_loss_args *args, int64_t r) {
    return args->terms.row_weights ? args->terms.row_weights[r] : 1.0f;
}

INLINE float class_weight(const mgpu_loss_args *args, int64_t label) {
    return args->terms.column_weights && label >= 0 ? args->terms.column_weights[label] : 1.0f;
}

INLINE float score_label(const mgpu_loss_args *args, row x, int64_t label, int64_t *correct) {
    const float max = row_max(x.z, x.cols), weight = class_weight(args, label);
    *correct += find_max(x.z, x.cols, max) == label;
    x.gradient_scale *= weight;
    return weight * (args->score == MGPU_SCORE_CROSS_ENTROPY ? cross_entropy(x, label, max)
                                                             : softmax_mse(x, label, max));
}

/* Returns the weighted loss, and counts the row. */
INLINE float score_row(const mgpu_loss_args *args, mgpu_row_score score, int64_t r,
                       mgpu_loss_sums *sums) {
    const float weight = weight_of(args, r);
    const row x = {row_of(&args->outputs, r), args->outputs.cols,
                   args->gradient.data ? row_of(&args->gradient, r) : NULL,
                   weight * args->gradient_scale};
    if (weight == 0.0f) {
        if (x.gradient)
            memset(x.gradient, 0, (size_t)x.cols * sizeof(float));
        return 0.0f;
    }
    sums->rows++;
    if (mgpu_score_takes_labels(score))
        return weight * score_label(args, x, label_of(args, r), &sums->correct);
    if (score == MGPU_SCORE_SIGMOID_CROSS_ENTROPY)
        sums->correct += count_right(args, x, target_of(args, r));
    return weight * mean_term(args, score, x, score == MGPU_SCORE_MEAN ? NULL : target_of(args, r));
}

INLINE void fetch_target(const mgpu_loss_args *args, int64_t r) {
    if (args->targets.index && r < args->outputs.rows)
        __builtin_prefetch(target_of(args, r));
}

INLINE void record_loss(const mgpu_loss_args *args, int64_t r, float loss, mgpu_loss_sums *sums) {
    sums->loss += args->rejects_negatives && isless(loss, 0.0f) ? -INFINITY : loss;
    if (args->row_losses)
        args->row_losses[r] = loss;
}

/* Weighs the gradient that is in the place of the group's r-th row, and gives the weighted loss. */
INLINE float weigh_short_row(row_group *g, int64_t r, float row_weight, float weight, float loss) {
    for (int64_t c = 0; c < g->cols; c++)
        g->columns[c][r] = row_weight == 0.0f ? 0.0f : weight * g->columns[c][r];
    return row_weight == 0.0f ? 0.0f : weight * loss;
}

/* Scores the vector of rows from the group's r-th on, and leaves their gradient in its place. */
INLINE void short_cross_entropy(const mgpu_loss_args *args, bool weighted, row_group *g, int64_t r,
                                mgpu_loss_sums *sums) {
    const int64_t first = g->rows.begin + r, count = min64(LANES, g->rows.end - first);
    int64_t labels[LANES];
    float at_label[LANES];
    for (int64_t i = 0; i < count; i++) {
        fetch_target(args, first + i + TARGETS_AHEAD);
        labels[i] = label_of(args, first + i);
        at_label[i] = labels[i] < 0 ? NAN : g->columns[labels[i]][r + i];
    }
    const maxima max = group_maxima(g, r);
    const vec sum = group_softmax(g, r, max.values, args->gradient_scale);
    for (int64_t i = 0; i < count; i++) {
        if (labels[i] >= 0)
            g->columns[labels[i]][r + i] -= args->gradient_scale;
        float loss = logf(sum[i]) + (max.values[i] - at_label[i]);
        const float weight = weighted ? weight_of(args, first + i) : 1.0f;
        if (weighted)
            loss = weigh_short_row(g, r + i, weight, weight * class_weight(args, labels[i]), loss);
        sums->rows += weight != 0.0f;
        sums->correct += weight != 0.0f && (int64_t)max.columns[i] == labels[i];
        record_loss(args, first + i, loss, sums);
    }
}

INLINE void score_short_rows(const mgpu_loss_args *args, mgpu_range rows, mgpu_loss_sums *sums) {
    row_group g;
    for (; rows.begin < rows.end; rows.begin = g.rows.end) {
        read_group(&g, &args->outputs, rows);
        for (int64_t r = 0; r < length(g.rows); r += LANES) {
            if (args->terms.row_weights || args->terms.column_weights)
                short_cross_entropy(args, true, &g, r, sums);
            else
                short_cross_entropy(args, false, &g, r, sums);
        }
        if (args->gradient.data)
            write_group(&g, &args->gradient);
    }
}

INLINE void score_each_row(const mgpu_loss_args *args, mgpu_row_score score, mgpu_range rows,
                           mgpu_loss_sums *sums) {
    for (int64_t r = rows.begin; r < rows.end; r++) {
        fetch_target(args, r + TARGETS_AHEAD);
        record_loss(args, r, score_row(args, score, r, sums), sums);
    }
}

mgpu_loss_sums score_rows(const mgpu_loss_args *given, mgpu_range rows) {
    const mgpu_loss_args args = *given; /* a copy, which the stores below cannot alias */
    mgpu_loss_sums sums = {0};
    if (args.score == MGPU_SCORE_CROSS_ENTROPY && args.outputs.cols <= SHORT_COLS)
        score_short_rows(&args, rows, &sums);
    else if (args.score == MGPU_SCORE_MSE) /* so cheap that choosing a term would show */
        score_each_row(&args, MGPU_SCORE_MSE, rows, &sums);
    else
        score_each_row(&args, args.score, rows, &sums);
    return sums;
}

typedef struct loss_job {
    const mgpu_loss_args *args;
    int64_t parts;
    mgpu_loss_sums *sums; /* [parts] */
} loss_job;

static void score_parts(const void *context, mgpu_range parts) {
    const loss_job *job = context;
    const int64_t rows = job->args->outputs.rows;
    for (int64_t part = parts.begin; part < parts.end; part++)
        job->sums[part] = score_rows(job->args, part_of(rows, 1, job->parts, part));
}

KERNEL(loss) {
    const int64_t cycles = softmax_cycles(&args->outputs) * 2;
    const int64_t most_parts = min64(MOST_PARTS, args->outputs.rows);
    mgpu_loss_sums parts[MOST_PARTS], batch = {0};
    const loss_job job = {args, min64(most_parts, divide_up(cycles, PART_CYCLES)), parts};
    mgpu_team_for(cpu, job.parts, cycles, score_parts, &job);
    for (int64_t part = 0; part < job.parts; part++)
        mgpu_sums_add(&batch, parts[part]);

    if (args->non_finite && !isfinite(batch.loss))
        *args->non_finite = 1;
    if (args->accumulate)
        mgpu_sums_add(args->sums, batch);
    else
        *args->sums = batch;
}
