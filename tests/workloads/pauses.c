/* pauses [ANYTHING...]: waits for a signal, so that it can stand for any command line. */
#include <unistd.h>

int main(void) { return pause(); }
