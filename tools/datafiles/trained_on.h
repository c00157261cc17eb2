/* Whether data that has no test set is what a model was trained on, and so which of its rows the
 * model has not seen. */
#ifndef MGPU_TOOLS_DATAFILES_TRAINED_ON_H
#define MGPU_TOOLS_DATAFILES_TRAINED_ON_H

#include "tools/datafiles/digest.h"

typedef struct mgpu_trained_on {
    mgpu_fingerprint fingerprint; /* "" unless mgpu_train wrote the checkpoint */
    mgpu_digest digest;           /* zeros also if release 0.1 did */
    uint64_t seed;                /* which picked the held-out rows */
    bool at_this_path;            /* the run took its test rows from what is now being loaded */
    bool splits_other_data;       /* the user wants a tenth of any data */
    bool draws_sample; /* so another seed has a use, even where it cannot pick the tenth */
} mgpu_trained_on;

/* Says whether to hold out `all->held_out` rows, or else to use them all. For the training data,
 * `seed` becomes that of training, since any other would pick rows that the model has seen. Fails
 * if it is the training data, but changed. */
mgpu_status mgpu_trained_on_check(const mgpu_trained_on *trained_on, const mgpu_split *all,
                                  const char *path, uint64_t *seed, bool *holds_out);

#endif
