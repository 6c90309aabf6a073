/* Planning: the limits, the programs, and what the agent makes of each fault. Touches nothing. */
#include "common/protocol.h"
#include "controller/runner/state.h"

void plan_refuse(Task *task, const Post *post, const GError *error)
{
    Runner *runner = task->runner;
    g_autofree char *why = post ? post_blame(post, error->message) : g_strdup(error->message);
    if (runner->tasks->len > 1)
        runner_stop(runner, verdict_of_error(error), "%s: %s", task_result(task)->name, why);
    else
        runner_stop(runner, verdict_of_error(error), "%s", why);
}

static bool plan_admit_fault(const Task *task, GError **error)
{
    const Runner *runner = task->runner;
    const FaultSpec *spec = task->step->fault;
    if (fault_spec_is_sweeping(spec) && runner->experiment->abort->len == 0 &&
        !runner->setup.options->yes)
        return raise_error(error, ERROR_REFUSED,
                           "%s would strike the whole host; narrow it with peer or port, add an "
                           "abort rule, or pass --yes",
                           spec->kind->name);
    return policies_admit(runner->policies, spec->kind->name,
                          task->step->targets_command ? NULL : &spec->target,
                          task->step->lasts_longest ? 0 : fault_spec_harm(spec), error);
}

static bool plan_admit(const Task *task, GError **error)
{
    const World *world = task->runner->setup.world;
    const Step *step = task->step;
    return (!step->fault || plan_admit_fault(task, error)) &&
           (!step->argv || (step->hosts && !step->fault) ||
            world->command_find(world->context, step->argv[0], error));
}

static void plan_on_reply(void *subject, const json_t *reply, const GError *error)
{
    const Strike *strike = subject;
    Task *task = strike->task;
    Runner *runner = task->runner;
    runner->plans_awaited--;
    if (error) {
        plan_refuse(task, strike->post, error);
        return;
    }
    json_t *plan = json_object_get(reply, "plan");
    StepHost *host = strike_result(strike);
    host->plan = json_incref(plan);
    if (!host->name)
        host->name = g_strdup(strike->post->name);
    int64_t victims = (int64_t)json_array_size(json_object_get(plan, "victims"));
    g_autoptr(GError) refusal = NULL;
    if (!policies_admit_victims(runner->policies, victims, &refusal))
        plan_refuse(task, strike->post, refusal);

    /* What one host notes, the others mostly do too. The result has them all. */
    if (strike->post != task->posts->pdata[0] || runner->result->dry_run || runner->stopping)
        return;
    size_t i = 0;
    json_t *note = NULL;
    json_array_foreach (json_object_get(plan, "notes"), i, note)
        if (json_is_string(note))
            runner_tell(runner, "%s: %s", task_result(task)->name, json_string_value(note));
}

/* Puts the command's cgroup and the longest duration allowed in place of their stand-ins. */
static bool plan_complete(Task *task, GError **error)
{
    const Runner *runner = task->runner;
    g_autoptr(Node) keys = node_from_json(task->step->fault->json);
    if (task->step->targets_command)
        node_set(node_get(keys, "target"), "cgroup",
                 node_new_scalar(g_hash_table_lookup(runner->setup.command_cgroups, task->step)));
    if (task->step->lasts_longest)
        node_set(keys, "for",
                 node_new_scalar(message_text(runner->result->limits, "max_duration")));
    task->completed = fault_spec_load(keys, NULL, error);
    if (!task->completed)
        return false;
    g_free(task_result(task)->summary);
    task_result(task)->summary = fault_step_describe(task->step, task->completed);
    return true;
}

static GPtrArray *plan_resolve_peers(const Task *task, GError **error)
{
    g_autoptr(GPtrArray) struck = g_ptr_array_new();
    PTR_ARRAY_FOREACH (const Post, post, task->posts)
        g_ptr_array_add(struck, (Host *)post->host);
    return step_resolve_peers(task->step, fault_task_spec(task)->json, struck, task->runner->census,
                              task->runner->setup.seed, error);
}

static void plan_request(Task *task)
{
    const Step *step = task->step;
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) specs = NULL;
    if (((step->targets_command || step->lasts_longest) && !plan_complete(task, &error)) ||
        (step_has_peer_hosts(step) && !(specs = plan_resolve_peers(task, &error)))) {
        plan_refuse(task, NULL, error);
        return;
    }
    for (unsigned i = 0; i < task->strikes->len; i++) {
        Strike *strike = &g_array_index(task->strikes, Strike, i);
        json_t *spec = specs ? specs->pdata[i] : fault_task_spec(task)->json;
        task->runner->plans_awaited++;
        session_request(strike->post->session, "plan",
                        json_pack("{s:i, s:O}", "fault", task->number, "spec", spec), plan_on_reply,
                        strike);
    }
}

static void plan_on_open(void *subject, const json_t *reply, const GError *error)
{
    const Post *post = subject;
    Runner *runner = post->runner;
    runner->plans_awaited--;
    if (error) {
        g_autofree char *why = post_blame(post, error->message);
        runner_stop(runner, verdict_of_error(error), "%s", why);
        return;
    }
    session_set_open(post->session, true);
    json_t *limits = json_object_get(reply, "limits");
    if (runner->experiment->spreads)
        return;
    if (limits) {
        json_decref(runner->result->limits);
        runner->result->limits = json_incref(limits);
    }
    PTR_ARRAY_FOREACH (Task, task, runner->tasks)
        if (task->step->lasts_longest)
            plan_request(task);
}

static void plan_open(Runner *runner)
{
    const Experiment *experiment = runner->experiment;
    json_t *policies = json_array();
    PTR_ARRAY_FOREACH (const Policy, policy, runner->policies)
        json_array_append(policies, policy->json);
    g_autoptr(json_t) shared = json_pack(
        "{s:s, s:o, s:I, s:o, s:b, s:b, s:I, s:s*}", "run", runner->setup.id, "name",
        json_text(experiment->name), "seed", (json_int_t)runner->setup.seed, "policies", policies,
        "dry_run", runner->result->dry_run, "guarded", experiment->abort->len > 0, "length_ms",
        (json_int_t)(experiment_length(experiment) / MILLISECOND), "budget",
        experiment->spreads ? runner->setup.store : NULL);
    PTR_ARRAY_FOREACH (Post, post, runner->posts) {
        if (!post->enlisted)
            continue;
        if (!session_is_connected(post->session))
            session_connect(post->session);
        if (!runner->keeper || post->host == runner->setup.roster->here)
            runner->keeper = post;
        json_t *members = json_copy(shared);
        json_object_set_new(members, "strikes",
                            json_boolean(post->struck && !runner->result->dry_run));
        runner->plans_awaited++;
        session_request(post->session, "open", members, plan_on_open, post);
    }
}

static bool plan_choose_for(Task *task, GError **error)
{
    const Step *step = task->step;
    if (!step->fault && !(step->action == ACTION_RUN && step->hosts))
        return true;
    task->posts = posts_choose(task->runner, step->hosts, step->wave, error);
    PTR_ARRAY_FOREACH (Post, post, task->posts) {
        post->struck = true;
        StepHost host = {.name = g_strdup(post->name)};
        g_array_append_val(task_result(task)->hosts, host);
    }
    if (task->posts)
        task_spread(task);
    return task->posts != NULL;
}

/* A run that names no host still opens on this one, so that `stop` and `halt` reach it. */
static bool plan_needs_this_host(const Runner *runner)
{
    PTR_ARRAY_FOREACH (const NamedProbe, probe, runner->experiment->probes)
        if (probe->spec->target && !probe->hosts)
            return true;
    PTR_ARRAY_FOREACH (const Post, post, runner->posts)
        if (post->enlisted)
            return false;
    return true;
}

static bool plan_admit_hosts(Runner *runner, GError **error)
{
    Venture venture = {runner->experiment->abort->len > 0, false,
                       experiment_length(runner->experiment)};
    bool strikes = false;
    PTR_ARRAY_FOREACH (const Post, post, runner->posts) {
        strikes |= post->struck;
        venture.remote |= post->struck && post->host != runner->setup.roster->here;
    }
    return (!strikes || policies_admit_venture(runner->policies, &venture, error)) &&
           (!runner->experiment->spreads || booking_rehearse(runner, error));
}

static void plan_ask(Runner *runner)
{
    g_autoptr(GError) error = NULL;
    PTR_ARRAY_FOREACH (Task, task, runner->tasks) {
        if (!plan_choose_for(task, &error)) {
            plan_refuse(task, NULL, error);
            return;
        }
    }
    if (!lookouts_choose(runner, &error) || !plan_admit_hosts(runner, &error)) {
        runner_stop(runner, verdict_of_error(error), "%s", error->message);
        return;
    }
    if (plan_needs_this_host(runner))
        post_of(runner, runner->setup.roster->here)->enlisted = true;
    plan_open(runner);
    lookouts_post(runner);
    locators_post(runner);
    PTR_ARRAY_FOREACH (Task, task, runner->tasks) {
        if (task->step->fault && !task->step->lasts_longest)
            plan_request(task);
        else if (task->posts && !task->step->fault)
            remote_task_plan(task);
    }
}

void plan_start(Runner *runner)
{
    runner->result->limits = policies_describe(runner->policies);
    PTR_ARRAY_FOREACH (Task, task, runner->tasks) {
        g_autoptr(GError) error = NULL;
        if (!plan_admit(task, &error)) {
            plan_refuse(task, NULL, error);
            return;
        }
    }
    if (runner->experiment->spreads) {
        booking_read(runner);
        posts_take_census(runner);
    }
}

/* The second census is taken while the run is open on its hosts. Of two runs that share no record,
 * at least one therefore sees the other. */
bool plan_advance(Runner *runner)
{
    while (runner->plans_awaited == 0 && !runner->booking.busy && !runner->stopping) {
        if (runner->plan_stage == PLAN_COUNTING) {
            plan_ask(runner);
        } else if (runner->plan_stage == PLAN_CLAIMING || runner->result->dry_run ||
                   !runner->experiment->spreads) {
            return true;
        } else if (runner->plan_stage == PLAN_ASKING) {
            posts_take_census(runner);
        } else {
            posts_release_idle(runner);
            booking_claim(runner);
        }
        runner->plan_stage++;
    }
    return false;
}
