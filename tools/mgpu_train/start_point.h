/* Where a run starts from: its folder's checkpoint, else TensorFlow's there, else a warm start,
 * else afresh. The calls come in this order.
 */
#ifndef MGPU_TOOLS_TRAIN_START_POINT_H
#define MGPU_TOOLS_TRAIN_START_POINT_H

#include "host/core/lock.h"
#include "host/tool_api/checkpoints.h"
#include "mgpu/trainer.h"
#include "tools/common/console.h"
#include "tools/mgpu_train/options.h"

typedef struct start_point {
    /* The caller's to set; the rest starts as zeros. */
    console *console;
    train_options *options;
    const mgpu_schema *schema; /* the data's, by the time of start_point_restore */

    mgpu_lock lock;
    json_t *record;          /* the folder's run.json as it was found; NULL if there is none */
    bool clears;             /* --clear-model holds */
    mgpu_newest newest;      /* its step is -1 if the run does not resume */
    json_t *note;            /* of that checkpoint; may be NULL */
    bool is_out_of_patience; /* at that checkpoint, with this start's options */
    mgpu_tf_run tf_run;
    mgpu_source warm; /* the file of --warm-start-from, if the run starts from that */
    json_t *adopted;  /* see checkpoint_note.h; may be NULL */
} start_point;

/* Locks and reads a folder that exists, and fills in the options that a resumed run keeps. */
mgpu_status start_point_find(start_point *o);

/* Brings the trainer to where the run starts. `note` is this start's. */
mgpu_status start_point_restore(start_point *o, mgpu_model *model, mgpu_trainer *trainer,
                                const json_t *note, int64_t last_step);

/* The folder's record, if it is of the step that the run resumes from; else NULL. */
const json_t *start_point_record(const start_point *o);

/* Whether an earlier start has left nothing at all to do. */
bool start_point_is_finished(const start_point *o, int64_t last_step);

/* Makes or clears the folder, and has the trainer save there. Nothing is changed before this. */
mgpu_status start_point_claim(start_point *o, mgpu_trainer *trainer);

void start_point_release(start_point *o);

#endif
