#include "injector/injector.h"

#include "common/protocol.h"
#include "injector/net/filters.h"
#include "injector/net/network.h"
#include "injector/net/veth.h"
#include "injector/processes/sleeper.h"

void injector_set_up_process(void)
{
    network_reserve_descriptors();
}

Injector *injector_new(Journal *journal)
{
    Injector *injector = g_new0(Injector, 1);
    injector->journal = journal;
    return injector;
}

void injector_warm(Injector *injector)
{
    network_get(injector, NULL);
}

void injector_rest(Injector *injector)
{
    network_rest(injector);
}

static json_t *kind_examine(Injector *injector, const FaultKind *kind)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *means = kind->methods->examine(injector, kind, &error);
    return json_pack("{ss sb so}", "fault", kind->name, "supported", means != NULL,
                     means ? "means" : "missing", json_text(means ? means : error->message));
}

json_t *injector_examine(Injector *injector)
{
    json_t *findings = json_array();
    for (const FaultKind *const *kind = fault_kinds; *kind; kind++)
        json_array_append_new(findings, kind_examine(injector, *kind));
    return findings;
}

json_t *injector_recover(Journal *journal)
{
    static const JournalKind *const kinds[] = {&filters_journal_kind, &veth_journal_kind,
                                               &sleeper_journal_kind, NULL};
    return journal_replay(journal, kinds);
}

void injector_free(Injector *injector)
{
    if (!injector)
        return;
    injector_rest(injector);
    g_free(injector);
}
