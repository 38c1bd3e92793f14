/* The same operations in a directory other than /dev/shm, for jobhook itself. Not installed.
 *
 * Every segment has a name in the directory, so that all back ends share one set of names. For posix it is
 * the file itself; for the others, a link whose text says where the segment is. */
#pragma once

#include <sys/types.h>

#include "jobhook/segment.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Where jobhook mounts a hugetlbfs in a job's /dev/shm. */
#define JOBHOOK_HUGETLB_FOLDER ".hugetlb"

int jobhook_segment_create_at(int directory, mode_t mode, jobhook_segment* segment, const char* name,
                              size_t size, enum jobhook_backend backend);
int jobhook_segment_open_at(int directory, jobhook_segment* segment, const char* name);
int jobhook_segment_unlink_at(int directory, const jobhook_segment* segment);

#ifdef __cplusplus
}
#endif
