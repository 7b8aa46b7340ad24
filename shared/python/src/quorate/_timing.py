"""The client's intervals, in seconds."""

import random

# A request that has no answer after this long is repeated.
REQUEST_TIMEOUT_S = 2.0
# Commands and single queries are repeated for this long after their first failure before the caller is told.
PATIENCE_S = 5.0
# A projector holds each waiting query for this long. If it dies, the wait is delayed by about as much.
QUERY_HOLD_S = 1.0
# The first page of a cluster's events may take a scan of the log.
SCAN_S = 10.0
# A node that is cut off from the others still answers pings, so the client leaves it after an outage this long.
NODE_SILENCE_S = 3.0
# A connection is dead if a ping is unanswered when the next is due. The library's default takes minutes.
PING_INTERVAL_S = 5
# A bus that many clients return to at once takes seconds for a handshake.
DIAL_TIMEOUT_S = 10
# A machine that is off refuses nothing, so the next node is dialled if one has not accepted TCP after this long.
ACCEPT_TIMEOUT_S = 2.0
# A frozen node never confirms that a connection has ended, and asyncio would wait half a minute for that.
CLOSE_TIMEOUT_S = 1.0
# The pause between attempts doubles from the first of these to the second.
FIRST_BACKOFF_S, MAX_BACKOFF_S = 0.02, 0.25
# nats-server refuses good passwords for a moment while it reloads, so only a refusal that lasts this long counts.
RELOAD_S = 1.5
# Before it answers these commands, the controller has agents try a login or look for etcd, or it reads a snapshot.
COMMAND_HOLDS_S = {"login-set": 3.0, "import": 15.0, "restore": REQUEST_TIMEOUT_S, "form": REQUEST_TIMEOUT_S}


def backoff_s(failures: int) -> float:
    """The pause is partly random, so that clients that failed together do not return together."""
    longest = min(MAX_BACKOFF_S, FIRST_BACKOFF_S * (1 << min(failures, 8)))
    return random.uniform(longest / 2, longest)
