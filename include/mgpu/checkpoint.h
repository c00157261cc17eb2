/* Saving and resuming training. mgpu/load.h loads a model without a trainer.
 *
 *     mgpu_trainer_use_folder(trainer, "runs/solver", NULL); // resumes if it has a checkpoint
 *     mgpu_trainer_run(trainer, 100);                        // saves at intervals and at the end
 *     mgpu_model_save(model, "model.safetensors");           // the weights alone
 *
 * A checkpoint is one safetensors file, and is written under a temporary name, synced and renamed.
 * A damaged one is MGPU_ERROR_DATA, and one of a newer format MGPU_ERROR_UNSUPPORTED. A model
 * folder holds them as "model.ckpt-<step>.safetensors". docs/checkpoints.md has the format. */
#ifndef MGPU_CHECKPOINT_H
#define MGPU_CHECKPOINT_H

#include "mgpu/trainer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- At a path of your own. These wait for the device and the disk. A hook may save. ---- */

/* Saves the parameters, the optimizer's slots (its state, such as Adam's m and v), the step, the
 * named hooks' scores, the note, and what mgpu/online.h adds. Missing folders are made. After a
 * divergence that is the last good step; if no call has reported it yet, the file is written and
 * the status is MGPU_ERROR_NON_FINITE. */
MGPU_API mgpu_status mgpu_trainer_save(mgpu_trainer *trainer, const char *path);

/* Restores that checkpoint, whatever the trainer's step is. It is refused in a hook, and for a step
 * before the newest in the trainer's model folder. The network and the kind of optimizer must be
 * the same, and so must the settings that accept_changes could name. The bits are those of an
 * unbroken run if the other options, the data and the device are too. */
MGPU_API mgpu_status mgpu_trainer_load(mgpu_trainer *trainer, const char *path);

/* UTF-8 text of your own, such as a simulation's time, that is saved with each later checkpoint.
 * Loading replaces it. It is "" at first, and the result lasts until it is replaced. */
MGPU_API mgpu_status mgpu_trainer_set_note(mgpu_trainer *trainer, const char *note);
MGPU_API const char *mgpu_trainer_note(const mgpu_trainer *trainer);

/* Saves the parameters and the network's description, without the training state. After a
 * divergence it behaves as mgpu_trainer_save does. */
MGPU_API mgpu_status mgpu_model_save(mgpu_model *model, const char *path);

/* ---- In a model folder ---- */

typedef struct mgpu_checkpoint_options {
    size_t size;
    int64_t every_steps;  /* 0: off. Else at multiples of it. */
    double every_seconds; /* 600 after the latest checkpoint; 0: off */
    int64_t keep;         /* 5 of the newest, of any run, and a validation's best; 0: all */
} mgpu_checkpoint_options;

MGPU_API void mgpu_checkpoint_options_init(mgpu_checkpoint_options *options, size_t size);

/* Makes the folder, locks it until the trainer is destroyed, and resumes from its newest intact
 * checkpoint. Damaged ones are skipped with a warning and renamed to "*.damaged"; if none is
 * intact, the call fails. With none of mgpu's it resumes from TensorFlow 1's, which must be a plain
 * chain with every slot of the optimizer; the model's options must name its activation.
 *
 * The trainer still writes to that folder if it is moved, or the working folder changes. So does
 * the event log of its summaries, if that lies within. If the folder or its lock is removed, saving
 * fails.
 *
 * Runs then save as the options say. Training waits for the copy to the host and not for the disk,
 * and a failure to write is a warning. After three in a row that span ten minutes or a tenth of the
 * steps since this call, and one more try, the run or step fails with MGPU_ERROR_IO. So does this
 * call if it finds no room for one checkpoint. Each run also saves where it ends or is stopped,
 * waits for that, and fails if that does. Destroying the trainer saves the steps of a run that was
 * not finished. This takes two hooks: add your own first.
 *
 * With several ranks it is collective, and rank 0 alone reads and writes. All then have its
 * weights, slots, step and note. mgpu/online.h describes the ranks' own files. */
MGPU_API mgpu_status mgpu_trainer_use_folder(mgpu_trainer *trainer, const char *folder,
                                             const mgpu_checkpoint_options *options);

/* The newest checkpoint in a folder: ours, else TensorFlow's prefix. "" if it has none or is
 * missing, which is not a failure. `path` has room for MGPU_PATH_BYTES. */
MGPU_API mgpu_status mgpu_checkpoint_latest(const char *folder, char *path);

/* The checkpoint that mgpu_model_load takes from a folder: the best if its run validates
 * (mgpu/validation.h), and else the newest. `path` is as above. */
MGPU_API mgpu_status mgpu_checkpoint_best(const char *folder, char *path);

/* Polls each second until the newest checkpoint has another file name than `last_seen`, which may
 * be NULL, "" or `path` itself. `path` is "" if `timeout` seconds pass first (negative: no limit),
 * or if a signal is caught (mgpu/signals.h). */
MGPU_API mgpu_status mgpu_checkpoint_wait(const char *folder, const char *last_seen, double timeout,
                                          char *path);

/* Removes the files that mgpu wrote in a model folder, and no others. `removed` may be NULL. Fails
 * while a trainer uses the folder. */
MGPU_API mgpu_status mgpu_checkpoint_clear(const char *folder, int64_t *removed);

#ifdef __cplusplus
}
#endif
#endif
