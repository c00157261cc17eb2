/* The smallest profiler: NVTX loads it from NVTX_INJECTION64_PATH, and it prints each range. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int push(const char *name) {
    fprintf(stderr, "(%s", name);
    return 0;
}

static int pop(void) {
    fputc(')', stderr);
    return 0;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable functions;
    unsigned count;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &functions, &count))
        return 0;
    *functions[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *functions[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
