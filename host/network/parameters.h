/* Where each parameter lies in a flat buffer. The weights, their gradients and each optimizer slot
 * are one such buffer each. Padding holds zeros and has zero gradients, so it stays zero. */
#ifndef MGPU_HOST_NETWORK_PARAMETERS_H
#define MGPU_HOST_NETWORK_PARAMETERS_H

#include "host/core/limits.h"
#include "host/core/log.h"
#include "host/core/text.h"
#include "mgpu/model.h"

typedef struct mgpu_parameter {
    mgpu_parameter_info info;
    int64_t offset, ld, floats; /* in floats; `floats` runs to the next parameter */
    char name[MGPU_NAME_BYTES];
} mgpu_parameter;

typedef struct mgpu_parameters {
    mgpu_parameter *list; /* with room for all that will be added */
    int count;
    int64_t floats;
} mgpu_parameters;

/* The leading dimension for rows of this many elements, in the library's own buffers. */
int64_t mgpu_padded(int64_t cols);

/* Appends "<scope>/<name>" and returns its index. */
int mgpu_parameters_add(mgpu_parameters *parameters, const char *scope, const char *name, int rank,
                        int64_t rows, int64_t cols);

/* Once for each member of an ensemble, under "member<m>/". */
mgpu_status mgpu_parameters_repeat(mgpu_parameters *parameters, int members);

mgpu_status mgpu_parameters_find(const mgpu_parameters *parameters, const char *name,
                                 const mgpu_parameter **found);

/* What follows the scope in a parameter's name; NULL if that is not under it. Whole parts only, so
 * that mlp_l1 does not hold mlp_l10. The scope starts at the layer or above. */
const char *mgpu_name_after_scope(const char *name, mgpu_text scope);

/* Sets chosen[i] for the parameters under a comma-separated list of scopes, or for all if it names
 * none. A scope may leave out those around it, down to the layer. */
mgpu_status mgpu_parameters_choose(const mgpu_parameters *parameters, const char *scopes,
                                   bool *chosen);

/* The parameter's part of a flat buffer of that type. */
mgpu_matrix mgpu_parameter_in(const mgpu_parameter *parameter, const void *flat, mgpu_dtype type);

#endif
