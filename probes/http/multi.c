#include "probes/http/multi.h"

struct Multi {
    Loop *loop;
    CURLM *handle;
    Event *timer;
    GHashTable *watches; /* socket to Event */
    MultiDone *on_done;
};

static void multi_on_event(evutil_socket_t fd, short events, void *data)
{
    Multi *multi = data;
    int ready =
        (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0);
    int count = 0;
    curl_multi_socket_action(multi->handle, events & EV_TIMEOUT ? CURL_SOCKET_TIMEOUT : fd, ready,
                             &count);

    for (CURLMsg *message; (message = curl_multi_info_read(multi->handle, &count));) {
        char *transfer = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        multi->on_done(transfer, message->data.result);
    }
}

static int multi_watch(G_GNUC_UNUSED CURL *handle, curl_socket_t fd, int what, void *data,
                       G_GNUC_UNUSED void *assigned)
{
    Multi *multi = data;
    g_hash_table_remove(multi->watches, GINT_TO_POINTER(fd));
    if (what == CURL_POLL_REMOVE)
        return 0;

    int events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
    Event *watch = event_new(multi->loop, fd, (short)(events | EV_PERSIST), multi_on_event, multi);
    event_add(watch, NULL);
    g_hash_table_insert(multi->watches, GINT_TO_POINTER(fd), watch);
    return 0;
}

static int multi_set_timer(G_GNUC_UNUSED CURLM *handle, long milliseconds, void *data)
{
    Multi *multi = data;
    timer_set(multi->timer, milliseconds < 0 ? NEVER : clock_now() + milliseconds * MILLISECOND);
    return 0;
}

Multi *multi_new(Loop *loop, MultiDone *on_done, GError **error)
{
    CURLM *handle = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : NULL;
    if (!handle) {
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "cannot initialise libcurl");
        return NULL;
    }
    Multi *multi = g_new0(Multi, 1);
    *multi = (Multi){.loop = loop, .handle = handle, .on_done = on_done};
    multi->timer = evtimer_new(loop, multi_on_event, multi);
    multi->watches = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)event_free);
    curl_multi_setopt(handle, CURLMOPT_SOCKETFUNCTION, multi_watch);
    curl_multi_setopt(handle, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(handle, CURLMOPT_TIMERFUNCTION, multi_set_timer);
    curl_multi_setopt(handle, CURLMOPT_TIMERDATA, multi);
    return multi;
}

bool multi_add(Multi *multi, CURL *handle)
{
    return curl_multi_add_handle(multi->handle, handle) == CURLM_OK;
}

void multi_remove(Multi *multi, CURL *handle)
{
    curl_multi_remove_handle(multi->handle, handle);
}

void multi_free(Multi *multi)
{
    curl_multi_cleanup(multi->handle);
    g_hash_table_unref(multi->watches);
    event_free(multi->timer);
    g_free(multi);
    curl_global_cleanup();
}
