/* A file of its own, since only the kernel's header has all of tcp_info, and it clashes with the C
 * library's. */
#include "injector/intercept/silence.h"

#include <glib.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

enum { STATE_ESTABLISHED = 1, STATE_SYN_SENT, STATE_SYN_RECV };

/* In HTTP/2 the client often acknowledges a response, as soon as it has it. */
#define LAST_WORD_MILLISECONDS 10

/* A closed window looks like silence. Less than this is a session ticket or a ping, left unread. */
#define IDLE_UNREAD 1024

bool silence_measure(int socket, bool serves, Silence *silence)
{
    struct tcp_info info = {0};
    int unread = 0;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0 ||
        info.tcpi_state > STATE_SYN_RECV || ioctl(socket, SIOCINQ, &unread) < 0)
        return false;
    if (info.tcpi_state != STATE_ESTABLISHED) {
        *silence = (Silence){.awaited = true};
        return true;
    }
    uint64_t client = serves ? info.tcpi_last_data_recv : info.tcpi_last_data_sent;
    uint64_t server = serves ? info.tcpi_last_data_sent : info.tcpi_last_data_recv;
    bool asked = serves ? info.tcpi_bytes_received : info.tcpi_bytes_sent;
    bool answered = serves ? info.tcpi_bytes_sent : info.tcpi_bytes_received;
    *silence = (Silence){
        .length = (Duration)MIN(client, server) * MILLISECOND,
        .awaited = (asked && !answered) || info.tcpi_unacked || info.tcpi_notsent_bytes ||
                   unread > (serves ? 0 : IDLE_UNREAD) ||
                   client + LAST_WORD_MILLISECONDS + (serves ? info.tcpi_rtt / 1000 : 0) < server,
    };
    return true;
}
