#include "tools/common/data.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "host/core/image.h"
#include "host/core/mapping.h"
#include "host/formats/png.h"
#include "host/tool_api/runtime.h"
#include "tools/common/program.h"

/* ---- A message, and not a bare SIGBUS, when a mapped file shrinks ---- */

typedef struct guarded {
    uintptr_t begin, end;
    char message[MGPU_PATH_BYTES + 256];
} guarded;

enum { GUARDED_FILES = 6 };

static guarded files[GUARDED_FILES];
static struct sigaction earlier;

/* The read cannot be taken back, so there is no way on. Checkpoints survive this as they do a kill.
 */
static void on_bus_error(int number, siginfo_t *info, void *context) {
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    (void)context;
    const uintptr_t address = (uintptr_t)info->si_addr;
    for (const guarded *file = files; file < files + GUARDED_FILES; file++) {
        if (address >= file->begin && address < file->end) {
            while (atomic_flag_test_and_set(&reported)) /* by a thread that is about to exit */
                pause();
            (void)!write(STDERR_FILENO, file->message, strlen(file->message));
            _exit(EXIT_FAILED);
        }
    }
    sigaction(number, &earlier, NULL);
    raise(number);
}

static void guard(guarded *file, const mgpu_array *array) {
    file->begin = file->end = (uintptr_t)array->data;
    if (!array->mapping)
        return;
    file->end += (uintptr_t)mgpu_array_bytes(array);
    snprintf(file->message, sizeof file->message,
             "%s: error: %s was cut short, or became unreadable, while it was in use; restore it, "
             "and run the command again\n",
             program_invocation_short_name, mgpu_mapping_path(array->mapping));
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, before;
    sigemptyset(&action.sa_mask);
    if (sigaction(SIGBUS, &action, &before) == 0 && before.sa_sigaction != on_bus_error)
        earlier = before;
}

/* Takes the place of the data that was guarded before. */
static void guard_mapped_data(const mgpu_data *data) {
    guard(&files[0], &data->train.inputs);
    guard(&files[1], &data->test.inputs);
    guard(&files[2], &data->train.targets);
    guard(&files[3], &data->test.targets);
}

/* ---- Loading ---- */

/* The script beside this program, quoted if a shell needs that. */
mgpu_status data_fetch_command(mgpu_path *command) {
    mgpu_path program, script;
    MGPU_TRY(program_path(&program));
    const int folder_length = (int)(mgpu_path_base(program.text) - program.text);
    MGPU_TRY(mgpu_path_format(&script, "%.*smgpu_fetch_data", folder_length, program.text));
    command->text[0] = '\0';
    for (const char *c = script.text; *c; c++) {
        const bool special = strchr(" \t!\"#$&'()*;<>?[\\]^`{|}~", *c) != NULL;
        MGPU_TRY(mgpu_path_format(command, "%s%s%c", command->text, special ? "\\" : "", *c));
    }
    return MGPU_OK;
}

mgpu_status data_load(mgpu_data_request request, const mgpu_schema *schema,
                      const mgpu_trained_on *trained_on, mgpu_data *data) {
    mgpu_path command;
    MGPU_TRY(data_fetch_command(&command));
    request.source.fetch_command = command.text;
    MGPU_TRY(as_bad_input(trained_on ? mgpu_data_load_test(&request, schema, trained_on, data)
                          : schema   ? mgpu_data_load_inputs(&request, schema, data)
                                     : mgpu_data_load(&request, data)));
    guard_mapped_data(data);
    return MGPU_OK;
}

mgpu_status data_load_validation(mgpu_data_request request, const mgpu_schema *schema,
                                 mgpu_data *data) {
    mgpu_path command;
    MGPU_TRY(data_fetch_command(&command));
    request.source.fetch_command = command.text;
    MGPU_TRY(as_bad_input(mgpu_data_load_test(&request, schema, &(mgpu_trained_on){0}, data)));
    guard(&files[4], &data->test.inputs);
    guard(&files[5], &data->test.targets);
    return MGPU_OK;
}

void missing_flags_apply(const flag_value *missing_value, const flag_value *drop_missing,
                         mgpu_missing_rules *rules) {
    if (missing_value->set)
        rules->values = missing_value->text;
    if (drop_missing->set)
        rules->drop = drop_missing->integer;
}

/* ---- Checking the inputs against a model ---- */

mgpu_image_shape image_shape_of(const mgpu_array *inputs) {
    const int64_t *shape = inputs->shape;
    if (inputs->rank == 3)
        return (mgpu_image_shape){shape[1], shape[2], 1};
    if (inputs->rank == 4 && shape[1] == 1)
        return (mgpu_image_shape){shape[2], shape[3], 1};
    if (inputs->rank == 4 && shape[3] <= INT32_MAX)
        return (mgpu_image_shape){shape[1], shape[2], (int)shape[3]};
    return (mgpu_image_shape){0};
}

mgpu_image_shape shown_shape_of(const mgpu_array *inputs) {
    const mgpu_image_shape s = image_shape_of(inputs);
    const bool shown = s.height > 1 && s.width > 1 && s.height <= MGPU_MAX_PNG_SIDE / 64 &&
                       s.width <= MGPU_MAX_PNG_SIDE / 64 &&
                       (s.channels == 1 || s.channels == 3 || s.channels == 4);
    return shown ? s : (mgpu_image_shape){0};
}

mgpu_status require_image_shape(const mgpu_array *inputs, mgpu_image_shape wanted) {
    const mgpu_image_shape found = image_shape_of(inputs);
    MGPU_REQUIRE(!mgpu_image_is_given(found) || !mgpu_image_is_given(wanted) ||
                     mgpu_image_equal(found, wanted),
                 "the data have the shape %s, but the model takes images of %s (height x width x "
                 "channels)",
                 mgpu_array_shape_text(inputs).text, mgpu_image_text_of(wanted).text);
    return MGPU_OK;
}

/* As a table of pixels does. Zeros and ones alone could be scaled ones. */
static bool holds_byte_values(const mgpu_array *inputs) {
    double largest = 0;
    for (int64_t i = 0, count = mgpu_array_count(inputs); i < count; i++) {
        const double value = mgpu_array_get(inputs, i);
        if (value != floor(value) || value < 0 || value > 255)
            return false;
        largest = fmax(largest, value);
    }
    return largest > 1;
}

mgpu_status input_scale_choose(const flag_value *given, float of_model, const mgpu_array *inputs,
                               bool of_the_run, float *scale) {
    const bool bytes = inputs->type == MGPU_ELEMENT_U8;
    *scale = given->set ? (float)given->real : of_model;
    if (given->set || of_the_run ||
        !mgpu_scale_is_for_other_type(of_model, bytes ? MGPU_U8 : MGPU_F32))
        return MGPU_OK;
    MGPU_REQUIRE(!bytes,
                 "the model takes its inputs unscaled, as for floats, but these are bytes; give "
                 "--input-scale 0.003921569 if it was trained on values from 0 to 1, or "
                 "--input-scale 1 if on values from 0 to 255");
    MGPU_REQUIRE(holds_byte_values(inputs),
                 "the model multiplies its inputs by 1/255, as for bytes, but these are other "
                 "numbers; give --input-scale 1 if they are scaled already, or else --input-scale "
                 "0.003921569");
    return MGPU_OK;
}
