/* What the tools need of checkpoints and model folders beyond the public API: reading, comparing,
 * converting and resuming. It shows no private struct, and is no promise to users. */
#ifndef MGPU_HOST_TOOL_API_CHECKPOINTS_H
#define MGPU_HOST_TOOL_API_CHECKPOINTS_H

#include "host/checkpoint/bounds_json.h"
#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/description.h"
#include "host/checkpoint/folder.h"
#include "host/checkpoint/statistics.h"
#include "host/convert/alignment.h"
#include "host/convert/dense_export.h"
#include "host/convert/export.h"
#include "host/convert/import.h"
#include "host/convert/onnx/import.h"
#include "host/convert/source.h"
#include "host/convert/tf_run.h"
#include "host/data/name_order.h"
#include "host/formats/onnx/writer.h"
#include "host/formats/safetensors.h"
#include "host/formats/tensorflow/bundle.h"
#include "host/summary/embedding.h"
#include "host/summary/projector.h"
#include "host/summary/scalar_history.h"
#include "host/train/hooks/checkpoint_hook.h"
#include "host/train/hooks/validation_hook.h"
#include "host/train/snapshot.h"

#endif
