#pragma once

#include "directory.h"

/* Each operation is given a segment with its name, and returns 0 or an errno. */
struct jobhook_operations {
  /* Reserves all of `size`, which it may round up, and fills in the identity. */
  int (*create)(int directory, mode_t mode, jobhook_segment* segment);
  /* Fills in the size and identity. ENOENT if the name is no segment of this kind. */
  int (*find)(int directory, jobhook_segment* segment);
  /* ESTALE if the name has passed to another segment. */
  int (*map)(int directory, const jobhook_segment* segment, void** address);
  int (*unmap)(const jobhook_segment* segment, void* address);
  int (*remove)(int directory, const jobhook_segment* segment);
};

extern const struct jobhook_operations jobhook_posix;
extern const struct jobhook_operations jobhook_hugetlb;
extern const struct jobhook_operations jobhook_sysv;

/* 0 if no hugetlbfs is in reach. */
size_t jobhook_huge_page_size(int directory);
