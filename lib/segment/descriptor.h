#pragma once

#include "backend.h"

/* NULL if the descriptor is damaged. */
const struct jobhook_operations* jobhook_operations_of(const jobhook_segment* segment);

/* 0 if its name still leads to it; else EINVAL, ENOENT or ESTALE. */
int jobhook_check_current(int directory, const jobhook_segment* segment);

/* Sets errno and returns -1. */
int jobhook_fail(int error);
