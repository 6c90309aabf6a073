#include "common/bus/inbox.h"

#define LETTER_OVERHEAD 256
#define RESERVED_BYTES ((size_t)8 * 1024)

/* Exists while it has letters. */
typedef struct {
    char *name;
    GQueue letters;
    size_t weight;
} Sender;

struct Inbox {
    GHashTable *senders; /* by name */
    GQueue turns;        /* Sender */
    size_t weight;
};

Letter *letter_new(const char *subject, const char *reply, GBytes *data)
{
    Letter *letter = g_new(Letter, 1);
    *letter = (Letter){g_strdup(subject), g_strdup(reply), data};
    return letter;
}

void letter_free(Letter *letter)
{
    g_free(letter->subject);
    g_free(letter->reply);
    g_bytes_unref(letter->data);
    g_free(letter);
}

size_t letter_weight(const Letter *letter)
{
    return LETTER_OVERHEAD + strlen(letter->subject) +
           (letter->data ? g_bytes_get_size(letter->data) : 0);
}

static void sender_free(void *data)
{
    Sender *sender = data;
    g_queue_clear_full(&sender->letters, (GDestroyNotify)letter_free);
    g_free(sender->name);
    g_free(sender);
}

Inbox *inbox_new(void)
{
    Inbox *inbox = g_new0(Inbox, 1);
    inbox->senders = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, sender_free);
    return inbox;
}

void inbox_free(Inbox *inbox)
{
    g_queue_clear(&inbox->turns);
    g_hash_table_unref(inbox->senders);
    g_free(inbox);
}

static Sender *inbox_sender(Inbox *inbox, const char *subject)
{
    for (int skipped = 0; skipped < 2; skipped++) {
        subject += strcspn(subject, ".");
        subject += *subject == '.';
    }
    g_autofree char *name = g_strndup(subject, strcspn(subject, "."));
    Sender *sender = g_hash_table_lookup(inbox->senders, name);
    if (sender)
        return sender;
    sender = g_new0(Sender, 1);
    sender->name = g_steal_pointer(&name);
    g_hash_table_insert(inbox->senders, sender->name, sender);
    g_queue_push_tail(&inbox->turns, sender);
    return sender;
}

void inbox_put(Inbox *inbox, Letter *letter)
{
    Sender *sender = inbox_sender(inbox, letter->subject);
    if (sender->weight >= (inbox->weight < INBOX_BYTES ? INBOX_SENDER_BYTES : RESERVED_BYTES)) {
        letter_free(letter);
        return;
    }
    sender->weight += letter_weight(letter);
    inbox->weight += letter_weight(letter);
    g_queue_push_tail(&sender->letters, letter);
}

Letter *inbox_take(Inbox *inbox)
{
    Sender *sender = g_queue_pop_head(&inbox->turns);
    if (!sender)
        return NULL;
    Letter *letter = g_queue_pop_head(&sender->letters);
    sender->weight -= letter_weight(letter);
    inbox->weight -= letter_weight(letter);
    if (sender->letters.length > 0)
        g_queue_push_tail(&inbox->turns, sender);
    else
        g_hash_table_remove(inbox->senders, sender->name);
    return letter;
}

bool inbox_is_empty(const Inbox *inbox)
{
    return inbox->turns.length == 0;
}
