/* Planning: the limits, the programs, and what the agent makes of each fault. Touches nothing. */
#include "common/protocol.h"
#include "controller/runner/state.h"

static void plan_refuse(Task *task, const GError *error)
{
    Runner *runner = task->runner;
    if (runner->tasks->len > 1)
        runner_stop(runner, verdict_of_error(error), "%s: %s", task_result(task)->name,
                    error->message);
    else
        runner_stop(runner, verdict_of_error(error), "%s", error->message);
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
           (!step->argv || world->command_find(world->context, step->argv[0], error));
}

static void plan_on_reply(void *subject, const json_t *reply, const GError *error)
{
    Task *task = subject;
    Runner *runner = task->runner;
    runner->plans_awaited--;
    if (error) {
        plan_refuse(task, error);
        return;
    }
    json_t *plan = json_object_get(reply, "plan");
    task_result(task)->plan = json_incref(plan);
    int64_t victims = (int64_t)json_array_size(json_object_get(plan, "victims"));
    g_autoptr(GError) refusal = NULL;
    if (!policies_admit_victims(runner->policies, victims, &refusal))
        plan_refuse(task, refusal);

    size_t i = 0;
    json_t *note = NULL;
    json_array_foreach (json_object_get(plan, "notes"), i, note)
        if (json_is_string(note) && !runner->result->dry_run && !runner->stopping)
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

static void plan_request(Task *task)
{
    Runner *runner = task->runner;
    g_autoptr(GError) error = NULL;
    if ((task->step->targets_command || task->step->lasts_longest) &&
        !plan_complete(task, &error)) {
        plan_refuse(task, error);
        return;
    }
    runner->plans_awaited++;
    session_request(
        runner->session, "plan",
        json_pack("{s:i, s:O}", "fault", task->number, "spec", fault_task_spec(task)->json),
        plan_on_reply, task);
}

static void plan_on_open(void *subject, const json_t *reply, const GError *error)
{
    Runner *runner = subject;
    runner->plans_awaited--;
    if (error) {
        runner_stop(runner, verdict_of_error(error), "%s", error->message);
        return;
    }
    session_set_open(runner->session, true);
    json_t *limits = json_object_get(reply, "limits");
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
    json_t *policies = json_array();
    PTR_ARRAY_FOREACH (const Policy, policy, runner->policies)
        json_array_append(policies, policy->json);
    json_t *members = json_pack("{s:s, s:o, s:I, s:o}", "run", runner->setup.id, "name",
                                json_text(runner->experiment->name), "seed",
                                (json_int_t)runner->setup.seed, "policies", policies);
    runner->plans_awaited++;
    session_request(runner->session, "open", members, plan_on_open, runner);
}

void plan_start(Runner *runner)
{
    runner->result->limits = policies_describe(runner->policies);
    PTR_ARRAY_FOREACH (Task, task, runner->tasks) {
        g_autoptr(GError) error = NULL;
        if (!plan_admit(task, &error)) {
            plan_refuse(task, error);
            return;
        }
    }
    session_connect(runner->session);
    plan_open(runner);
    lookouts_post(runner);
    locators_post(runner);
    PTR_ARRAY_FOREACH (Task, task, runner->tasks)
        if (task->step->fault && !task->step->lasts_longest)
            plan_request(task);
}
