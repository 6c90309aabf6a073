#include "injector/net/queue.h"

#include "common/cleanup.h"
#include "kernel/shared.h"

typedef struct {
    Instant due;
    uint64_t arrival; /* breaks ties */
    Frame *frame;
} Entry;

/* A binary heap, which GLib lacks: its sorted containers allocate for each frame. */
struct Queue {
    GArray *heap;     /* Entry */
    GHashTable *last; /* from a flow to its last frame in order */
    uint64_t arrivals;
};

Queue *queue_new(void)
{
    Queue *queue = g_new0(Queue, 1);
    queue->heap = g_array_new(false, false, sizeof(Entry));
    queue->last = g_hash_table_new(NULL, NULL);
    return queue;
}

void queue_free(Queue *queue)
{
    ARRAY_FOREACH (const Entry, entry, queue->heap)
        g_free(entry->frame);
    g_array_unref(queue->heap);
    g_hash_table_unref(queue->last);
    g_free(queue);
}

static bool entry_precedes(const Entry *one, const Entry *other)
{
    return one->due < other->due || (one->due == other->due && one->arrival < other->arrival);
}

static void *frame_flow(const Frame *frame)
{
    return GUINT_TO_POINTER(frame->flow | TICKET_UNORDERED);
}

void queue_push(Queue *queue, Frame *frame)
{
    const Frame *earlier = g_hash_table_lookup(queue->last, frame_flow(frame));
    frame->leaves = earlier ? MAX(frame->due, earlier->leaves) : frame->due;
    if (!(frame->flow & TICKET_UNORDERED))
        g_hash_table_insert(queue->last, frame_flow(frame), frame);

    Entry entry = {frame->leaves, queue->arrivals++, frame};
    unsigned hole = queue->heap->len;
    g_array_set_size(queue->heap, hole + 1);
    Entry *heap = &g_array_index(queue->heap, Entry, 0);
    for (; hole > 0 && entry_precedes(&entry, &heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = entry;
}

Instant queue_next(const Queue *queue)
{
    return queue->heap->len ? g_array_index(queue->heap, Entry, 0).due : NEVER;
}

Frame *queue_pop(Queue *queue, Instant now)
{
    if (queue->heap->len == 0 || queue_next(queue) > now)
        return NULL;
    Entry *heap = &g_array_index(queue->heap, Entry, 0);
    Frame *frame = heap[0].frame;
    unsigned count = queue->heap->len - 1;
    unsigned hole = 0;
    for (unsigned child = 1; child < count; hole = child, child = 2 * hole + 1) {
        if (child + 1 < count && entry_precedes(&heap[child + 1], &heap[child]))
            child++;
        if (!entry_precedes(&heap[child], &heap[count]))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = heap[count];
    g_array_set_size(queue->heap, count);

    if (g_hash_table_lookup(queue->last, frame_flow(frame)) == frame)
        g_hash_table_remove(queue->last, frame_flow(frame));
    return frame;
}

void queue_revise(Queue *queue, Instant (*revise)(void *context, Frame *frame), void *context)
{
    g_autoptr(GPtrArray) frames = g_ptr_array_sized_new(queue->heap->len);
    for (Frame *frame; (frame = queue_pop(queue, NEVER));)
        g_ptr_array_add(frames, frame);
    PTR_ARRAY_FOREACH (Frame, frame, frames) {
        frame->due = revise(context, frame);
        queue_push(queue, frame);
    }
}
