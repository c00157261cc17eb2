#include "host/formats/column_name.h"

mgpu_column_key mgpu_column_key_of(mgpu_text name) {
    while (name.length > 1 && strchr("#%!@&/ ", *name.start))
        name = (mgpu_text){name.start + 1, name.length - 1};
    name.length -= name.length > 1 && name.start[name.length - 1] == ',';
    mgpu_column_key key;
    size_t i = 0;
    for (; i < name.length && i + 1 < sizeof key.text; i++)
        key.text[i] = mgpu_lower(name.start[i]);
    key.text[i] = '\0';
    return key;
}

json_t *mgpu_column_keys(const json_t *names) {
    json_t *keys = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (name && *name)
            json_object_set_new_nocheck(keys, mgpu_column_key_of(mgpu_text_of(name)).text,
                                        json_true());
    }
    return keys;
}
