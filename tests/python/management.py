"""Triton's two clients behind one face, so that each test of a management call runs on both."""

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from tritonclient.utils import InferenceServerException

both_protocols = pytest.mark.parametrize("protocol", ["http", "grpc"])

HTTP_CODES = {
    "INVALID_ARGUMENT": "400",
    "PERMISSION_DENIED": "403",
    "NOT_FOUND": "404",
    "UNIMPLEMENTED": "501",
    "UNAVAILABLE": "503",
}


class Client:
    """Has the methods of the stock client. Messages come back as dicts, in protobuf's JSON form."""

    def __init__(self, server, protocol):
        self.grpc = protocol == "grpc"
        self.module = tritonclient.grpc if self.grpc else tritonclient.http
        self.stock = server.grpc_client if self.grpc else server.client

    def __getattr__(self, name):
        def call(*arguments, **options):
            result = getattr(self.stock, name)(*arguments, **options)
            if not isinstance(result, Message):
                return result
            return MessageToDict(
                result, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
            )

        return call

    def refusal(self, code, method, *arguments, **options):
        """The message with which the call fails; `code` is gRPC's name for how."""
        with pytest.raises(InferenceServerException) as caught:
            getattr(self, method)(*arguments, **options)
        expected = f"StatusCode.{code}" if self.grpc else HTTP_CODES[code]
        assert caught.value.status() == expected, caught.value
        return caught.value.message()

    def run(self, model="m", rows=1, width=2, **options):
        """Sends zeros to a model whose input is `x`."""
        x = self.module.InferInput("x", [rows, width], "FP32")
        x.set_data_from_numpy(np.zeros((rows, width), np.float32))
        return self.stock.infer(model, [x], **options).as_numpy("y")

    def statistics(self, *arguments):
        return self.get_inference_statistics(*arguments)["model_stats"]

    def trace(self, model=None, **settings):
        if settings:
            result = self.update_trace_settings(model, settings)
        else:
            result = self.get_trace_settings(model)
        if not self.grpc:
            return result
        lists = {name: setting["value"] for name, setting in result["settings"].items()}
        return {name: item if name == "trace_level" else item[0] for name, item in lists.items()}

    def logging(self, **settings):
        result = self.update_log_settings(settings) if settings else self.get_log_settings()
        if not self.grpc:
            return result
        return {name: next(iter(value.values())) for name, value in result["settings"].items()}

    def regions(self, name=""):
        status = self.get_system_shared_memory_status(name)
        rows = status["regions"].values() if self.grpc else status
        return {
            row["name"]: (row["key"], int(row["offset"]), int(row["byte_size"])) for row in rows
        }

    def index(self):
        result = self.get_model_repository_index()
        rows = result["models"] if self.grpc else result
        return [{key: value for key, value in row.items() if value} for row in rows]
