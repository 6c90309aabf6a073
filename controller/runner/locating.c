/* Asks the agent about the targets of `process` probes and of `inside`, and passes that on. */
#include "common/protocol.h"
#include "controller/runner/state.h"

typedef struct {
    Runner *runner;
    const NamedProbe *probe;
    bool asking;
} Locator;

static void locator_on_reply(void *subject, const json_t *reply, const GError *error)
{
    Locator *locator = subject;
    const World *world = locator->runner->setup.world;
    locator->asking = false;
    Whereabouts whereabouts = whereabouts_read(reply, error);
    world->probe_located(world->context, locator->probe->index, &whereabouts);
}

static void locator_on_first_reply(void *subject, const json_t *reply, const GError *error)
{
    const Locator *locator = subject;
    const NamedProbe *probe = locator->probe;
    locator->runner->plans_awaited--;
    const char *absent = whereabouts_read(reply, error).absent;
    if (error)
        runner_stop(locator->runner, verdict_of_error(error), "probe %s: %s", probe->name, absent);
    else if (absent && probe_is_inside(probe->spec))
        runner_stop(locator->runner, VERDICT_REFUSED, "probe %s cannot run inside its target: %s",
                    probe->name, absent);
    locator_on_reply(subject, reply, error);
}

static void locator_ask(Locator *locator, ReplyHandler handler)
{
    const NamedProbe *probe = locator->probe;
    locator->asking = true;
    session_request(post_of(locator->runner, locator->runner->setup.roster->here)->session,
                    "locate",
                    json_pack("{si sO}", "probe", probe->index, "target", probe->spec->target),
                    handler, locator);
}

void locators_post(Runner *runner)
{
    runner->locators = g_ptr_array_new_with_free_func(g_free);
    PTR_ARRAY_FOREACH (const NamedProbe, probe, runner->experiment->probes) {
        if (!probe->spec->target || probe->hosts)
            continue;
        Locator *locator = g_new(Locator, 1);
        *locator = (Locator){runner, probe, false};
        g_ptr_array_add(runner->locators, locator);
        runner->plans_awaited++;
        locator_ask(locator, locator_on_first_reply);
    }
}

void runner_locate(Runner *runner, unsigned probe)
{
    if (runner_is_done(runner) || runner->closing)
        return;
    PTR_ARRAY_FOREACH (Locator, locator, runner->locators)
        if (locator->probe->index == probe && !locator->asking)
            locator_ask(locator, locator_on_reply);
}
