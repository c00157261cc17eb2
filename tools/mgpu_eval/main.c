/* mgpu_eval: scores checkpoints on a test set. See docs/tools.md. */
#include "mgpu/signals.h"
#include "tools/common/source.h"
#include "tools/mgpu_eval/report.h"
#include "tools/mgpu_eval/watch.h"

static mgpu_status score_once(evaluator *e) {
    mgpu_source source;
    mgpu_status status = as_bad_input(source_read(
        e->options.model_dir.text, LAYER_HINTS_IN(&e->options.inference.foreign), &source));
    if (status == MGPU_OK) {
        mgpu_source_log_choice(&source, &(mgpu_logger){console_log, e->console});
        status = evaluator_score(e, &source);
    }
    mgpu_source_free(&source);
    return status;
}

static mgpu_status run(evaluator *e) {
    const eval_options *o = &e->options;
    MGPU_TRY(report_check_path(o));
    MGPU_TRY(o->watch.integer ? mgpu_signals_catch(NULL, 0) : MGPU_OK);
    MGPU_TRY(inference_open_device(&o->inference, e->console, &e->device));
    MGPU_TRY(o->watch.integer ? watch_folder(e) : score_once(e));
    return program_flush(e->console);
}

MGPU_API int mgpu_eval_main(int argc, char **argv) {
    console c = console_open("mgpu_eval");
    evaluator e = {.console = &c};
    mgpu_status status = eval_options_parse(&c, argc, argv, &e.options);
    if (status == MGPU_OK && !e.options.answered)
        status = run(&e);
    const bool stopped = status == MGPU_OK && mgpu_signals_caught();
    const int exit_status = stopped ? EXIT_STOPPED : program_end(&c, status);
    evaluator_close(&e);
    return exit_status;
}
