/* Every question stays on the loopback of a namespace that the test made. */
#include "injector/targets/hostnames.h"

#include <arpa/inet.h>
#include <event2/dns.h>
#include <event2/dns_struct.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "common/endpoint.h"
#include "common/loop.h"
#include "common/text.h"
#include "lab.h"

typedef struct {
    const char *address;
    const char *zone; /* a folder with a file NAME.A or NAME.AAAA for each record */
} Server;

static void server_answer(struct evdns_server_request *request, void *zone)
{
    const struct evdns_server_question *question = request->questions[0];
    bool six = question->type == EVDNS_TYPE_AAAA;
    g_autofree char *path = g_strconcat(zone, "/", question->name, six ? ".AAAA" : ".A", NULL);
    g_autofree char *text = NULL;
    struct in6_addr address;
    bool known = g_file_get_contents(path, &text, NULL, NULL) &&
                 inet_pton(six ? AF_INET6 : AF_INET, text, &address) == 1;
    if (known)
        (six ? evdns_server_request_add_aaaa_reply
             : evdns_server_request_add_a_reply)(request, question->name, 1, &address, 60);
    evdns_server_request_respond(request, known ? DNS_ERR_NONE : DNS_ERR_NOTEXIST);
}

static void *server_run(void *loop)
{
    event_base_dispatch(loop);
    return NULL;
}

static bool server_start(const void *context)
{
    const Server *server = context;
    struct sockaddr_in address = {AF_INET, htons(53), {inet_addr(server->address)}, {0}};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    Loop *loop = loop_new();
    return bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
           evdns_add_server_port_with_base(loop, fd, 0, server_answer, (void *)server->zone) &&
           g_thread_new("server", server_run, loop);
}

static pid_t server_spawn(Lab *lab, const char *address)
{
    Server server = {address, lab_format(lab, "%s/%s", lab->folder, address)};
    return lab_spawn(lab, (Child){.netns = "shop", .set_up = server_start, .context = &server});
}

/* Targets the namespace `shop`, from a host whose /etc is empty. */
static void shop_set_up(Lab *lab, const char *resolv_conf)
{
    lab_isolate();
    assert_int_equal(mount("lab", "/etc", "tmpfs", 0, NULL), 0);
    lab_add_netns(lab, "shop");
    lab_write(lab, "/etc/netns/shop/resolv.conf", resolv_conf);
    lab_select(lab, "netns: shop");
}

static const char *news_of(Lab *lab, Hostnames *hostnames)
{
    g_autoptr(GArray) news = hostnames_poll(hostnames, lab->selection);
    g_autoptr(GString) text = g_string_new(NULL);
    ARRAY_FOREACH (HostAddress, item, news) {
        g_autofree char *address = address_format(&item->address);
        text_join(text, " ", address);
    }
    return lab_format(lab, "%s", text->str);
}

static const char *outcome_of(Lab *lab, const char *name)
{
    const char *names[] = {name, NULL};
    g_autoptr(GError) error = NULL;
    g_autoptr(Hostnames) hostnames = hostnames_new(names, lab->selection, &error);
    assert_true(hostnames || error_code(error) == ERROR_REFUSED);
    return hostnames ? news_of(lab, hostnames) : lab_format(lab, "%s", error->message);
}

static void hosts_come_first_and_localhost_always_works(void **state)
{
    Lab *lab = *state;
    shop_set_up(lab, "");
    assert_string_equal(outcome_of(lab, "localhost"), "127.0.0.1 ::1");
    lab_write(lab, "/etc/hosts", "192.0.2.1 db\n");
    assert_string_equal(outcome_of(lab, "db"), "192.0.2.1");
    lab_write(lab, "/etc/netns/shop/hosts",
              "# 192.0.2.7 db\r\n192.0.2.2\tmain DB\r\n192.0.2.8 db2 # db\n\n2001:db8::2 db");
    assert_string_equal(outcome_of(lab, "db"), "192.0.2.2 2001:db8::2");
}

static void one_search_domain_gives_both_families(void **state)
{
    Lab *lab = *state;
    shop_set_up(lab, "nameserver 127.0.0.2\nsearch a.test b.test c.test\noptions ndots:2\n");
    server_spawn(lab, "127.0.0.2");
    lab_write(lab, "127.0.0.2/db.b.test.A", "192.0.2.1");
    lab_write(lab, "127.0.0.2/db.c.test.AAAA", "2001:db8::9");
    lab_write(lab, "127.0.0.2/x.y.A", "192.0.2.9");
    lab_write(lab, "127.0.0.2/x.y.a.test.A", "192.0.2.3");
    lab_write(lab, "127.0.0.2/x.y.a.test.AAAA", "2001:db8::3");
    assert_string_equal(outcome_of(lab, "db"), "192.0.2.1");
    assert_string_equal(outcome_of(lab, "x.y"), "192.0.2.3 2001:db8::3");
    assert_string_equal(outcome_of(lab, "x.y."), "192.0.2.9");
    assert_contains(outcome_of(lab, "absent"), "cannot resolve absent: neither");
}

static void servers_are_asked_in_order(void **state)
{
    Lab *lab = *state;
    shop_set_up(lab, "nameserver 127.0.0.2\nnameserver 127.0.0.3\n");
    pid_t first = server_spawn(lab, "127.0.0.2");
    server_spawn(lab, "127.0.0.3");
    lab_write(lab, "127.0.0.2/db.test.AAAA", "2001:db8::2");
    lab_write(lab, "127.0.0.3/db.test.A", "192.0.2.3");
    assert_string_equal(outcome_of(lab, "db.test"), "2001:db8::2");
    lab_kill(lab, first);
    assert_string_equal(outcome_of(lab, "db.test"), "192.0.2.3");
}

static void new_addresses_come_once_and_nothing_waits(void **state)
{
    Lab *lab = *state;
    shop_set_up(lab, "");
    pid_t server = server_spawn(lab, "127.0.0.1");
    lab_write(lab, "127.0.0.1/db.test.A", "192.0.2.1");
    const char *names[] = {"db.test", NULL}, *news;
    Hostnames *hostnames = hostnames_new(names, lab->selection, NULL);
    assert_string_equal(news_of(lab, hostnames), "192.0.2.1");
    lab_write(lab, "127.0.0.1/db.test.AAAA", "2001:db8::1");
    assert_soon(*(news = news_of(lab, hostnames)));
    assert_string_equal(news, "2001:db8::1");

    /* A question to a silent server is out for two seconds. */
    kill(server, SIGSTOP);
    g_usleep(G_USEC_PER_SEC);
    Instant start = clock_now();
    assert_string_equal(news_of(lab, hostnames), "");
    hostnames_free(hostnames);
    assert_true(clock_now() - start < 1500 * MILLISECOND);
    assert_contains(outcome_of(lab, "db.test"), "does not answer");
}

static bool root_change(const void *folder)
{
    return chroot(folder) == 0;
}

static void a_process_has_its_own_files_and_links_stay_inside(void **state)
{
    Lab *lab = *state;
    shop_set_up(lab, "");
    lab_write(lab, "/run/hosts", "192.0.2.9 db\n");
    lab_write(lab, "run/hosts", "192.0.2.1 db\n");
    lab_write(lab, "etc/hostname", "");
    assert_int_equal(symlink("/run/hosts", lab_format(lab, "%s/etc/hosts", lab->folder)), 0);
    assert_int_equal(mkfifo(lab_format(lab, "%s/etc/resolv.conf", lab->folder), 0600), 0);
    lab_spawn(lab, (Child){.name = lab->name, .set_up = root_change, .context = lab->folder});
    lab_select(lab, "process: %s", lab->name);
    assert_string_equal(outcome_of(lab, "db"), "192.0.2.1");

    lab_write(lab, "/etc/hosts", "192.0.2.2 db\n");
    lab_spawn(lab, (Child){.name = lab->name});
    lab_resolve(lab);
    assert_contains(outcome_of(lab, "db"), "192.0.2.1");
    assert_contains(outcome_of(lab, "db"), "192.0.2.2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(hosts_come_first_and_localhost_always_works),
        lab_test(one_search_domain_gives_both_families),
        lab_test(servers_are_asked_in_order),
        lab_test(new_addresses_come_once_and_nothing_waits),
        lab_test(a_process_has_its_own_files_and_links_stay_inside),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
