/* The server's routes against their description. */
#include "controller/serve/api.h"

#include "common/protocol.h"
#include "controller/web/web.h"
#include "tests/unit/controller/support.h"

static const json_t *member_at(const json_t *value, const char *path)
{
    g_auto(GStrv) keys = g_strsplit(path, " ", -1);
    for (char **key = keys; *key; key++)
        value = json_object_get(value, *key);
    return value;
}

/* The names of its query's parameters, or of its body's members. */
static json_t *operation_inputs(const json_t *description, const json_t *operation)
{
    json_t *inputs = json_object();
    json_object_update(
        inputs,
        (json_t *)member_at(operation, "requestBody content application/json schema properties"));
    const json_t *references = json_object_get(operation, "parameters");
    for (size_t i = 0; i < json_array_size(references); i++) {
        g_autofree char *path = g_strdup(message_text(json_array_get(references, i), "$ref"));
        const json_t *parameter =
            member_at(description, g_strdelimit(path, "/", ' ') + strlen("#/"));
        assert_non_null(parameter);
        if (g_str_equal(message_text(parameter, "in"), "query"))
            json_object_set_new(inputs, message_text(parameter, "name"), json_true());
    }
    return inputs;
}

static void the_description_has_each_route_and_no_other(void **state G_GNUC_UNUSED)
{
    g_autoptr(GBytes) file = web_file("openapi.json");
    g_autoptr(json_t) description = json_loads(g_bytes_get_data(file, NULL), 0, NULL);
    json_t *paths = json_object_get(description, "paths");
    assert_non_null(paths);
    for (const ApiRoute *route = routes; route->path; route++) {
        g_autofree char *method = g_ascii_strdown(route->method, -1);
        json_t *item = json_object_get(paths, route->path);
        const json_t *operation = json_object_get(item, method);
        if (!operation)
            fail_msg("%s %s is not described", route->method, route->path);
        assert_string_equal(message_text(operation, "x-role"), role_name(route->role));
        assert_true(g_str_equal(method, "get") || route->role == ROLE_OPERATOR);
        g_autoptr(json_t) inputs = operation_inputs(description, operation);
        for (const Param *param = route->input; param && param->name; param++)
            assert_int_equal(json_object_del(inputs, param->name), 0);
        assert_int_equal(json_object_size(inputs), 0);
        json_object_del(item, method);
        if (json_object_size(item) == 0)
            json_object_del(paths, route->path);
    }
    assert_int_equal(json_object_size(paths), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_description_has_each_route_and_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
