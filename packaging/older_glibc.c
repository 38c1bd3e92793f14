// What jobhook and GCC's runtime use of glibc 2.35 and 2.36, so that a build on Debian 12 also runs on
// glibc 2.34, as RHEL 9 has. The definitions are hidden, so no other library gets them.
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))

HIDDEN int open_tree(int directory, const char* path, unsigned flags) {
  return (int)syscall(SYS_open_tree, directory, path, flags);
}

HIDDEN int move_mount(int from_directory, const char* from, int to_directory, const char* to,
                      unsigned flags) {
  return (int)syscall(SYS_move_mount, from_directory, from, to_directory, to, flags);
}

// libstdc++'s std::random_device names it.
HIDDEN uint32_t arc4random(void) {
  uint32_t value = 0;
  while (getrandom(&value, sizeof value, 0) != sizeof value) {
    if (errno != EINTR) abort();
  }
  return value;
}

// The unwinder asks which table describes an address. On these processors it reads nothing else of the
// answer.
#if __GLIBC_PREREQ(2, 35) && (defined(__x86_64__) || defined(__aarch64__))
struct search {
  uintptr_t address;
  void* table;
};

static int search_object(struct dl_phdr_info* object, size_t size, void* data) {
  (void)size;
  struct search* search = data;
  int holds_address = 0;
  search->table = NULL;
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const ElfW(Phdr)* segment = &object->dlpi_phdr[i];
    const uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz) holds_address = 1;
    if (segment->p_type == PT_GNU_EH_FRAME) search->table = (void*)start;
  }
  return holds_address;
}

HIDDEN int _dl_find_object(void* address, struct dl_find_object* result) {
  struct search search = {.address = (uintptr_t)address};
  if (dl_iterate_phdr(search_object, &search) == 0) return -1;
  *result = (struct dl_find_object){.dlfo_eh_frame = search.table};
  return 0;
}
#endif
