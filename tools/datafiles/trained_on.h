/* Whether data that has no test set is what a model was trained on, and so which of its rows the
 * model has not seen. */
#ifndef MGPU_TOOLS_DATAFILES_TRAINED_ON_H
#define MGPU_TOOLS_DATAFILES_TRAINED_ON_H

#include "tools/datafiles/digest.h"

typedef struct mgpu_trained_on {
    mgpu_fingerprint fingerprint; /* "" unless mgpu_train wrote the checkpoint */
    mgpu_digest digest;           /* zeros also if release 0.1 did */
    bool at_this_path;            /* the run took its test rows from what is now being loaded */
    bool splits_other_data;       /* the user wants a tenth of any data */
} mgpu_trained_on;

/* Says whether to hold out `all->held_out` rows as training did, or else to use them all. Fails if
 * it is the training data, but changed, so that the seed would pick other rows. */
mgpu_status mgpu_trained_on_check(const mgpu_trained_on *trained_on, const mgpu_split *all,
                                  const char *path, bool *holds_out);

#endif
