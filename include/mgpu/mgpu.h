/* mgpu trains and runs neural networks on NVIDIA GPUs and on CPUs. This header includes all the
 * others but mgpu/mpi.h. mgpu/status.h has the conventions.
 *
 *     mgpu_device *device;
 *     mgpu_dataset *data;
 *     mgpu_model *model;
 *     mgpu_trainer *trainer;
 *     mgpu_device_create(NULL, &device);
 *     mgpu_dataset_create(device, inputs, labels, NULL, &data);
 *     mgpu_model_create(device, 784, 10, NULL, &model);
 *     mgpu_trainer_create(model, data, NULL, &trainer);
 *     mgpu_trainer_run(trainer, 100);
 *     mgpu_model_predict(model, inputs, outputs);
 */
#ifndef MGPU_MGPU_H
#define MGPU_MGPU_H

#include "mgpu/bounds.h"
#include "mgpu/callbacks.h"
#include "mgpu/checkpoint.h"
#include "mgpu/comm.h"
#include "mgpu/dataset.h"
#include "mgpu/derivatives.h"
#include "mgpu/device.h"
#include "mgpu/ensemble.h"
#include "mgpu/events.h"
#include "mgpu/load.h"
#include "mgpu/log.h"
#include "mgpu/matrix.h"
#include "mgpu/metric.h"
#include "mgpu/model.h"
#include "mgpu/online.h"
#include "mgpu/ops.h"
#include "mgpu/optimizer.h"
#include "mgpu/projector.h"
#include "mgpu/results.h"
#include "mgpu/scores.h"
#include "mgpu/section.h"
#include "mgpu/signals.h"
#include "mgpu/standardize.h"
#include "mgpu/statistics.h"
#include "mgpu/status.h"
#include "mgpu/step.h"
#include "mgpu/trainer.h"
#include "mgpu/validation.h"

#endif
