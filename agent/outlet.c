#include "agent/outlet.h"

#include "common/format.h"
#include "common/protocol.h"
#include "common/text.h"

#define MESSAGE_CHARACTERS 1000

struct Request {
    Outlet *outlet;
    json_int_t id;
};

Outlet *outlet_new(pid_t pid)
{
    Outlet *outlet = g_rc_box_new0(Outlet);
    outlet->pid = pid;
    return outlet;
}

Outlet *outlet_ref(Outlet *outlet)
{
    return g_rc_box_acquire(outlet);
}

void outlet_unref(Outlet *outlet)
{
    g_rc_box_release(outlet);
}

void outlet_send(Outlet *outlet, const char *type, json_t *members)
{
    g_autoptr(json_t) message = json_pack("{ss}", "type", type);
    json_object_update_new(message, members);
    if (outlet->channel)
        channel_send(outlet->channel, g_steal_pointer(&message));
}

Request *request_new(Outlet *outlet, json_int_t id)
{
    Request *request = g_new(Request, 1);
    *request = (Request){outlet_ref(outlet), id};
    outlet->unanswered++;
    return request;
}

void request_answer(Request *request, json_t *members, const GError *error)
{
    json_t *reply = json_pack("{sI}", "id", request->id);
    json_object_update_new(reply, members);
    if (error)
        message_set_error(reply, error);
    outlet_send(request->outlet, "reply", reply);
    request->outlet->unanswered--;
    outlet_unref(request->outlet);
    g_free(request);
}

void request_fail(Request *request, ErrorCode code, const char *format, ...)
{
    g_autofree char *text = TEXT_OF(format);
    g_autofree char *message = text_abridge(text, MESSAGE_CHARACTERS);
    g_autoptr(GError) error = g_error_new_literal(SQUALL_ERROR, code, message);
    request_answer(request, NULL, error);
}

void request_conclude(void *request, const GError *error)
{
    request_answer(request, NULL, error);
}
