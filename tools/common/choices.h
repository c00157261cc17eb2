/* The values of the options that several programs take. */
#ifndef MGPU_TOOLS_COMMON_CHOICES_H
#define MGPU_TOOLS_COMMON_CHOICES_H

#include "tools/common/flags.h"

extern const flag_choice task_choices[], activation_choices[], loss_choices[], precision_choices[],
    executor_choices[];

#endif
