#include <jobhook/segment.h>
#include <stdio.h>

int main(void) {
  jobhook_segment made, found;
  if (jobhook_segment_create(&made, "consumer", 4096, JOBHOOK_BACKEND_AUTO) != 0) return 1;
  if (jobhook_segment_open(&found, "consumer") != 0) return 1;
  printf("%zu\n", found.size);
  return jobhook_segment_detach(&found, jobhook_segment_attach(&found)) || jobhook_segment_unlink(&made);
}
