/* Checks names and descriptors, and chooses the back end. */
#include <errno.h>
#include <string.h>

#include "descriptor.h"

static const struct jobhook_operations* const backends[] = {
    [JOBHOOK_BACKEND_POSIX] = &jobhook_posix,
    [JOBHOOK_BACKEND_HUGETLB] = &jobhook_hugetlb,
    [JOBHOOK_BACKEND_SYSV] = &jobhook_sysv,
};

/* FNV-1a. No member leaves padding before the next. */
static uint64_t checksum_of(const jobhook_segment* segment) {
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < offsetof(jobhook_segment, checksum); i++)
    hash = (hash ^ ((const unsigned char*)segment)[i]) * 0x100000001b3;
  return hash;
}

static int check_name(const char* name) {
  if (name == NULL || name[0] == '\0' || name[0] == '.') return EINVAL;
  const size_t length = strnlen(name, JOBHOOK_SEGMENT_NAME_MAX + 1);
  if (length > JOBHOOK_SEGMENT_NAME_MAX) return ENAMETOOLONG;
  return memchr(name, '/', length) == NULL ? 0 : EINVAL;
}

static int begin(jobhook_segment* draft, const jobhook_segment* result, const char* name) {
  const int error = result == NULL ? EINVAL : check_name(name);
  memset(draft, 0, sizeof *draft);
  if (error == 0) memcpy(draft->name, name, strlen(name));
  return error;
}

static int finish(jobhook_segment* result, jobhook_segment* draft, int error) {
  if (error != 0) return jobhook_fail(error);
  draft->checksum = checksum_of(draft);
  *result = *draft;
  return 0;
}

int jobhook_fail(int error) {
  errno = error;
  return -1;
}

const struct jobhook_operations* jobhook_operations_of(const jobhook_segment* segment) {
  const int is_sound = segment != NULL && segment->checksum == checksum_of(segment) &&
                       check_name(segment->name) == 0 && segment->backend >= JOBHOOK_BACKEND_POSIX &&
                       segment->backend <= JOBHOOK_BACKEND_SYSV;
  return is_sound ? backends[segment->backend] : NULL;
}

int jobhook_check_current(int directory, const jobhook_segment* segment) {
  jobhook_segment now;
  if (jobhook_operations_of(segment) == NULL) return EINVAL;
  if (jobhook_segment_open_at(directory, &now, segment->name) != 0) return errno == EAGAIN ? ESTALE : errno;
  return now.checksum == segment->checksum ? 0 : ESTALE;
}

static int create_with(enum jobhook_backend backend, int directory, mode_t mode, jobhook_segment* draft) {
  draft->backend = backend;
  return backends[backend]->create(directory, mode, draft);
}

static int create_with_best(int directory, mode_t mode, jobhook_segment* draft) {
  const size_t huge_page = jobhook_huge_page_size(directory);
  if (huge_page != 0 && draft->size % huge_page == 0 &&
      create_with(JOBHOOK_BACKEND_HUGETLB, directory, mode, draft) == 0)
    return 0;
  const int error = create_with(JOBHOOK_BACKEND_POSIX, directory, mode, draft);
  /* A full /dev/shm is a limit that somebody set, and System V would be a way around it. */
  return error == EOPNOTSUPP ? create_with(JOBHOOK_BACKEND_SYSV, directory, mode, draft) : error;
}

int jobhook_segment_create_at(int directory, mode_t mode, jobhook_segment* segment, const char* name,
                              size_t size, enum jobhook_backend backend) {
  jobhook_segment draft;
  int error = begin(&draft, segment, name);
  if (error == 0 && (size == 0 || (unsigned)backend > JOBHOOK_BACKEND_SYSV)) error = EINVAL;
  if (error == 0 && size > PTRDIFF_MAX / 2) error = EOVERFLOW;
  if (error != 0) return jobhook_fail(error);
  draft.size = size;
  error = backend == JOBHOOK_BACKEND_AUTO ? create_with_best(directory, mode, &draft)
                                          : create_with(backend, directory, mode, &draft);
  return finish(segment, &draft, error);
}

int jobhook_segment_open_at(int directory, jobhook_segment* segment, const char* name) {
  jobhook_segment draft;
  int error = begin(&draft, segment, name);
  if (error != 0) return jobhook_fail(error);
  error = ENOENT;
  for (unsigned backend = JOBHOOK_BACKEND_POSIX; backend <= JOBHOOK_BACKEND_SYSV && error == ENOENT;
       backend++) {
    draft.backend = (enum jobhook_backend)backend;
    error = backends[backend]->find(directory, &draft);
  }
  return finish(segment, &draft, error);
}

int jobhook_segment_unlink_at(int directory, const jobhook_segment* segment) {
  int error = jobhook_check_current(directory, segment);
  if (error == 0) error = backends[segment->backend]->remove(directory, segment);
  return error == 0 ? 0 : jobhook_fail(error);
}
