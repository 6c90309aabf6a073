/* The run's connections, and the census that is taken over them. */
#include "common/protocol.h"
#include "controller/runner/state.h"

Post *post_of(Runner *runner, const Host *host)
{
    Post **place = &runner->posts_by_host[host->index];
    if (*place)
        return *place;
    *place = g_new(Post, 1);
    **place = (Post){runner,
                     host,
                     g_strdup(host->name),
                     session_new(runner->setup.world, host),
                     .retry_at = NEVER,
                     .give_up_at = NEVER};
    g_ptr_array_add(runner->posts, *place);
    return *place;
}

void post_free(Post *post)
{
    session_free(post->session);
    g_free(post->name);
    g_free(post);
}

char *post_blame(const Post *post, const char *text)
{
    return post->host->name ? g_strjoin(": ", post->host->name, text, NULL) : g_strdup(text);
}

GPtrArray *posts_choose(Runner *runner, const Selector *selector, const Quota *wave, GError **error)
{
    g_autoptr(GPtrArray) hosts =
        selector ? selector_choose(selector, wave, runner->census, runner->setup.seed, error)
                 : g_ptr_array_new();
    if (!hosts)
        return NULL;
    if (!selector)
        g_ptr_array_add(hosts, runner->setup.roster->here);
    GPtrArray *posts = g_ptr_array_sized_new(hosts->len);
    PTR_ARRAY_FOREACH (const Host, host, hosts) {
        Post *post = post_of(runner, host);
        post->enlisted = true;
        g_ptr_array_add(posts, post);
    }
    return posts;
}

static void post_on_status(void *subject, const json_t *reply, const GError *error)
{
    Post *post = subject;
    post->polled = false;
    post->runner->plans_awaited--;
    census_note(post->runner->census, post->host, error ? NULL : reply,
                error ? error->message : NULL);
}

void posts_take_census(Runner *runner)
{
    PTR_ARRAY_FOREACH (const Host, host, runner->setup.roster->hosts) {
        Post *post = post_of(runner, host);
        if (runner->plan_stage == PLAN_COUNTING)
            session_connect(post->session);
        if (!session_is_connected(post->session))
            continue;
        post->polled = true;
        runner->plans_awaited++;
        session_request(post->session, "status", NULL, post_on_status, post);
    }
}

void posts_announce(Runner *runner)
{
    PTR_ARRAY_FOREACH (const Post, post, runner->posts)
        session_set_phase(post->session, phase_name(runner->phase), runner->gates);
}

void posts_release_idle(Runner *runner)
{
    PTR_ARRAY_FOREACH (const Post, post, runner->posts)
        if (!post->enlisted)
            session_disconnect(post->session);
}

void post_on_lost(Post *post, const GError *error)
{
    session_disconnect(post->session);
    if (post->polled)
        post_on_status(post, NULL, error);
    else if (!post->enlisted)
        census_note(post->runner->census, post->host, NULL, error->message);
    if (post->enlisted)
        custody_on_lost(post, error);
}

void posts_tend(Runner *runner)
{
    PTR_ARRAY_FOREACH (Post, post, runner->posts) {
        g_autoptr(GError) error = NULL;
        if (!session_tick(post->session, &error))
            post_on_lost(post, error);
        custody_pursue(post);
    }
    PTR_ARRAY_FOREACH (Task, task, runner->tasks)
        fault_task_chase(task);
}
