#include "cli/command.h"
#include "cli/output.h"
#include "cli/terminal/writer.h"
#include "controller/serve/server.h"

static void line_log(void *writer, const char *line)
{
    g_autofree char *whole = g_strconcat(line, "\n", NULL);
    writer_add(writer, whole);
}

static int serve_main(const Invocation *invocation)
{
    const Options *options = &invocation->options;
    Writer *writer = writer_new(STDERR_FILENO);
    const ServerOptions server = {options->experiments,
                                  {options->listen, options->certificate, options->key},
                                  options_reach(options),
                                  options->any_set,
                                  line_log,
                                  writer};
    g_autoptr(GError) error = NULL;
    bool served = server_run(&server, &error);
    writer_close(writer, SECOND);
    return served ? VERDICT_PASSED : output_failure(error, false);
}

static const Param serve_flags[] = {
    {"experiments", &param_text, offsetof(Options, experiments),
     "the folder of the experiments that it may start", .flags = PARAM_REQUIRED},
    {"listen", &param_peer, offsetof(Options, listen), "the address and port",
     .fallback = "127.0.0.1:" G_STRINGIFY(LISTENER_DEFAULT_PORT)},
    {"certificate", &param_text, offsetof(Options, certificate),
     .help = "a PEM certificate chain, for TLS; needed off loopback"},
    {"key", &param_text, offsetof(Options, key),
     .help = "its key, unless the certificate's file holds that"},
    {"any_set", &param_flag, offsetof(Options, any_set),
     .help = "let operators' variables change programs, addresses and targets too"},
    FLAG_INVENTORY,
    FLAG_FLEET,
    FLAG_POLICY,
    {0},
};

const Command command_serve = {
    .name = "serve",
    .summary = "run schedules, the dashboard and the API",
    .details = "Runs the experiments of a folder on their schedules and on request, and serves a "
               "dashboard and an API. Every caller needs a token; the first start makes two, and "
               "says where. SIGTERM aborts its runs, and waits for their rollbacks.",
    .flags = serve_flags,
    .main = serve_main,
};
