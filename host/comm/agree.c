#include "host/comm/agree.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/comm/comm.h"
#include "host/core/sizes.h"

/* A rank that has failed sends its message in place of its terms. */
typedef struct ballot {
    int64_t status;
    union {
        int64_t values[MGPU_MAX_TERMS];
        char message[MGPU_COMM_MAX_GATHER_BYTES - sizeof(int64_t)];
    };
} ballot;

static mgpu_status count_ballots(const ballot *all, int ranks, const mgpu_term *terms, int count) {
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
    ballot own = {.status = mine, .message = ""};
    if (mine != MGPU_OK)
        snprintf(own.message, sizeof own.message, "%s", mgpu_last_error());
    for (int i = 0; mine == MGPU_OK && i < count; i++)
        own.values[i] = terms[i].value;
    ballot *all = malloc((size_t)ranks->count * sizeof *all);
    if (!all)
        return MGPU_OUT_OF_MEMORY("the ranks' answers");
    mgpu_status status = mine;
    if (ranks->gather(ranks->user, &own, all, sizeof own) != 0)
        status = MGPU_FAIL(MGPU_ERROR_COMM, "cannot reach the other ranks: %s", mgpu_last_error());
    else if (mine == MGPU_OK)
        status = count_ballots(all, ranks->count, terms, count);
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

/* Host memory travels only by gathers, of which rank 0's part is kept. */
static mgpu_status follow(mgpu_comm *comm, void *data, int64_t bytes) {
    char *all = malloc((size_t)mgpu_comm_size(comm) * MGPU_COMM_MAX_GATHER_BYTES);
    mgpu_status status = mgpu_comm_agree(
        comm, all && data ? MGPU_OK : MGPU_OUT_OF_MEMORY("a copy of rank 0's text"), NULL, 0);
    for (int64_t done = 0; all && data && status == MGPU_OK && done < bytes;
         done += MGPU_COMM_MAX_GATHER_BYTES) {
        const int piece = (int)mgpu_min(bytes - done, MGPU_COMM_MAX_GATHER_BYTES);
        status = mgpu_comm_gather(comm, (char *)data + done, all, piece);
        if (status == MGPU_OK)
            memcpy((char *)data + done, all, (size_t)piece);
    }
    free(all);
    return status;
}

mgpu_status mgpu_comm_follow_text(mgpu_comm *comm, char **text) {
    const bool leads = mgpu_comm_rank(comm) == 0;
    int64_t length = *text ? (int64_t)strlen(*text) : 0;
    MGPU_TRY(follow(comm, &length, sizeof length));
    if (!leads || !*text) {
        free(*text);
        *text = calloc((size_t)length + 1, 1);
    }
    return follow(comm, *text, length);
}
