/* The note that mgpu_train leaves in its checkpoints, and what it means for a later start.
 *
 * It is a JSON object: "config" has the options that decide the results, "adopted" those that were
 * taken from a TensorFlow checkpoint, "data" a fingerprint of the training set, "digest",
 * "test_digest" and any "validation_digest" checksums of the whole of each set, and "schema" the
 * columns and classes. Release 0.1 wrote no digests, and passes over them. It has no paths, times
 * or reports, so that equal runs give equal files. A library caller's checkpoint has none. */
#ifndef MGPU_TOOLS_TRAIN_CHECKPOINT_NOTE_H
#define MGPU_TOOLS_TRAIN_CHECKPOINT_NOTE_H

#include "tools/common/console.h"
#include "tools/datafiles/load.h"
#include "tools/mgpu_train/options.h"

typedef struct data_digests {
    mgpu_digest train, test, validation; /* the last is zeros unless it has a file of its own */
} data_digests;

/* NULL when out of memory. */
json_t *note_make(const train_options *options, const mgpu_data *data, const data_digests *digests,
                  json_t *adopted);

/* A note from before an option gets the value that stands for how its run behaved. */
void note_bring_up_to_date(json_t *note);

/* Refuses, by its name, the first option that contradicts the checkpoint at `path`. */
mgpu_status note_require_agreement(const json_t *before, const json_t *now, const char *path);

/* Refuses the first option that would change the results, for a run with no step left to take.
 * `more` names the options that would give it some. */
mgpu_status note_require_no_change(const json_t *before, const json_t *now, const char *path,
                                   const char *more);

void note_print_changes(const json_t *before, const json_t *now, console *c);

#endif
