// The table of instructions. A statement that matches no form is a fault, so an unknown modifier
// is never ignored.
#pragma once

#include <string_view>
#include <vector>

namespace gpusim {

class Decoder;

// A pattern is the instruction's name and then slots, with spaces between: "add .rn? .f32".
// A slot lists alternatives with "|", and ends in "?" if it may stay empty. An alternative is a
// modifier, or one of the classes in forms.cpp. Types must come in order, other modifiers need not.
struct Form {
    const char *pattern;
    void (*decode)(Decoder &);
};

using Forms = std::vector<Form>;

// One family a file.
Forms integer_forms();
Forms bit_forms();
Forms float_forms();
Forms compare_forms();
Forms convert_forms();
Forms move_forms();
Forms load_store_forms();
Forms atomic_forms();
Forms control_forms();
Forms warp_level_forms();
Forms async_copy_forms();
Forms tensor_forms();
Forms cluster_forms();

// The first form that matches, or null.
const Form *find_form(std::string_view name, const std::vector<std::string_view> &modifiers,
                      const std::vector<std::string_view> &types);

} // namespace gpusim
