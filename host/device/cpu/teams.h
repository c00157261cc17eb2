/* Teams of CPU threads: a CPU device's, and those that gather rows for any device. */
#ifndef MGPU_HOST_DEVICE_CPU_TEAMS_H
#define MGPU_HOST_DEVICE_CPU_TEAMS_H

#include "kernels/cpu/cpu.h"

/* As for mgpu_cpu_init. NULL if there is no memory. */
mgpu_cpu *mgpu_team_create(int threads, int instruction_set);

/* Joins its threads. Ignores NULL. */
void mgpu_team_destroy(mgpu_cpu *team);

#endif
