/* pingpong [BYTES...]: two ranks pass a message back and forth for a second at each size. Rank 0 prints the
 * median round trip. Each rank first says where it is, and which files of /dev/shm it has mapped. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_TRIPS = 1000000, AGAIN = 0, LAST = 1 };

static void introduce(int rank) {
  char line[512] = "";
  if (readlink("/proc/self/ns/mnt", line, sizeof line - 1) > 0) printf("rank %d is in %s\n", rank, line);
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps) != NULL) {
    const char* path = strstr(line, "/dev/shm/");
    if (path != NULL) printf("rank %d maps %s", rank, path);
  }
  fclose(maps);
  fflush(stdout);
}

static int compare(const void* left, const void* right) {
  const double difference = *(const double*)left - *(const double*)right;
  return (difference > 0) - (difference < 0);
}

static void ping(unsigned char* message, int size) {
  static double trips[MOST_TRIPS];
  const double end = MPI_Wtime() + 1;
  int count = 0;
  for (int tag = AGAIN; tag != LAST; count++) {
    const double start = MPI_Wtime();
    if (start > end || count == MOST_TRIPS - 1) tag = LAST;
    const unsigned char answer = message[size - 1] + 1;
    MPI_Send(message, size, MPI_BYTE, 1, tag, MPI_COMM_WORLD);
    MPI_Recv(message, size, MPI_BYTE, 1, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (message[size - 1] != answer) MPI_Abort(MPI_COMM_WORLD, 1);
    trips[count] = MPI_Wtime() - start;
  }
  qsort(trips, count, sizeof *trips, compare);
  printf("%d bytes: %.3f us\n", size, trips[count / 2] * 1e6);
}

static void pong(unsigned char* message, int size) {
  MPI_Status status;
  do {
    MPI_Recv(message, size, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    message[size - 1]++;
    MPI_Send(message, size, MPI_BYTE, 0, status.MPI_TAG, MPI_COMM_WORLD);
  } while (status.MPI_TAG != LAST);
}

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  introduce(rank);
  for (int i = 1; i < argc; i++) {
    const int size = atoi(argv[i]);
    unsigned char* message = size > 0 ? calloc(size, 1) : NULL;
    if (message == NULL) MPI_Abort(MPI_COMM_WORLD, 2);
    (rank == 0 ? ping : pong)(message, size);
    free(message);
  }
  return MPI_Finalize();
}
