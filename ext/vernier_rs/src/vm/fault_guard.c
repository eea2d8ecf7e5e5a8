/* Rust can't soundly call a function that returns twice, so the jump is here. */

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>

/* macOS notes in the kernel that a thread is on its alternate stack, and only a jump that restores
   the signal mask clears that. Elsewhere the handler restores the mask, which saves a system call. */
#ifdef __APPLE__
#define SAVES_MASK 1
#else
#define SAVES_MASK 0
#endif

/* Calls work(data), with *exit_point set meanwhile. False if it left by vernier_rs_bail_out. */
bool vernier_rs_attempt(void (*work)(void *), void *data, void *volatile *exit_point) {
    sigjmp_buf here;
    if (sigsetjmp(here, SAVES_MASK) != 0) {
        *exit_point = NULL;
        return false;
    }
    *exit_point = &here;
    work(data);
    *exit_point = NULL;
    return true;
}

_Noreturn void vernier_rs_bail_out(void *exit_point) {
    siglongjmp(*(sigjmp_buf *)exit_point, 1);
}
