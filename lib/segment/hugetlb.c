/* A file in a hugetlbfs: the job's own, or else the system's. Its name is a link to it. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "backend.h"

struct pool {
  int fd;
  const char* path;
  size_t page_size;
};

static int open_pool(int directory, struct pool* pool) {
  static const char* const paths[] = {JOBHOOK_HUGETLB_FOLDER, "/dev/hugepages"};
  for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
    struct statfs status;
    const int fd = openat(directory, paths[i], O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) continue;
    if (fstatfs(fd, &status) == 0 && (unsigned)status.f_type == HUGETLBFS_MAGIC) {
      *pool = (struct pool){fd, paths[i], (size_t)status.f_bsize};
      return 0;
    }
    close(fd);
  }
  return ENODEV;
}

static void write_target(char target[PATH_MAX], const struct pool* pool, const jobhook_segment* segment) {
  (void)snprintf(target, PATH_MAX, "%s/%s", pool->path, segment->name);
}

size_t jobhook_huge_page_size(int directory) {
  struct pool pool;
  if (open_pool(directory, &pool) != 0) return 0;
  close(pool.fd);
  return pool.page_size;
}

static int create_huge(int directory, mode_t mode, jobhook_segment* segment) {
  struct pool pool;
  int error = open_pool(directory, &pool);
  if (error != 0) return error;
  segment->size += (pool.page_size - segment->size % pool.page_size) % pool.page_size;
  error = jobhook_posix.create(pool.fd, mode, segment);
  char target[PATH_MAX];
  write_target(target, &pool, segment);
  if (error == 0 && symlinkat(target, directory, segment->name) != 0) {
    error = errno;
    jobhook_posix.remove(pool.fd, segment);
  }
  close(pool.fd);
  return error;
}

static int find_huge(int directory, jobhook_segment* segment) {
  struct pool pool;
  if (open_pool(directory, &pool) != 0) return ENOENT;
  char expected[PATH_MAX];
  char target[PATH_MAX] = "";
  write_target(expected, &pool, segment);
  const int is_linked =
      readlinkat(directory, segment->name, target, sizeof target - 1) > 0 && strcmp(target, expected) == 0;
  const int error = is_linked ? jobhook_posix.find(pool.fd, segment) : ENOENT;
  close(pool.fd);
  return error;
}

static int map_huge(int directory, const jobhook_segment* segment, void** address) {
  struct pool pool;
  int error = open_pool(directory, &pool);
  if (error != 0) return error;
  error = jobhook_posix.map(pool.fd, segment, address);
  close(pool.fd);
  return error;
}

static int unmap_huge(const jobhook_segment* segment, void* address) {
  return jobhook_posix.unmap(segment, address);
}

static int remove_huge(int directory, const jobhook_segment* segment) {
  struct pool pool;
  int error = open_pool(directory, &pool);
  if (error != 0) return error;
  error = jobhook_posix.remove(directory, segment);
  if (error == 0) error = jobhook_posix.remove(pool.fd, segment);
  close(pool.fd);
  return error;
}

const struct jobhook_operations jobhook_hugetlb = {create_huge, find_huge, map_huge, unmap_huge, remove_huge};
