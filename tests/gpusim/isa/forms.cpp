#include "isa/forms.h"

#include <algorithm>
#include <map>

namespace gpusim {
namespace {

using Words = std::vector<std::string_view>;

constexpr std::pair<std::string_view, std::string_view> kClasses[] = {
    {"i16", ".s16|.u16"},
    {"i32", ".s32|.u32"},
    {"i64", ".s64|.u64"},
    {"integer", ".s8|.u8|i16|i32|i64"},
    {"any16", ".b16|i16"},
    {"any32", ".b32|.f32|i32"},
    {"any64", ".b64|.f64|i64"},
    {"any", ".b8|.s8|.u8|any16|any32|any64"},
    {"float", ".f16|.bf16|.f32|.f64"},
    {"round", ".rn|.rz|.rm|.rp"},
    {"whole", ".rni|.rzi|.rmi|.rpi"},
    {"compare", ".eq|.ne|.lt|.le|.gt|.ge"},
    {"unsigned", ".lo|.ls|.hi|.hs"},
    {"unordered", ".equ|.neu|.ltu|.leu|.gtu|.geu|.num|.nan"},
    {"combine", ".and|.or|.xor"},
    {"shared", ".shared|.shared::cta"},
    {"space", ".global|.const|.local|.param|shared"},
    {"semantics", ".relaxed|.acquire|.release|.acq_rel"},
    {"scope", ".cta|.gpu|.sys"},
    {"prefetch", ".L2::64B|.L2::128B|.L2::256B"},
    {"eviction", ".L1::evict_normal|.L1::evict_first|.L1::evict_last|.L1::no_allocate"},
};

struct Slot {
    Words options;
    bool optional = false;
};

struct Entry {
    Form form;
    std::vector<Slot> slots;
};

Words split(std::string_view text, char separator) {
    Words words;
    for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
        end = std::min(text.find(separator, start), text.size());
        words.push_back(text.substr(start, end - start));
    }
    return words;
}

void add_options(std::string_view alternatives, Words &options) {
    for (const std::string_view word : split(alternatives, '|')) {
        if (word[0] == '.')
            options.push_back(word);
        for (const auto &[name, members] : kClasses)
            if (name == word)
                add_options(members, options);
    }
}

using Table = std::map<std::string_view, std::vector<Entry>>;

void add_form(Table &table, const Form &form) {
    const Words words = split(form.pattern, ' ');
    Entry &entry = table[words[0]].emplace_back(Entry{form, {}});
    for (size_t i = 1; i < words.size(); i++) {
        Slot &slot = entry.slots.emplace_back();
        slot.optional = words[i].back() == '?';
        add_options(words[i].substr(0, words[i].size() - slot.optional), slot.options);
    }
}

Table build_table() {
    Table table;
    for (const auto family : {integer_forms, bit_forms, float_forms, compare_forms, convert_forms,
                              move_forms, load_store_forms, atomic_forms, control_forms,
                              warp_level_forms, async_copy_forms, tensor_forms, cluster_forms})
        for (const Form &form : family())
            add_form(table, form);
    return table;
}

bool matches(const Entry &entry, Words modifiers, const Words &types) {
    auto type = types.begin();
    for (const Slot &slot : entry.slots) {
        const auto fits = [&slot](std::string_view word) {
            return std::count(slot.options.begin(), slot.options.end(), word) != 0;
        };
        const auto modifier = std::find_if(modifiers.begin(), modifiers.end(), fits);
        if (modifier != modifiers.end())
            modifiers.erase(modifier);
        else if (type != types.end() && fits(*type))
            ++type;
        else if (!slot.optional)
            return false;
    }
    return modifiers.empty() && type == types.end();
}

} // namespace

const Form *find_form(std::string_view name, const Words &modifiers, const Words &types) {
    // Never destroyed: pending kernels are decoded as late as the program's exit.
    static const Table &table = *new Table(build_table());
    const auto entries = table.find(name);
    if (entries != table.end())
        for (const Entry &entry : entries->second)
            if (matches(entry, modifiers, types))
                return &entry.form;
    return nullptr;
}

} // namespace gpusim
