/* A file in a tmpfs, which is what shm_open finds. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend.h"

static int describe_file(const struct stat* status, jobhook_segment* segment) {
  if (!S_ISREG(status->st_mode)) return ENOENT;
  /* Its creator has yet to give it a size. */
  if (status->st_size == 0) return EAGAIN;
  segment->size = (size_t)status->st_size;
  segment->identity[0] = status->st_dev;
  segment->identity[1] = status->st_ino;
  return 0;
}

static int create_file(int directory, mode_t mode, jobhook_segment* segment) {
  const int file = openat(directory, segment->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (file < 0) return errno;
  /* Merely setting the size would leave a shortage to show later, as a bus error. */
  struct stat status;
  const int failed = fchmod(file, mode) != 0 ||
                     TEMP_FAILURE_RETRY(fallocate(file, 0, 0, (off_t)segment->size)) != 0 ||
                     fstat(file, &status) != 0;
  const int error = failed ? errno : describe_file(&status, segment);
  if (error != 0) unlinkat(directory, segment->name, 0);
  close(file);
  return error;
}

static int find_file(int directory, jobhook_segment* segment) {
  struct stat status;
  if (fstatat(directory, segment->name, &status, AT_SYMLINK_NOFOLLOW) != 0) return errno;
  return describe_file(&status, segment);
}

static int map_file(int directory, const jobhook_segment* segment, void** address) {
  const int file = openat(directory, segment->name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return errno;
  struct stat status;
  int error = fstat(file, &status) == 0 ? 0 : errno;
  if (error == 0 && (status.st_dev != segment->identity[0] || status.st_ino != segment->identity[1] ||
                     (size_t)status.st_size < segment->size)) {
    error = ESTALE;
  }
  if (error == 0) {
    *address = mmap(NULL, segment->size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (*address == MAP_FAILED) error = errno;
  }
  close(file);
  return error;
}

static int unmap_file(const jobhook_segment* segment, void* address) {
  return munmap(address, segment->size) == 0 ? 0 : errno;
}

static int remove_file(int directory, const jobhook_segment* segment) {
  return unlinkat(directory, segment->name, 0) == 0 ? 0 : errno;
}

const struct jobhook_operations jobhook_posix = {create_file, find_file, map_file, unmap_file, remove_file};
