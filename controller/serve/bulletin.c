#include "controller/serve/api.h"

typedef struct {
    Exchange *exchange;
    BulletinRead read;
} Reader;

struct Bulletin {
    const Reach *reach;
    BulletinFetch fetch;
    Duration lifetime;
    Worker *worker;
    json_t *news, *incoming; /* the worker writes only the second */
    GError *error;
    Instant stale;
    bool overtaken; /* the fetch under way began before the last bulletin_expire */
    GArray *served; /* Reader: those of the fetch under way, or NULL if there is none */
    GArray *next;   /* Reader: those who need a later one */
};

static GArray *readers_new(void)
{
    return g_array_new(false, false, sizeof(Reader));
}

Bulletin *bulletin_new(const Server *server, BulletinFetch fetch, Duration lifetime, GError **error)
{
    Worker *worker = worker_new(server->loop, error);
    if (!worker)
        return NULL;
    Bulletin *bulletin = g_new(Bulletin, 1);
    *bulletin = (Bulletin){&server->options->reach, fetch, lifetime, worker, .next = readers_new()};
    return bulletin;
}

void bulletin_free(Bulletin *bulletin)
{
    worker_free(bulletin->worker);
    json_decref(bulletin->news);
    g_clear_error(&bulletin->error);
    g_array_unref(bulletin->next);
    g_free(bulletin);
}

static void bulletin_work(void *data, GError **error)
{
    Bulletin *bulletin = data;
    bulletin->incoming = bulletin->fetch(bulletin->reach, error);
}

static void bulletin_renew(Bulletin *bulletin);

static void bulletin_on_fetched(void *data, const GError *error)
{
    Bulletin *bulletin = data;
    json_decref(bulletin->news);
    g_clear_error(&bulletin->error);
    bulletin->news = g_steal_pointer(&bulletin->incoming);
    bulletin->error = error ? g_error_copy(error) : NULL;
    bulletin->stale = bulletin->overtaken ? 0 : clock_now() + bulletin->lifetime;
    g_autoptr(GArray) served = g_steal_pointer(&bulletin->served);
    ARRAY_FOREACH (Reader, reader, served)
        reader->read(reader->exchange, bulletin->news, bulletin->error);
    bulletin_renew(bulletin);
}

static void bulletin_renew(Bulletin *bulletin)
{
    if (bulletin->served || bulletin->next->len == 0)
        return;
    bulletin->served = bulletin->next;
    bulletin->next = readers_new();
    bulletin->overtaken = false;
    worker_submit(bulletin->worker, bulletin_work, bulletin_on_fetched, bulletin);
}

void bulletin_ask(Bulletin *bulletin, Exchange *exchange, BulletinRead read)
{
    if (clock_now() < bulletin->stale) {
        read(exchange, bulletin->news, bulletin->error);
        return;
    }
    const Reader reader = {exchange, read};
    bool joins = bulletin->served && !bulletin->overtaken;
    g_array_append_val(joins ? bulletin->served : bulletin->next, reader);
    bulletin_renew(bulletin);
}

void bulletin_expire(Bulletin *bulletin)
{
    bulletin->stale = 0;
    bulletin->overtaken = true;
}
