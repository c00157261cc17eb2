/* The generated Fortran module. Its lines stay within 132 columns for the longest prefix. */
#include "host/convert/c_export/files.h"
#include "host/model/live_weights.h"

static const char opening[] =
    "! " MGPU_C_EXPORT_MARK ", with a C header that has the network and names its columns.\n"
    "! Link that header, compiled as C with @_DEFINE defined.\n"
    "!\n"
    "!     call @_predict(u(i, :), tau(i, :))\n"
    "!\n"
    "! predicts one row, in your units. If an array has the wrong size, the outputs are NaN.\n"
    "! @_predict_live first takes the weights that mgpu_model_live_weights gives.\n"
    "! The procedures whose names end in f64 and f32 are the header's, which take strides.\n"
    "module @_network\n"
    "    use, intrinsic :: iso_c_binding, only: c_double, c_float, c_int32_t, c_int64_t\n"
    "    use, intrinsic :: iso_c_binding, only: c_long_long, c_ptr\n"
    "    implicit none\n"
    "    private :: c_double, c_float, c_int32_t, c_int64_t, c_long_long, c_ptr\n\n";

static const char directives[] = "#ifdef _OPENACC\n"
                                 "        !$acc routine seq\n"
                                 "#else\n"
                                 "        !$omp declare target\n"
                                 "#endif\n";

static const char *kind_of(int bits) {
    return bits == 64 ? "c_double" : "c_float";
}

static void write_interface(mgpu_c_writer *w, const mgpu_c_entry *e, int bits) {
    const char *spread = e->gives_spread ? ", spread, spread_stride" : "";
    mgpu_c_print(w,
                 "    pure subroutine @_%s_f%d( &\n"
                 "            %sx, x_stride, y, y_stride%s) &\n"
                 "            bind(c, name='@_%s_f%d')\n"
                 "        import\n",
                 e->name, bits, e->takes_weights ? "weights, " : "", spread, e->name, bits);
    if (e->takes_weights)
        mgpu_c_print(w, "        type(c_ptr), value :: weights\n");
    mgpu_c_print(w,
                 "        real(%s), intent(in) :: x(*)\n"
                 "        real(%s), intent(inout) :: y(*)%s\n"
                 "        integer(c_long_long), value :: x_stride, y_stride%s\n"
                 "%s    end subroutine\n",
                 kind_of(bits), kind_of(bits), e->gives_spread ? ", spread(*)" : "",
                 e->gives_spread ? ", spread_stride" : "", directives);
}

/* The row goes through arrays of a fixed size. A compiler's own copy of a section would be on the
 * heap, which is slow or absent on a GPU. */
static void write_row_procedure(mgpu_c_writer *w, const mgpu_c_entry *e, int bits) {
    const char *weights = e->takes_weights ? "weights, " : "", *kind = kind_of(bits);
    const bool spread = e->gives_spread;
    mgpu_c_print(w, "\n    pure subroutine %s_row%d(%sx, y%s)\n", e->name, bits, weights,
                 spread ? ", spread" : "");
    if (e->takes_weights)
        mgpu_c_print(w, "        type(c_ptr), intent(in) :: weights\n");
    mgpu_c_print(w,
                 "        real(%s), intent(in) :: x(:)\n"
                 "        real(%s), intent(out) :: y(:)%s\n"
                 "        real(%s) :: row(inputs), results(outputs, %d)\n%s\n",
                 kind, kind, spread ? ", spread(:)" : "", kind, spread ? 2 : 1, directives);
    mgpu_c_print(w,
                 "        if (size(x) /= inputs .or. size(y) /= outputs%s) then\n"
                 "            y = transfer(nan_bits%d, 0.0_%s)\n",
                 spread ? " .or. size(spread) /= outputs" : "", bits, kind);
    if (spread)
        mgpu_c_print(w, "            spread = transfer(nan_bits%d, 0.0_%s)\n", bits, kind);
    mgpu_c_print(w,
                 "            return\n"
                 "        end if\n"
                 "        row = x\n"
                 "        call @_%s_f%d( &\n"
                 "            %srow, 1_c_long_long, results(:, 1), 1_c_long_long%s)\n"
                 "        y = results(:, 1)\n%s"
                 "    end subroutine\n",
                 e->name, bits, weights, spread ? ", results(:, 2), 1_c_long_long" : "",
                 spread ? "        spread = results(:, 2)\n" : "");
}

static void write_generic(mgpu_c_writer *w, const mgpu_c_entry *e) {
    mgpu_c_print(w,
                 "\n    private :: %s_row64, %s_row32\n"
                 "    interface @_%s\n"
                 "        module procedure %s_row64, %s_row32\n"
                 "    end interface\n\n"
                 "    interface\n",
                 e->name, e->name, e->name, e->name, e->name);
    write_interface(w, e, 64);
    write_interface(w, e, 32);
    mgpu_c_print(w, "    end interface\n");
}

void mgpu_c_write_fortran(mgpu_c_writer *w, const mgpu_model *model) {
    const mgpu_network *n = &model->network;
    mgpu_c_print(
        w,
        "%s"
        "    integer, parameter, private :: inputs = %" PRId64 ", outputs = %" PRId64 "\n"
        "    integer(c_int32_t), parameter, private :: nan_bits32 = 2143289344_c_int32_t\n"
        "    integer(c_int64_t), parameter, private :: nan_bits64 = 9221120237041090560_c_int64_t\n"
        "    integer, parameter :: @_inputs = inputs\n"
        "    integer, parameter :: @_outputs = outputs\n"
        "    integer, parameter :: @_members = %d\n"
        "    character(*), parameter :: @_layout = &\n'%s'\n",
        opening, n->inputs, n->outputs, n->members, mgpu_model_layout(model).text);
    for (int i = 0; mgpu_c_entry_at(model, i); i++)
        write_generic(w, mgpu_c_entry_at(model, i));
    mgpu_c_print(w, "\ncontains\n");
    for (int i = 0; mgpu_c_entry_at(model, i); i++) {
        write_row_procedure(w, mgpu_c_entry_at(model, i), 64);
        write_row_procedure(w, mgpu_c_entry_at(model, i), 32);
    }
    mgpu_c_print(w, "end module\n");
}
