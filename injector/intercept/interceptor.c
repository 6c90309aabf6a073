#include "injector/intercept/interceptor.h"

#include <bpf/bpf.h>
#include <sys/eventfd.h>

#include "injector/intercept/attempt.h"
#include "injector/intercept/dns/intake.h"
#include "injector/intercept/door.h"

typedef struct Errand Errand;

/* What the worker has the thread do, while it waits. */
struct Errand {
    bool (*run)(Interceptor *interceptor, const Errand *errand);
    Tamper *tamper;
    const GArray *orders;
    GError **error;
    bool succeeded;
};

bool rule_hears(const Network *network, unsigned slot, const struct arrival *arrival, bool anyone)
{
    struct hearing hearing = {.arrival = *arrival, .rule = slot, .anyone = anyone};
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = &hearing, .data_size_in = sizeof hearing);
    return bpf_prog_test_run_opts(bpf_program__fd(network->bpf->progs.squall_hear), &run) == 0 &&
           run.retval;
}

static void interceptor_review(Interceptor *interceptor)
{
    PTR_ARRAY_FOREACH (Tamper, tamper, interceptor->tampers) {
        if (tamper->started && !tamper->introduced) {
            tamper->introduced = true;
            origins_introduce(interceptor, tamper);
        }
        if (tamper->stopped && !tamper->dismissed) {
            tamper->dismissed = true;
            origins_dismiss(interceptor, tamper);
        }
    }
    attempts_wake(interceptor);
}

static void on_ringing(evutil_socket_t bell, G_GNUC_UNUSED short what, void *context)
{
    Interceptor *interceptor = context;
    eventfd_read(bell, &(eventfd_t){0});
    interceptor_review(interceptor);
    for (Errand *errand = NULL; (errand = g_async_queue_try_pop(interceptor->errands));) {
        errand->succeeded = errand->run(interceptor, errand);
        g_async_queue_push(interceptor->done, errand);
    }
}

void interceptor_nudge(Interceptor *interceptor)
{
    eventfd_write(interceptor->bell, 1);
}

static bool interceptor_ask(Interceptor *interceptor, Errand errand)
{
    g_async_queue_push(interceptor->errands, &errand);
    interceptor_nudge(interceptor);
    g_async_queue_pop(interceptor->done);
    return errand.succeeded;
}

static void *interceptor_run(void *context)
{
    Interceptor *interceptor = context;
    event_base_dispatch(interceptor->loop);
    while (interceptor->origins.head) {
        Origin *origin = interceptor->origins.head->data;
        origin->methods->close(origin, true);
    }
    return NULL;
}

static void interceptor_free(Interceptor *interceptor)
{
    g_clear_pointer(&interceptor->intake, intake_free);
    event_free(interceptor->sweep);
    event_free(interceptor->ringing);
    event_base_free(interceptor->loop);
    fd_clear(&interceptor->bell);
    g_async_queue_unref(interceptor->errands);
    g_async_queue_unref(interceptor->done);
    g_hash_table_unref(interceptor->doors);
    g_hash_table_unref(interceptor->outposts);
    g_ptr_array_unref(interceptor->tampers);
    g_free(interceptor);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Interceptor, interceptor_free)

/* An origin takes two descriptors, and a fifth of them all is left to the rest of the agent. */
static Interceptor *interceptor_new(Network *network, GError **error)
{
    g_autoptr(Interceptor) interceptor = g_new0(Interceptor, 1);
    interceptor->network = network;
    interceptor->loop = loop_new();
    interceptor->tampers = g_ptr_array_new_with_free_func(tamper_unref);
    interceptor->outposts = g_hash_table_new(g_int64_hash, g_int64_equal);
    interceptor->doors = g_hash_table_new(g_int64_hash, g_int64_equal);
    interceptor->room = (unsigned)getdtablesize() / 5 * 2;
    interceptor->sweep = evtimer_new(interceptor->loop, origins_sweep, interceptor);
    interceptor->errands = g_async_queue_new();
    interceptor->done = g_async_queue_new();
    interceptor->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    interceptor->ringing = event_new(interceptor->loop, interceptor->bell, EV_READ | EV_PERSIST,
                                     on_ringing, interceptor);
    if (interceptor->bell < 0 || event_add(interceptor->ringing, NULL) < 0) {
        error_set_errno(error, errno, "cannot start the interceptor");
        return NULL;
    }
    interceptor->intake = intake_new(interceptor, error);
    if (interceptor->intake)
        interceptor->thread = g_thread_try_new("squall", interceptor_run, interceptor, error);
    return interceptor->thread ? g_steal_pointer(&interceptor) : NULL;
}

static bool errand_enlist(Interceptor *interceptor, const Errand *errand)
{
    g_ptr_array_add(interceptor->tampers, tamper_ref(errand->tamper));
    return true;
}

bool interceptor_enlist(Injector *injector, Tamper *tamper, GError **error)
{
    if (!injector->interceptor)
        injector->interceptor = interceptor_new(injector->network, error);
    return injector->interceptor &&
           interceptor_ask(injector->interceptor, (Errand){errand_enlist, .tamper = tamper});
}

/* True if it was the last. */
static bool errand_discharge(Interceptor *interceptor, const Errand *errand)
{
    doors_place(interceptor, errand->tamper, NULL, NULL);
    g_ptr_array_remove(interceptor->tampers, errand->tamper);
    return interceptor->tampers->len == 0 && event_base_loopbreak(interceptor->loop) == 0;
}

void interceptor_discharge(Injector *injector, Tamper *tamper)
{
    if (!interceptor_ask(injector->interceptor, (Errand){errand_discharge, .tamper = tamper}))
        return;
    g_thread_join(injector->interceptor->thread);
    interceptor_free(g_steal_pointer(&injector->interceptor));
}

static bool errand_place(Interceptor *interceptor, const Errand *errand)
{
    return doors_place(interceptor, errand->tamper, errand->orders, errand->error);
}

bool interceptor_place(Interceptor *interceptor, Tamper *tamper, const GArray *orders,
                       GError **error)
{
    return interceptor_ask(interceptor, (Errand){errand_place, tamper, orders, error, false});
}

static bool errand_widen(Interceptor *interceptor, const Errand *errand)
{
    if (!errand->tamper->dismissed)
        origins_introduce(interceptor, errand->tamper);
    return true;
}

void interceptor_widen(Interceptor *interceptor, Tamper *tamper)
{
    interceptor_ask(interceptor, (Errand){errand_widen, .tamper = tamper});
}

static bool errand_collect(Interceptor *interceptor, G_GNUC_UNUSED const Errand *errand)
{
    interceptor_review(interceptor);
    doors_admit(interceptor);
    intake_read(interceptor->intake);
    return true;
}

void interceptor_collect(Interceptor *interceptor)
{
    interceptor_ask(interceptor, (Errand){.run = errand_collect});
}
