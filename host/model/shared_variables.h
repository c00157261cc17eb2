/* Models that share their variables, and models that share a space of names. */
#ifndef MGPU_HOST_MODEL_SHARED_VARIABLES_H
#define MGPU_HOST_MODEL_SHARED_VARIABLES_H

#include "host/model/model_state.h"

/* Fails if its name is taken. Does nothing for a NULL `beside`. */
mgpu_status mgpu_family_join(mgpu_model *model, mgpu_model *beside);

/* The member with that network's name. Fails unless there is one, with the same layers. */
mgpu_status mgpu_family_find(mgpu_model *beside, const mgpu_network *network, mgpu_model **found);

/* Counts a new instance, and returns its number. */
int mgpu_family_retain(mgpu_model *owner);

/* Whether that was the last user. The owner has then left its family, and is to be freed. */
bool mgpu_family_release(mgpu_model *owner);

#endif
