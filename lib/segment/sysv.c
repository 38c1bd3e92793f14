/* A System V segment. Its name is a link to "sysv:KEY". Ids start at 0 in every IPC namespace, so only a
 * random key keeps a descriptor from meaning some other segment in another. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <unistd.h>

#include "backend.h"

enum { LINK_LENGTH = 32, KEY = 0, ID = 1 };
static const char prefix[] = "sysv:";

static int map_sysv(int directory, const jobhook_segment* segment, void** address) {
  (void)directory;
  *address = shmat((int)segment->identity[ID], NULL, 0);
  return (intptr_t)*address == -1 ? errno : 0;
}

static int unmap_sysv(const jobhook_segment* segment, void* address) {
  (void)segment;
  return shmdt(address) == 0 ? 0 : errno;
}

/* shmget charges nobody; the first touch of a page does. */
static int reserve(const jobhook_segment* segment) {
  void* address = NULL;
  const int error = map_sysv(-1, segment, &address);
  if (error != 0) return error;
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  for (size_t offset = 0; offset < segment->size; offset += page) ((volatile char*)address)[offset] = 0;
  return unmap_sysv(segment, address);
}

static int create_sysv(int directory, mode_t mode, jobhook_segment* segment) {
  int id = -1;
  uint32_t key = 0;
  do {
    if (getrandom(&key, sizeof key, 0) != sizeof key) return errno;
    key = (key >> 1) | 1; /* Never IPC_PRIVATE. */
    id = shmget((key_t)key, segment->size, (int)(IPC_CREAT | IPC_EXCL | mode));
  } while (id < 0 && errno == EEXIST);
  /* EINVAL is a size above the namespace's shmmax. */
  if (id < 0) return errno == EINVAL ? ENOSPC : errno;
  segment->identity[KEY] = key;
  segment->identity[ID] = (uint64_t)id;

  /* Named first, so that it can be found and removed if reserving gets this process killed. */
  char target[LINK_LENGTH];
  (void)snprintf(target, sizeof target, "%s0x%08x", prefix, key);
  int error = symlinkat(target, directory, segment->name) == 0 ? 0 : errno;
  if (error == 0) {
    error = reserve(segment);
    if (error != 0) unlinkat(directory, segment->name, 0);
  }
  if (error != 0) shmctl(id, IPC_RMID, NULL);
  return error;
}

static int find_sysv(int directory, jobhook_segment* segment) {
  char target[LINK_LENGTH] = "";
  if (readlinkat(directory, segment->name, target, sizeof target - 1) < 0 ||
      strncmp(target, prefix, strlen(prefix)) != 0)
    return ENOENT;
  const key_t key = (key_t)strtoul(target + strlen(prefix), NULL, 16);
  if (key == IPC_PRIVATE) return ENOENT;
  struct shmid_ds status;
  const int id = shmget(key, 0, 0);
  if (id < 0 || shmctl(id, IPC_STAT, &status) != 0) return errno;
  segment->size = status.shm_segsz;
  segment->identity[KEY] = (uint32_t)key;
  segment->identity[ID] = (uint64_t)id;
  return 0;
}

static int remove_sysv(int directory, const jobhook_segment* segment) {
  return shmctl((int)segment->identity[ID], IPC_RMID, NULL) == 0 && unlinkat(directory, segment->name, 0) == 0
             ? 0
             : errno;
}

const struct jobhook_operations jobhook_sysv = {create_sysv, find_sysv, map_sysv, unmap_sysv, remove_sysv};
