/* Filling in the options of mgpu_train, from the command line and from JSON. */
#ifndef MGPU_TOOLS_TRAIN_PARSE_OPTIONS_H
#define MGPU_TOOLS_TRAIN_PARSE_OPTIONS_H

#include "tools/mgpu_train/options.h"

/* Also reads --config, and validates the options. After a failure too, they must be released. */
mgpu_status options_parse(int argc, char *const *argv, train_options *options);
void options_release(train_options *options);

/* Takes the values of a JSON object, for the options that the user did not give. */
mgpu_status options_adopt(train_options *options, json_t *values);

#endif
