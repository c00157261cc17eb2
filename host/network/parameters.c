#include "host/network/parameters.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/device/arena.h"

int64_t mgpu_padded(int64_t cols) {
    return mgpu_round_up(cols, 8); /* 16 bytes of bf16, and a 32-byte sector of floats */
}

int mgpu_parameters_add(mgpu_parameters *parameters, const char *scope, const char *name, int rank,
                        int64_t rows, int64_t cols) {
    mgpu_parameter *p = &parameters->list[parameters->count];
    snprintf(p->name, sizeof p->name, "%s/%s", scope, name);
    p->info = (mgpu_parameter_info){.name = p->name, .rank = rank, .rows = rows, .cols = cols};
    p->offset = parameters->floats;
    p->ld = mgpu_padded(cols);
    p->floats = mgpu_round_up(mgpu_size_mul(rows, p->ld), MGPU_ARENA_ALIGNMENT / sizeof(float));
    parameters->floats = mgpu_size_add(parameters->floats, p->floats);
    return parameters->count++;
}

mgpu_status mgpu_parameters_repeat(mgpu_parameters *parameters, int members) {
    const mgpu_parameters one = *parameters;
    mgpu_parameter *list = calloc((size_t)members * (size_t)one.count + 1, sizeof *list);
    if (!list)
        return MGPU_OUT_OF_MEMORY("the ensemble");
    *parameters = (mgpu_parameters){.list = list};
    for (int i = 0; i < members * one.count; i++) {
        const mgpu_parameter_info *like = &one.list[i % one.count].info;
        char scope[32];
        snprintf(scope, sizeof scope, "member%d", i / one.count);
        mgpu_parameters_add(parameters, scope, like->name, like->rank, like->rows, like->cols);
        list[i].info.member = i / one.count;
        list[i].info.fixed = like->fixed;
    }
    free(one.list);
    return MGPU_OK;
}

mgpu_matrix mgpu_parameter_in(const mgpu_parameter *p, const void *flat, mgpu_dtype type) {
    return mgpu_matrix_strided((const char *)flat + p->offset * mgpu_dtype_size(type), type,
                               p->info.rows, p->info.cols, p->ld);
}

mgpu_status mgpu_parameters_find(const mgpu_parameters *parameters, const char *name,
                                 const mgpu_parameter **found) {
    for (int i = 0; i < parameters->count; i++) {
        if (strcmp(parameters->list[i].name, name) == 0) {
            *found = &parameters->list[i];
            return MGPU_OK;
        }
    }
    if (parameters->count == 0)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "the model has no parameters");
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "there is no parameter '%s'; they run from '%s' to '%s'",
                     name, parameters->list[0].name, parameters->list[parameters->count - 1].name);
}

const char *mgpu_name_after_scope(const char *name, mgpu_text scope) {
    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1)
        if (strncmp(name, scope.start, scope.length) == 0 &&
            (name[scope.length] == '\0' || name[scope.length] == '/'))
            return name + scope.length;
    return NULL;
}

static mgpu_status choose_scope(const mgpu_parameters *parameters, mgpu_text scope, bool *chosen) {
    if (scope.start[scope.length - 1] == '/')
        scope.length--;
    bool any = false;
    for (int i = 0; i < parameters->count; i++)
        if (mgpu_name_after_scope(parameters->list[i].name, scope))
            any = chosen[i] = true;
    MGPU_REQUIRE(parameters->count > 0, "the model has no parameters");
    MGPU_REQUIRE(any, "the scope '%.*s' matches no parameter; they run from '%s' to '%s'",
                 (int)scope.length, scope.start, parameters->list[0].name,
                 parameters->list[parameters->count - 1].name);
    return MGPU_OK;
}

mgpu_status mgpu_parameters_choose(const mgpu_parameters *parameters, const char *scopes,
                                   bool *chosen) {
    memset(chosen, 0, (size_t)parameters->count * sizeof *chosen);
    bool named = false;
    for (mgpu_text scope; mgpu_next_item(&scopes, &scope);) {
        if (scope.length == 0)
            continue;
        named = true;
        MGPU_TRY(choose_scope(parameters, scope, chosen));
    }
    for (int i = 0; !named && i < parameters->count; i++)
        chosen[i] = true;
    return MGPU_OK;
}
