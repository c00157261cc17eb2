/* Each program is only this call into the library that they share. See CMakeLists.txt. */
int PROGRAM_MAIN(int argc, char **argv);

int main(int argc, char **argv) {
    return PROGRAM_MAIN(argc, argv);
}
