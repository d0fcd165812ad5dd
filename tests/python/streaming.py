"""Requests on one gRPC stream, which reach the server in the order in which they were sent."""

import queue
from contextlib import contextmanager

import tritonclient.grpc

from scheduling import Callers, inputs_of
from serving import PATIENCE


class Stream:
    def __init__(self, client):
        self.client = client
        self.replies = queue.Queue()
        client.start_stream(lambda result, error: self.replies.put(error or result))

    def send(self, model, arrays, **options):
        self.client.async_stream_infer(model, inputs_of(tritonclient.grpc, arrays), **options)

    def reply(self):
        """A result, or an exception."""
        return self.replies.get(timeout=PATIENCE)


@contextmanager
def open_stream(server):
    """Leaving it cancels the requests that have no reply yet."""
    with Callers(server, "grpc").client() as client:
        try:
            yield Stream(client)
        finally:
            client.stop_stream(cancel_requests=True)


def mark(sequence, start=False, end=False):
    return {"sequence_id": sequence, "sequence_start": start, "sequence_end": end}
