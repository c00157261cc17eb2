// A short list of cases in which every pair of values occurs.
#ifndef MGPU_TESTS_CROSSED_COVERING_H
#define MGPU_TESTS_CROSSED_COVERING_H

#include <set>

#include "tests/crossed/refusals.h"
#include "tests/support/table.h"

namespace mgpu_test::crossed {

using Pair = std::pair<std::string, std::string>; // in the order of their features

inline std::set<Pair> all_pairs() {
    std::set<Pair> pairs;
    for (auto one = features.begin(); one != features.end(); ++one)
        for (auto other = std::next(one); other != features.end(); ++other)
            for (const std::string &a : one->second)
                for (const std::string &b : other->second)
                    pairs.insert({a, b});
    return pairs;
}

inline void erase_pairs_of(const Case &c, std::set<Pair> &pairs) {
    for (auto one = c.values.begin(); one != c.values.end(); ++one)
        for (auto other = std::next(one); other != c.values.end(); ++other)
            pairs.erase({one->second, other->second});
}

template <class T>
std::vector<T> shuffled(std::vector<T> list, Random &random) {
    for (size_t i = 1; i < list.size(); i++)
        std::swap(list[i], list[random.below(static_cast<int64_t>(i) + 1)]);
    return list;
}

class Covering {
public:
    Covering(Refusals listed, uint64_t seed) : refusals_(std::move(listed)), random_(seed) {
        for (const Pair &pair : all_pairs())
            (is_allowed(Case({pair.first, pair.second})) ? left_ : refused_pairs).insert(pair);
    }

    bool is_done() const { return left_.empty(); }

    // It starts from a pair that is left. Each other feature then takes the value that adds most.
    Case next() {
        const Pair pair =
            *std::next(left_.begin(), random_.below(static_cast<int64_t>(left_.size())));
        Case c({pair.first, pair.second});
        Names chosen = {pair.first, pair.second}, others;
        for (const auto &[feature, values] : features)
            if (feature != feature_of(pair.first) && feature != feature_of(pair.second))
                others.push_back(feature);
        for (const std::string &feature : shuffled(others, random_))
            chosen.push_back(c.values[feature] = best_value(c, feature, chosen));
        erase_pairs_of(c, left_);
        return c;
    }

    std::set<Pair> refused_pairs; // even where all the other features are plain

private:
    bool is_allowed(const Case &c) const { return causes_for(refusals_, c).empty(); }

    std::string best_value(Case c, const std::string &feature, const Names &chosen) {
        std::string best;
        size_t most = 0;
        for (const std::string &value : shuffled(features.at(feature), random_)) {
            c.values[feature] = value;
            size_t gain = 1;
            for (const std::string &other : chosen)
                gain += left_.count({value, other}) + left_.count({other, value});
            if (gain > most && is_allowed(c))
                best = value, most = gain;
        }
        return best;
    }

    Refusals refusals_;
    Random random_;
    std::set<Pair> left_;
};

// One for each way in which a refusal applies, with all the other features plain.
inline std::vector<Case> cases_of(const Refusal &refusal) {
    std::vector<Case> cases(1);
    for (const Names &some : refusal.when) {
        std::vector<Case> longer;
        for (const std::string &value : some)
            for (Case c : cases)
                c.values[feature_of(value)] = value, longer.push_back(c);
        cases = longer;
    }
    return cases;
}

} // namespace mgpu_test::crossed
#endif
