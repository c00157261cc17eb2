/* mgpu trains dense networks on NVIDIA GPUs and on CPUs. mgpu/status.h has the conventions. */
#ifndef MGPU_MGPU_H
#define MGPU_MGPU_H

#include "mgpu/callbacks.h"
#include "mgpu/checkpoint.h"
#include "mgpu/comm.h"
#include "mgpu/dataset.h"
#include "mgpu/device.h"
#include "mgpu/events.h"
#include "mgpu/load.h"
#include "mgpu/log.h"
#include "mgpu/matrix.h"
#include "mgpu/metric.h"
#include "mgpu/model.h"
#include "mgpu/ops.h"
#include "mgpu/optimizer.h"
#include "mgpu/projector.h"
#include "mgpu/results.h"
#include "mgpu/section.h"
#include "mgpu/signals.h"
#include "mgpu/standardize.h"
#include "mgpu/statistics.h"
#include "mgpu/status.h"
#include "mgpu/step.h"
#include "mgpu/trainer.h"

#endif
