#ifndef MGPU_TOOLS_TRAIN_COMMIT_H
#define MGPU_TOOLS_TRAIN_COMMIT_H

#include <stdbool.h>

typedef struct commit_id {
    char text[72]; /* 40 digits for SHA-1, 64 for SHA-256 */
} commit_id;

/* Asks git for the working folder's HEAD. False without git, a repository or a first commit. */
bool commit_find(commit_id *id);

#endif
