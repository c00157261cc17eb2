#include "tools/common/output_variables.h"

#include <string.h>

output_name output_variable_name(const mgpu_schema *schema, const mgpu_model *model,
                                 int64_t output) {
    output_name name = output_name_of(schema, model, output);
    size_t length = strcspn(name.text, "[(");
    if (!name.text[length])
        while (length > 0 && strchr("0123456789", name.text[length - 1]))
            length--;
    while (length > 0 && strchr("_-. ", name.text[length - 1]))
        length--;
    name.text[length] = '\0';
    return name;
}

output_variables output_variables_of(const mgpu_schema *schema, const mgpu_model *model) {
    const int64_t outputs = mgpu_model_describe(model)->outputs;
    output_variables found = {.count = 1};
    for (int64_t i = 1; i < outputs; i++) {
        if (strcmp(output_variable_name(schema, model, i).text,
                   output_variable_name(schema, model, i - 1).text) == 0)
            continue;
        if (found.count == MAX_VARIABLES) {
            found.count = 1;
            break;
        }
        found.starts[found.count++] = i;
    }
    found.starts[found.count] = outputs;
    return found;
}
