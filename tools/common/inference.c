#include "tools/common/inference.h"

const flag_choice kernel_layout_choices[] = {
    {"in_out", MGPU_KERNEL_LAYOUT_IN_OUT}, {"out_in", MGPU_KERNEL_LAYOUT_OUT_IN}, {NULL, 0}};

mgpu_model_options foreign_model_options(const foreign_options *o) {
    mgpu_model_options model;
    mgpu_model_options_init(&model, sizeof model);
    if (o->activation.given)
        model.activation = (mgpu_activation)o->activation.integer;
    if (o->output_activation.given)
        model.output_activation = (mgpu_activation)o->output_activation.integer;
    model.leaky_slope = (float)o->leaky_slope.real;
    if (o->layer_order.set)
        model.layer_order = o->layer_order.text;
    if (o->ignore_weights.set)
        model.ignore_weights = o->ignore_weights.text;
    model.kernel_layout = (mgpu_kernel_layout)o->kernel_layout.integer;
    return model;
}

mgpu_status foreign_check(const foreign_options *o, const mgpu_source *source) {
    const mgpu_model_options model = foreign_model_options(o);
    mgpu_description d;
    MGPU_TRY(mgpu_source_describe(source, &model, &d));
    /* The library cannot tell a slope that was typed from its default. */
    MGPU_REQUIRE(!o->leaky_slope.given || model.leaky_slope == d.options.leaky_slope,
                 "--leaky-slope %s contradicts %s, which has %g; drop the option",
                 o->leaky_slope.text, source->path.text, (double)d.options.leaky_slope);
    return MGPU_OK;
}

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
