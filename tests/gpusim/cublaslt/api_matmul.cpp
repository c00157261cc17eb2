// cuBLASLt's handle, heuristic and product.
//
// GPUSIM_CUBLASLT_REFUSE=HOW:EPILOGUE,... makes the heuristic find no algorithm for those epilogues
// ("fused" is all but the default one; "all" is all). HOW is the form of that answer: "status" for
// NOT_SUPPORTED, "invalid" for INVALID_VALUE, "count" for no results, or "state" for a result that
// is marked as a failure. "check" finds one, which then serves no other number of rows, and
// "seven" one that serves any number but 7.
#include "cublaslt/standin.h"
#include "runtime/library.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <cuda_runtime_api.h>
#include <map>

using namespace gpusim;
using namespace gpusim::lt;

namespace {

// Every algorithm asks for some, so that its misuse shows; but little, since it is poisoned.
constexpr uint64_t kWorkspaceBytes = 4096;

struct Handle {
    int device;
    void *memory; // so that making one obeys the rules for allocations, and a leak shows
    std::map<const void *, int64_t> mask_lds; // of the masks that products have written
    uint64_t checked; // the fingerprint of the latest problem that passed cublasLtMatmulAlgoCheck
};

// What a cublasLtMatmulAlgo_t holds.
struct Algorithm {
    uint64_t fingerprint; // of the problem that it was chosen for
    uint64_t family;      // of those that it may serve, once checked
    uint64_t workspace_bytes;
    uint32_t alignments[4];
    uint64_t vector_alignment, mask_alignment;
    SumOrder order;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

std::atomic<long> heuristic_calls;

// Without `shapes`, it is the same for any n and k.
uint64_t fingerprint_of(const Problem &p, bool shapes = true) {
    uint64_t hash = 1;
    const auto add = [&](std::initializer_list<int64_t> values) {
        for (const int64_t value : values)
            hash = (hash ^ static_cast<uint64_t>(value)) * 0x100000001b3;
    };
    const Operation &o = p.operation;
    add({o.compute_type, o.transpose_a, o.transpose_b, o.epilogue, o.mask_ld, p.m()});
    for (const Layout &layout : {p.a, p.b, p.c, p.d})
        add({layout.type, shapes * layout.rows, shapes * layout.cols, shapes * layout.ld});
    return hash;
}

uint64_t alignment_of(const void *pointer, int64_t stride_bytes = 0) {
    const uint64_t bits = reinterpret_cast<uint64_t>(pointer) | stride_bytes | 256;
    return bits & -bits;
}

Handle &handle_of(cublasLtHandle_t opaque) {
    Handle &handle = behind<Handle>(opaque);
    int device = handle.device; // as it stays after an earlier fault
    cudaGetDevice(&device);
    require(device == handle.device, "the handle was made on another device");
    return handle;
}

Problem problem_of(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                   cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d) {
    const Problem problem = {behind<Operation>(operation), behind<Layout>(a), behind<Layout>(b),
                             behind<Layout>(c), behind<Layout>(d)};
    check_problem(problem);
    return problem;
}

// HOW, or empty if the epilogue has an algorithm.
std::string refusal_of(const Epilogue &epilogue) {
    const char *variable = getenv("GPUSIM_CUBLASLT_REFUSE");
    if (!variable || !*variable)
        return "";
    const std::string text = variable, how = text.substr(0, text.find(':'));
    require(how != text && (how == "status" || how == "invalid" || how == "count" ||
                            how == "state" || how == "check" || how == "seven"),
            "GPUSIM_CUBLASLT_REFUSE must start with status:, invalid:, count:, state:, check: or "
            "seven:");
    const std::string list = "," + text.substr(how.size() + 1) + ",";
    const auto lists = [&](const std::string &name) {
        return list.find("," + name + ",") != list.npos;
    };
    const bool fused = epilogue.code != CUBLASLT_EPILOGUE_DEFAULT;
    return lists(epilogue.name) || lists("all") || (fused && lists("fused")) ? how : "";
}

// It needs all the alignment that it was promised, and splits k if it may. Another problem, or
// another alignment, gets an algorithm with another order of summation.
cublasLtMatmulHeuristicResult_t choose(const Problem &p, const Preference &preference) {
    Algorithm algorithm = {fingerprint_of(p),
                           fingerprint_of(p, false),
                           std::min(preference.workspace_bytes, kWorkspaceBytes),
                           {},
                           alignment_of(p.operation.vector),
                           alignment_of(p.operation.mask),
                           {0, preference.reductions != CUBLASLT_REDUCTION_SCHEME_NONE}};
    std::copy_n(preference.alignments, 4, algorithm.alignments);
    uint64_t hash = algorithm.fingerprint;
    for (const uint32_t alignment : algorithm.alignments)
        hash = (hash ^ alignment) * 0x9e3779b97f4a7c15;
    algorithm.order.first_term = hash >> 32;
    cublasLtMatmulHeuristicResult_t result = {};
    memcpy(&result.algo, &algorithm, sizeof algorithm);
    result.workspaceSize = algorithm.workspace_bytes;
    return result;
}

struct Pointers {
    const void *a, *b, *c, *d, *workspace;
    size_t workspace_bytes;
};

void check_algorithm(const Handle &handle, const Problem &p, const Algorithm &algorithm,
                     const Pointers &at) {
    require(
        algorithm.fingerprint == fingerprint_of(p) ||
            (algorithm.family == fingerprint_of(p, false) && handle.checked == fingerprint_of(p)),
        "the algorithm was not chosen for this product, nor checked for it");
    const void *pointers[] = {at.a, at.b, at.c, at.d};
    const Layout layouts[] = {p.a, p.b, p.c, p.d};
    for (int i = 0; i < 4; i++)
        require(pointers[i] &&
                    alignment_of(pointers[i], layouts[i].ld * layouts[i].element_bytes()) >=
                        algorithm.alignments[i],
                "a matrix is null, or less aligned than the preference said");
    require(alignment_of(p.operation.vector) >= algorithm.vector_alignment &&
                alignment_of(p.operation.mask) >= algorithm.mask_alignment,
            "the bias or mask is less aligned than when the algorithm was chosen");
    require(at.workspace && alignment_of(at.workspace) == 256 &&
                at.workspace_bytes >= algorithm.workspace_bytes,
            "the workspace is missing, too small, or not aligned to 256 bytes");
}

Operand matrix(const char *name, Operand::Use use, const void *pointer, const Layout &layout) {
    const size_t bytes = layout.element_bytes();
    return {name,
            use,
            pointer,
            layout.rows * bytes,
            static_cast<size_t>(layout.cols),
            layout.ld * bytes};
}

// Columns may interleave, as those of two halves of one array do.
bool overlap(const Operand &x, const Operand &y) {
    for (size_t i = 0, j = 0; i < x.count && j < y.count;) {
        const uint64_t x_start = reinterpret_cast<uint64_t>(x.pointer) + i * x.pitch;
        const uint64_t y_start = reinterpret_cast<uint64_t>(y.pointer) + j * y.pitch;
        if (x_start < y_start + y.width && y_start < x_start + x.width)
            return true;
        x_start < y_start ? i++ : j++;
    }
    return false;
}

enum Place { kA, kB, kC, kD, kVector, kMask };

// In the order of Place. Of the workspace, the two ends are used, so all of it must exist.
std::vector<Operand> operands_of(const Problem &p, const Pointers &at, float beta, uint64_t used) {
    const Epilogue &e = epilogue_of(p);
    const size_t length = e.vector == Epilogue::SumOfB ? p.n() : p.m();
    const size_t mask_bytes = p.operation.mask_ld / 8;
    return {matrix("A", Operand::Read, at.a, p.a),
            matrix("B", Operand::Read, at.b, p.b),
            matrix("C", Operand::Read, beta != 0 ? at.c : nullptr, p.c),
            matrix("D", Operand::Write, at.d, p.d),
            {"the bias", e.vector == Epilogue::Bias ? Operand::Read : Operand::Write,
             e.vector == Epilogue::NoVector ? nullptr : p.operation.vector,
             length * p.d.element_bytes()},
            {"the mask", e.mask == Epilogue::ReadsMask ? Operand::Read : Operand::Write,
             e.mask == Epilogue::NoMask ? nullptr : p.operation.mask, mask_bytes * p.n()},
            {"the workspace", Operand::Scratch, at.workspace, used, 2, at.workspace_bytes - used}};
}

void check_aliasing(const Problem &p, const Pointers &at, float beta,
                    const std::vector<Operand> &operands) {
    require(beta != 0 || at.c == at.d, "with a beta of 0, C must be D");
    require(at.c != at.d || p.c.ld == p.d.ld, "C is D, but their layouts differ");
    require(!overlap(operands[kD], operands[kA]) && !overlap(operands[kD], operands[kB]),
            "D overlaps A or B");
}

void check_mask(Handle &handle, const Problem &p) {
    const Operation &o = p.operation;
    if (epilogue_of(p).mask == Epilogue::WritesMask)
        handle.mask_lds[o.mask] = o.mask_ld;
    require(epilogue_of(p).mask != Epilogue::ReadsMask || handle.mask_lds[o.mask] == o.mask_ld,
            "no forward product wrote this mask with this AUX_LD");
}

} // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
    return checked(__func__, [&] {
        auto &result = behind<cublasLtHandle_t>(lightHandle);
        Handle handle = {};
        if (cudaGetDevice(&handle.device) != cudaSuccess ||
            cudaMalloc(&handle.memory, 1) != cudaSuccess)
            return CUBLAS_STATUS_ALLOC_FAILED;
        result = reinterpret_cast<cublasLtHandle_t>(new Handle(handle));
        return CUBLAS_STATUS_SUCCESS;
    });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
    return checked(__func__, [&] {
        const Handle &handle = handle_of(lightHandle);
        cudaFree(handle.memory);
        delete &handle;
        return CUBLAS_STATUS_SUCCESS;
    });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount) {
    const char *const call = __func__;
    return checked(call, [&] {
        if (gpusim_library_unsafe_call(call) != cudaSuccess)
            return CUBLAS_STATUS_EXECUTION_FAILED;
        estimate_speeds();
        heuristic_calls++;
        handle_of(lightHandle);
        const Problem problem = problem_of(operationDesc, Adesc, Bdesc, Cdesc, Ddesc);
        const Preference &wishes = behind<Preference>(preference);
        require((wishes.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
                "the reduction mask allows partial sums in the output's type");
        require(requestedAlgoCount > 0 && heuristicResultsArray, "there is no room for a result");

        // A result that must not be used holds no algorithm, so the product would refuse it.
        const std::string refusal = refusal_of(epilogue_of(problem));
        heuristicResultsArray[0] = refusal.empty() || refusal == "check" || refusal == "seven"
                                       ? choose(problem, wishes)
                                       : cublasLtMatmulHeuristicResult_t{};
        if (refusal == "state")
            heuristicResultsArray[0].state = CUBLAS_STATUS_NOT_SUPPORTED;
        behind<int>(returnAlgoCount) = refusal == "count" ? 0 : 1;
        if (refusal == "invalid")
            return CUBLAS_STATUS_INVALID_VALUE;
        return refusal == "status" ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
    });
}

// For a test to find with dlsym.
extern "C" long gpusim_cublaslt_heuristic_calls() {
    return heuristic_calls;
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t lightHandle,
                                       cublasLtMatmulDesc_t operationDesc,
                                       cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                       cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                       const cublasLtMatmulAlgo_t *algo,
                                       cublasLtMatmulHeuristicResult_t *result) {
    return checked(__func__, [&] {
        const Problem problem = problem_of(operationDesc, Adesc, Bdesc, Cdesc, Ddesc);
        Algorithm algorithm = {};
        memcpy(&algorithm, &behind<const cublasLtMatmulAlgo_t>(algo), sizeof algorithm);
        const std::string refusal = refusal_of(epilogue_of(problem));
        if (algorithm.family != fingerprint_of(problem, false) || refusal == "check" ||
            (refusal == "seven" && problem.n() == 7))
            return CUBLAS_STATUS_NOT_SUPPORTED;
        handle_of(lightHandle).checked = fingerprint_of(problem);
        behind<cublasLtMatmulHeuristicResult_t>(result).workspaceSize = algorithm.workspace_bytes;
        return CUBLAS_STATUS_SUCCESS;
    });
}

// alpha and beta are read now, so a graph freezes them.
cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
                              const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
    const char *const call = __func__;
    return checked(call, [&] {
        Handle &handle = handle_of(lightHandle);
        const Problem problem = problem_of(computeDesc, Adesc, Bdesc, Cdesc, Ddesc);
        const Pointers at = {A, B, C, D, workspace, workspaceSizeInBytes};
        const float scale = behind<const float>(alpha), kept = behind<const float>(beta);
        require(algo != nullptr, "the algorithm is left to the library");
        Algorithm algorithm = {};
        memcpy(&algorithm, algo, sizeof algorithm);
        check_algorithm(handle, problem, algorithm, at);
        const LibraryKernel kernel = {
            std::string("cublasLtMatmul<") + epilogue_of(problem).name + ">",
            operands_of(problem, at, kept, algorithm.workspace_bytes),
            [=](const std::vector<uint8_t *> &data) {
                compute(problem, algorithm.order, scale, kept,
                        {data[kA], data[kB], data[kC], data[kD], data[kVector], data[kMask]});
            }};
        check_aliasing(problem, at, kept, kernel.operands);
        check_mask(handle, problem);
        return gpusim_library_launch(call, &kernel, stream) == cudaSuccess
                   ? CUBLAS_STATUS_SUCCESS
                   : CUBLAS_STATUS_EXECUTION_FAILED;
    });
}
