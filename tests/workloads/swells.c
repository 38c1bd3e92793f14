// swells MIB MILLISECONDS [ANYTHING...]: takes MIB mebibytes at an even pace over that time, as a compiler does, and exits.
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv) {
    long mib = argc >= 3 ? atol(argv[1]) : 0;
    long milliseconds = argc >= 3 ? atol(argv[2]) : 0;
    if (mib < 1 || mib > 8192 || milliseconds < 0 || milliseconds > 600000) errx(2, "usage: swells MIB MILLISECONDS");
    char *memory = mmap(NULL, (size_t)mib << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) err(1, "mmap");
    for (long taken = 0; taken < mib; taken++) {
        memset(memory + (taken << 20), 1, 1 << 20);
        usleep((useconds_t)(milliseconds * 1000 / mib));
    }
    return 0;
}
