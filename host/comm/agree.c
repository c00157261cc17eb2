#include "host/comm/agree.h"

#include <stdio.h>
#include <stdlib.h>

#include "host/comm/comm.h"

/* A rank that has failed sends its message in place of its terms. */
typedef struct answer {
    int64_t status;
    union {
        int64_t values[MGPU_MAX_TERMS];
        char message[MGPU_COMM_MAX_GATHER_BYTES - sizeof(int64_t)];
    };
} answer;

static mgpu_status compare_answers(const answer *all, int ranks, const mgpu_term *terms,
                                   int count) {
    for (int rank = 0; rank < ranks; rank++)
        if (all[rank].status != MGPU_OK)
            return MGPU_FAIL(all[rank].status, "rank %d: %s", rank, all[rank].message);
    for (int i = 0; i < count; i++)
        for (int rank = 1; rank < ranks; rank++)
            MGPU_REQUIRE(all[rank].values[i] == all[0].values[i],
                         "ranks 0 and %d differ in %s; give every rank the same", rank,
                         terms[i].name);
    return MGPU_OK;
}

mgpu_status mgpu_ranks_agree(const mgpu_ranks *ranks, mgpu_status mine, const mgpu_term *terms,
                             int count) {
    answer own = {.status = mine, .message = ""};
    if (mine != MGPU_OK)
        snprintf(own.message, sizeof own.message, "%s", mgpu_last_error());
    for (int i = 0; mine == MGPU_OK && i < count; i++)
        own.values[i] = terms[i].value;
    answer *all = malloc((size_t)ranks->count * sizeof *all);
    if (!all)
        return MGPU_OUT_OF_MEMORY("the ranks' answers");
    mgpu_status status = mine;
    if (ranks->gather(ranks->user, &own, all, sizeof own) != 0)
        status = MGPU_FAIL(MGPU_ERROR_COMM, "cannot reach the other ranks: %s", mgpu_last_error());
    else if (mine == MGPU_OK)
        status = compare_answers(all, ranks->count, terms, count);
    free(all);
    return status;
}

static int gather(void *comm, const void *mine, void *all, int bytes) {
    return mgpu_comm_gather(comm, mine, all, bytes) != MGPU_OK;
}

mgpu_status mgpu_comm_agree(mgpu_comm *comm, mgpu_status mine, const mgpu_term *terms, int count) {
    const mgpu_ranks ranks = {.count = mgpu_comm_size(comm), .user = comm, .gather = gather};
    return comm ? mgpu_ranks_agree(&ranks, mine, terms, count) : mine;
}
