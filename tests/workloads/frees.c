// frees MIB ROUNDS [reuse]: in each round, touches another MIB mebibytes and gives them up with MADV_FREE.
// With "reuse" it then writes to them again, so that it needs them after all.
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_MIB = 256, MAX_ROUNDS = 16, PAUSE_MICROSECONDS = 400000 };

int main(int argc, char **argv) {
    long mib = argc >= 3 ? atol(argv[1]) : 0;
    long rounds = argc >= 3 ? atol(argv[2]) : 0;
    if (mib < 1 || mib > MAX_MIB || rounds < 1 || rounds > MAX_ROUNDS) errx(2, "usage: frees MIB ROUNDS [reuse]");
    size_t size = (size_t)mib << 20;
    while (rounds-- > 0) {
        char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) err(1, "mmap");
        memset(memory, 1, size);
        usleep(PAUSE_MICROSECONDS);
        if (madvise(memory, size, MADV_FREE) != 0) err(1, "madvise");
        if (argc > 3) memset(memory, 2, size);
        usleep(PAUSE_MICROSECONDS);
    }
    sleep(1);
    return 0;
}
