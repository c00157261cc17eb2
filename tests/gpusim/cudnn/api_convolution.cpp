// cuDNN's convolutions and their heuristic. There is no cudnnFind*, which would choose by timing.
//
// GPUSIM_CUDNN_REFUSE makes the heuristic find no usable algorithm: for "all", for "bf16", for
// "gradients", or for more rows than the number that it holds. Each pass says so in its own way.
// With "late" it lists the usual algorithm, whose call then refuses more than one row; with "calls"
// every call refuses.
#include "cudnn/standin.h"

#include <cstdlib>

using namespace gpusim;
using namespace gpusim::dnn;

namespace {

// The number that each part in the list has, in a pass's own enumeration.
struct Algorithms {
    int failed, unrepeatable, greedy, transform, usual, frugal;
    int first_transform; // Winograd and FFT follow the direct ones
};

constexpr Algorithms kAlgorithms[] = {
    {3, 7, 4, 6, 1, 0, 4}, {4, 0, 2, 3, 1, 5, 2}, {4, 0, 2, 6, 1, 5, 2}};

// The usual algorithm needs more for an odd number of rows than for the next above.
size_t workspace_of(const Problem &p) {
    const Algorithms &a = kAlgorithms[p.pass];
    if (p.algorithm == a.greedy)
        return size_t{1} << 40;
    return p.algorithm == a.usual ? 256 * size_t(p.x.n % 2 ? 3 * p.x.n : p.x.n) : 768;
}

bool refuses(const std::string &what) {
    const char *variable = getenv("GPUSIM_CUDNN_REFUSE");
    return variable && variable == what;
}

bool is_refused(const Problem &p) {
    const char *variable = getenv("GPUSIM_CUDNN_REFUSE");
    if (!variable || !*variable)
        return false;
    const std::string what = variable;
    if (const int rows = atoi(variable); rows > 0)
        return p.x.n > rows;
    if (what == "fma" || what == "late" || what == "calls")
        return false;
    require(
        what == "all" || what == "bf16" || what == "gradients",
        "GPUSIM_CUDNN_REFUSE must be all, bf16, gradients, fma, late, calls or a number of rows");
    return what == "all" || (what == "bf16" ? p.x.bf16 : p.pass != kForward);
}

Problem problem_of(Pass pass, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
                   cudnnTensorDescriptor_t y, cudnnConvolutionDescriptor_t window,
                   int algorithm = 0) {
    Problem p = {
        pass,     behind<Tensor>(x), behind<Tensor>(w), behind<Tensor>(y), behind<Window>(window),
        algorithm};
    p.window.height = p.w.h;
    p.window.width = p.w.w;
    check_shapes(p);
    return p;
}

struct Offer {
    int algorithm;
    cudnnStatus_t status;
    cudnnDeterminism_t determinism;
    cudnnMathType_t math;
};

// Those that must be passed over come first.
std::vector<Offer> offers_for(const Problem &p) {
    const Algorithms &a = kAlgorithms[p.pass];
    const cudnnMathType_t asked = p.window.math;
    const bool exact = asked == CUDNN_FMA_MATH;
    constexpr cudnnStatus_t good = CUDNN_STATUS_SUCCESS;
    std::vector<Offer> offers = {
        {a.failed, CUDNN_STATUS_NOT_SUPPORTED, CUDNN_DETERMINISTIC, asked},
        {a.unrepeatable, good, CUDNN_NON_DETERMINISTIC, asked},
        {a.usual, good, CUDNN_DETERMINISTIC, CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION}};
    if (exact)
        offers.push_back({a.usual, good, CUDNN_DETERMINISTIC, CUDNN_DEFAULT_MATH});
    if (exact && refuses("fma"))
        return offers;
    if (is_refused(p))
        return p.pass == kBackwardFilter ? offers : std::vector<Offer>();
    const cudnnMathType_t fast = exact ? asked : CUDNN_TENSOR_OP_MATH;
    if (!exact)
        offers.push_back({a.transform, good, CUDNN_DETERMINISTIC, fast});
    offers.insert(offers.end(), {{a.greedy, good, CUDNN_DETERMINISTIC, fast},
                                 {a.usual, good, CUDNN_DETERMINISTIC, fast},
                                 {a.frugal, good, CUDNN_DETERMINISTIC, asked}});
    return offers;
}

// An entry's `memory` is left at 0: the size that counts comes from the query for it.
template <class Entry, class MakeProblem>
cudnnStatus_t list(const char *call, cudnnHandle_t opaque, int room, int *count, Entry *entries,
                   MakeProblem make_problem) {
    return checked(call, [&] {
        if (gpusim_library_unsafe_call(call) != cudaSuccess)
            return CUDNN_STATUS_EXECUTION_FAILED;
        estimate_speeds();
        Handle &handle = handle_of(opaque);
        Problem p = make_problem();
        require(room > 0 && entries && count, "there is no room for a result");
        const std::vector<Offer> offers = offers_for(p);
        if (offers.empty() && p.pass == kForward)
            return CUDNN_STATUS_NOT_SUPPORTED;
        *count = std::min(room, static_cast<int>(offers.size()));
        for (int i = 0; i < *count; i++) {
            const Offer &o = offers[i];
            entries[i] = {static_cast<decltype(Entry::algo)>(o.algorithm),
                          o.status,
                          -1,
                          0,
                          o.determinism,
                          o.math,
                          {}};
            p.algorithm = o.algorithm;
            p.window.math = o.math;
            if (o.status == CUDNN_STATUS_SUCCESS)
                handle.offered.insert(key_of(p));
            p.window.math = CUDNN_FMA_MATH;
            if (o.math == CUDNN_DEFAULT_MATH && refuses("fma"))
                handle.offered.insert(key_of(p));
        }
        return CUDNN_STATUS_SUCCESS;
    });
}

void check_algorithm(const Handle &handle, const Problem &p) {
    require(handle.offered.count(key_of(p)) > 0,
            "the heuristic did not offer this algorithm and math type for this shape");
    require(p.algorithm != kAlgorithms[p.pass].unrepeatable, "the algorithm does not repeat");
    require(p.window.math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, "the math may round to fp16");
    require(p.window.math == CUDNN_FMA_MATH || p.algorithm < kAlgorithms[p.pass].first_transform,
            "Winograd and FFT lose accuracy on tensor cores");
}

template <class MakeProblem>
cudnnStatus_t size(const char *call, cudnnHandle_t opaque, size_t *bytes,
                   MakeProblem make_problem) {
    return checked(call, [&] {
        if (gpusim_library_unsafe_call(call) != cudaSuccess)
            return CUDNN_STATUS_EXECUTION_FAILED;
        handle_of(opaque);
        const Problem p = make_problem();
        behind<size_t>(bytes) = workspace_of(p);
        return p.algorithm == kAlgorithms[p.pass].failed || is_refused(p)
                   ? CUDNN_STATUS_NOT_SUPPORTED
                   : CUDNN_STATUS_SUCCESS;
    });
}

struct Pointers {
    const void *alpha, *beta, *x, *w, *y, *workspace;
    size_t workspace_bytes;
};

// x, w and y come first. The pass's result is also read, unless beta is 0.
std::vector<Operand> operands_of(const Problem &p, const Pointers &at, float beta) {
    for (const void *array : {at.x, at.w, at.y})
        require(reinterpret_cast<uint64_t>(array) % 16 == 0, "an array is not aligned to 16 bytes");
    const auto use = [&](Pass writer) { return p.pass == writer ? Operand::Write : Operand::Read; };
    std::vector<Operand> operands = {operand("x or dx", use(kBackwardData), at.x, p.x),
                                     operand("w or dw", use(kBackwardFilter), at.w, p.w),
                                     operand("y or dy", use(kForward), at.y, p.y)};
    for (size_t i = 0; i < 3 && beta != 0; i++) {
        if (operands[i].use == Operand::Write) {
            operands.push_back(operands[i]);
            operands.back().use = Operand::Read;
        }
    }
    operands.push_back({"the workspace", Operand::Scratch, at.workspace, at.workspace_bytes});
    return operands;
}

// alpha and beta are read now, so a graph freezes them.
template <class MakeProblem>
cudnnStatus_t run(const char *call, cudnnHandle_t opaque, const Pointers &at,
                  MakeProblem make_problem) {
    return checked(call, [&] {
        Handle &handle = handle_of(opaque);
        const Problem p = make_problem();
        check_algorithm(handle, p);
        require(at.workspace && reinterpret_cast<uint64_t>(at.workspace) % 256 == 0 &&
                    at.workspace_bytes >= workspace_of(p),
                "the workspace is missing, too small, or not aligned to 256 bytes");
        if (refuses("calls") ||
            (refuses("late") && p.algorithm == kAlgorithms[p.pass].usual && p.x.n > 1))
            return CUDNN_STATUS_NOT_SUPPORTED;
        const Scales scales = {behind<const float>(at.alpha), behind<const float>(at.beta)};
        const bool tf32 = !p.x.bf16 && p.window.math != CUDNN_FMA_MATH && has_tensor_cores(handle);
        return launch(call, handle, p,
                      {std::string(call) + (p.x.bf16 ? "<bf16>"
                                            : tf32   ? "<tf32>"
                                                     : "<fp32>"),
                       operands_of(p, at, scales.beta), [=](const std::vector<uint8_t *> &data) {
                           convolve(p, tf32, scales, data[0], data[1], data[2]);
                       }});
    });
}

} // namespace

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc, cudnnFilterDescriptor_t filterDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t destDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionFwdAlgoPerf_t *perfResults) {
    return list(__func__, handle, requestedAlgoCount, returnedAlgoCount, perfResults,
                [&] { return problem_of(kForward, srcDesc, filterDesc, destDesc, convDesc); });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t filterDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t gradDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionBwdDataAlgoPerf_t *perfResults) {
    return list(__func__, handle, requestedAlgoCount, returnedAlgoCount, perfResults, [&] {
        return problem_of(kBackwardData, gradDesc, filterDesc, diffDesc, convDesc);
    });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t gradDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionBwdFilterAlgoPerf_t *perfResults) {
    return list(__func__, handle, requestedAlgoCount, returnedAlgoCount, perfResults,
                [&] { return problem_of(kBackwardFilter, srcDesc, gradDesc, diffDesc, convDesc); });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc,
    cudnnConvolutionFwdAlgo_t algo, size_t *sizeInBytes) {
    return size(__func__, handle, sizeInBytes,
                [&] { return problem_of(kForward, xDesc, wDesc, yDesc, convDesc, algo); });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc,
    cudnnConvolutionBwdDataAlgo_t algo, size_t *sizeInBytes) {
    return size(__func__, handle, sizeInBytes,
                [&] { return problem_of(kBackwardData, dxDesc, wDesc, dyDesc, convDesc, algo); });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t gradDesc,
    cudnnConvolutionBwdFilterAlgo_t algo, size_t *sizeInBytes) {
    return size(__func__, handle, sizeInBytes, [&] {
        return problem_of(kBackwardFilter, xDesc, gradDesc, dyDesc, convDesc, algo);
    });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t xDesc, const void *x,
                                      cudnnFilterDescriptor_t wDesc, const void *w,
                                      cudnnConvolutionDescriptor_t convDesc,
                                      cudnnConvolutionFwdAlgo_t algo, void *workSpace,
                                      size_t workSpaceSizeInBytes, const void *beta,
                                      cudnnTensorDescriptor_t yDesc, void *y) {
    return run(__func__, handle, {alpha, beta, x, w, y, workSpace, workSpaceSizeInBytes},
               [&] { return problem_of(kForward, xDesc, wDesc, yDesc, convDesc, algo); });
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha,
                                           cudnnFilterDescriptor_t wDesc, const void *w,
                                           cudnnTensorDescriptor_t dyDesc, const void *dy,
                                           cudnnConvolutionDescriptor_t convDesc,
                                           cudnnConvolutionBwdDataAlgo_t algo, void *workSpace,
                                           size_t workSpaceSizeInBytes, const void *beta,
                                           cudnnTensorDescriptor_t dxDesc, void *dx) {
    return run(__func__, handle, {alpha, beta, dx, w, dy, workSpace, workSpaceSizeInBytes},
               [&] { return problem_of(kBackwardData, dxDesc, wDesc, dyDesc, convDesc, algo); });
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha,
                                             cudnnTensorDescriptor_t xDesc, const void *x,
                                             cudnnTensorDescriptor_t dyDesc, const void *dy,
                                             cudnnConvolutionDescriptor_t convDesc,
                                             cudnnConvolutionBwdFilterAlgo_t algo, void *workSpace,
                                             size_t workSpaceSizeInBytes, const void *beta,
                                             cudnnFilterDescriptor_t dwDesc, void *dw) {
    return run(__func__, handle, {alpha, beta, x, dw, dy, workSpace, workSpaceSizeInBytes},
               [&] { return problem_of(kBackwardFilter, xDesc, dwDesc, dyDesc, convDesc, algo); });
}
