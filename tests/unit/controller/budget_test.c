#include "common/document.h"
#include "common/protocol.h"
#include "controller/fleet/budget.h"
#include "tests/unit/controller/support.h"

#define STORE "ours"

/* Hosts h0000 and so on, dealt out in turn to the zones z0 and so on. */
typedef struct {
    Roster *roster;
    Census *census; /* what the hosts would say now */
    GPtrArray *policies;
    json_t *record;
    int64_t now;
    const char *group;
    GError *error;
} World;

static void world_clear(World *world)
{
    census_free(world->census);
    roster_free(world->roster);
    g_ptr_array_unref(world->policies);
    json_decref(world->record);
    g_clear_error(&world->error);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(World, world_clear)

static Host *host_at(const World *world, unsigned index)
{
    return world->roster->hosts->pdata[index];
}

static void world_say(World *world, unsigned index, const char *status)
{
    g_autoptr(json_t) json = status ? json_of(status) : NULL;
    census_note(world->census, host_at(world, index), json, json ? NULL : "timed out");
}

static void world_add_policy(World *world, const char *origin, const char *yaml)
{
    g_autoptr(Node) node = document_parse(origin, yaml, strlen(yaml), NULL);
    Policy *policy = policy_from_node(node, origin, NULL);
    assert_non_null(policy);
    g_ptr_array_add(world->policies, policy);
}

static World world_new(unsigned hosts, unsigned zones, const char *policy)
{
    g_autoptr(GString) yaml = g_string_new("hosts:\n");
    for (unsigned i = 0; i < hosts; i++)
        g_string_append_printf(yaml, "  h%04u: {labels: {zone: z%u}}\n", i, i % zones);
    g_autoptr(Node) node = document_parse("hosts.yaml", yaml->str, yaml->len, NULL);
    World world = {.roster = roster_from_node(node, "hosts.yaml", false, NULL),
                   .policies = policies_new(),
                   .record = json_object(),
                   .now = 1000000};
    assert_non_null(world.roster);
    world.census = census_new(world.roster);
    for (unsigned i = 0; i < hosts; i++)
        world_say(&world, i, "{'runs': []}");
    world_add_policy(&world, "policy.yaml", policy);
    return world;
}

static void world_open(World *world, const char *run, unsigned index)
{
    json_array_append_new(json_object_get(world->census->statuses[index], "runs"),
                          json_pack("{ss sb ss}", "run", run, "strikes", true, "budget", STORE));
}

/* As a runner does: opens the run on `count` hosts, `step` apart, and then claims them. */
static bool world_claim(World *world, const char *run, unsigned first, unsigned count,
                        unsigned step)
{
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();
    for (unsigned i = 0; i < count; i++) {
        g_ptr_array_add(hosts, host_at(world, first + i * step));
        world_open(world, run, first + i * step);
    }
    g_autoptr(json_t) earlier = json_deep_copy(world->record);
    g_clear_error(&world->error);
    return budget_claim(world->record,
                        &(Reckoning){world->census, STORE, earlier, world->policies, world->now},
                        &(Claim){run, "trial", hosts, world->group, MINUTE}, &world->error);
}

static void assert_refused(World *world, unsigned first, unsigned count, unsigned step,
                           const char *part)
{
    assert_false(world_claim(world, "refused", first, count, step));
    assert_int_equal(error_code(world->error), ERROR_REFUSED);
    assert_contains(world->error->message, part);
}

TEST(each_limit_allows_just_so_many)
{
    static const struct {
        unsigned hosts, step, allowed;
        const char *policy, *limits, *refusal;
    } cases[] = {
        {2, 1, 1, "{}", "{}", "2 of the 2 hosts of the fleet"},
        {8, 1, 2, "{}", "{max_share: 100%}", "a third"},
        {18, 3, 2, "{group_by: zone}", "{group_by: rack}", "3 of the 6 hosts of zone z0"},
        {9, 1, 3, "{group_by: rack}", "{}", "the group without rack"},
        {9, 1, 0, "{group_by: Zone}", "{}", "did you mean 'zone'"},
        {3, 1, 0, "{max_share: 10%}", "{}", "10% in policy.yaml, which allows 0"},
        {100, 1, 29, "{max_share: 29%}", "{}", "allows 29"},
        {12, 3, 2, "{max_share: 100%, group_by: zone}", "{max_share: 50%}", "50% in limits"},
        {12, 3, 1, "{max_share: 100%}", "{max_share: 25%, group_by: zone}", "zone z0"},
        {9, 1, 4, "{max_share: 100%, max_hosts: 4}", "{max_hosts: 8}", "max_hosts is 4"},
        {9, 1, 2, "{max_share: 100%, min_healthy: 7}", "{}", "asks for 7"},
        {9, 1, 4, "{max_share: 100%}", "{min_healthy: 50%}", "asks for 5"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(World) world = world_new(cases[i].hosts, 3, cases[i].policy);
        world_add_policy(&world, "limits", cases[i].limits);
        assert_refused(&world, 0, cases[i].allowed + 1, cases[i].step, cases[i].refusal);
        assert_true(world_claim(&world, "a", 0, cases[i].allowed, cases[i].step));
    }
}

TEST(one_whole_zone_of_three_may_go_alone)
{
    g_auto(World) world = world_new(7, 3, "{group_by: zone}");
    assert_refused(&world, 0, 3, 3, "a third");
    assert_true(world_claim(&world, "a", 1, 1, 1));
    world.group = "zone";
    assert_refused(&world, 0, 3, 3, "run a (trial) holds h0001");
    budget_release(world.record, "a", NULL);
    assert_refused(&world, 0, 4, 1, "a third");
    assert_true(world_claim(&world, "b", 0, 3, 3));

    g_auto(World) pair = world_new(6, 2, "{}");
    pair.group = "zone";
    assert_refused(&pair, 0, 3, 2, "three or more");

    g_auto(World) ailing = world_new(6, 3, "{group_by: zone}");
    ailing.group = "zone";
    world_say(&ailing, 2, NULL);
    assert_true(world_claim(&ailing, "c", 0, 2, 3));
    budget_release(ailing.record, "c", NULL);
    world_say(&ailing, 5, NULL);
    assert_refused(&ailing, 0, 2, 3, "three or more that are up");
}

TEST(hosts_count_once_and_runs_of_other_stores_count_too)
{
    g_auto(World) world = world_new(9, 3, "{max_runs: 3}");
    assert_true(world_claim(&world, "a", 0, 2, 1));
    g_autoptr(json_t) once = json_deep_copy(world.record);
    assert_true(world_claim(&world, "a", 0, 2, 1) && json_equal(once, world.record));
    world_say(&world, 8, "{'runs': [{'run': 'x', 'name': 'n', 'strikes': true}, {'run': 'dry'}]}");
    assert_refused(&world, 2, 1, 1, "run a (trial) holds h0000, h0001; run x (n) holds h0008");
    assert_true(world_claim(&world, "b", 1, 1, 1));
    assert_refused(&world, 1, 1, 1, "4 runs would strike at once, but max_runs is 3");
    world_say(&world, 8, "{'runs': [{'run': 'lapsed', 'budget': 'ours', 'faults': [{}]}]}");
    assert_refused(&world, 1, 1, 1, "run lapsed");
    budget_set_halted(world.record, true);
    assert_refused(&world, 1, 1, 1, "halted");
}

TEST(hosts_that_are_down_are_not_healthy)
{
    g_auto(World) world = world_new(6, 1, "{min_healthy: 4}");
    world_say(&world, 3, "{'halted': true}");
    world_say(&world, 4, "{'left': ['a filter']}");
    world_say(&world, 5, NULL);
    assert_refused(&world, 0, 1, 1,
                   "3 of the 6 hosts of the fleet would stay healthy, with 2 down");
    static const char *const objections[] = {"is halted", "a filter", "timed out"};
    for (unsigned i = 0; i < G_N_ELEMENTS(objections); i++) {
        g_autofree char *objection = census_objection(world.census, host_at(&world, 3 + i));
        assert_contains(objection, objections[i]);
    }
    assert_null(census_objection(world.census, host_at(&world, 0)));
}

TEST(a_silent_host_is_held_until_its_faults_must_have_expired)
{
    g_auto(World) world = world_new(6, 1, "{max_runs: 1}");
    assert_true(world_claim(&world, "dead", 0, 2, 1));
    world_say(&world, 0, "{'runs': []}");
    world_say(&world, 1, NULL);
    assert_refused(&world, 2, 2, 1, "holds h0001, of which 1 does not answer");
    assert_contains(world.error->message, "in 6m");
    assert_true(world_claim(&world, "a", 2, 1, 1));
    budget_release(world.record, "a", NULL);
    world.now += 359;
    assert_refused(&world, 2, 2, 1, "in 1s");
    world.now++;
    assert_true(world_claim(&world, "b", 2, 2, 1));
}

TEST(a_share_is_freed_by_a_release_or_by_leaving_the_roster)
{
    g_auto(World) world = world_new(9, 1, "{}");
    assert_true(world_claim(&world, "a", 6, 3, 1));
    g_autoptr(GPtrArray) unconfirmed = g_ptr_array_new();
    g_ptr_array_add(unconfirmed, host_at(&world, 8));
    budget_release(world.record, "a", unconfirmed);
    g_autoptr(json_t) use = budget_describe(
        world.record, &(Reckoning){world.census, STORE, world.record, world.policies, world.now});
    g_autofree char *text = g_strdelimit(json_dumps(use, JSON_COMPACT), "\"", '\'');
    assert_contains(text, "'runs':[{'run':'a','name':'trial','hosts':['h0008']}],'max_hosts':null");
    assert_contains(text, "[{'name':null,'hosts':9,'down':0,'struck':1,'allowed':3}]");

    g_auto(World) smaller = world_new(6, 1, "{}");
    json_object_update(smaller.record, world.record);
    assert_true(world_claim(&smaller, "b", 0, 2, 1));
    assert_int_equal(json_object_size(json_object_get(smaller.record, "claims")), 1);
}

TEST(thousands_of_hosts_take_no_time)
{
    g_auto(World) world = world_new(5000, 2500, "{group_by: zone, min_healthy: 1}");
    assert_true(world_claim(&world, "a", 0, 1250, 1));
    Instant start = clock_now();
    assert_true(world_claim(&world, "b", 1250, 1250, 1));
    Duration took = clock_now() - start;
    print_message("a claim among 5,000 hosts took %s\n", duration_format(took).text);
    assert_true(took < 2 * SECOND);
}

enum { RACE_HOSTS = 12, RACERS = 6 };

/* A policy, and the most that it lets happen at once. */
typedef struct {
    const char *policy;
    int hosts, per_zone, runs; /* `per_zone` counts those that are down too; `runs` may be 0 */
    unsigned down;             /* the set of hosts that never answer */
    bool lossy;                /* one in ten of the other answers is lost */
} Race;

/* A controller, which moves by one message at a time. */
typedef struct {
    enum { IDLE, OPENED, COUNTING, WON, DEAD } stage;
    const Race *race;
    char run[16];
    unsigned wants, open, asked; /* sets of hosts */
    bool won;
    json_t *earlier;
    Census *census;
} Racer;

static void racer_ask(Racer *racer, const Racer *all, const World *world, GRand *random)
{
    unsigned index = (unsigned)__builtin_ctz(~racer->asked);
    racer->asked |= 1U << index;
    json_t *runs = json_array();
    for (const Racer *other = all; other < all + RACERS; other++)
        if (other->open & 1U << index)
            json_array_append_new(
                runs, json_pack("{ss sb ss}", "run", other->run, "strikes", true, "budget", STORE));
    g_autoptr(json_t) status = json_pack("{so}", "runs", runs);
    bool lost = racer->race->down & 1U << index ||
                (racer->race->lossy && g_rand_int_range(random, 0, 10) == 0);
    census_note(racer->census, host_at(world, index), lost ? NULL : status, lost ? "lost" : NULL);
}

static void racer_claim(Racer *racer, World *world)
{
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();
    for (unsigned i = 0; i < RACE_HOSTS; i++)
        if (racer->wants & 1U << i)
            g_ptr_array_add(hosts, host_at(world, i));
    Reckoning reckoning = {racer->census, STORE, racer->earlier, world->policies, world->now};
    racer->won = budget_claim(world->record, &reckoning,
                              &(Claim){racer->run, "race", hosts, NULL, MINUTE}, NULL);
    racer->stage = racer->won ? WON : DEAD;
}

static void racer_begin(Racer *racer, GRand *random)
{
    g_snprintf(racer->run, sizeof racer->run, "r%u", g_rand_int(random));
    racer->wants = racer->asked = 0;
    for (int i = g_rand_int_range(random, 1, 4); i > 0; i--)
        racer->wants |= 1U << g_rand_int_range(random, 0, RACE_HOSTS);
    racer->wants &= ~racer->race->down;
    racer->open = racer->wants;
    racer->won = false;
    racer->stage = racer->wants ? OPENED : IDLE;
}

static void racer_move(Racer *racer, const Racer *all, World *world, GRand *random)
{
    if (racer->stage == IDLE) {
        racer_begin(racer, random);
    } else if (racer->stage == OPENED) {
        json_decref(racer->earlier);
        racer->earlier = json_deep_copy(world->record);
        racer->stage = COUNTING;
    } else if (racer->stage == COUNTING && racer->asked + 1 < 1U << RACE_HOSTS) {
        racer_ask(racer, all, world, random);
    } else if (racer->stage == COUNTING) {
        racer_claim(racer, world);
    } else if (racer->stage == DEAD) {
        racer->open &= racer->open - 1; /* its agents notice one by one */
        racer->stage = racer->open ? DEAD : IDLE;
    } else if (g_rand_int_range(random, 0, 40) == 0) {
        racer->stage = DEAD;
    } else if (g_rand_int_range(random, 0, 40) == 0) {
        racer->open = 0;
        budget_release(world->record, racer->run, NULL);
        racer->stage = IDLE;
    }
}

/* Returns whether the race's limit is reached. */
static bool race_check(const Race *race, const Racer *all)
{
    unsigned struck = 0;
    int runs = 0;
    for (const Racer *racer = all; racer < all + RACERS; racer++)
        if (racer->won && racer->open) {
            struck |= racer->open;
            runs++;
        }
    int hosts = __builtin_popcount(struck);
    assert_in_range(hosts, 0, race->hosts);
    assert_in_range(runs, 0, race->runs ?: RACERS);
    for (unsigned zone = 0; zone < 3; zone++)
        assert_in_range(__builtin_popcount((struck | race->down) & 01111U << zone), 0,
                        race->per_zone);
    return race->runs ? runs == race->runs : hosts == race->hosts;
}

static void race_run(const Race *race)
{
    g_auto(World) world = world_new(RACE_HOSTS, 3, race->policy);
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    Racer racers[RACERS] = {0};
    for (unsigned i = 0; i < RACERS; i++)
        racers[i] = (Racer){.race = race, .census = census_new(world.roster)};
    unsigned full = 0;
    for (unsigned turn = 0; turn < 100000; turn++) {
        racer_move(&racers[g_rand_int_range(random, 0, RACERS)], racers, &world, random);
        full += race_check(race, racers) && turn > 90000;
    }
    /* The limit is still being reached at the end, so the dead have not silted it up. */
    assert_true(full > 0);
    for (unsigned i = 0; i < RACERS; i++) {
        census_free(racers[i].census);
        json_decref(racers[i].earlier);
    }
}

TEST(no_interleaving_passes_a_limit)
{
    race_run(&(Race){"{max_hosts: 5, max_share: 50%, group_by: zone}", .hosts = 5, .per_zone = 2,
                     .lossy = true});
    race_run(&(Race){"{min_healthy: 2, max_share: 100%, group_by: zone}", .hosts = 4, .per_zone = 2,
                     .down = 03, .lossy = true});
    /* A run whose hosts are all silent is not counted, so here every answer arrives. */
    race_run(&(Race){"{max_runs: 2, max_share: 100%}", .hosts = 6, .per_zone = 4, .runs = 2});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_limit_allows_just_so_many),
        cmocka_unit_test(one_whole_zone_of_three_may_go_alone),
        cmocka_unit_test(hosts_count_once_and_runs_of_other_stores_count_too),
        cmocka_unit_test(hosts_that_are_down_are_not_healthy),
        cmocka_unit_test(a_silent_host_is_held_until_its_faults_must_have_expired),
        cmocka_unit_test(a_share_is_freed_by_a_release_or_by_leaving_the_roster),
        cmocka_unit_test(thousands_of_hosts_take_no_time),
        cmocka_unit_test(no_interleaving_passes_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
