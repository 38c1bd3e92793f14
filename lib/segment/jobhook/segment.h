/* Named shared-memory segments for the processes of one job. See jobhook_segment(3). */
#ifndef JOBHOOK_SEGMENT_H
#define JOBHOOK_SEGMENT_H

/* NOLINTBEGIN: this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define JOBHOOK_SEGMENT_NAME_MAX 128

enum jobhook_backend {
  JOBHOOK_BACKEND_AUTO, /* The best that works: hugetlb for a whole number of huge pages, then posix, then
                           sysv. */
  JOBHOOK_BACKEND_POSIX,
  JOBHOOK_BACKEND_HUGETLB,
  JOBHOOK_BACKEND_SYSV
};

/* Plain data: copy it, or send it to another process of the job. Read its members, but don't change them. */
typedef struct jobhook_segment {
  size_t size;
  enum jobhook_backend backend; /* Never AUTO. */
  char name[JOBHOOK_SEGMENT_NAME_MAX + 4];
  uint64_t identity[2]; /* Tells it from a later segment of the same name. */
  uint64_t checksum;
} jobhook_segment;

/* Each returns -1 or NULL, and sets errno, if it fails. */
int jobhook_segment_create(jobhook_segment* segment, const char* name, size_t size,
                           enum jobhook_backend backend);
int jobhook_segment_open(jobhook_segment* segment, const char* name);
void* jobhook_segment_attach(const jobhook_segment* segment);
int jobhook_segment_detach(const jobhook_segment* segment, void* address);
int jobhook_segment_unlink(const jobhook_segment* segment);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
