/* From the words in a column of labels to the classes of a model. docs/data.md has the rules. */
#ifndef MGPU_TOOLS_DATAFILES_CLASSES_H
#define MGPU_TOOLS_DATAFILES_CLASSES_H

#include "host/core/log.h"
#include "host/data/schema.h"
#include "tools/datafiles/vocabulary.h"

/* Whether they seem classes, and not values to regress on. */
mgpu_status mgpu_classes_guess(const mgpu_vocabulary *words, const mgpu_logger *logger,
                               bool *are_classes);

/* Sets the schema's outputs and classes. Numbers from 0 with few gaps stay the classes' own, unless
 * `always_name`. */
mgpu_status mgpu_classes_define(const mgpu_vocabulary *words, bool always_name,
                                const mgpu_logger *logger, mgpu_schema *schema);

/* Replaces `labels` with each row's class in the schema, as I32. */
mgpu_status mgpu_classes_assign(const mgpu_vocabulary *words, const mgpu_schema *schema,
                                mgpu_array *labels);

#endif
