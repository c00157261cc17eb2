#include "host/train/kept_by_ranks.h"

#include "host/checkpoint/checkpoint.h"
#include "host/train/kept_arrays.h"
#include "host/train/trainer.h"

bool mgpu_has_rank_files(const mgpu_trainer *t) {
    return t->kept.count > 0 && mgpu_comm_size(t->stepper.comm) > 1;
}

int64_t mgpu_rank_count_in(const json_t *ranks) {
    return ranks ? json_integer_value(json_object_get(ranks, "count")) : 1;
}

static mgpu_status check_kind(const mgpu_trainer *t, const mgpu_tensors *contents,
                              const json_t *ranks, mgpu_kept_kind kind, const char *path) {
    const char *what = kind == MGPU_KEPT_REPLAY ? "a replay buffer" : "arrays";
    const int ours = mgpu_comm_size(t->stepper.comm);
    const bool has_them = ranks ? json_is_true(json_object_get(ranks, mgpu_kept_kind_name(kind)))
                                : mgpu_kept_is_in(contents, kind);
    if (!has_them ||
        (mgpu_rank_count_in(ranks) == ours && (ours == 1 || mgpu_kept_has(&t->kept, kind))))
        return MGPU_OK;
    if (mgpu_rank_count_in(ranks) == ours)
        mgpu_set_error("the ranks of %s keep %s, but these do not", path, what);
    else
        mgpu_set_error("%s keeps %s for each of %lld ranks, but there are %d here", path, what,
                       (long long)mgpu_rank_count_in(ranks), ours);
    return mgpu_kept_differs(t, kind);
}

mgpu_status mgpu_kept_by_ranks_check(const mgpu_trainer *t, const mgpu_tensors *contents,
                                     const char *path) {
    json_t *ranks = mgpu_checkpoint_json(contents, MGPU_RANKS_KEY);
    mgpu_status status = MGPU_OK;
    for (mgpu_kept_kind kind = 0; status == MGPU_OK && kind < MGPU_KEPT_KINDS; kind++)
        status = check_kind(t, contents, ranks, kind, path);
    json_decref(ranks);
    return status;
}
