// A function's statements. Inline PTX nests scopes and repeats names, so names become indices here.
#include "ptx/lexer.h"
#include "ptx/syntax.h"

#include <array>
#include <cctype>
#include <unordered_map>

namespace gpusim::ptx {
namespace {

class BodyParser {
public:
    explicit BodyParser(std::string_view text) : lexer_(text) {}

    Body parse() {
        while (!lexer_.done())
            parse_item();
        // Only now, since a branch may name a label that comes later.
        for (size_t i = 0; i < body_.statements.size(); i++) {
            resolve(body_.statements[i].guard, statement_scopes_[i]);
            for (Operand &operand : body_.statements[i].operands)
                resolve(operand, statement_scopes_[i]);
        }
        return std::move(body_);
    }

private:
    struct Scope {
        int parent = -1;
        std::unordered_map<std::string, std::pair<Operand::Kind, size_t>> names;
    };
    using Position = std::array<uint64_t, 3>; // file, line, column

    void declare(std::string_view name, Operand::Kind kind, size_t index) {
        scopes_[scope_].names[std::string(name)] = {kind, index};
    }

    void parse_item() {
        if (lexer_.accept("{")) {
            scopes_.push_back({scope_, {}});
            scope_ = scopes_.size() - 1;
        } else if (lexer_.accept("}")) {
            scope_ = scopes_[scope_].parent;
        } else if (lexer_.accept(".loc")) {
            parse_line();
        } else if (lexer_.accept(".reg")) {
            parse_registers(lexer_.take());
        } else if (lexer_.peek().substr(0, 5) == ".reg.") {
            parse_registers(lexer_.take().substr(4));
        } else if (is_space(lexer_.peek())) {
            body_.variables.push_back(parse_variable(lexer_));
            declare(body_.variables.back().name, Operand::Local, body_.variables.size() - 1);
        } else if (lexer_.accept(".pragma")) {
            lexer_.take();
        } else if (!lexer_.accept(";")) {
            parse_statement();
        }
    }

    Position parse_position() {
        return {lexer_.take_number(), lexer_.take_number(), lexer_.take_number()};
    }

    // .loc FILE LINE COLUMN [, function_name LABEL, inlined_at FILE LINE COLUMN]
    void parse_line() {
        const Position position = parse_position();
        int caller = -1;
        if (lexer_.accept(",")) {
            while (lexer_.take() != "inlined_at") {
            }
            const auto found = latest_lines_.find(parse_position());
            caller = found == latest_lines_.end() ? -1 : found->second;
        }
        latest_lines_[position] = body_.lines.size();
        if (position[1] != 0) // Line 0 marks code that the compiler moved; the last line is nearer.
            line_ = body_.lines.size();
        body_.lines.push_back({unsigned(position[0]), unsigned(position[1]), caller});
    }

    void parse_registers(std::string_view type_name) {
        const Type type = find_type(type_name);
        if (type.bytes == 0)
            lexer_.reject("unknown register type");
        const auto add = [&](std::string_view name) {
            declare(name, Operand::Register, body_.registers.size());
            body_.registers.push_back(type);
        };
        do {
            const std::string name(lexer_.take());
            if (lexer_.accept("<")) {
                for (uint64_t i = 0, count = lexer_.take_number(); i < count; i++)
                    add(name + std::to_string(i));
                lexer_.expect(">");
            } else {
                add(name);
            }
        } while (lexer_.accept(","));
    }

    void parse_statement() {
        Statement statement;
        statement.line = line_;
        if (lexer_.accept("@"))
            statement.guard = parse_operand();
        const std::string_view word = lexer_.take();
        if (!lexer_.accept(":")) {
            statement.opcode = word;
            statement.operands = parse_operands(";");
        } else {
            declare(word, Operand::Label, body_.statements.size());
            if (lexer_.accept(".branchtargets"))
                statement.operands = parse_operands(";");
        }
        body_.statements.push_back(std::move(statement));
        statement_scopes_.push_back(scope_);
    }

    std::vector<Operand> parse_operands(std::string_view end) {
        std::vector<Operand> operands;
        while (!lexer_.accept(end)) {
            if (!operands.empty())
                lexer_.expect(",");
            operands.push_back(parse_operand());
        }
        return operands;
    }

    static Operand list_of(std::vector<Operand> items) {
        Operand list;
        list.kind = Operand::List;
        list.items = std::move(items);
        return list;
    }

    Operand parse_operand() {
        if (lexer_.accept("{"))
            return list_of(parse_operands("}"));
        if (lexer_.accept("("))
            return list_of(parse_operands(")"));
        const bool is_address = lexer_.accept("[");
        Operand operand = lexer_.at_number() ? parse_constant() : parse_name();
        operand.is_address = is_address;
        if (is_address)
            lexer_.expect("]");
        return lexer_.accept("|") ? list_of({operand, parse_name()}) : operand;
    }

    Operand parse_constant() {
        const std::string_view token = lexer_.peek();
        const int prefix = token.size() > 2 && token[0] == '0' ? tolower(token[1]) : 0;
        Operand operand;
        operand.kind = prefix == 'f'   ? Operand::Float32
                       : prefix == 'd' ? Operand::Float64
                                       : Operand::Integer;
        operand.value = lexer_.take_number();
        return operand;
    }

    Operand parse_name() {
        Operand operand;
        operand.negated = lexer_.accept("!");
        operand.name = lexer_.take();
        operand.kind = operand.name == "_" ? Operand::Absent : Operand::Symbol;
        if (lexer_.accept("+") || lexer_.peek() == "-")
            operand.value = lexer_.take_number();
        return operand;
    }

    void resolve(Operand &operand, int scope) const {
        for (Operand &item : operand.items)
            resolve(item, scope);
        for (; operand.kind == Operand::Symbol && scope >= 0; scope = scopes_[scope].parent) {
            const auto found = scopes_[scope].names.find(std::string(operand.name));
            if (found != scopes_[scope].names.end())
                std::tie(operand.kind, operand.index) = found->second;
        }
    }

    Lexer lexer_;
    Body body_;
    std::vector<Scope> scopes_{1};
    std::vector<int> statement_scopes_;
    std::map<Position, int> latest_lines_;
    int scope_ = 0;
    int line_ = -1;
};

} // namespace

Body parse_body(const Function &function) {
    return BodyParser(function.body).parse();
}

} // namespace gpusim::ptx
