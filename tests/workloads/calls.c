// calls MARK COUNT [PER_SECOND]: makes COUNT system calls that a trace can count and tell from any other:
// lseek(MARK, 0), lseek(MARK, 1) and so on. Prints the seconds that they took.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  const int mark = atoi(argv[1]);
  const long count = atol(argv[2]);
  const double rate = argc > 3 ? atof(argv[3]) : 0;
  const double began = now();
  for (long call = 0; call < count; ++call) {
    // A millisecond's worth at a time.
    while (rate > 0 && call % (long)(rate / 1000 + 1) == 0 && now() < began + (double)call / rate) usleep(500);
    lseek(mark, call, SEEK_SET);
  }
  printf("%f\n", now() - began);
  return 0;
}
