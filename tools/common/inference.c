#include "tools/common/inference.h"

mgpu_status inference_open_device(const inference_options *o, console *c, mgpu_device **device) {
    mgpu_device_options options;
    mgpu_device_options_init(&options, sizeof options);
    options.name = o->devices.text;
    options.allow_soft_placement = o->allow_soft_placement.integer;
    options.threads = (int)o->threads.integer;
    options.memory_fraction = o->memory_fraction.real;
    options.memory_limit = o->memory_limit.integer;
    options.memory_growth = !o->no_memory_growth.integer;
    options.log = console_log;
    options.log_user = c;
    const mgpu_status status = mgpu_device_create(&options, device);
    if (status != MGPU_OK)
        mgpu_set_error("--devices %s: %s", options.name, mgpu_last_error());
    return status;
}

mgpu_status inference_make_model(const inference_options *o, const mgpu_source *source,
                                 mgpu_device *device, int64_t batch_size, float input_scale,
                                 mgpu_model **model) {
    mgpu_model_options options = foreign_model_options(&o->foreign);
    options.precision = (mgpu_precision)o->precision.integer;
    options.executor = (mgpu_executor)o->executor.integer;
    options.inference_batch_size = batch_size;
    options.input_scale = input_scale;
    return mgpu_source_make_model(source, device, &options, model);
}
