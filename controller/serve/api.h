/* What the parts of a server share. */
#pragma once

#include "common/worker.h"
#include "controller/history/history.h"
#include "controller/schedule/scheduler.h"
#include "controller/serve/server.h"
#include "controller/serve/tokens.h"

#define JSON_TYPE "application/json"
#define JSON_FORM (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

typedef enum {
    STATUS_OK = 200,
    STATUS_ACCEPTED = 202,
    STATUS_INVALID = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_WRONG_METHOD = 405,
    STATUS_REFUSED = 409,
    STATUS_WRONG_TYPE = 415,
    STATUS_FAILED = 500,
    STATUS_BUSY = 503,
} Status;

typedef struct Bulletin Bulletin;

typedef struct {
    const ServerOptions *options;
    Loop *loop;
    Listener *listener;
    Shelf *shelf;
    Launcher *launcher;
    Scheduler *scheduler;
    Worker *archivist; /* reads the history */
    Bulletin *status, *fleet;
    char *tokens;      /* the file */
    char *tokens_flaw; /* as last logged, or NULL */
    char *origin;      /* of the settings' `url`, or NULL */
    unsigned pending;  /* exchanges */
    bool stopping;
    Event *leaving;
} Server;

void server_log(const Server *server, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The members of every route's query or body. */
typedef struct {
    HistoryFilter filter;
    double after; /* negative if absent */
    char *experiment, *text, *question;
    Node *set;
} Input;

typedef struct Exchange Exchange;

typedef struct {
    const char *method;
    const char *path; /* as in OpenAPI, with at most one {segment} */
    void (*handle)(Exchange *exchange);
    const Param *input; /* fills Input; or NULL */
    Role role;
    bool urgent; /* never turned away for the sake of others */
} ApiRoute;

/* Ends with a zeroed row. */
extern const ApiRoute routes[];

/* A request, until one of exchange_send, exchange_answer and exchange_fail frees it. */
struct Exchange {
    Server *server;
    Request *request;
    const ApiRoute *route;
    Bearer bearer;
    char *subject; /* the path's {segment}, decoded */
    Input input;

    /* For work on another thread, which may read the above too. */
    Worker *worker;
    const Reach *reach;
    json_t *reply;
    GString *text;
};

/* routes.c: a RequestHandler. */
void routes_dispatch(void *server, Request *request);

/* exchange.c */

Exchange *exchange_new(Server *server, Request *request);
const char *exchange_header(const Exchange *exchange, const char *name);
void exchange_set_header(const Exchange *exchange, const char *name, const char *value);

/* Fills `input` from the query of a GET, or the body of a POST. */
bool exchange_read_input(Exchange *exchange, GError **error);

void exchange_send(Exchange *exchange, Status status, const char *type, const void *body,
                   size_t length);

/* Takes `reply`. */
void exchange_answer(Exchange *exchange, Status status, json_t *reply);
void exchange_fail(Exchange *exchange, Status status, const char *message);

/* `refusal` is the status for ERROR_REFUSED. */
void exchange_fail_by(Exchange *exchange, const GError *error, Status refusal);

/* A WorkDone for an exchange, which answers with `reply` or the error. */
void exchange_conclude(void *data, const GError *error);

/* Runs `work` on a thread that nothing else uses, so that it waits for nothing. */
void exchange_work_alone(Exchange *exchange, Work work, WorkDone done);

/* bulletin.c: an answer that is slow to get, shared by all who ask at about the same time. */

typedef json_t *(*BulletinFetch)(const Reach *reach, GError **error);
typedef void (*BulletinRead)(Exchange *exchange, json_t *news, const GError *error);

Bulletin *bulletin_new(const Server *server, BulletinFetch fetch, Duration lifetime,
                       GError **error);

/* Only when nobody waits for it. */
void bulletin_free(Bulletin *bulletin);

/* Calls `read`, now or later, with borrowed arguments. */
void bulletin_ask(Bulletin *bulletin, Exchange *exchange, BulletinRead read);

/* Whoever asks from now on gets news that was fetched from now on. */
void bulletin_expire(Bulletin *bulletin);

/* api_history.c */
void api_list_runs(Exchange *exchange);
void api_show_trends(Exchange *exchange);
void api_show_run(Exchange *exchange);
void api_show_report(Exchange *exchange);
void api_show_metrics(Exchange *exchange);

/* api_shelf.c */
void api_list_experiments(Exchange *exchange);
void api_start_run(Exchange *exchange);
void api_list_schedules(Exchange *exchange);
void api_resume_schedule(Exchange *exchange);

/* api_orders.c */
json_t *status_fetch(const Reach *reach, GError **error);
json_t *hosts_fetch(const Reach *reach, GError **error);
void api_show_status(Exchange *exchange);
void api_show_fleet(Exchange *exchange);
void api_halt(Exchange *exchange);
void api_resume(Exchange *exchange);
void api_stop_run(Exchange *exchange);
void api_tell_run(Exchange *exchange);

/* The last segment of its route's path. */
static inline const char *exchange_verb(const Exchange *exchange)
{
    return strrchr(exchange->route->path, '/') + 1;
}
