/* docs/history.md describes the tables. A change needs a new SCHEMA_VERSION, a step that brings the
 * last one up to it, and a fixture in tests/fixtures/. */
#include "controller/history/database.h"

#define PRAGMA(name, value) "PRAGMA " #name " = " G_STRINGIFY(value) ";"
#define OF_RUN "run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE"

const char schema_text[] =
    "CREATE TABLE runs (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL,"
    " name TEXT NOT NULL, started REAL NOT NULL, elapsed REAL, verdict TEXT NOT NULL, reason TEXT,"
    " user TEXT, origin TEXT, phase TEXT, recovery_time REAL, faults JSON TEXT, hosts INTEGER,"
    " waiting JSON TEXT);"
    /* It holds all that filters and trends read, so that the worst of them is one narrow scan. */
    "CREATE INDEX runs_by_time ON runs (started, id, name, verdict, user, faults, recovery_time);"
    /* Not unique: ids are drawn at random, so one in a long history may come again. */
    "CREATE INDEX runs_by_id ON runs (id);"
    "CREATE INDEX runs_by_name ON runs (name, started, verdict);"
    "CREATE INDEX runs_live ON runs (id) WHERE verdict = 'running';"

    "CREATE TABLE setups (" OF_RUN " PRIMARY KEY, description TEXT, controller TEXT, path TEXT,"
    " sets JSON TEXT, files JSON TEXT, thresholds JSON TEXT, probes JSON TEXT);"
    "CREATE TABLE sources (" OF_RUN " PRIMARY KEY, file TEXT NOT NULL, sets TEXT NOT NULL,"
    " reach TEXT NOT NULL, digest TEXT NOT NULL);"
    "CREATE INDEX sources_by_file ON sources (file, sets, reach);"
    "CREATE TABLE results (" OF_RUN " PRIMARY KEY, seed INTEGER, result JSON TEXT);"
    "CREATE TABLE places (" OF_RUN ", host TEXT NOT NULL, PRIMARY KEY (run, host)) WITHOUT ROWID;"
    "CREATE INDEX places_by_host ON places (host);"
    "CREATE TABLE timeline (" OF_RUN ", at REAL NOT NULL, kind TEXT, text TEXT, user TEXT);"
    "CREATE INDEX timeline_by_run ON timeline (run, at);"
    "CREATE TABLE points (" OF_RUN ", probe INTEGER NOT NULL, at REAL NOT NULL, rate REAL,"
    " success REAL, p50 REAL, p95 REAL, max REAL, value REAL, inflight REAL,"
    " PRIMARY KEY (run, at, probe)) WITHOUT ROWID;"

    PRAGMA(application_id, SCHEMA_APPLICATION) PRAGMA(user_version, SCHEMA_VERSION);
