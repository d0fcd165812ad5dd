"""Calls a server with KServe's own client, in that client's environment, and prints what it saw.

Usage: kserve_calls.py HTTP_URL GRPC_ADDRESS
"""

import asyncio
import json
import sys

import grpc
import httpx
import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

NUMBERS = np.arange(8, dtype=np.float32).reshape(2, 4)
WORDS = np.array([b"kiln", "caf\u00e9".encode()], object)


def request(model, array, datatype, binary):
    item = InferInput("x", list(array.shape), datatype)
    item.set_data_from_numpy(array, binary_data=binary)
    parameters = {"binary_data_output": binary}
    return InferRequest(model, [item], request_id="first", parameters=parameters)


async def infer_all(infer):
    seen = {}
    for form, binary in ("typed", False), ("raw", True):
        numbers = await infer(request("double", NUMBERS, "FP32", binary))
        words = (await infer(request("echo", WORDS, "BYTES", binary))).outputs[0].as_numpy()
        seen[form] = {
            "id": numbers.id,
            "model": numbers.model_name,
            "numbers": numbers.get_output_by_name("y").as_numpy().tolist(),
            "words": [word if isinstance(word, str) else word.decode() for word in words],
        }
    try:
        await infer(request("absent", NUMBERS, "FP32", True))
    except httpx.HTTPStatusError as error:
        seen["error"] = [error.response.status_code, str(error)]
    except grpc.RpcError as error:
        seen["error"] = [error.code().name, error.details()]
    return seen


async def health(client, *url):
    return {
        "live": await client.is_server_live(*url),
        "ready": await client.is_server_ready(*url),
        "model_ready": await client.is_model_ready(*url, "double"),
    }


async def main(url, address):
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
        rest = await health(client, url)
        rest |= await infer_all(lambda sent: client.infer(url, sent, sent.model_name))
    async with InferenceGRPCClient(address) as client:
        rpc = await health(client) | await infer_all(client.infer)
    print(json.dumps({"rest": rest, "grpc": rpc}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
