/* ONNX Runtime through its C API, as a simulation would call it. compiled_peer.py compiles this
 * and loads it. A function returns NULL, or the runtime's message. */
#include <onnxruntime_c_api.h>

static const OrtApi *api;
static OrtEnv *environment;
static OrtSession *session;
static OrtValue *input, *output;

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const OrtStatus *status = api->call;                                                       \
        if (status)                                                                                \
            return api->GetErrorMessage(status);                                                   \
    } while (0)

static const char *open_session(const void *model, size_t bytes, int threads) {
    OrtSessionOptions *options;
    TRY(CreateEnv(ORT_LOGGING_LEVEL_ERROR, "peer", &environment));
    TRY(DisableTelemetryEvents(environment));
    TRY(CreateSessionOptions(&options));
    TRY(SetIntraOpNumThreads(options, threads));
    TRY(AddSessionConfigEntry(options, "session.set_denormal_as_zero", "1")); /* as mgpu does */
    TRY(CreateSessionFromArray(environment, model, bytes, options, &session));
    api->ReleaseSessionOptions(options);
    return NULL;
}

/* One row, which in doubles is [columns, 1]. */
static const char *wrap(void *data, int columns, int in_doubles, OrtValue **value) {
    const int64_t shape[] = {in_doubles ? columns : 1, in_doubles ? 1 : columns};
    OrtMemoryInfo *memory;
    TRY(CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    TRY(CreateTensorWithDataAsOrtValue(
        memory, data, (size_t)columns * (in_doubles ? sizeof(double) : sizeof(float)), shape, 2,
        in_doubles ? ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
        value));
    api->ReleaseMemoryInfo(memory);
    return NULL;
}

const char *start(const void *model, int bytes, int threads, int in_doubles, void *x, int inputs,
                  void *y, int outputs) {
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (!api)
        return "the headers are newer than the library";
    api->ReleaseValue(input); /* of the row before, with its threads */
    api->ReleaseValue(output);
    api->ReleaseSession(session);
    api->ReleaseEnv(environment);
    const char *failure = open_session(model, (size_t)bytes, threads);
    if (!failure)
        failure = wrap(x, inputs, in_doubles, &input);
    return failure ? failure : wrap(y, outputs, in_doubles, &output);
}

const char *predict(int calls) {
    const char *const x = "x", *const y = "y";
    for (int i = 0; i < calls; i++)
        TRY(Run(session, NULL, &x, (const OrtValue *const *)&input, 1, &y, 1, &output));
    return NULL;
}
