#include "ptx/lexer.h"

#include "core/fault.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace gpusim::ptx {
namespace {

bool in_word(unsigned char c) {
    return isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.';
}

} // namespace

void Lexer::skip_blanks() {
    const auto skip_past = [this](std::string_view end) {
        const size_t found = text_.find(end, next_);
        next_ = found == std::string_view::npos ? text_.size() : found + end.size();
    };
    while (next_ < text_.size()) {
        if (isspace(static_cast<unsigned char>(text_[next_])))
            next_++;
        else if (text_.substr(next_, 2) == "//")
            skip_past("\n");
        else if (text_.substr(next_, 2) == "/*")
            skip_past("*/");
        else
            break;
    }
}

void Lexer::advance() {
    skip_blanks();
    const size_t start = next_;
    while (next_ < text_.size()) {
        if (in_word(text_[next_]))
            next_++;
        else if (text_.substr(next_, 2) == "::") // as in ld.global.L2::128B
            next_ += 2;
        else
            break;
    }
    if (next_ == start && next_ < text_.size()) {
        if (text_[start] == '"')
            next_ = std::min(text_.find('"', start + 1), text_.size() - 1);
        next_++;
    }
    token_ = text_.substr(start, next_ - start);
}

std::string_view Lexer::take() {
    if (done())
        reject("the text ends too soon");
    const std::string_view token = token_;
    advance();
    return token;
}

bool Lexer::accept(std::string_view token) {
    if (token_ != token)
        return false;
    advance();
    return true;
}

void Lexer::expect(std::string_view token) {
    if (!accept(token))
        reject(("expected " + std::string(token)).c_str());
}

bool Lexer::at_number() const {
    return !done() && (token_[0] == '-' || isdigit(static_cast<unsigned char>(token_[0])));
}

uint64_t Lexer::take_number() {
    const bool negative = accept("-");
    std::string_view digits = token_;
    int base = 10;
    if (digits.size() > 2 && digits[0] == '0') {
        const int prefix = tolower(digits[1]);
        base = prefix == 'b' ? 2 : isalpha(prefix) ? 16 : 8;
        digits.remove_prefix(base == 8 ? 1 : 2);
    }
    if (!digits.empty() && digits.back() == 'U')
        digits.remove_suffix(1);
    uint64_t value = 0;
    const char *end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
    if (error != std::errc() || stop != end)
        reject("expected an integer, or a float in hexadecimal");
    advance();
    return negative ? -value : value;
}

std::string_view Lexer::take_braces() {
    const size_t start = next_;
    expect("{");
    for (int depth = 1;;) {
        const size_t end = next_ - 1;
        const std::string_view token = take();
        depth += (token == "{") - (token == "}");
        if (depth == 0)
            return text_.substr(start, end - start);
    }
}

void Lexer::reject(const char *why) const {
    const size_t at = next_ - token_.size();
    const size_t start = text_.rfind('\n', at) + 1; // npos + 1 is the first line's start
    const std::string line(text_.substr(start, text_.find('\n', at) - start));
    fail(cudaErrorInvalidPtx, "cannot parse PTX at \"%s\": %s\n  %.200s",
         std::string(token_).c_str(), why, line.c_str());
}

} // namespace gpusim::ptx
