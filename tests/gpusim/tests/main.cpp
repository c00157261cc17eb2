// PROGRAM CASE [bug] runs one case; with no arguments, every case runs without its bug.
#include "tests/program.cuh"

int main(int argc, char **argv) {
    int ran = 0, wrong = 0;
    for (const Case *entry = Case::first; entry; entry = entry->next) {
        if (argc > 1 && strcmp(argv[1], entry->name) != 0)
            continue;
        const bool right = entry->run(argc > 2 && strcmp(argv[2], "bug") == 0);
        printf("%s: %s\n", entry->name, right ? "right" : "wrong result");
        ran++;
        wrong += !right;
    }
    if (ran == 0)
        puts("no such case");
    return ran == 0 || wrong > 0;
}
