#include "common/document.h"

#include <yaml.h>

#define STANDARD_TAG "tag:yaml.org,2002:"

/* libyaml compares each %TAG directive with all before it. */
#define MAX_TAG_DIRECTIVES 64

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    Source *source;
    GHashTable *anchors; /* name to Node, which is in the tree or in `merged` */
    Node *merged;        /* a list of merge keys and their values, which may hold anchors */
    size_t added_nodes, added_bytes;
    size_t scale; /* of the limits */
} Reader;

static void reader_clear(Reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    g_hash_table_unref(reader->anchors);
    node_free(reader->merged);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reader, reader_clear)

/* A position alone, for node_fail. It borrows the source. */
static Node place_of_mark(Source *source, yaml_mark_t mark)
{
    return (Node){.source = source, .line = mark.line + 1, .column = mark.column + 1};
}

static Node place_of_byte(Source *source, size_t offset)
{
    Node place = {.source = source};
    source_locate(source, offset, &place.line, &place.column);
    return place;
}

static bool line_matches(const Node *place, const char *pattern)
{
    g_autofree char *line = source_line(place->source, place->line);
    return g_regex_match_simple(pattern, line, 0, 0);
}

/* A line that a no-break space has turned into plain text may be noticed only on the next. */
static bool find_no_break_space(Node *place)
{
    static const char pattern[] = "(^[ -]*|:)\\x{a0}";
    if (!line_matches(place, pattern) && place->line > 1)
        place->line--;
    place->column = 1;
    return line_matches(place, pattern);
}

static bool fail_syntax(const Reader *reader, GError **error)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem ? parser->problem : "out of memory";
    if (parser->error == YAML_READER_ERROR) {
        Node place = place_of_byte(reader->source, parser->problem_offset);
        return node_fail(error, &place, "%s", problem);
    }
    Node place = place_of_mark(reader->source, parser->problem_mark);
    if (line_matches(&place, "^[ -]*\t"))
        return node_fail(error, &place, "YAML cannot be indented with tabs; use spaces");
    if (line_matches(&place, "^\\s*```"))
        return node_fail(error, &place, "this line is a Markdown fence; remove it");
    Node pasted = place;
    if (find_no_break_space(&pasted))
        return node_fail(error, &pasted, "this line has a no-break space; type a plain one");
    if (line_matches(&place, "\\$\\{|(^\\s*-\\s|:\\s|[\\[,])\\s*+([:*]|\\[[[:xdigit:]]*+:\\S)|"
                             "\\][^\\s,\\]}]"))
        return node_fail(error, &place, "%s; " NODE_QUOTE_HINT, problem);
    if (line_matches(&place, ":\\s+@"))
        return node_fail(error, &place, "YAML needs quotes around a value that starts with @");
    if (!parser->context)
        return node_fail(error, &place,
                         "%s; check the indentation, and quote a value that holds ': '", problem);
    return node_fail(error, &place, "%s %s that starts at line %zu", problem, parser->context,
                     parser->context_mark.line + 1);
}

static bool reader_advance(Reader *reader, GError **error)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) || fail_syntax(reader, error);
}

static Node *reader_place(const Reader *reader, Node *node)
{
    Node place = place_of_mark(reader->source, reader->event.start_mark);
    node->source = source_ref(reader->source);
    node->line = place.line;
    node->column = place.column;
    return node;
}

static bool check_depth(const Node *place, unsigned depth, GError **error)
{
    return depth < DOCUMENT_MAX_DEPTH ||
           node_fail(error, place, "nested more than %d levels deep", DOCUMENT_MAX_DEPTH);
}

/* Counts a copy of `node` against the limits, before it is made. */
static bool reader_charge(Reader *reader, const Node *node, const Node *place, unsigned depth,
                          GError **error)
{
    reader->added_nodes++;
    reader->added_bytes += node->text ? strlen(node->text) : 0;
    reader->added_bytes += node->key ? strlen(node->key->text) : 0;
    if (reader->added_nodes > reader->scale * DOCUMENT_MAX_ADDED_NODES ||
        reader->added_bytes > reader->scale * (size_t)DOCUMENT_MAX_ADDED_BYTES)
        return node_fail(error, place, "aliases expand to more than %zu values or %zu MiB",
                         reader->scale * DOCUMENT_MAX_ADDED_NODES,
                         reader->scale * (DOCUMENT_MAX_ADDED_BYTES >> 20));
    if (node->children && !check_depth(place, depth, error))
        return false;
    PTR_ARRAY_FOREACH (Node, child, node->children)
        if (!reader_charge(reader, child, place, depth + 1, error))
            return false;
    return true;
}

static Node *read_alias(Reader *reader, unsigned depth, GError **error)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    const Node *original = g_hash_table_lookup(reader->anchors, name);
    Node place = place_of_mark(reader->source, reader->event.start_mark);
    if (!original) {
        node_set_error(error, &place, "no anchor &%s ends before this alias; " NODE_QUOTE_HINT,
                       name);
        return NULL;
    }
    if (!reader_charge(reader, original, &place, depth, error))
        return NULL;
    Node *copy = node_copy(original);
    g_clear_pointer(&copy->key, node_free);
    return copy;
}

static Node *read_node(Reader *reader, unsigned depth, GError **error);

static bool read_items(Reader *reader, Node *list, unsigned depth, GError **error)
{
    while (reader_advance(reader, error)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        Node *item = read_node(reader, depth, error);
        if (!item)
            return false;
        node_append(list, item);
    }
    return false;
}

/* Gives `map` the entries of `from`, a map or a list of maps, whose keys it lacks. */
static bool merge_entries(Reader *reader, Node *map, GHashTable *keys, const Node *from,
                          GError **error)
{
    if (from->kind == NODE_SCALAR)
        return node_fail(error, from, "<< takes a map, or a list of maps");
    PTR_ARRAY_FOREACH (Node, child, from->children) {
        if (from->kind == NODE_LIST) {
            if (!merge_entries(reader, map, keys, child, error))
                return false;
        } else if (!g_hash_table_contains(keys, child->key->text)) {
            if (!reader_charge(reader, child, map, 0, error))
                return false;
            g_hash_table_insert(keys, child->key->text, child->key);
            g_ptr_array_add(map->children, node_copy(child));
        }
    }
    return true;
}

static Node *read_key(Reader *reader, GHashTable *keys, unsigned depth, GError **error)
{
    g_autoptr(Node) key = read_node(reader, depth, error);
    if (!key)
        return NULL;
    if (key->kind != NODE_SCALAR || !*key->text) {
        node_set_error(error, key, "expected a key; " NODE_QUOTE_HINT);
        return NULL;
    }
    const Node *first = g_hash_table_lookup(keys, key->text);
    if (first) {
        node_set_error(error, key, "repeated key '%s', first given at line %u", key->text,
                       first->line);
        return NULL;
    }
    g_hash_table_insert(keys, key->text, key);
    return g_steal_pointer(&key);
}

static bool read_entries(Reader *reader, Node *map, unsigned depth, GError **error)
{
    g_autoptr(GHashTable) keys = g_hash_table_new(g_str_hash, g_str_equal);
    const Node *merged = NULL;
    while (reader_advance(reader, error)) {
        const yaml_event_t *event = &reader->event;
        if (event->type == YAML_MAPPING_END_EVENT)
            return !merged || merge_entries(reader, map, keys, merged, error);
        bool plain = event->type == YAML_SCALAR_EVENT && event->data.scalar.plain_implicit;
        g_autoptr(Node) key = read_key(reader, keys, depth, error);
        Node *value = key && reader_advance(reader, error) ? read_node(reader, depth, error) : NULL;
        if (!value)
            return false;
        if (plain && g_str_equal(key->text, "<<"))
            merged = value;
        node_add(value == merged ? reader->merged : map, g_steal_pointer(&key), value);
    }
    return false;
}

static bool check_tag(const Node *node, const yaml_char_t *tag, GError **error)
{
    static const char *const harmless[] = {"str", "int", "float", "bool", "seq", "map", NULL};
    const char *name = (const char *)tag;
    if (!name || (g_str_has_prefix(name, STANDARD_TAG) &&
                  g_strv_contains(harmless, name + strlen(STANDARD_TAG))))
        return true;
    return node_fail(error, node, "YAML tags are not supported; quote a value that starts with !");
}

/* Reads the node that starts with the current event, inside `depth` lists and maps. */
static Node *read_node(Reader *reader, unsigned depth, GError **error)
{
    const yaml_event_t *event = &reader->event;
    g_autoptr(Node) node = NULL;
    g_autofree char *anchor = NULL;
    bool good;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth, error);
    if (event->type == YAML_SCALAR_EVENT) {
        node = reader_place(reader, node_new_scalar((const char *)event->data.scalar.value));
        anchor = g_strdup((const char *)event->data.scalar.anchor);
        good = check_tag(node, event->data.scalar.tag, error) &&
               (strlen(node->text) == event->data.scalar.length ||
                node_fail(error, node, "a value cannot hold a NUL character"));
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        node = reader_place(reader, node_new_list());
        anchor = g_strdup((const char *)event->data.sequence_start.anchor);
        good = check_tag(node, event->data.sequence_start.tag, error) &&
               check_depth(node, depth, error) && read_items(reader, node, depth + 1, error);
    } else {
        node = reader_place(reader, node_new_map());
        anchor = g_strdup((const char *)event->data.mapping_start.anchor);
        good = check_tag(node, event->data.mapping_start.tag, error) &&
               check_depth(node, depth, error) && read_entries(reader, node, depth + 1, error);
    }
    if (!good)
        return NULL;
    if (anchor)
        g_hash_table_insert(reader->anchors, g_steal_pointer(&anchor), node);
    return g_steal_pointer(&node);
}

/* Generators often leave a `---` with nothing after it, so empty documents do not count. */
static Node *read_stream(Reader *reader, GError **error)
{
    g_autoptr(Node) root = reader_place(reader, node_new_scalar(""));
    while (reader_advance(reader, error)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return g_steal_pointer(&root);
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        Node start = place_of_mark(reader->source, reader->event.start_mark);
        g_hash_table_remove_all(reader->anchors);
        g_autoptr(Node) next = reader_advance(reader, error) ? read_node(reader, 0, error) : NULL;
        if (!next)
            return NULL;
        if (node_is_empty(next))
            continue;
        if (!node_is_empty(root)) {
            node_set_error(error, &start, "a second document starts here; a file holds one");
            return NULL;
        }
        node_free(root);
        root = g_steal_pointer(&next);
    }
    return NULL;
}

static bool check_encoding(Source *source, GError **error)
{
    const char *bad;
    if (g_utf8_validate_len(source->text, source->length, &bad))
        return true;
    Node place = place_of_byte(source, bad - source->text);
    return node_fail(error, &place, "%s; save the file as UTF-8 text",
                     *bad ? "a byte that is not UTF-8" : "a NUL byte");
}

static bool check_directives(Source *source, GError **error)
{
    unsigned directives = 0;
    for (const char *at = source->text; (at = strstr(at, "%TAG")); at++)
        if (++directives > MAX_TAG_DIRECTIVES) {
            Node place = place_of_byte(source, at - source->text);
            return node_fail(error, &place, "more than %d %%TAG directives", MAX_TAG_DIRECTIVES);
        }
    return true;
}

static bool has_prefix(const char *text, size_t length, const char *prefix)
{
    return length >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

/* libyaml could read UTF-16 itself, but messages quote the text. */
static Source *source_decode(const char *name, const char *text, size_t length, size_t scale,
                             GError **error)
{
    g_autoptr(Source) blank = source_new(name, "", 0);
    Node start = place_of_byte(blank, 0);
    if (length > scale * (size_t)DOCUMENT_MAX_BYTES) {
        g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "%s:1:1: the file is larger than %zu MiB",
                    blank->name, scale * (DOCUMENT_MAX_BYTES >> 20));
        return NULL;
    }
    if (has_prefix(text, length, "\xef\xbb\xbf"))
        return source_new(name, text + 3, length - 3);
    if (!has_prefix(text, length, "\xff\xfe") && !has_prefix(text, length, "\xfe\xff"))
        return source_new(name, text, length);
    g_autofree char *converted =
        g_convert(text, (gssize)length, "UTF-8", "UTF-16", NULL, &length, NULL);
    if (converted)
        return source_new(name, converted, length);
    node_set_error(error, &start, "the file starts as UTF-16 but is not; save it as UTF-8");
    return NULL;
}

Source *document_decode(const char *name, const char *text, size_t length, size_t scale,
                        GError **error)
{
    g_autoptr(Source) source = source_decode(name, text, length, scale, error);
    return source && check_encoding(source, error) ? g_steal_pointer(&source) : NULL;
}

static gboolean append_joined_pair(const GMatchInfo *match, GString *result,
                                   G_GNUC_UNUSED void *data)
{
    g_autofree char *whole = g_match_info_fetch(match, 0);
    g_autofree char *quoted = g_strdup_printf("\"%s\"", whole);
    g_autoptr(json_t) character = json_loads(quoted, JSON_DECODE_ANY, NULL);
    g_string_append_printf(result, "\\U%08x", g_utf8_get_char(json_string_value(character)));
    return false;
}

/* JSON escapes an emoji as two surrogates, which libyaml refuses. Returns the text with YAML's
 * escape in their place; or NULL if it is not JSON, where a backslash need not start an escape. */
static char *source_join_surrogates(const Source *source)
{
    if (!strcasestr(source->text, "\\ud"))
        return NULL;
    g_autoptr(json_t) json = json_loads(source->text, JSON_DECODE_INT_AS_REAL, NULL);
    if (!json)
        return NULL;
    g_autoptr(GRegex) pair = g_regex_new("\\\\\\\\(*SKIP)(*FAIL)|\\\\ud[89ab]..\\\\u....",
                                         G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    return g_regex_replace_eval(pair, source->text, -1, 0, 0, append_joined_pair, NULL, NULL);
}

static Node *parse_scaled(const char *name, const char *text, size_t length, size_t scale,
                          GError **error)
{
    g_autoptr(Source) source = document_decode(name, text, length, scale, error);
    if (!source || !check_directives(source, error))
        return NULL;
    g_auto(Reader) reader = {
        .source = source,
        .anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .merged = node_new_list(),
        .scale = scale,
    };
    if (!yaml_parser_initialize(&reader.parser))
        g_error("out of memory");
    g_autofree char *joined = source_join_surrogates(source);
    const char *input = joined ? joined : source->text;
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)input, strlen(input));
    return read_stream(&reader, error);
}

char *document_read(const char *path, size_t scale, size_t *length, GError **error)
{
    size_t capacity = scale * (size_t)DOCUMENT_MAX_BYTES + 1;
    g_autofree char *text = g_malloc(capacity);
    g_autoptr(FILE) file = fopen(path, "re");
    *length = file ? fread(text, 1, capacity, file) : 0;
    if (file && !ferror(file))
        return g_steal_pointer(&text);
    node_set_error(error, NULL, "cannot read %s: %s", path, g_strerror(errno));
    return NULL;
}

static Node *load_scaled(const char *path, size_t scale, GError **error)
{
    size_t length;
    g_autofree char *text = document_read(path, scale, &length, error);
    return text ? parse_scaled(path, text, length, scale, error) : NULL;
}

Node *document_parse(const char *name, const char *text, size_t length, GError **error)
{
    return parse_scaled(name, text, length, 1, error);
}

Node *document_load(const char *path, GError **error)
{
    return load_scaled(path, 1, error);
}

Node *document_load_large(const char *path, GError **error)
{
    return load_scaled(path, DOCUMENT_LARGE_SCALE, error);
}

Node *document_parse_large(const char *name, const char *text, size_t length, GError **error)
{
    return parse_scaled(name, text, length, DOCUMENT_LARGE_SCALE, error);
}
