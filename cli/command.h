/* What a command implements. One descriptor drives its parsing and its help. */
#pragma once

#include "cli/flags.h"
#include "cli/terminal/page.h"
#include "common/endpoint.h"
#include "controller/fleet/fleet.h"

/* The flags of `squall history`. */
typedef struct {
    char *name, *verdict, *fault, *host, *user, *since, *until, *before;
    int64_t limit;
    bool trends, file;
} PastOptions;

/* The flags of `squall discover`. */
typedef struct {
    Duration length;
    char *out, *probe;
    bool outside;
} DiscoverOptions;

/* The flags of `squall fmea`. */
typedef struct {
    bool run;
    int64_t max_rpn;
    Duration stale_after;
    char *csv;
} FmeaOptions;

/* The values of all commands' own flags. */
typedef struct {
    bool json, dry_run, yes, detach, local, on_demand, stdio;
    bool seeded; /* `--seed` was given */
    int64_t seed, announce_fd;
    char *policy, *inventory, *fleet, *settle, *join;
    GArray *set; /* char * */
    char *report, *markdown, *junit;
    char *id, *origin, *user; /* of a run that another command starts */
    int64_t files_fd, cause_fd;
    bool decline;
    char *experiments, *resume;
    PastOptions past;
    FmeaOptions fmea;
    DiscoverOptions discover;
    Peer listen;
    char *certificate, *key;
    bool any_set;
    bool relabel;
    GArray *servers, *labels, *addresses; /* char * */
    char *server, *token_file, *ca;
} Options;

/* Rows that several commands' tables have. */
#define FLAG_JSON                                                                                  \
    {                                                                                              \
        "json", &param_flag, offsetof(Options, json), .help = "print one JSON object"              \
    }
#define FLAG_POLICY                                                                                \
    {                                                                                              \
        "policy", &param_text, offsetof(Options, policy),                                          \
            .help = "the policy file, in place of $SQUALL_POLICY or /etc/squall/policy.yaml"       \
    }
#define FLAG_INVENTORY                                                                             \
    {                                                                                              \
        "inventory", &param_text, offsetof(Options, inventory),                                    \
            .help = "a file that lists hosts, and how to reach each"                               \
    }
#define FLAG_FLEET                                                                                 \
    {                                                                                              \
        "fleet", &param_text, offsetof(Options, fleet),                                            \
            .help = "a standing fleet's folder, in place of $SQUALL_FLEET or /etc/squall/fleet"    \
    }
#define FLAG_LOCAL                                                                                 \
    {                                                                                              \
        "local", &param_flag, offsetof(Options, local),                                            \
            .help = "this host alone, even if there is a fleet"                                    \
    }
#define FLAG_SET                                                                                   \
    {                                                                                              \
        "set", &param_text, offsetof(Options, set), "set a variable of the file, as NAME=VALUE",   \
            .flags = PARAM_LIST                                                                    \
    }
#define FLAG_DRY_RUN                                                                               \
    {                                                                                              \
        "dry_run", &param_flag, offsetof(Options, dry_run),                                        \
            .help = "show the resolved targets and the limits, and change nothing"                 \
    }
#define FLAG_YES                                                                                   \
    {                                                                                              \
        "yes", &param_flag, offsetof(Options, yes),                                                \
            .help = "allow a fault on the whole host with no abort rule"                           \
    }

#define FLAG_REPORT                                                                                \
    {                                                                                              \
        "report", &param_text, offsetof(Options, report),                                          \
            .help = "write a report to this HTML file"                                             \
    }
#define FLAG_MARKDOWN                                                                              \
    {                                                                                              \
        "markdown", &param_text, offsetof(Options, markdown),                                      \
            .help = "write a report to this Markdown file"                                         \
    }
#define FLAG_JUNIT                                                                                 \
    {                                                                                              \
        "junit", &param_text, offsetof(Options, junit),                                            \
            .help = "write the checks to this JUnit XML file"                                      \
    }

/* Borrows the options' text. */
Reach options_reach(const Options *options);

typedef struct Command Command;

typedef struct {
    const Command *command;
    char *const *words; /* all that follow the command's name */
    GArray *flags;      /* Flag */
    Node *extra;        /* a map, for the values of the flags that `add_flags` added */
    bool help;
    Options options;
    GPtrArray *operands;  /* char * */
    char *const *program; /* what follows `--`, for a command that runs it; or NULL */
} Invocation;

struct Command {
    const char *name;
    const char *operands; /* for help: "FILE..." */
    unsigned min_operands, max_operands;
    bool runs_program;
    const char *summary; /* NULL hides the command */
    const char *details;
    const Param *flags; /* fills Options */

    /* Optional: adds the flags that depend on the words. */
    bool (*add_flags)(Invocation *invocation, GError **error);

    /* Optional: adds to the help, before the flags. */
    void (*add_help)(const Invocation *invocation, Page *page);

    /* Optional, for `squall parse`: the checks of `main` that need nothing but the words. */
    bool (*vet)(const Invocation *invocation, GError **error);

    /* Returns the exit status. */
    int (*main)(const Invocation *invocation);
};

extern const Command command_run, command_inject, command_check, command_status, command_stop,
    command_halt, command_resume, command_recover, command_doctor, command_agent, command_warden,
    command_load, command_keeper, command_scout, command_fleet, command_approve, command_report,
    command_note, command_serve, command_schedule, command_history, command_fmea, command_discover,
    command_describe, command_parse;

/* Ends with NULL. */
extern const Command *const commands[];

/* Runs the command that `words`, the program's arguments, name. Returns the exit status. */
int command_dispatch(char *const *words);

/* The same, but it stops short of carrying the command out. */
int command_rehearse(char *const *words);
