// NCCL's calls, and the rules for using them. docs/simulator.md lists those.
#include "nccl/rank.h"

#include <cstdio>
#include <cstring>
#include <map>

using namespace gpusim;
using namespace gpusim::nccl;
using std::to_string;

namespace {

struct Communicators {
    std::mutex lock;
    std::map<ncclComm_t, std::shared_ptr<Rank>> live;
    uintptr_t last_handle = 0x1000; // never reused, so a stale one is always noticed
};

// Never destroyed: the program's own destructors may still call NCCL.
Communicators &communicators() {
    static auto *const instance = new Communicators;
    return *instance;
}

[[gnu::destructor]] void report_leaks() {
    if (!communicators().live.empty())
        gpusim_library_fault("the program's exit",
                             "leak: a communicator was neither destroyed nor aborted");
}

constexpr Checked<ncclResult_t> checked = {"NCCL", ncclInvalidUsage};

std::shared_ptr<Rank> find(ncclComm_t comm) {
    Communicators &all = communicators();
    const std::lock_guard<std::mutex> guard(all.lock);
    require(all.live.count(comm), "the communicator is not a live one");
    return all.live[comm];
}

// For the calls that only one thread may be in.
template <class Body>
ncclResult_t alone(const char *call, ncclComm_t comm, const Body &body) {
    return checked(call, [&] {
        const std::shared_ptr<Rank> rank = find(comm);
        require(!rank->in_call.exchange(true), "two threads use one communicator at once");
        rank->call_began = std::chrono::steady_clock::now();
        const ncclResult_t result = checked(call, [&] { return body(*rank); });
        rank->in_call = false;
        return result;
    });
}

// Another thread may be in a call only if it is blocked there, as for a watchdog.
std::shared_ptr<Rank> stop(ncclComm_t comm) {
    std::shared_ptr<Rank> rank = find(comm);
    const auto blocked = std::chrono::steady_clock::now() - rank->call_began.load();
    require(!rank->in_call || blocked > std::chrono::milliseconds(50),
            "two threads use one communicator at once");
    rank->abort();
    return rank;
}

ncclResult_t remove(ncclComm_t comm, Rank &rank) {
    rank.leave();
    const std::lock_guard<std::mutex> guard(communicators().lock);
    communicators().live.erase(comm);
    return ncclSuccess;
}

ncclResult_t answer(const char *call, ncclComm_t comm, const int Rank::*field, int *result) {
    return checked(call, [&] {
        *result = (*find(comm)).*field;
        return ncclSuccess;
    });
}

std::string run_folder() {
    const char *folder = getenv("GPUSIM_RUN_FOLDER");
    require(folder, "the stand-in for NCCL needs the gpusim launcher");
    return folder;
}

size_t size_of(ncclDataType_t type) {
    require(type == ncclInt8 || type == ncclUint8 || type == ncclFloat32,
            "only bytes and fp32 are simulated");
    return type == ncclFloat32 ? 4 : 1;
}

std::string describe(size_t count, ncclDataType_t type) {
    return to_string(count) + " of " +
           (type == ncclFloat32 ? "fp32"
            : type == ncclInt8  ? "int8"
                                : "uint8");
}

// As when a cgroup hides the other ranks' GPUs, which NCCL finds when it first connects to them.
bool cannot_map_peers(const std::string &when) {
    const char *wanted = getenv("GPUSIM_NCCL_NO_PEERS");
    return wanted && wanted == when;
}

// In place, the source lies at `offset` in the target.
ncclResult_t enqueue(Rank &rank, const Call &call, size_t offset, cudaStream_t stream) {
    require(!rank.finalized(), "the communicator was finalized before");
    if (cannot_map_peers("collective"))
        return ncclUnhandledCudaError;
    if (call.target_bytes == 0)
        return ncclSuccess;
    const auto from = reinterpret_cast<uintptr_t>(call.source),
               to = reinterpret_cast<uintptr_t>(call.target);
    require(!from || from == to + offset || from + call.source_bytes <= to ||
                to + call.target_bytes <= from,
            "the buffers overlap, but are not in place");
    return rank.enqueue(call, stream) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

// As around a ring: each of as many parts as there are ranks starts its sum at another rank. So the
// order depends on the count of ranks and on the message's size, and is the same on all ranks.
void sum(int ranks, size_t count, const Call::Fetch &fetch, float *total) {
    std::vector<std::vector<float>> terms(ranks, std::vector<float>(count));
    for (int rank = 0; rank < ranks; rank++)
        fetch(rank, terms[rank].data());
    for (int part = 0; part < ranks; part++) {
        const size_t begin = count * part / ranks, end = count * (part + 1) / ranks;
        for (int step = 0; step < ranks; step++) {
            const float *term = terms[(part + 1 + step) % ranks].data();
            for (size_t i = begin; i < end; i++)
                total[i] = step == 0 ? term[i] : total[i] + term[i];
        }
    }
}

} // namespace

ncclResult_t ncclGetVersion(int *version) {
    *version = gpusim::nccl::version();
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
    switch (result) {
    case ncclSuccess:
        return "no error";
    case ncclUnhandledCudaError:
        return "a CUDA call failed";
    case ncclRemoteError:
        return "a remote process ended, or the network failed";
    default:
        return "invalid usage";
    }
}

const char *ncclGetLastError(ncclComm_t) {
    return "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    return checked(__func__, [&] {
        const std::string folder = run_folder();
        *uniqueId = {};
        Meeting::create(folder).substr(folder.size()).copy(uniqueId->internal, sizeof *uniqueId);
        return ncclSuccess;
    });
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    int device = 0, card = 0;
    if (gpusim_library_device(&device, &card) != cudaSuccess ||
        gpusim_library_unsafe_call(__func__) != cudaSuccess || cannot_map_peers("start"))
        return ncclUnhandledCudaError;
    return checked(__func__, [&] {
        estimate_speeds();
        if (const char *algorithms = getenv("NCCL_ALGO"); getenv("GPUSIM_NCCL_SHOW_ALGO"))
            fprintf(stderr, "NCCL_ALGO=%s\n", algorithms ? algorithms : "");
        const std::string id(commId.internal, strnlen(commId.internal, sizeof commId));
        require(id.rfind("/nccl.", 0) == 0, "the id is not from ncclGetUniqueId");
        const auto made = std::make_shared<Rank>(run_folder() + id, rank, nranks, device);
        Communicators &all = communicators();
        std::unique_lock<std::mutex> guard(all.lock);
        for (const auto &[handle, other] : all.live)
            require(other->device != device, "a second communicator on one GPU can deadlock");
        guard.unlock();
        made->join(card);
        guard.lock();
        *comm = reinterpret_cast<ncclComm_t>(all.last_handle += 16);
        all.live[*comm] = made;
        return ncclSuccess;
    });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
    return checked(__func__, [&] {
        require(!config || config->blocking != 0,
                "a non-blocking communicator lets other work overtake a collective");
        return ncclCommInitRank(comm, nranks, commId, rank);
    });
}

ncclResult_t ncclGroupStart() {
    gpusim_library_fault(__func__, "groups are refused: give each GPU a thread of its own");
    return ncclInvalidUsage;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    return alone(__func__, comm, [](Rank &rank) {
        rank.finalize();
        return ncclSuccess;
    });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    return alone(__func__, comm, [&](Rank &rank) {
        require(rank.finalized(), "ncclCommFinalize must come first");
        return remove(comm, rank);
    });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    return checked(__func__, [&] {
        const std::shared_ptr<Rank> rank = stop(comm);
        rank->meet("abort");
        return remove(comm, *rank);
    });
}

extern "C" ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags) {
    return checked(__func__, [&] {
        require(version() >= NCCL_VERSION(2, 28, 0), "this version has no such function");
        require(revokeFlags == 0 && !find(comm)->aborted(), "bad flags, or a second revocation");
        stop(comm);
        return ncclSuccess;
    });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    return checked(__func__, [&] {
        *asyncError = find(comm)->lost_a_rank() ? ncclRemoteError : ncclSuccess;
        return ncclSuccess;
    });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count) {
    return answer(__func__, comm, &Rank::ranks, count);
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank) {
    return answer(__func__, comm, &Rank::rank, rank);
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device) {
    return answer(__func__, comm, &Rank::device, device);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
    return alone(__func__, comm, [&](Rank &rank) {
        require(datatype == ncclFloat32, "partial sums would be rounded: reduce fp32");
        require(op == ncclSum, "ncclAvg rounds 1/ranks, and suits no uneven shares: use ncclSum");
        require(sendbuff || count == 0, "the send buffer is null");
        const auto combine = [ranks = rank.ranks, count](const Call::Fetch &fetch,
                                                         uint8_t *target) {
            sum(ranks, count, fetch, reinterpret_cast<float *>(target));
        };
        return enqueue(rank,
                       {"ncclAllReduce", describe(count, datatype), sendbuff, 4 * count, recvbuff,
                        4 * count, combine},
                       0, stream);
    });
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    return alone(__func__, comm, [&](Rank &rank) {
        require(root >= 0 && root < rank.ranks, "the root is no rank");
        require(sendbuff || count == 0 || rank.rank != root, "the send buffer is null");
        const size_t bytes = count * size_of(datatype);
        const auto combine = [root](const Call::Fetch &fetch, uint8_t *target) {
            fetch(root, target);
        };
        return enqueue(rank,
                       {"ncclBroadcast",
                        describe(count, datatype) + " from rank " + to_string(root),
                        rank.rank == root ? sendbuff : nullptr, bytes, recvbuff, bytes, combine},
                       0, stream);
    });
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
    return alone(__func__, comm, [&](Rank &rank) {
        require(sendbuff || sendcount == 0, "the send buffer is null");
        const size_t bytes = sendcount * size_of(datatype);
        const auto combine = [ranks = rank.ranks, bytes](const Call::Fetch &fetch,
                                                         uint8_t *target) {
            for (int from = 0; from < ranks; from++)
                fetch(from, target + from * bytes);
        };
        return enqueue(rank,
                       {"ncclAllGather", describe(sendcount, datatype), sendbuff, bytes, recvbuff,
                        rank.ranks * bytes, combine},
                       rank.rank * bytes, stream);
    });
}
