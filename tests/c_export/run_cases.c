/* Runs the networks of make_cases.cpp, a row to a thread. It is compiled as C, C++ and CUDA, and
 * with OpenMP and OpenACC. Arrays are column-major. */
#include <stdio.h>
#include <stdlib.h>

#include "cases.h"

enum { MOST = 4096 };

/* Both types are tried at once. The floats' outputs replace their inputs. */
typedef struct arrays {
    double x[MOST], y[MOST], spread[MOST];
    float floats[MOST];
} arrays;

#define SINGLE(name, rows) name##_predict_f64(a->x + row, rows, a->y + row, rows)
#define ENSEMBLE(name, rows)                                                                       \
    name##_predict_ensemble_f64(a->x + row, rows, a->y + row, rows, a->spread + row, rows)
#define PREDICT(name, rows, call)                                                                  \
    call(name, rows);                                                                              \
    name##_predict_f32(a->floats + row, rows, a->floats + row, rows);

#if defined(__CUDACC__)
#define DEFINE(name, rows, is_relative, call)                                                      \
    __global__ void name##_kernel(arrays *a) {                                                     \
        const int row = threadIdx.x;                                                               \
        PREDICT(name, rows, call)                                                                  \
    }                                                                                              \
    static void name(arrays *a) {                                                                  \
        arrays *copy;                                                                              \
        if (cudaMalloc(&copy, sizeof *a) || cudaMemcpy(copy, a, sizeof *a, cudaMemcpyDefault))     \
            abort();                                                                               \
        name##_kernel<<<1, rows>>>(copy);                                                          \
        if (cudaMemcpy(a, copy, sizeof *a, cudaMemcpyDefault) || cudaFree(copy))                   \
            abort();                                                                               \
    }
#else
#if defined(_OPENACC)
#define PARALLEL _Pragma("acc parallel loop copy(a[0:1])")
#elif defined(_OPENMP)
#define PARALLEL _Pragma("omp target teams distribute parallel for map(a[0:1])")
#else
#define PARALLEL
#endif
#define DEFINE(name, rows, is_relative, call)                                                      \
    static void name(arrays *a) {                                                                  \
        PARALLEL for (int row = 0; row < (rows); row++) {                                          \
            PREDICT(name, rows, call)                                                              \
        }                                                                                          \
    }
#endif
CASES(DEFINE)

static int failures, finite_values;

/* Within fp32's precision of the largest value, or else of each value. */
static void compare(const char *name, const char *what, const double *actual,
                    const double *expected, int count, int is_relative) {
    double largest = 1;
    for (int i = 0; i < count; i++)
        largest = fmax(largest, fabs(expected[i]));
    for (int i = 0; i < count; i++) {
        const double tolerance = is_relative ? 3e-7 + 2e-6 * fabs(expected[i]) : 1e-5 * largest;
        finite_values += isfinite(expected[i]) != 0;
        if (isfinite(expected[i]) ? fabs(actual[i] - expected[i]) <= tolerance
            : isnan(expected[i])  ? isnan(actual[i]) != 0
                                  : actual[i] == expected[i])
            continue;
        printf("%s, %s[%d]: %.9g for %.9g\n", name, what, i, actual[i], expected[i]);
        failures++;
    }
}

static void check(const char *name, void (*run)(arrays *), const double *values, int inputs,
                  int outputs, int is_relative) {
    arrays *a = (arrays *)calloc(1, sizeof *a);
    if (!a || inputs > MOST || outputs > MOST)
        abort();
    for (int i = 0; i < inputs; i++) {
        a->x[i] = values[i];
        a->floats[i] = (float)values[i];
    }
    run(a);
    compare(name, "y", a->y, values + inputs, outputs, is_relative);
    compare(name, "spread", a->spread, values + inputs + outputs, outputs, is_relative);
    for (int i = 0; i < outputs; i++)
        a->y[i] = a->floats[i];
    compare(name, "floats", a->y, values + inputs, outputs, is_relative);
    free(a);
}

int main(void) {
#define CHECK(name, rows, is_relative, call)                                                       \
    check(#name, name, name##_case, name##_INPUTS *(rows), name##_OUTPUTS *(rows), is_relative);
    CASES(CHECK)
    printf("%d finite values, %d failures\n", finite_values, failures);
    return failures > 0 || finite_values == 0;
}
