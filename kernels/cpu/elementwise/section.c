#include "kernels/section.h"

#include "kernels/cpu/common/kernels.h"

static void copy_lines(const void *job, mgpu_range lines) {
    mgpu_copy_section_lines(job, lines.begin, lines.end);
}

KERNEL(copy_section) {
    const int64_t lines = args->section.shape[1] * args->section.shape[2];
    mgpu_team_for(cpu, lines, lines * (args->section.shape[0] + 4), copy_lines, args);
}
