#include "agent/link.h"

#include "common/protocol.h"
#include "common/text.h"

#define MESSAGE_CHARACTERS 1000

struct Request {
    Link *link;
    json_int_t id;
};

Link *link_new(pid_t pid)
{
    Link *link = g_rc_box_new0(Link);
    link->pid = pid;
    return link;
}

Link *link_ref(Link *link)
{
    return g_rc_box_acquire(link);
}

void link_unref(Link *link)
{
    g_rc_box_release(link);
}

void link_send(Link *link, const char *type, json_t *members)
{
    g_autoptr(json_t) message = json_pack("{ss}", "type", type);
    json_object_update_new(message, members);
    if (link->channel)
        channel_send(link->channel, g_steal_pointer(&message));
}

Request *request_new(Link *link, json_int_t id)
{
    Request *request = g_new(Request, 1);
    *request = (Request){link_ref(link), id};
    link->unanswered++;
    return request;
}

void request_answer(Request *request, json_t *members, const GError *error)
{
    json_t *reply = json_pack("{sI}", "id", request->id);
    json_object_update_new(reply, members);
    if (error)
        message_set_error(reply, error);
    link_send(request->link, "reply", reply);
    request->link->unanswered--;
    link_unref(request->link);
    g_free(request);
}

void request_fail(Request *request, ErrorCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *message = text_abridge(text, MESSAGE_CHARACTERS);
    g_autoptr(GError) error = g_error_new_literal(SQUALL_ERROR, code, message);
    request_answer(request, NULL, error);
}

void request_conclude(void *request, const GError *error)
{
    request_answer(request, NULL, error);
}
