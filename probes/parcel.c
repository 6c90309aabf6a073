#include "probes/parcel.h"

#include <math.h>
#include <sys/mman.h>

#include "common/protocol.h"
#include "probes/http/credentials.h"

/* One of the two is set. */
typedef struct {
    Secret *secret;
    char **path;
} Reference;

/* A kind that has credentials keeps them at the start of its settings. */
static CredentialSettings *spec_credentials(const ProbeSpec *spec)
{
    g_autoptr(GPtrArray) rows = params_list(spec->kind->params);
    return g_ptr_array_find(rows, &credential_params[0], NULL) ? spec->settings : NULL;
}

static void references_add_secret(GArray *references, Secret *secret)
{
    if (secret->env || secret->file)
        g_array_append_vals(references, &(Reference){.secret = secret}, 1);
}

/* Everything in the spec that names a file or a variable, in an order that its keys decide. */
static GArray *spec_references(const ProbeSpec *spec)
{
    GArray *references = g_array_new(false, false, sizeof(Reference));
    CredentialSettings *settings = spec_credentials(spec);
    if (!settings)
        return references;
    ARRAY_FOREACH (SecretHeader, header, settings->headers.secret)
        references_add_secret(references, &header->value);
    references_add_secret(references, &settings->bearer);
    references_add_secret(references, &settings->user);
    references_add_secret(references, &settings->password);
    char **paths[] = {&settings->ca, &settings->cert, &settings->key};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (*paths[i])
            g_array_append_vals(references, &(Reference){.path = paths[i]}, 1);
    return references;
}

/* In Base64, since neither need be UTF-8. */
static char *reference_read(const Reference *reference, GError **error)
{
    if (reference->secret) {
        g_autofree char *value = secret_read(reference->secret, error);
        return value ? g_base64_encode((const guchar *)value, strlen(value)) : NULL;
    }
    g_autoptr(GString) file = secret_file_read(*reference->path, error);
    return file ? g_base64_encode((const guchar *)file->str, file->len) : NULL;
}

/* They are first read as a probe would, so that a message names the user's own file. */
static bool credentials_pack(const ProbeSpec *spec, json_t *values, GError **error)
{
    const CredentialSettings *settings = spec_credentials(spec);
    g_autoptr(Credentials) checked = settings ? credentials_read(settings, error) : NULL;
    if (settings && !checked)
        return false;
    g_autoptr(GArray) references = spec_references(spec);
    ARRAY_FOREACH (const Reference, reference, references) {
        g_autofree char *value = reference_read(reference, error);
        if (!value)
            return false;
        json_array_append_new(values, json_string(value));
    }
    return true;
}

static json_t *regex_pack(const GRegex *regex)
{
    return regex ? json_text(g_regex_get_pattern(regex)) : NULL;
}

json_t *probe_pack(const ProbeSpec *spec, bool credentials, GError **error)
{
    g_autoptr(json_t) values = json_array();
    if (credentials && !credentials_pack(spec, values, error))
        return NULL;
    json_t *marks = json_array();
    ARRAY_FOREACH (const ReplyMark, mark, spec->marks)
        json_array_append_new(marks, json_pack("{so* so*}", "body", regex_pack(mark->body),
                                               "header", regex_pack(mark->header)));
    return json_pack("{sO so sO}", "keys", spec->keys, "marks", marks, "credentials", values);
}

ProbeSpec *probe_peek(const json_t *parcel, GError **error)
{
    const json_t *keys = json_object_get(parcel, "keys");
    g_autoptr(Node) map = json_is_object(keys) ? node_from_json(keys) : node_new_map();
    g_autoptr(ProbeSpec) spec = probe_spec_load(map, error);
    if (!spec || !probe_is_passive(spec))
        return g_steal_pointer(&spec);
    g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "calls are watched with 'observe'");
    return NULL;
}

static bool reference_replace(const Reference *reference, const char *encoded, GError **error)
{
    if (!encoded)
        return raise_error(error, ERROR_REFUSED,
                           "an agent reads no file or variable for a probe: the controller "
                           "must send each credential");
    size_t length = 0;
    g_autofree char *value = (char *)g_base64_decode(encoded, &length);
    if (reference->secret) {
        param_secret.clear(NULL, reference->secret);
        *reference->secret = (Secret){.text = g_strndup(length ? value : "", length)};
        return true;
    }
    auto_fd fd = memfd_create("credential", MFD_CLOEXEC);
    if (fd < 0 || write(fd, value, length) != (ssize_t)length)
        return raise_errno(error, errno, "cannot keep a certificate");
    g_free(*reference->path);
    *reference->path = g_strdup_printf("/proc/self/fd/%d", g_steal_fd(&fd));
    return true;
}

static bool regex_unpack(const json_t *packed, GRegex **regex, GError **error)
{
    const char *pattern = json_string_value(packed);
    *regex = pattern ? g_regex_new(pattern, 0, 0, error) : NULL;
    return !pattern || *regex;
}

static bool mark_unpack(ProbeSpec *spec, const json_t *mark, GError **error)
{
    g_autoptr(GRegex) body = NULL;
    g_autoptr(GRegex) header = NULL;
    return regex_unpack(json_object_get(mark, "body"), &body, error) &&
           regex_unpack(json_object_get(mark, "header"), &header, error) &&
           (probe_spec_add_mark(spec, body, header) ||
            raise_error(error, ERROR_INVALID, "a probe has at most %d marks", PROBE_MAX_MARKS));
}

ProbeSpec *probe_unpack(const json_t *parcel, GError **error)
{
    g_autoptr(ProbeSpec) spec = probe_peek(parcel, error);
    if (!spec)
        return NULL;
    const json_t *values = json_object_get(parcel, "credentials");
    g_autoptr(GArray) references = spec_references(spec);
    size_t index = 0;
    ARRAY_FOREACH (const Reference, reference, references)
        if (!reference_replace(reference, json_string_value(json_array_get(values, index++)),
                               error))
            return NULL;
    const json_t *mark = NULL;
    json_array_foreach (json_object_get(parcel, "marks"), index, mark)
        if (!mark_unpack(spec, mark, error))
            return NULL;
    return g_steal_pointer(&spec);
}

json_t *sample_pack(const Sample *sample)
{
    return json_pack("[I I i I i I b o? o?]", (json_int_t)sample->serial,
                     (json_int_t)(sample->end - sample->start), (int)sample->outcome,
                     (json_int_t)sample->lag, sample->status, (json_int_t)sample->marks,
                     sample->unanswered, isfinite(sample->value) ? json_real(sample->value) : NULL,
                     sample->detail ? json_text(sample->detail) : NULL);
}

Sample sample_unpack(const json_t *event, Instant start)
{
    json_int_t latency = 0, lag = 0, marks = 0, serial = 0;
    int outcome = 0, status = 0, unanswered = 0;
    json_t *value = NULL, *detail = NULL;
    if (json_unpack((json_t *)event, "[I I i I i I b o o]", &serial, &latency, &outcome, &lag,
                    &status, &marks, &unanswered, &value, &detail) < 0 ||
        outcome < SAMPLE_OK || outcome > SAMPLE_IDLE || lag < 0 || latency < 0 ||
        MAX(lag, latency) > 24 * HOUR)
        return (Sample){.start = start,
                        .end = start,
                        .outcome = SAMPLE_MISSING,
                        .value = NAN,
                        .detail = "the agent's report cannot be read"};
    return (Sample){(uint64_t)serial,
                    start,
                    start + latency,
                    lag,
                    (SampleOutcome)outcome,
                    json_is_number(value) ? json_number_value(value) : NAN,
                    json_string_value(detail),
                    unanswered,
                    status,
                    (uint32_t)marks};
}
