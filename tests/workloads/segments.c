/* segments CALL...: drives libjobhook from C99, on one descriptor and one address. Prints a line for each
 * call that fails, with its errno, and goes on.
 *
 *   create NAME BYTES BACKEND, open NAME, attach, detach, unlink     the library's calls
 *   show                    prints the back end and size
 *   put TEXT, get           writes or prints text at the end of the segment
 *   fill                    writes every byte
 *   save FILE, load FILE    passes the descriptor on
 *   damage                  prints how many calls accept a descriptor with any one bit flipped
 *   nulls                   prints how many calls do anything but refuse a null pointer
 */
#include <errno.h>
#include <jobhook/segment.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_BYTES = 32, BACKENDS = 4 };
static const char *const backends[BACKENDS] = {"auto", "posix", "hugetlb", "sysv"};
static jobhook_segment segment;
static char *address;
static char **words;

static const char *next_word(void) {
    if (*words == NULL) exit(2);
    return *words++;
}

static int create(void) {
    const char *name = next_word();
    const size_t size = strtoull(next_word(), NULL, 10);
    const char *wanted = next_word();
    int backend = 0;
    while (backend < BACKENDS && strcmp(wanted, backends[backend]) != 0) backend++;
    return jobhook_segment_create(&segment, name, size, (enum jobhook_backend)backend);
}

static int attach(void) {
    char *attached = jobhook_segment_attach(&segment);
    if (attached == NULL) return -1;
    address = attached;
    return 0;
}

static int transfer(int is_saving) {
    FILE *file = fopen(next_word(), is_saving ? "wb" : "rb");
    if (file == NULL) return -1;
    const size_t count =
        is_saving ? fwrite(&segment, sizeof segment, 1, file) : fread(&segment, sizeof segment, 1, file);
    return fclose(file) == 0 && count == 1 ? 0 : -1;
}

static int is_accepted(int result) { return result == 0 || errno != EINVAL; }

static int calls_that_accept(const jobhook_segment *bad) {
    int count = is_accepted(jobhook_segment_attach(bad) == NULL ? -1 : 0);
    count += is_accepted(jobhook_segment_detach(bad, address));
    return count + is_accepted(jobhook_segment_unlink(bad));
}

static int damage(void) {
    int count = 0;
    for (size_t bit = 0; bit < 8 * sizeof segment; bit++) {
        jobhook_segment bad = segment;
        ((unsigned char *)&bad)[bit / 8] ^= (unsigned char)(1 << bit % 8);
        count += calls_that_accept(&bad);
    }
    return printf("%d\n", count);
}

static int nulls(void) {
    int count = calls_that_accept(NULL);
    count += is_accepted(jobhook_segment_create(NULL, "name", 1, JOBHOOK_BACKEND_AUTO));
    count += is_accepted(jobhook_segment_create(&segment, NULL, 1, JOBHOOK_BACKEND_AUTO));
    count += is_accepted(jobhook_segment_open(NULL, "name"));
    count += is_accepted(jobhook_segment_open(&segment, NULL));
    count += is_accepted(jobhook_segment_detach(&segment, NULL));
    return printf("%d\n", count);
}

static int call(const char *name) {
    if (strcmp(name, "create") == 0) return create();
    if (strcmp(name, "open") == 0) return jobhook_segment_open(&segment, next_word());
    if (strcmp(name, "attach") == 0) return attach();
    if (strcmp(name, "detach") == 0) return jobhook_segment_detach(&segment, address);
    if (strcmp(name, "unlink") == 0) return jobhook_segment_unlink(&segment);
    if (strcmp(name, "show") == 0) return printf("%s %zu\n", backends[segment.backend], segment.size);
    if (strcmp(name, "save") == 0) return transfer(1);
    if (strcmp(name, "load") == 0) return transfer(0);
    if (strcmp(name, "damage") == 0) return damage();
    if (strcmp(name, "nulls") == 0) return nulls();
    if (address == NULL) exit(3);
    char *text = address + segment.size - TEXT_BYTES;
    if (strcmp(name, "put") == 0) return snprintf(text, TEXT_BYTES, "%s", next_word());
    if (strcmp(name, "get") == 0) return printf("%.*s\n", TEXT_BYTES, text);
    if (strcmp(name, "fill") != 0) exit(2);
    memset(address, 1, segment.size);
    return 0;
}

int main(int argc, char **argv) {
    (void)argc;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (words = argv + 1; *words != NULL;) {
        const char *name = next_word();
        if (call(name) < 0) printf("%s: errno %d\n", name, errno);
    }
    return 0;
}
