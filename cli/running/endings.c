#include "cli/running/endings.h"

#include "controller/run.h"

static void ending_pass_over(int number G_GNUC_UNUSED)
{
}

void endings_defer(void)
{
    sigset_t endings = endings_list();
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
    const struct sigaction once = {.sa_handler = ending_pass_over,
                                   .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&endings, number) == 1)
            sigaction(number, &once, NULL);
}

/* A handler that has run has reset itself. */
bool endings_restore(void)
{
    sigset_t endings = endings_list();
    pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
    bool passed_over = false;
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&endings, number) == 1)
            passed_over |= signal(number, SIG_DFL) == SIG_DFL;
    return passed_over;
}
