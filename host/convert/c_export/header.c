/* The generated header. Its weights and statistics lie as a model's do on its device, so that one
 * function serves both. */
#include <math.h>

#include "host/convert/c_export/files.h"
#include "host/convert/c_export/nodes.h"
#include "host/core/crc32c.h"
#include "host/model/live_weights.h"

#define LINE(...) mgpu_c_line(f->writer, __VA_ARGS__)

const mgpu_c_entry *mgpu_c_entry_at(const mgpu_model *model, int index) {
    static const mgpu_c_entry entries[] = {{"predict", false, false},
                                           {"predict_live", true, false},
                                           {"predict_ensemble", false, true}};
    return index < (model->network.members > 1 ? 3 : 2) ? &entries[index] : NULL;
}

/* ---- What differs among compilers ---- */

/* GCC refuses a function that is marked for both OpenACC and OpenMP. A program that has both uses
 * OpenMP for the host's threads. */
static const char opening[] =
    "#if defined(__CUDACC__)\n"
    "#define @_DEVICE __host__ __device__\n"
    "#define @_LOCAL static __forceinline__ @_DEVICE\n"
    "#define @_API static inline @_DEVICE\n"
    "#else\n"
    "#if defined(_OPENACC)\n"
    "#define @_DEVICE _Pragma(\"acc routine seq\")\n"
    "#else\n"
    "#define @_DEVICE\n"
    "#endif\n"
    "#define @_LOCAL @_DEVICE static inline\n"
    "#define @_API @_LOCAL\n"
    "#endif\n"
    "#if defined(@_DEFINE)\n"
    "#undef @_API\n"
    "#define @_API @_DEVICE\n"
    "#endif\n"
    "\n"
    "/* GCC would put constants in a GPU's constant bank, which holds only 64 KiB. */\n"
    "#if (defined(_OPENMP) || defined(_OPENACC)) && !defined(__CUDACC__)\n"
    "#define @_TABLE static\n"
    "#else\n"
    "#define @_TABLE static const\n"
    "#endif\n"
    "\n"
    "/* A GPU keeps an array in registers only if every index into it is a constant. */\n"
    "#if defined(__CUDA_ARCH__) || defined(__NVPTX__) || defined(__AMDGCN__)\n"
    "#define @_UNROLL _Pragma(\"unroll\")\n"
    "#define @_UNROLL_SUMS @_UNROLL\n"
    "#elif __GNUC__ + 0 >= 8 && !defined(__CUDACC__) && !defined(__NVCOMPILER) && \\\n"
    "    !defined(__INTEL_COMPILER)\n"
    "#define @_UNROLL\n"
    "#define @_UNROLL_SUMS _Pragma(\"GCC unroll 32\")\n"
    "#else\n"
    "#define @_UNROLL\n"
    "#define @_UNROLL_SUMS\n"
    "#endif\n"
    "\n"
    "#ifdef __cplusplus\n"
    "extern \"C\" {\n"
    "#endif\n";

static const char closing[] = "#ifdef __cplusplus\n"
                              "}\n"
                              "#endif\n"
                              "#undef @_DEVICE\n"
                              "#undef @_LOCAL\n"
                              "#undef @_API\n"
                              "#undef @_TABLE\n"
                              "#undef @_UNROLL\n"
                              "#undef @_UNROLL_SUMS\n"
                              "#endif\n";

static void write_for_openmp(mgpu_c_writer *w, const char *directive) {
    mgpu_c_print(w,
                 "#if defined(_OPENMP) && !defined(_OPENACC) && !defined(__CUDACC__)\n"
                 "#pragma omp %s\n"
                 "#endif\n\n",
                 directive);
}

/* ---- Constants ---- */

static void open_table(mgpu_c_writer *w, const char *type, const char *name, int64_t count) {
    mgpu_c_print(w,
                 "#ifdef __CUDACC__ /* which gives the host and the device a copy each */\n"
                 "static inline @_DEVICE const %s *@_%s(void) {\n"
                 "__align__(16)\n"
                 "#endif\n"
                 "@_TABLE %s @_%s_table[%" PRId64 "] = {",
                 type, name, type, name, count);
}

static void add_to_table(mgpu_c_writer *w, int64_t index, const char *number) {
    mgpu_buffer_print(&w->text, "%s%s,", index % 8 == 0 ? "\n" : " ", number);
}

static void close_table(mgpu_c_writer *w, const char *type, const char *name) {
    mgpu_c_print(w,
                 "\n};\n"
                 "#ifndef __CUDACC__\n"
                 "#ifdef _OPENACC\n"
                 "#pragma acc declare copyin(@_%s_table)\n"
                 "#endif\n"
                 "@_LOCAL const %s *@_%s(void) {\n"
                 "#endif\n"
                 "    return @_%s_table;\n"
                 "}\n\n",
                 name, type, name, name);
}

/* The model is on the CPU. C has no empty arrays. */
static void write_weights(mgpu_c_writer *w, const mgpu_model *model) {
    const int64_t floats = model->network.parameters.floats, count = mgpu_max(1, floats);
    open_table(w, "float", "weights", count);
    for (int64_t i = 0; i < count; i++) {
        const float value = i < floats ? model->weights[i] : 0;
        add_to_table(w, i, value == 0 && !signbit(value) ? "0" : mgpu_c_float(value).text);
    }
    close_table(w, "float", "weights");
}

static const char *statistics_name(mgpu_side side) {
    return side == MGPU_SIDE_INPUTS ? "input_statistics" : "output_statistics";
}

/* The means, then the deviations, then their inverses. */
static void write_statistics(mgpu_c_writer *w, const mgpu_model *model, mgpu_side side) {
    const int64_t count = 3 * mgpu_model_columns(model, side);
    open_table(w, "double", statistics_name(side), count);
    for (int64_t i = 0; i < count; i++)
        add_to_table(w, i, mgpu_c_double(model->standardizer[side].mean[i]).text);
    close_table(w, "double", statistics_name(side));
}

/* ---- The function ---- */

/* Clang warns of a function that nothing calls, so each is written only if the nodes name it. */
static const struct helper {
    const char *name, *definition;
} helpers[] = {{"_max(", "float @_max(float a, float b) {\n"
                         "    return b > a || b != b ? b : a;\n"},
               {"_sigmoid(", "float @_sigmoid(float z) {\n"
                             "    const float e = expf(-fabsf(z));\n"
                             "    return (z < 0.0f ? e : 1.0f) / (1.0f + e);\n"},
               {"_softplus(", "float @_softplus(float z) {\n"
                              "    return (z > 0.0f ? z : 0.0f) + log1pf(expf(-fabsf(z)));\n"}};

static void write_helpers(mgpu_c_writer *w, const mgpu_buffer *users) {
    for (const struct helper *h = helpers; h < helpers + sizeof helpers / sizeof *h; h++)
        if (users->data && memmem(users->data, users->bytes, h->name, strlen(h->name)))
            mgpu_c_print(w, "@_LOCAL %s}\n\n", h->definition);
}

static void write_inputs(const mgpu_c_function *f, const mgpu_model *model) {
    const int64_t cols = f->network->inputs;
    const float scale = mgpu_model_float_scale(model);
    mgpu_c_open_loop(f, "j", cols, cols);
    LINE("double a = doubles ? ((const double *)x)[j * x_stride]");
    LINE("                   : (double)((const float *)x)[j * x_stride];");
    if (scale != 1)
        LINE("a *= %s;", mgpu_c_double((double)scale).text);
    if (mgpu_model_standardizes(model, MGPU_SIDE_INPUTS))
        LINE("a = (a - in[j]) * in[%" PRId64 " + j];", 2 * cols);
    LINE("v0[j] = (float)a;");
    LINE("}");
}

/* Welford's method, as in kernels/ensemble.h. */
static void write_member_sums(const mgpu_c_function *f) {
    const int last = f->arrays.of_value[f->network->count];
    mgpu_c_open_loop(f, "j", f->network->outputs, f->network->outputs);
    LINE("const float distance = v%d[j] - mean[j];", last);
    LINE("mean[j] += distance / (float)(member + 1);");
    LINE("squares_of[j] += distance * (v%d[j] - mean[j]);", last);
    LINE("}");
}

static void write_store(const mgpu_c_function *f, const char *array, const char *value) {
    LINE("if (doubles) ((double *)%s)[j * %s_stride] = %s;", array, array, value);
    LINE("else ((float *)%s)[j * %s_stride] = (float)%s;", array, array, value);
}

static void write_outputs(const mgpu_c_function *f, const mgpu_model *model) {
    const mgpu_network *n = f->network;
    const bool standardized = mgpu_model_standardizes(model, MGPU_SIDE_TARGETS);
    mgpu_c_open_loop(f, "j", n->outputs, n->outputs);
    if (n->members > 1)
        LINE("double a = (double)mean[j];");
    else
        LINE("double a = (double)v%d[j];", f->arrays.of_value[n->count]);
    if (standardized)
        LINE("a = a * out[%" PRId64 " + j] + out[j];", n->outputs);
    write_store(f, "y", "a");
    if (n->members > 1) {
        LINE("if (!spread) continue;");
        LINE("a = (double)sqrtf(squares_of[j] / %d.0f);", n->members);
        if (standardized)
            LINE("a *= out[%" PRId64 " + j];", n->outputs);
        write_store(f, "spread", "a");
    }
    LINE("}");
}

static mgpu_status write_function(const mgpu_c_function *f, const mgpu_model *model) {
    const mgpu_network *n = f->network;
    LINE("/* `in` and `out` are the statistics: means, then deviations, then their inverses. */");
    LINE("@_LOCAL void @_run(const float *w, const double *in, const double *out, int doubles,");
    LINE("        const void *x, long long x_stride, void *y, long long y_stride,");
    LINE("        void *spread, long long spread_stride) {");
    for (int i = 0; i < f->arrays.count; i++)
        LINE("float v%d[%" PRId64 "];", i, f->arrays.floats[i]);
    LINE("(void)w, (void)in, (void)out, (void)spread, (void)spread_stride;");
    mgpu_c_print(f->writer, "#ifdef __CUDA_ARCH__\n"
                            "    w = (const float *)__builtin_assume_aligned(w, 16);\n"
                            "#endif\n");
    if (n->members > 1) {
        LINE("float mean[%" PRId64 "] = {0}, squares_of[%" PRId64 "] = {0};", n->outputs,
             n->outputs);
        mgpu_c_print(f->writer, "#ifdef __CUDA_ARCH__\n#pragma unroll 1\n#endif\n");
        LINE("for (int member = 0; member < %d; member++, w += %" PRId64 ") {", n->members,
             n->member_floats);
    }
    write_inputs(f, model);
    MGPU_TRY(mgpu_c_write_nodes(f));
    if (n->members > 1) {
        write_member_sums(f);
        LINE("}");
    }
    write_outputs(f, model);
    LINE("}");
    return MGPU_OK;
}

static mgpu_status write_code(mgpu_c_writer *w, const mgpu_model *model, int64_t *stack_bytes) {
    const mgpu_network *n = &model->network;
    mgpu_c_writer body = {.prefix = w->prefix};
    mgpu_c_function f = {.writer = &body, .network = n};
    mgpu_c_arrays_plan(n, &f.arrays);
    int64_t floats = n->members > 1 ? 2 * n->outputs : 0;
    for (int i = 0; i < f.arrays.count; i++)
        floats += f.arrays.floats[i];
    *stack_bytes = floats * (int64_t)sizeof(float);

    const mgpu_status status = write_function(&f, model);
    write_helpers(w, &body.text);
    mgpu_buffer_add(&w->text, body.text.data, body.text.bytes);
    w->text.failed |= body.text.failed;
    mgpu_buffer_free(&body.text);
    return status;
}

/* ---- The entry points ---- */

static void write_entry(mgpu_c_writer *w, const mgpu_model *model, const mgpu_c_entry *entry,
                        bool doubles) {
    const char *type = doubles ? "double" : "float";
    mgpu_c_print(w, "\n@_API void @_%s_f%d(%s\n", entry->name, doubles ? 64 : 32,
                 entry->takes_weights ? "const void *weights," : "");
    mgpu_c_print(w, "        const %s *x, long long x_stride, %s *y, long long y_stride", type,
                 type);
    if (entry->gives_spread)
        mgpu_c_print(w, ",\n        %s *spread, long long spread_stride", type);
    if (entry->takes_weights) {
        mgpu_c_print(w, ") {\n    const void *const *at = (const void *const *)weights;\n"
                        "    @_run((const float *)at[0], (const double *)at[1], "
                        "(const double *)at[2],");
    } else {
        mgpu_c_print(w, ") {\n    @_run(@_weights(),");
        for (mgpu_side side = 0; side < MGPU_SIDES; side++)
            if (mgpu_model_standardizes(model, side))
                mgpu_c_print(w, " @_%s(),", statistics_name(side));
            else
                mgpu_c_print(w, " 0,");
    }
    mgpu_c_print(w, "\n        %d, x, x_stride, y, y_stride, %s);\n}\n", doubles,
                 entry->gives_spread ? "spread, spread_stride" : "0, 0");
}

static mgpu_status write_definitions(mgpu_c_writer *w, const mgpu_model *model,
                                     int64_t *stack_bytes) {
    const mgpu_network *n = &model->network;
    mgpu_c_print(w,
                 "#include <math.h>\n\n"
                 "enum { @_INPUTS = %" PRId64 ", @_OUTPUTS = %" PRId64 ", @_MEMBERS = %d };\n"
                 "#define @_LAYOUT \"%s\"\n\n%s",
                 n->inputs, n->outputs, n->members, mgpu_model_layout(model).text, opening);
    write_for_openmp(w, "declare target");
    write_weights(w, model);
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        if (mgpu_model_standardizes(model, side))
            write_statistics(w, model, side);
    MGPU_TRY(write_code(w, model, stack_bytes));
    for (int i = 0; mgpu_c_entry_at(model, i); i++) {
        write_entry(w, model, mgpu_c_entry_at(model, i), true);
        write_entry(w, model, mgpu_c_entry_at(model, i), false);
    }
    mgpu_c_print(w, "\n");
    write_for_openmp(w, "end declare target");
    mgpu_c_print(w, "%s", closing);
    return MGPU_OK;
}

/* The guard follows the contents. So two networks with one prefix clash, and the first does not
 * silently stand for the second. */
mgpu_status mgpu_c_write_header(mgpu_c_writer *w, const mgpu_exported_model *e,
                                int64_t *stack_bytes) {
    MGPU_TRY(mgpu_c_write_comment(w, e));
    mgpu_c_writer rest = {.prefix = w->prefix};
    const mgpu_status status = write_definitions(&rest, e->model, stack_bytes);
    const uint32_t crc = mgpu_crc32c(0, rest.text.data, (int64_t)rest.text.bytes);
    mgpu_c_print(w, "#ifndef @_%08" PRIX32 "_H\n#define @_%08" PRIX32 "_H\n\n", crc, crc);
    mgpu_buffer_add(&w->text, rest.text.data, rest.text.bytes);
    w->text.failed |= rest.text.failed;
    mgpu_buffer_free(&rest.text);
    return status;
}
