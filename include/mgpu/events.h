/* The event log, which TensorBoard shows. docs/tensorboard.md lists a trainer's summaries.
 *
 *     mgpu_events *events;
 *     mgpu_events_create(device, "runs/flow", NULL, &events);
 *     mgpu_events_start(events, 0);
 *     mgpu_events_scalar(events, "residual", step, 1e-6);
 *     mgpu_events_histogram(events, "inputs", step, inputs);
 *     mgpu_events_destroy(events); // flushes
 *
 * Arrays are device memory. A call that takes one only enqueues work, so the array may be
 * overwritten by later work on the same stream. The small results come to the host together, in one
 * wait: at mgpu_events_commit, or at the first call for another step. A writer thread then encodes
 * and writes them.
 *
 * A tag is UTF-8, and is joined to the open scopes by '/'. ASCII characters other than letters,
 * digits and -/_. become '_'. Steps count from 0.
 *
 * A disk error fails no call but mgpu_events_flush. It logs one warning, the file stays readable,
 * and writing goes on when it can. */
#ifndef MGPU_EVENTS_H
#define MGPU_EVENTS_H

#include "mgpu/statistics.h"
#include "mgpu/trainer.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mgpu_events mgpu_events;

typedef struct mgpu_events_options {
    size_t size;
    /* 8 MiB: all the device memory for results. When they fill it they are committed, and one
     * summary that needs more is MGPU_ERROR_MEMORY. A histogram takes 13 KiB, a curve 16 bytes a
     * threshold, and a montage up to 5 bytes a value. */
    int64_t device_bytes;
    /* NULL. Else only rank 0 writes, so that every rank can make the same calls. */
    const mgpu_comm *comm;
} mgpu_events_options;

MGPU_API void mgpu_events_options_init(mgpu_events_options *options, size_t size);

/* The folder and a new file in it are made with the first event. TensorBoard follows only the
 * newest file of a folder, so logs that are open at the same time need a folder each. */
MGPU_API mgpu_status mgpu_events_create(mgpu_device *device, const char *folder,
                                        const mgpu_events_options *options, mgpu_events **events);

/* Flushes first. */
MGPU_API void mgpu_events_destroy(mgpu_events *events);

/* Waits for the device if a result is pending, and for the disk only if that is 64 MiB behind. */
MGPU_API mgpu_status mgpu_events_commit(mgpu_events *events);

/* Commits, and waits until the system has every event. MGPU_ERROR_IO if it refused some. */
MGPU_API mgpu_status mgpu_events_flush(mgpu_events *events);

/* Call it first at every start of a run, the first included: with 0, or with the step after the
 * checkpoint's. TensorBoard drops what the folder has from that step on, and later calls leave out
 * the steps before it. So each step shows once. */
MGPU_API mgpu_status mgpu_events_start(mgpu_events *events, int64_t first_step);

/* Scopes nest. */
MGPU_API mgpu_status mgpu_events_push_scope(mgpu_events *events, const char *scope);
MGPU_API mgpu_status mgpu_events_pop_scope(mgpu_events *events);

/* ---- Numbers ---- */

/* The log keeps a float. */
MGPU_API mgpu_status mgpu_events_scalar(mgpu_events *events, const char *tag, int64_t step,
                                        double value);

/* Adds to a tag's mean, as for each batch of an evaluation. The weight is 1, or the batch's rows.
 * `write_means` writes each tag's mean as a scalar, and starts them all again. */
MGPU_API mgpu_status mgpu_events_add_to_mean(mgpu_events *events, const char *tag, double value,
                                             double weight);
MGPU_API mgpu_status mgpu_events_write_means(mgpu_events *events, int64_t step);

/* Makes a float, in host or device memory, a member of a named collection. It must outlive the
 * log. Its tag is the first two parts of its name, scopes included, and then _1, _2, ... if another
 * member has that. `write_collection` writes each member's present value as a scalar. */
MGPU_API mgpu_status mgpu_events_add_to_collection(mgpu_events *events, const char *collection,
                                                   const char *name, const float *value);
MGPU_API mgpu_status mgpu_events_write_collection(mgpu_events *events, const char *collection,
                                                  int64_t step);

/* ---- Arrays, as mgpu/statistics.h describes them ---- */

/* Of the finite values. If there are others, their count is the scalar "<tag>/non_finite_values",
 * and the log's first such array is named in a warning. */
MGPU_API mgpu_status mgpu_events_histogram(mgpu_events *events, const char *tag, int64_t step,
                                           mgpu_matrix x);

/* The scalar "<tag>/fraction_of_zero_values" and the histogram "<tag>/activation", in one pass. */
MGPU_API mgpu_status mgpu_events_layer(mgpu_events *events, const char *tag, int64_t step,
                                       mgpu_matrix x);

/* "<tag>/image" if there is one row, and else "<tag>/image/<row>". Each is scaled on its own. */
MGPU_API mgpu_status mgpu_events_images(mgpu_events *events, const char *tag, int64_t step,
                                        mgpu_matrix images, mgpu_image_shape shape);

/* "<tag>/image": the first down * across images as one, which is scaled as a whole. */
MGPU_API mgpu_status mgpu_events_montage(mgpu_events *events, const char *tag, int64_t step,
                                         mgpu_matrix images, mgpu_image_shape shape, int64_t down,
                                         int64_t across);

/* "<tag>/pr_curves", or for MGPU_PR_CLASSES "<tag>/class_<column>/pr_curves". */
MGPU_API mgpu_status mgpu_events_pr_curves(mgpu_events *events, const char *tag, int64_t step,
                                           mgpu_matrix predictions, mgpu_matrix labels,
                                           mgpu_pr_kind kind, int thresholds);

/* ---- Descriptions ---- */

/* TensorBoard shows it as Markdown. */
MGPU_API mgpu_status mgpu_events_text(mgpu_events *events, const char *tag, int64_t step,
                                      const char *text);

typedef enum mgpu_hparam_kind {
    MGPU_HPARAM_NUMBER = 0,
    MGPU_HPARAM_TEXT = 1,
    MGPU_HPARAM_BOOL = 2 /* true unless the number is 0 */
} mgpu_hparam_kind;

typedef struct mgpu_hparam {
    const char *name;
    mgpu_hparam_kind kind;
    double number;
    const char *text;
} mgpu_hparam;

/* The run's hyper-parameters. TensorBoard keeps a folder's first list, and sets it beside the
 * latest value of each scalar. */
MGPU_API mgpu_status mgpu_events_hparams(mgpu_events *events, const mgpu_hparam *list, int count);

/* ---- A trainer's summaries ---- */

typedef struct mgpu_summary_options {
    size_t size;
    /* 150; 0: off. At multiples of it and at a run's end: the training scores, each layer's
     * activations, weights and gradients, and the collection. Montages too, but ever more rarely
     * after the first 16. A trainer with no data set has no activations, gradients or montages. */
    int64_t every_steps;
    /* 0: off. Else the first step of each run, and multiples of it, are timed. */
    int64_t trace_steps;
    mgpu_image_shape image; /* zeros: a row of inputs is no image, so there are no montages */
    const char *collection; /* NULL: none */

    const mgpu_dataset *test_set; /* NULL: none. Else it is evaluated at a run's end, and: */
    int64_t eval_steps;           /* 0: after each epoch. Else at multiples of it. */
    int pr_thresholds;            /* 127; 0: no curves */

    /* NULL: "output_0", "output_1", ... Else a name for each output, as "lift, drag", for the tags
     * of its test and validation scores. Copied. */
    const char *output_names;
} mgpu_summary_options;

MGPU_API void mgpu_summary_options_init(mgpu_summary_options *options, size_t size);

/* Plans memory and adds up to four hooks, which also call mgpu_events_start and write the graph.
 * They change no bit of the training, and a checkpoint is written only after the events up to its
 * step. Call it before loading a checkpoint. The log and the test set must outlive the trainer. */
MGPU_API mgpu_status mgpu_trainer_add_summaries(mgpu_trainer *trainer, mgpu_events *events,
                                                const mgpu_summary_options *options);

#ifdef __cplusplus
}
#endif
#endif
