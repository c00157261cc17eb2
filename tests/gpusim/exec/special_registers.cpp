// The read-only registers that tell a thread where it is.
#include "exec/block.h"
#include "exec/launch.h"

namespace gpusim {
namespace {

template <unsigned Extent::*Axis>
uint32_t thread_index(const Warp &warp, unsigned lane) {
    return warp.launch->shape.block.point(warp.thread(lane)).*Axis;
}

template <unsigned Extent::*Axis>
uint32_t block_index(const Warp &warp, unsigned) {
    return warp.launch->shape.grid.point(warp.block->index_in_grid).*Axis;
}

template <Extent Shape::*Level, unsigned Extent::*Axis>
uint32_t size(const Warp &warp, unsigned) {
    return warp.launch->shape.*Level.*Axis;
}

uint32_t cluster_size(const Warp &warp, unsigned = 0) {
    return warp.launch->shape.cluster ? warp.launch->shape.cluster : 1;
}

uint32_t cluster_rank(const Warp &warp, unsigned) {
    return warp.block->index_in_grid % cluster_size(warp);
}

constexpr SpecialRegister kSpecialRegisters[] = {
    {"%tid.x", thread_index<&Extent::x>, false},
    {"%tid.y", thread_index<&Extent::y>, false},
    {"%tid.z", thread_index<&Extent::z>, false},
    {"%ctaid.x", block_index<&Extent::x>, true},
    {"%ctaid.y", block_index<&Extent::y>, true},
    {"%ctaid.z", block_index<&Extent::z>, true},
    {"%ntid.x", size<&Shape::block, &Extent::x>, true},
    {"%ntid.y", size<&Shape::block, &Extent::y>, true},
    {"%ntid.z", size<&Shape::block, &Extent::z>, true},
    {"%nctaid.x", size<&Shape::grid, &Extent::x>, true},
    {"%nctaid.y", size<&Shape::grid, &Extent::y>, true},
    {"%nctaid.z", size<&Shape::grid, &Extent::z>, true},
    {"%cluster_ctarank", cluster_rank, true},
    {"%cluster_nctarank", cluster_size, true},
    {"%laneid", [](const Warp &, unsigned lane) { return lane; }, false},
    {"%lanemask_eq", [](const Warp &, unsigned lane) { return lane_bit(lane); }, false},
    {"%lanemask_lt", [](const Warp &, unsigned lane) { return lane_bit(lane) - 1; }, false},
    {"%lanemask_le", [](const Warp &, unsigned lane) { return 2 * lane_bit(lane) - 1; }, false},
    {"%lanemask_ge", [](const Warp &, unsigned lane) { return -lane_bit(lane); }, false},
    {"%lanemask_gt", [](const Warp &, unsigned lane) { return -(2 * lane_bit(lane)); }, false},
    {"%warpid", [](const Warp &warp, unsigned) { return warp.index; }, true},
    {"%dynamic_smem_size",
     [](const Warp &warp, unsigned) { return uint32_t(warp.launch->shape.dynamic_shared); }, true},
    {"WARP_SZ", [](const Warp &, unsigned) { return kLanes; }, true},
};

} // namespace

const SpecialRegister *find_special_register(std::string_view name) {
    for (const SpecialRegister &special : kSpecialRegisters)
        if (special.name == name)
            return &special;
    return nullptr;
}

} // namespace gpusim
