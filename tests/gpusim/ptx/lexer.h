// Splits PTX into words (names, opcodes, numbers), quoted strings and punctuation.
#pragma once

#include <cstdint>
#include <string_view>

namespace gpusim::ptx {

class Lexer {
public:
    explicit Lexer(std::string_view text) : text_(text) { advance(); }

    bool done() const { return token_.empty(); }
    std::string_view peek() const { return token_; }
    std::string_view take();
    bool accept(std::string_view token);
    void expect(std::string_view token);

    bool at_number() const;
    // An integer with an optional sign, or the bits of a float written as 0f... or 0d...
    uint64_t take_number();
    // From the current "{" to its match. Returns the text between them.
    std::string_view take_braces();

    [[noreturn]] void reject(const char *why) const;

private:
    void advance();
    void skip_blanks();

    std::string_view text_;
    std::string_view token_;
    size_t next_ = 0;
};

} // namespace gpusim::ptx
