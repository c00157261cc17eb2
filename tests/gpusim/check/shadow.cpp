#include "check/shadow.h"

namespace gpusim {

void ShadowPage::refine(unsigned shift) {
    const size_t count = kBytes >> shift;
    if (cells.size() < count)
        cells.resize(count);
    for (size_t i = count - 1; i > 0; i--)
        cells[i] = cells[i >> (cell_shift - shift)];
    cell_shift = shift;
}

ShadowPage *ShadowPool::lend(ShadowPage **owner, uint64_t address, unsigned cell_shift) {
    if (lent_ == pages_.size())
        pages_.push_back(std::make_unique<ShadowPage>());
    ShadowPage &page = *pages_[lent_++];
    page.address = address - address % ShadowPage::kBytes;
    page.cell_shift = cell_shift;
    page.owner = owner;
    if (page.cells.size() < ShadowPage::kBytes >> cell_shift)
        page.cells.resize(ShadowPage::kBytes >> cell_shift);
    return &page;
}

void ShadowPool::recall_all() {
    for (; lent_ > 0; lent_--)
        *pages_[lent_ - 1]->owner = nullptr;
}

std::vector<ShadowPage *> ShadowPool::lent() const {
    std::vector<ShadowPage *> result(lent_);
    for (size_t i = 0; i < lent_; i++)
        result[i] = pages_[i].get();
    return result;
}

void Shadow::cover(uint64_t address, uint64_t size) {
    first_page_ = address >> ShadowPage::kShift;
    pages_ = std::vector<ShadowPage *>(size / ShadowPage::kBytes + 2);
}

} // namespace gpusim
