// Broken on purpose, in the way that its argument names.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sigjmp_buf recovery;
static void recover(int number) { siglongjmp(recovery, number); }

void *write_through_null(void *nothing) { return *(volatile char *)nothing = 1, nothing; }
void give_up(void) { abort(); }
int recurse(int depth) { volatile char pad[256] = {depth}; return recurse(depth + 1) + pad[0]; }

int main(int count, char **words) {
    const char *how = words[1];
    if (!strcmp(how, "segv")) write_through_null(0);
    if (!strcmp(how, "abort")) give_up();
    if (!strcmp(how, "overflow")) recurse(0);
    if (!strcmp(how, "thread")) {
        pthread_t thread;
        pthread_create(&thread, 0, write_through_null, 0);
        pthread_join(thread, 0);
    }
    if (!strcmp(how, "handled")) {
        signal(SIGSEGV, recover);
        if (!sigsetjmp(recovery, 1)) write_through_null(0);
    }
    if (!strcmp(how, "hog"))
        for (int i = 0; i < 2000; i++) memset(malloc(1 << 20), 1, 1 << 20), usleep(500);
    return 0;
}
