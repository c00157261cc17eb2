/* An evaluation's scores as scalars: overall, and for each output. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "host/core/sizes.h"
#include "host/formats/json.h"
#include "host/model/output_merit.h"
#include "host/summary/curves.h"
#include "host/summary/events.h"

enum { MAX_NAME_BYTES = 100 };

/* A tag has few characters, so two names can give the same one. */
static mgpu_status add_name(mgpu_events *events, mgpu_text name, json_t *tags, json_t *taken) {
    const size_t index = json_array_size(tags);
    char text[MAX_NAME_BYTES + 1];
    snprintf(text, sizeof text, "%.*s", (int)name.length, name.start);
    for (char *slash = text; (slash = strchr(slash, '/'));)
        *slash = '_';
    if (!*text)
        snprintf(text, sizeof text, "output_%zu", index);
    mgpu_tag tag;
    MGPU_TRY(mgpu_events_tag(events, text, &tag));
    char *part = tag.text + strlen(events->scope);
    for (size_t length = strlen(part), n = 1; json_object_get(taken, part); n++)
        snprintf(part + length, 24, "_%zu", n);
    return json_object_set_new_nocheck(taken, part, json_true()) == 0 &&
                   json_array_append_new(tags, json_string_nocheck(part)) == 0
               ? MGPU_OK
               : MGPU_OUT_OF_MEMORY("the event log");
}

mgpu_status mgpu_events_name_outputs(mgpu_events *events, const mgpu_text *names, int64_t count) {
    json_t *tags = json_array(), *taken = json_object();
    mgpu_status status = MGPU_OK;
    for (int64_t i = 0; status == MGPU_OK && i < mgpu_min(count, MGPU_MAX_TAGGED_OUTPUTS); i++)
        status = add_name(events, names[i], tags, taken);
    json_decref(taken);
    json_decref(status == MGPU_OK ? events->output_tags : tags);
    if (status == MGPU_OK)
        events->output_tags = tags;
    return status;
}

typedef struct score_writer {
    mgpu_events *events;
    const char *set;
    int64_t step;
} score_writer;

/* As "<set><infix><name>", unless the score does not apply. */
static mgpu_status write_score(const score_writer *w, const char *infix, const char *name,
                               double value) {
    mgpu_tag tag;
    snprintf(tag.text, sizeof tag.text, "%s%s%s", w->set, infix, name);
    return isnan(value) ? MGPU_OK : mgpu_events_scalar(w->events, tag.text, w->step, value);
}

static mgpu_status write_outputs(const score_writer *w, const mgpu_model *model) {
    const mgpu_output_scores *s = mgpu_model_output_scores(model, mgpu_model_worst_output(model));
    if (s) {
        MGPU_TRY(write_score(w, "/", "worst_r_squared", s->r_squared));
        MGPU_TRY(write_score(w, "/", "worst_accuracy", s->accuracy));
    }
    for (int64_t i = 0; i < MGPU_MAX_TAGGED_OUTPUTS && (s = mgpu_model_output_scores(model, i));
         i++) {
        char numbered[32];
        snprintf(numbered, sizeof numbered, "output_%" PRId64, i);
        const char *name = json_string_value(json_array_get(w->events->output_tags, (size_t)i));
        name = name ? name : numbered;
        MGPU_TRY(write_score(w, "_rmse/", name, s->rmse));
        MGPU_TRY(write_score(w, "_r_squared/", name, s->r_squared));
        MGPU_TRY(write_score(w, "_accuracy/", name, s->accuracy));
    }
    return MGPU_OK;
}

mgpu_status mgpu_events_scores(mgpu_events *events, const char *set, int64_t step,
                               const mgpu_scores *scores, const mgpu_model *model) {
    const score_writer w = {events, set, step};
    mgpu_tag loss;
    snprintf(loss.text, sizeof loss.text, "%s/loss", set);
    MGPU_TRY(mgpu_events_scalar(events, loss.text, step, scores->loss));
    MGPU_TRY(write_score(&w, "/", "accuracy", scores->accuracy));
    MGPU_TRY(write_score(&w, "/", "rmse", scores->rmse));
    MGPU_TRY(write_score(&w, "/", "r_squared", scores->r_squared));
    if (mgpu_model_output_scores(model, 1)) /* one output's scores are those above */
        MGPU_TRY(write_outputs(&w, model));
    return mgpu_events_commit(events);
}
