/* The public interface, over /dev/shm. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "descriptor.h"

#define PUBLIC __attribute__((visibility("default")))

/* munmap accepts any address, so only this list keeps a second detach from unmapping a later mapping. */
struct attachment {
  struct attachment* next;
  void* address;
  uint64_t checksum;
};
static struct attachment* attachments;
static pthread_mutex_t attachments_lock = PTHREAD_MUTEX_INITIALIZER;

static int open_directory(void) { return open("/dev/shm", O_PATH | O_DIRECTORY | O_CLOEXEC); }

static int close_with(int directory, int result) {
  const int error = errno;
  close(directory);
  errno = error;
  return result;
}

PUBLIC int jobhook_segment_create(jobhook_segment* segment, const char* name, size_t size,
                                  enum jobhook_backend backend) {
  const int directory = open_directory();
  return directory < 0 ? -1
                       : close_with(directory,
                                    jobhook_segment_create_at(directory, 0600, segment, name, size, backend));
}

PUBLIC int jobhook_segment_open(jobhook_segment* segment, const char* name) {
  const int directory = open_directory();
  return directory < 0 ? -1 : close_with(directory, jobhook_segment_open_at(directory, segment, name));
}

PUBLIC int jobhook_segment_unlink(const jobhook_segment* segment) {
  const int directory = open_directory();
  return directory < 0 ? -1 : close_with(directory, jobhook_segment_unlink_at(directory, segment));
}

PUBLIC void* jobhook_segment_attach(const jobhook_segment* segment) {
  const int directory = open_directory();
  if (directory < 0) return NULL;
  struct attachment* attachment = malloc(sizeof *attachment);
  void* address = NULL;
  int error = attachment == NULL ? ENOMEM : jobhook_check_current(directory, segment);
  if (error == 0) error = jobhook_operations_of(segment)->map(directory, segment, &address);
  close(directory);
  if (error != 0) {
    free(attachment);
    errno = error;
    return NULL;
  }
  pthread_mutex_lock(&attachments_lock);
  *attachment = (struct attachment){attachments, address, segment->checksum};
  attachments = attachment;
  pthread_mutex_unlock(&attachments_lock);
  return address;
}

PUBLIC int jobhook_segment_detach(const jobhook_segment* segment, void* address) {
  const struct jobhook_operations* operations = jobhook_operations_of(segment);
  if (operations == NULL) return jobhook_fail(EINVAL);
  pthread_mutex_lock(&attachments_lock);
  struct attachment** link = &attachments;
  while (*link != NULL && ((*link)->address != address || (*link)->checksum != segment->checksum))
    link = &(*link)->next;
  struct attachment* found = *link;
  if (found != NULL) *link = found->next;
  pthread_mutex_unlock(&attachments_lock);
  const int error = found == NULL ? EINVAL : operations->unmap(segment, address);
  free(found);
  return error == 0 ? 0 : jobhook_fail(error);
}
