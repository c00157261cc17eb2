#include "exec/cluster.h"

#include "exec/launch.h"

#include <algorithm>

namespace gpusim {

Cluster::Cluster(Launch &launch, std::vector<Block *> members)
    : blocks(std::move(members)), races(*this), launch_(launch), started_(launch.order.next()),
      phase_started_(started_) {
    for (unsigned rank = 0; rank < blocks.size(); rank++) {
        blocks[rank]->cluster = this;
        blocks[rank]->rank = rank;
    }
}

Cluster::~Cluster() {
    for (Block *block : blocks)
        block->cluster = nullptr;
}

void Cluster::run_to_barrier() {
    std::vector<Block *> running = blocks;
    while (!running.empty()) {
        launch_.random.shuffle(running.data(), running.size());
        const auto stops = [this](Block *block) {
            const bool spins = !block->run() && !block->waits_for_cluster();
            if (spins)
                launch_.note_spin(*block);
            return !spins;
        };
        running.erase(std::remove_if(running.begin(), running.end(), stops), running.end());
    }
}

void Cluster::run() {
    for (;; phase++, phase_started_ = launch_.order.next()) {
        run_to_barrier();
        const auto waits = [](const Block *block) { return block->waits_for_cluster(); };
        const size_t waiting = std::count_if(blocks.begin(), blocks.end(), waits);
        if (waiting != 0 && waiting != blocks.size())
            launch_.fail(cudaErrorLaunchFailure,
                         format("divergent barrier: %zu of a cluster's %zu blocks exited without "
                                "it\n  for %s",
                                blocks.size() - waiting, blocks.size(),
                                (*std::find_if(blocks.begin(), blocks.end(), waits))
                                    ->describe_first_arrival()
                                    .c_str()));
        races.end_phase(waiting == 0);
        if (waiting == 0)
            return;
    }
}

} // namespace gpusim
