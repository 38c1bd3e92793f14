// sharers MIB COUNT FILE: COUNT processes map the same MIB mebibytes, make FILE, and wait ten minutes.
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_MIB = 1024, MAX_COUNT = 64, LIFETIME_SECONDS = 600 };

char *volatile memory;  // So that the compiler keeps the writes.

int main(int argc, char **argv) {
    long mib = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
    long count = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    if (mib < 1 || mib > MAX_MIB || count < 1 || count > MAX_COUNT) errx(2, "usage: sharers MIB COUNT FILE");
    memory = malloc((size_t)mib << 20);
    if (!memory) err(1, "malloc");
    memset(memory, 1, (size_t)mib << 20);
    pid_t child = 1;
    for (long i = 1; i < count && child > 0; i++) child = fork();
    if (child < 0) err(1, "fork");
    if (child > 0 && creat(argv[3], 0666) < 0) err(1, "%s", argv[3]);
    sleep(LIFETIME_SECONDS);
    return 0;
}
