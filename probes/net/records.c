#include "probes/net/records.h"

#include <arpa/inet.h>
#include <resolv.h>

static char *record_format_address(const ns_rr *record, int family, size_t size)
{
    char text[INET6_ADDRSTRLEN];
    return record->rdlength == size ? g_strdup(inet_ntop(family, record->rdata, text, sizeof text))
                                    : NULL;
}

/* Its parts are joined, since a long text is split only to fit. */
static char *record_format_text(const ns_rr *record)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t at = 0; at < record->rdlength; at += 1 + record->rdata[at]) {
        if (at + 1 + record->rdata[at] > record->rdlength)
            return NULL;
        g_string_append_len(text, (const char *)record->rdata + at + 1, record->rdata[at]);
    }
    return g_utf8_make_valid(text->str, (gssize)text->len);
}

/* A name, after so many 16-bit numbers. */
static char *record_format_name(const ns_msg *message, const ns_rr *record, size_t numbers)
{
    char name[NS_MAXDNAME];
    if (record->rdlength <= numbers * NS_INT16SZ ||
        dn_expand(ns_msg_base(*message), ns_msg_end(*message), record->rdata + numbers * NS_INT16SZ,
                  name, sizeof name) < 0)
        return NULL;
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < numbers; i++)
        g_string_append_printf(text, "%u ", ns_get16(record->rdata + i * NS_INT16SZ));
    return g_string_free(g_string_append(text, name), FALSE);
}

static char *record_format(const ns_msg *message, const ns_rr *record)
{
    switch (record->type) {
    case ns_t_a:
        return record_format_address(record, AF_INET, NS_INADDRSZ);
    case ns_t_aaaa:
        return record_format_address(record, AF_INET6, NS_IN6ADDRSZ);
    case ns_t_txt:
        return record_format_text(record);
    case ns_t_mx:
        return record_format_name(message, record, 1);
    case ns_t_srv:
        return record_format_name(message, record, 3);
    default:
        return record_format_name(message, record, 0);
    }
}

GPtrArray *records_read(const unsigned char *bytes, size_t length, ns_type type)
{
    ns_msg message;
    if (ns_initparse(bytes, (int)length, &message) < 0)
        return NULL;
    g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < ns_msg_count(message, ns_s_an); i++) {
        ns_rr record;
        if (ns_parserr(&message, ns_s_an, i, &record) < 0)
            return NULL;
        if (record.type != type)
            continue;
        char *text = record_format(&message, &record);
        if (!text)
            return NULL;
        g_ptr_array_add(records, text);
    }
    return g_steal_pointer(&records);
}
