/* Prints 3 * 2 + 4 * 10, by a model that has been through a checkpoint. */
#include <stdio.h>

#include <mgpu/mgpu.h>

int main(void) {
    mgpu_device_options cpu;
    mgpu_device_options_init(&cpu, sizeof cpu);
    cpu.name = "cpu";
    mgpu_model_options linear;
    mgpu_model_options_init(&linear, sizeof linear);
    linear.layers = "none";

    const float x[] = {3, 4}, w[] = {2, 10};
    float y = 0;
    mgpu_device *device = NULL;
    mgpu_model *saved = NULL, *loaded = NULL;
    if (mgpu_device_create(&cpu, &device) || mgpu_model_create(device, 2, 1, &linear, &saved) ||
        mgpu_model_write_parameter(saved, "mlp/mlp_l0/kernel", w, 2) ||
        mgpu_model_save(saved, "model.safetensors") ||
        mgpu_model_load(device, "model.safetensors", NULL, &loaded) ||
        mgpu_model_predict(loaded, mgpu_matrix_packed(x, MGPU_F32, 1, 2),
                           mgpu_matrix_packed(&y, MGPU_F32, 1, 1)))
        puts(mgpu_last_error());
    printf("%.1f\n", y);
    mgpu_model_destroy(loaded);
    mgpu_model_destroy(saved);
    mgpu_device_destroy(device);
    return 0;
}
