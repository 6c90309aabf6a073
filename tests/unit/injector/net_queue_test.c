#include "lab.h"

#include "injector/net/queue.h"
#include "kernel/shared.h"

#define FLOWS 7

/* A frame's length serves as its number. */
static Frame *frame_new(uint32_t number, uint32_t flow, Instant due)
{
    Frame *frame = g_new0(Frame, 1);
    frame->length = number;
    frame->flow = flow;
    frame->due = due;
    return frame;
}

static void assert_leaves(Queue *queue, Instant when, uint32_t number)
{
    assert_int_equal(queue_next(queue), when);
    assert_null(queue_pop(queue, when - 1));
    g_autofree Frame *frame = queue_pop(queue, when);
    assert_non_null(frame);
    assert_int_equal(frame->length, number);
}

static void only_an_unordered_frame_is_overtaken_in_its_flow(G_GNUC_UNUSED void **state)
{
    Queue *queue = queue_new();
    queue_push(queue, frame_new(0, 2 | TICKET_UNORDERED, 90));
    queue_push(queue, frame_new(1, 2, 50));
    queue_push(queue, frame_new(2, 2, 10));
    queue_push(queue, frame_new(3, 4, 20));
    assert_leaves(queue, 20, 3);
    assert_leaves(queue, 50, 1);
    assert_leaves(queue, 50, 2);
    assert_leaves(queue, 90, 0);
    assert_int_equal(queue_next(queue), NEVER);
    assert_null(queue_pop(queue, NEVER));
    queue_free(queue);
}

static Instant first_goes_early(G_GNUC_UNUSED void *context, Frame *frame)
{
    return frame->length == 0 ? 5 : frame->due;
}

static void a_frame_that_only_waited_for_another_follows_it_forward(G_GNUC_UNUSED void **state)
{
    Queue *queue = queue_new();
    queue_push(queue, frame_new(0, 2, 1000));
    queue_push(queue, frame_new(1, 2, 10));
    queue_revise(queue, first_goes_early, NULL);
    assert_leaves(queue, 5, 0);
    assert_leaves(queue, 10, 1);
    queue_free(queue);
}

/* The model: a list in the order of arrival, which is searched whole for each answer. */
typedef struct {
    uint32_t number, flow;
    Instant due, leaves;
} Held;

static void model_schedule(GArray *model, unsigned place)
{
    Held *held = &g_array_index(model, Held, 0);
    held[place].leaves = held[place].due;
    for (unsigned earlier = 0; earlier < place; earlier++)
        if (held[earlier].flow == held[place].flow)
            held[place].leaves = MAX(held[place].leaves, held[earlier].leaves);
}

static void assert_agree_until(Queue *queue, GArray *model, Instant now)
{
    while (model->len > 0) {
        const Held *held = &g_array_index(model, Held, 0);
        unsigned first = 0;
        for (unsigned place = 1; place < model->len; place++)
            first = held[place].leaves < held[first].leaves ? place : first;
        if (held[first].leaves > now)
            break;
        assert_leaves(queue, held[first].leaves, held[first].number);
        g_array_remove_index(model, first);
    }
    assert_null(queue_pop(queue, now));
}

/* Each frame has a time of its own in the low bits, so that flows never tie. */
static Instant time_of(uint32_t number, Instant coarse)
{
    return coarse << 16 | number;
}

static Instant due_revised(uint32_t number, Instant due)
{
    return number % 3 ? due : time_of(number, MAX(0, (due >> 16) - 150));
}

static Instant frame_revise(G_GNUC_UNUSED void *context, Frame *frame)
{
    return due_revised(frame->length, frame->due);
}

static void both_revise(Queue *queue, GArray *model)
{
    queue_revise(queue, frame_revise, NULL);
    for (unsigned place = 0; place < model->len; place++) {
        Held *held = &g_array_index(model, Held, place);
        held->due = due_revised(held->number, held->due);
        model_schedule(model, place);
    }
}

static void random_use_agrees_with_a_plain_list(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < 20; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GArray) model = g_array_new(false, false, sizeof(Held));
        Queue *queue = queue_new();
        for (uint32_t number = 0; number < 1500; number++) {
            Held held = {number, 2 * (uint32_t)g_rand_int_range(random, 0, FLOWS),
                         .due = time_of(number, number + g_rand_int_range(random, 0, 400))};
            queue_push(queue, frame_new(number, held.flow, held.due));
            g_array_append_val(model, held);
            model_schedule(model, model->len - 1);
            int choice = g_rand_int_range(random, 0, 100);
            if (choice == 0)
                both_revise(queue, model);
            if (choice < 20)
                assert_agree_until(queue, model, time_of(0, number));
        }
        /* Every other queue is freed while it still holds frames. */
        if (seed % 2)
            assert_agree_until(queue, model, NEVER);
        queue_free(queue);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_unordered_frame_is_overtaken_in_its_flow),
        cmocka_unit_test(a_frame_that_only_waited_for_another_follows_it_forward),
        cmocka_unit_test(random_use_agrees_with_a_plain_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
