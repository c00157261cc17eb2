#include "tools/common/inference.h"

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/description.h"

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

static mgpu_status require_agreement(const char *name, const flag_value *given,
                                     mgpu_activation recorded, const mgpu_source *source) {
    MGPU_REQUIRE(!given->given || given->integer == recorded,
                 "--%s %s contradicts %s, which has %s; drop the option", name, given->text,
                 source->path.text, mgpu_activation_name(recorded));
    return MGPU_OK;
}

mgpu_status inference_check(const inference_options *o, const mgpu_source *source) {
    if (!mgpu_checkpoint_is_ours(&source->contents))
        return MGPU_OK;
    mgpu_description d;
    MGPU_TRY(mgpu_description_read(&source->contents, source->path.text, &d));
    MGPU_REQUIRE(!o->leaky_slope.given || (float)o->leaky_slope.real == d.options.leaky_slope,
                 "--leaky-slope %s contradicts %s, which has %g; drop the option",
                 o->leaky_slope.text, source->path.text, (double)d.options.leaky_slope);
    MGPU_TRY(require_agreement("activation", &o->activation, d.options.activation, source));
    return require_agreement("output-activation", &o->output_activation,
                             d.options.output_activation, source);
}

mgpu_status inference_make_model(const inference_options *o, const mgpu_source *source,
                                 mgpu_device *device, int64_t batch_size, float input_scale,
                                 mgpu_model **model) {
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.activation = (mgpu_activation)o->activation.integer;
    options.output_activation = (mgpu_activation)o->output_activation.integer;
    options.leaky_slope = (float)o->leaky_slope.real;
    options.precision = (mgpu_precision)o->precision.integer;
    options.executor = (mgpu_executor)o->executor.integer;
    options.inference_batch_size = batch_size;
    options.input_scale = input_scale;
    return mgpu_source_make_model(source, device, &options, model);
}
