/* The histogram. Each run of values is summed in vectors, and then tallied while it is in cache. */
#include "kernels/cpu/bucket_table.h"
#include "kernels/cpu/common/runs.h"
#include "kernels/cpu/statistics/bins.h"

/* The sums are taken over parts that follow from the shape alone, and then added in order. */
enum { MOST_PARTS = 256, PART_VALUES = 8 * RUN };

typedef struct histogram_job {
    const mgpu_histogram_args *args;
    int64_t values, parts, tasks;
    mgpu_histogram_sums *sums;  /* [parts] */
    const uint32_t *slot_table; /* for TensorFlow's buckets */
    const float *edges;         /* for the others: in order if they are even, else as a tree */
} histogram_job;

/* ---- Sums ---- */

typedef struct lane_sums {
    ivec normal, finite;
    vec negated_min, max;
    double_vec sum[2], sum_squares[2];
} lane_sums;

INLINE void add_vector(lane_sums *s, vec v) {
    const ivec finite = magnitude(v) <= FLT_MAX, normal = finite & (magnitude(v) >= FLT_MIN);
    const vec normal_or_nan = (vec)((ivec)v | ~normal);
    s->normal -= normal;
    s->finite -= finite;
    s->negated_min = larger(-normal_or_nan, s->negated_min);
    s->max = larger(normal_or_nan, s->max);
    UNROLL for (int half = 0; half < 2; half++) {
        const double_vec d = half_as_doubles(keep(normal, v), half);
        s->sum[half] += d;
        s->sum_squares[half] += d * d;
    }
}

static void add_run(lane_sums *sums, const float *x, int count) {
    lane_sums s = *sums;
    int i = 0;
    for (; i + LANES <= count; i += LANES)
        add_vector(&s, load(x + i));
    if (i < count)
        add_vector(&s, load_first(x + i, count - i));
    *sums = s;
}

static mgpu_histogram_sums across_lanes(const lane_sums *s, int64_t values) {
    const int64_t padded = divide_up(values, LANES) * LANES;
    mgpu_normal_sums sums = {.normal = (int)lane_total(s->normal),
                             .non_finite = (int)(padded - lane_total(s->finite)),
                             .min = -lane_max(s->negated_min),
                             .max = lane_max(s->max)};
    for (int i = 0; i < LANES / 2; i++) {
        sums.sum += s->sum[0][i] + s->sum[1][i];
        sums.sum_squares += s->sum_squares[0][i] + s->sum_squares[1][i];
    }
    return mgpu_histogram_sums_of(sums, (int)values);
}

/* ---- Tallies ---- */

INLINE uint32_t bits_at(const float *x) {
    uint32_t bits;
    memcpy(&bits, x, sizeof bits);
    return bits;
}

/* A value at a time, which is faster than gathering from the table. That leaves the vector units
 * free, so the sums are taken in the same loop. */
static void add_and_count(lane_sums *sums, const uint32_t *table, const float *x, int count,
                          bins b) {
    uint32_t *copies[BIN_COPIES];
    UNROLL for (int copy = 0; copy < BIN_COPIES; copy++) copies[copy] = b.words + copy * b.stride;
    lane_sums s = *sums;
    int i = 0;
    for (; i + LANES <= count; i += LANES) {
        add_vector(&s, load(x + i));
        UNROLL for (int k = 0; k < LANES; k++) {
            copies[k % BIN_COPIES][slot_of(table, bits_at(x + i + k))]++;
        }
    }
    *sums = s;
    add_run(sums, x + i, count - i);
    for (; i < count; i++)
        b.words[slot_of(table, bits_at(x + i))]++;
}

INLINE ivec even_buckets(const float *edges, mgpu_even_guess guess, vec v) {
    const vec place = larger((v - guess.low) * guess.scale, splat(0));
    ivec buckets = __builtin_convertvector(-larger(-place, splat(-guess.last)), ivec);
    const ivec wrong = (v < look_up(edges, buckets)) | (v >= look_up(edges + 1, buckets));
    if (__builtin_expect(lane_bits(wrong) != 0, false))
        for (int i = 0; i < LANES; i++)
            buckets[i] = mgpu_correct_bucket(edges, buckets[i], v[i]);
    return buckets;
}

/* A level at a time for the whole run, so that the lookups do not wait for each other. */
static void search_tree(const float *tree, int depth, const float *x, int count, int32_t *nodes) {
    for (int i = 0; i < count; i++)
        nodes[i] = 1;
    for (int level = 0; level < depth; level++)
        for (int i = 0; i < count; i += LANES) {
            const ivec node = (ivec)load((const float *)nodes + i);
            store((float *)nodes + i, (vec)(node + node - (load(x + i) >= look_up(tree, node))));
        }
    for (int i = 0; i < count; i++)
        nodes[i] -= 1 << depth;
}

/* Values that are not finite go to the slot after the last bucket. */
static void count_by_edges(const histogram_job *job, const float *x, int count, bins b) {
    const mgpu_buckets *buckets = &job->args->buckets;
    const int padded = (int)divide_up(count, LANES) * LANES;
    float plain[RUN];
    int32_t slots[RUN] = {0};
    for (int i = 0; i < padded; i += LANES) {
        const vec v = load_first(x + i, count - i);
        store(plain + i, keep((magnitude(v) >= FLT_MIN) & (magnitude(v) <= FLT_MAX), v));
    }
    if (buckets->kind == MGPU_BUCKETS_EVEN) {
        const mgpu_even_guess guess = mgpu_even_guess_for(buckets);
        for (int i = 0; i < padded; i += LANES)
            store((float *)slots + i, (vec)even_buckets(job->edges, guess, load(plain + i)));
    } else {
        search_tree(job->edges, mgpu_tree_depth(buckets), plain, padded, slots);
    }
    const int32_t non_finite_slot = buckets->count;
    for (int i = 0; i < count; i++)
        slots[i] = fabsf(x[i]) <= FLT_MAX ? slots[i] : non_finite_slot;
    count_slots(b, slots, count);
}

/* ---- The job ---- */

static mgpu_range values_of(const histogram_job *job, int64_t part) {
    return part_of(job->values, RUN, job->parts, part);
}

static mgpu_histogram_sums count_part(const histogram_job *job, mgpu_range values, bins b) {
    lane_sums sums = {.negated_min = splat(-INFINITY), .max = splat(-INFINITY)};
    float buffer[RUN];
    for (int64_t first = values.begin; first < values.end; first += RUN) {
        const int count = run_length(first, values);
        const float *x = read_run(&job->args->x, first, count, buffer);
        if (job->args->buckets.kind == MGPU_BUCKETS_DEFAULT) {
            add_and_count(&sums, job->slot_table, x, count, b);
        } else {
            add_run(&sums, x, count);
            count_by_edges(job, x, count, b);
        }
    }
    return across_lanes(&sums, length(values));
}

static void count_parts(const void *context, int64_t task, float *memory) {
    const histogram_job *job = context;
    const mgpu_buckets *buckets = &job->args->buckets;
    const bins b = open_bins(memory, buckets->count + 1, job->values / job->tasks);
    const mgpu_range parts = part_of(job->parts, 1, job->tasks, task);
    for (int64_t part = parts.begin; part < parts.end; part++)
        job->sums[part] = count_part(job, values_of(job, part), b);

    const uint32_t *totals = close_bins(b);
    int64_t *counts = job->args->counts;
    const bool alone = job->tasks == 1;
    if (buckets->kind != MGPU_BUCKETS_DEFAULT) {
        add_totals(totals, buckets->count, counts, 1, alone);
        return;
    }
    add_totals(totals, NEGATIVE_SLOTS, counts + MGPU_ZERO_BUCKET, 1, alone);
    add_totals(totals + NEGATIVE_SLOTS, NEGATIVE_SLOTS, counts + MGPU_ZERO_BUCKET - 1, -1, alone);
}

/* Returns about how many cycles a value will take. */
static int list_edges(const mgpu_buckets *buckets, float *edges) {
    if (buckets->kind == MGPU_BUCKETS_DEFAULT)
        return 2;
    if (buckets->kind == MGPU_BUCKETS_EVEN) {
        for (int i = 0; i <= buckets->count; i++)
            edges[i] = mgpu_bucket_edge(buckets, i);
        return 5;
    }
    const int depth = mgpu_tree_depth(buckets);
    for (int node = 1; node < 1 << depth; node++)
        edges[node] = mgpu_tree_edge(buckets, depth, node);
    return 3 + depth;
}

KERNEL(histogram) {
    if (!args->accumulate) {
        memset(args->counts, 0, (size_t)args->buckets.count * sizeof *args->counts);
        *args->sums = mgpu_no_histogram_sums();
    }
    const int64_t values = args->x.rows * args->x.cols;
    float *edges = mgpu_team_shared_memory(cpu);
    const int width = mgpu_team_width(cpu, values * list_edges(&args->buckets, edges));
    const int64_t parts = min64(divide_up(values, PART_VALUES), MOST_PARTS);
    mgpu_histogram_sums sums[MOST_PARTS];
    const histogram_job job = {.args = args,
                               .values = values,
                               .parts = parts,
                               .tasks = min64(parts, counting_tasks(width, values)),
                               .sums = sums,
                               .slot_table = mgpu_team_slot_table(cpu),
                               .edges = edges};
    mgpu_team_run(cpu, width, job.tasks, count_parts, &job);
    for (int64_t part = 0; part < parts; part++)
        mgpu_histogram_sums_add(args->sums, sums[part]);
}
