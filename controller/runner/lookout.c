/* Probes that agents carry out: chooses their hosts, asks for them, and passes their reports on. */
#include "controller/runner/lookout.h"

#include "common/protocol.h"
#include "probes/parcel.h"

static Lookout *lookout_new(Runner *runner, const NamedProbe *probe, GPtrArray *posts)
{
    Lookout *lookout = g_new(Lookout, 1);
    *lookout = (Lookout){runner, probe, posts,
                         g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)reporter_free),
                         .sides = g_byte_array_new()};
    for (unsigned host = 0; host < posts->len; host++)
        g_hash_table_insert(lookout->reporters, posts->pdata[host], reporter_new(lookout, host));
    return lookout;
}

void lookout_free(Lookout *lookout)
{
    g_hash_table_unref(lookout->reporters);
    g_ptr_array_unref(lookout->posts);
    g_byte_array_unref(lookout->sides);
    json_decref(lookout->order);
    g_free(lookout);
}

static json_t *probe_order(const NamedProbe *probe, bool dry_run, GError **error)
{
    json_t *order = probe_is_passive(probe->spec)
                        ? json_pack("{sO}", "scope", probe_calls_scope(probe->spec))
                        : probe_pack(probe->spec, !dry_run, error);
    if (order)
        json_object_update_new(order, json_pack("{si sI sb}", "probe", probe->index, "phase",
                                                (json_int_t)probe->phase, "dry_run", dry_run));
    return order;
}

bool lookouts_choose(Runner *runner, GError **error)
{
    PTR_ARRAY_FOREACH (const NamedProbe, probe, runner->experiment->probes) {
        if (!probe_is_reported(probe))
            continue;
        GPtrArray *posts = posts_choose(runner, probe->hosts, NULL, error);
        Lookout *lookout = posts ? lookout_new(runner, probe, posts) : NULL;
        if (lookout) {
            g_ptr_array_add(runner->lookouts, lookout);
            lookout->order = probe_order(probe, runner->result->dry_run, error);
        }
        if (!lookout || !lookout->order) {
            g_prefix_error(error, "probe %s: ", probe->name);
            return false;
        }
        if (!lookout_review(lookout, error))
            return false;
    }
    return true;
}

static void lookout_on_reply(void *subject, const json_t *reply, const GError *error)
{
    const Reporter *reporter = subject;
    Runner *runner = reporter->lookout->runner;
    const char *name = reporter->lookout->probe->name;
    runner->plans_awaited--;
    if (error) {
        g_autofree char *why = post_blame(reporter->post, error->message);
        runner_stop(runner, verdict_of_error(error), "probe %s: %s", name, why);
    }
    size_t index = 0;
    const json_t *note = NULL;
    json_array_foreach (json_object_get(reply, "notes"), index, note)
        if (json_is_string(note))
            runner_tell(runner, "probe %s: %s", name, json_string_value(note));
}

void lookouts_post(Runner *runner)
{
    PTR_ARRAY_FOREACH (Lookout, lookout, runner->lookouts) {
        bool passive = probe_is_passive(lookout->probe->spec);
        PTR_ARRAY_FOREACH (Post, post, lookout->posts) {
            runner->plans_awaited++;
            post->hooked |= passive && !runner->result->dry_run;
            session_request(post->session, passive ? "observe" : "probe", json_copy(lookout->order),
                            lookout_on_reply, g_hash_table_lookup(lookout->reporters, post));
        }
    }
}

GPtrArray *lookouts_sides(const Runner *runner)
{
    GPtrArray *sides = g_ptr_array_new();
    g_ptr_array_set_size(sides, (int)runner->experiment->probes->len);
    PTR_ARRAY_FOREACH (const Lookout, lookout, runner->lookouts)
        sides->pdata[lookout->probe->index] = lookout->sides;
    return sides;
}

void lookouts_on_message(Post *post, const json_t *message)
{
    Runner *runner = post->runner;
    PTR_ARRAY_FOREACH (Lookout, lookout, runner->lookouts) {
        Reporter *reporter = lookout->probe->index == message_integer(message, "probe")
                                 ? g_hash_table_lookup(lookout->reporters, post)
                                 : NULL;
        if (reporter && reporter_take(reporter, message))
            runner_trip(runner);
    }
}
