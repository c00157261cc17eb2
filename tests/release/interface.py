"""What a build offers its users, as facts that a later build must still hold to."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

BIN = Path(os.environ["MGPU_BIN"])
HEADERS = Path(__file__).resolve().parents[2] / "include/mgpu"
PROGRAMS = ["mgpu_train", "mgpu_eval", "mgpu_predict", "mgpu_ckpt"]
# Callers never allocate these, so they may grow though they hold no size.
LIBRARY_OWNED = {
    "mgpu_column_range",
    "mgpu_device_info",
    "mgpu_layer_call",
    "mgpu_loss_call",
    "mgpu_memory_use",
    "mgpu_model_info",
    "mgpu_output_scores",
    "mgpu_parameter_info",
    "mgpu_progress",
    "mgpu_sizes",
    "mgpu_validation",
}

# Facts that a later release changed on purpose. CHANGELOG.md has the upgrade step of each.
CHANGED = {
    # MGPU_ACTIVATION_DEFAULT, so that a load can tell an activation that was named.
    "mgpu_model_options.activation": "mgpu_activation at 16, at first 255",
    "mgpu_model_options.output_activation": "mgpu_activation at 20, at first 255",
    "mgpu_model_options.inference_batch_size": "int64_t at 56, at first 0",
    "mgpu_trainer_options.batch_size": "int64_t at 24, at first 0",
    "run.json config.standardize": "true",  # of a table
}


def without_comments(text):
    return re.sub(r" */\*.*?\*/", "", text, flags=re.DOTALL)


def declarations(headers):
    text = "".join(path.read_text() for path in sorted(headers.glob("*.h")))
    return " ".join(re.sub(r"(?m)^#.*", "", without_comments(text)).split())


def without_names(parameters):
    return re.sub(r"(?<=[ *])\w+(?=,|$)", "", parameters).replace(" ,", ",").strip()


def signatures(text):
    """Of exported and inline functions, and of callbacks."""
    found = re.findall(r"(?:MGPU_API|static inline) ([\w *]+?)(\w*[^_\W])\((.*?)\)", text)
    found += re.findall(r"typedef ([\w *]+?)\(\*(\w+)\)\((.*?)\)", text)
    return {name: f"{result}({without_names(given)})" for result, name, given in found}


def fields(text):
    """Each field's struct, name and type."""
    for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text):
        for line in map(str.strip, body.split(";")[:-1]):
            if pointer := re.fullmatch(r"(.*)\(\*(\w+)\)\((.*)\)", line):
                yield struct, pointer[2], f"{pointer[1]}(*)({without_names(pointer[3])})"
                continue
            base, names = re.fullmatch(r"((?:const |struct )*\w+) (.*)", line).groups()
            for stars, name, length in re.findall(r"(\**)(\w+)(\[\w+\])?", names):
                yield struct, name, f"{base} {stars}{length}".strip()


def default_of(value, kind):
    """A format and its argument for printf."""
    if kind == "const char *":
        return "'%s'", f'{value} ? {value} : "NULL"'
    if kind.startswith("mgpu_image_shape"):
        return "%g", f"(double){value}.height"
    if kind == "mgpu_matrix":
        return "%g", f"(double){value}.rows"
    return ("%d", f"{value} != 0") if "*" in kind or "_fn" in kind else ("%g", f"(double){value}")


def probe_lines(text):
    for body in re.findall(r"enum (?:\w+ )?\{(.*?)\}", text):
        for name in re.findall(r"MGPU_\w+", body):
            yield f'printf("{name}: %d\\n", {name});'
    for struct in re.findall(r"typedef struct (\w+) \{", text):
        yield f'printf("{struct}: %zu bytes\\n", sizeof({struct}));'
    for struct, name, kind in fields(text):
        yield f'printf("{struct}.{name}: {kind} at %zu", offsetof({struct}, {name}));'
        if f" {struct}_init(" in text and name != "size":
            form, argument = default_of(f"o.{name}", kind)
            yield f"{{ {struct} o; {struct}_init(&o, sizeof o);"
            yield f'printf(", at first {form}", {argument}); }}'
        yield 'puts("");'


@contextmanager
def compiled(source, headers=HEADERS):
    """The program of this C source, linked to the build's library."""
    library = BIN.parent / "lib"
    with tempfile.TemporaryDirectory() as folder:
        build = [os.environ.get("CC", "cc"), "-x", "c", "-", "-o", f"{folder}/program"]
        build += [f"-I{headers.parent}", f"-L{library}", f"-Wl,-rpath,{library}", "-lmgpu", "-lm"]
        subprocess.run(build, input=source, text=True, check=True)
        yield f"{folder}/program"


def layouts(headers):
    """Constants, sizes, offsets and defaults, as the compiler and the library have them."""
    lines = "\n".join(probe_lines(declarations(headers)))
    source = f"#include <stdio.h>\n#include <mgpu/mgpu.h>\nint main(void) {{\n{lines}\n}}\n"
    with compiled(source, headers) as probe:
        return parse(subprocess.check_output(probe, text=True))


def fortran_names(headers):
    """Each generic's name, and each plain procedure's keywords with their places."""
    text = "".join(path.read_text() for path in sorted((headers / "fortran").iterdir()))
    text = re.sub(r"&\s+", "", text)
    for line in re.findall(r"public :: (.*)", text):
        for name in re.findall(r"mgpu_\w+", line):
            yield f"Fortran {name}", "public"
    for name, dummies in re.findall(r"(?:function|subroutine) (mgpu_\w+)\((.*?)\)", text):
        for place, dummy in enumerate(re.findall(r"\w+", dummies), 1):
            yield f"Fortran {name}({dummy})", f"argument {place}"


def options():
    """Each option of each program, and each of its choices."""
    for program in PROGRAMS:
        shown = subprocess.check_output([BIN / program, "--help"], text=True)
        for command in re.findall(rf"usage: ({program} [a-z]+) ", shown):
            yield command, "a command"
        for name, value, rest in re.findall(r"(?m)^  (--[\w-]+)( \S+)?(.*(?:\n {8}.*)*)", shown):
            yield f"{program} {name}", "takes a value" if value else "a switch"
            if choices := re.match(r"(\w+(?:, \w+)* or \w+)(:| \(|$)", " ".join(rest.split())):
                for choice in re.split(", | or ", choices[1]):
                    yield f"{program} {name} {choice}", "a choice"


def training_defaults():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data.csv").write_text("x,label\n" + "0,a\n1,b\n" * 10)
        command = [BIN / "mgpu_train", "--data=data.csv", "--devices=cpu", "--threads=1"]
        command += ["--run-name=run", "--commit=none", "--quiet", "--test-data=data.csv"]
        subprocess.run(command, cwd=folder, check=True)
        record = json.loads(Path(folder, "runs/run/run.json").read_text())
    for key in [*record, *(f"metrics.{name}" for name in record["metrics"])]:
        yield f"run.json {key}", "a key"
    for key, value in record["config"].items():
        yield f"run.json config.{key}", json.dumps(value)


def library_facts(headers=HEADERS):
    return signatures(declarations(headers)) | layouts(headers) | dict(fortran_names(headers))


def facts():
    return library_facts() | dict(options()) | dict(training_defaults())


def parse(text):
    return dict(line.split(": ", 1) for line in text.splitlines())


def number_in(fact):
    return int(re.search(r"(?:^| at )(\d+)", fact)[1])


def breaks(released, now):
    """How `now` fails the programs and scripts that were written for `released`."""
    for name, fact in released.items():
        may_grow = name in LIBRARY_OWNED or f"{name}.size" in released
        if name not in now:
            yield f"{name} is gone"
        elif now[name] not in (fact, CHANGED.get(name)) and not (
            may_grow and number_in(now[name]) > number_in(fact)
        ):
            yield f"{name} was `{fact}`, and is `{now[name]}`"
    for name in sorted(now.keys() - released.keys()):
        # An older caller's padding holds anything, or zeros that are not the field's default.
        struct = name.partition(".")[0]
        if struct in released and number_in(now[name]) < number_in(released[struct]):
            yield f"{name} is new, and lies within the released struct's {released[struct]}"
