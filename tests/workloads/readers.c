// readers FILE COUNT ROUNDS: in each round, COUNT new processes map FILE, read all of it and unmap it.
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_COUNT = 64, MAX_ROUNDS = 100, PAGE = 4096, PAUSE_MICROSECONDS = 100000 };

static void read_all(int file) {
    off_t size = lseek(file, 0, SEEK_END);
    volatile char *memory = mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) err(1, "mmap");
    for (off_t offset = 0; offset < size; offset += PAGE) (void)memory[offset];
    usleep(PAUSE_MICROSECONDS);
    munmap((void *)memory, (size_t)size);
    usleep(PAUSE_MICROSECONDS);
}

int main(int argc, char **argv) {
    long count = argc == 4 ? atol(argv[2]) : 0;
    long rounds = argc == 4 ? atol(argv[3]) : 0;
    if (count < 1 || count > MAX_COUNT || rounds < 1 || rounds > MAX_ROUNDS) errx(2, "usage: readers FILE COUNT ROUNDS");
    int file = open(argv[1], O_RDONLY);
    if (file < 0) err(1, "%s", argv[1]);
    while (rounds-- > 0) {
        for (long i = 0; i < count; i++) {
            if (fork() != 0) continue;
            read_all(file);
            _exit(0);
        }
        while (wait(NULL) > 0) continue;
    }
    return 0;
}
