#include "tools/datafiles/trained_on.h"

#include <inttypes.h>
#include <string.h>

#include "host/core/error.h"

/* Other targets beside the same inputs leave each row on its side of the split. */
static bool has_same_split(const mgpu_trained_on *t, const mgpu_split *all) {
    if (t->digest.rows == 0)
        return strcmp(mgpu_split_fingerprint(all).text, t->fingerprint.text) == 0;
    return t->digest.rows == all->inputs.shape[0] && t->digest.held_out == all->held_out &&
           t->digest.inputs == mgpu_digest_of(all, false).inputs;
}

mgpu_status mgpu_trained_on_check(const mgpu_trained_on *t, const mgpu_split *all, const char *path,
                                  uint64_t *seed, bool *holds_out) {
    const bool same = has_same_split(t, all);
    *holds_out = same || t->splits_other_data;
    MGPU_REQUIRE(!same || *seed == t->seed || t->draws_sample || all->holds_out_last,
                 "--seed %" PRIu64
                 " would score rows of %s that the model was trained on, with --seed %" PRIu64
                 "; drop it, or give --test-data to score all rows",
                 *seed, path, t->seed);
    *seed = same ? t->seed : *seed;
    if (same || !*t->fingerprint.text)
        return MGPU_OK;
    MGPU_REQUIRE(!t->at_this_path,
                 "%s has changed since the model was trained on it, so its test rows can no longer "
                 "be told from its training rows; restore it, or give --test-data",
                 path);
    MGPU_REQUIRE(t->digest.held_out == 0 || !mgpu_digest_is_found_in(&t->digest, all),
                 "%s holds the rows that the model was trained on, but has changed, so its test "
                 "rows can no longer be told from them; give the data as it was, or --test-data",
                 path);
    return MGPU_OK;
}
