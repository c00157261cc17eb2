/* Ranks go on together or fail together, so that none is left waiting for one that has given up. */
#ifndef MGPU_HOST_COMM_AGREE_H
#define MGPU_HOST_COMM_AGREE_H

#include "mgpu/comm.h"

/* Something that must be the same on every rank. */
typedef struct mgpu_term {
    const char *name; /* as in "the ranks differ in <name>" */
    int64_t value;
} mgpu_term;

enum { MGPU_MAX_TERMS = 24 };

/* Collective. Gives `mine` if that is a failure; else the first failure of another rank, with its
 * message; else MGPU_ERROR_ARGUMENT if a term differs. */
mgpu_status mgpu_ranks_agree(const mgpu_ranks *ranks, mgpu_status mine, const mgpu_term *terms,
                             int count);

/* The same. A NULL communicator is one rank. */
mgpu_status mgpu_comm_agree(mgpu_comm *comm, mgpu_status mine, const mgpu_term *terms, int count);

#endif
