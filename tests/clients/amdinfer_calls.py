"""Runs under the amdinfer client's own Python: makes the calls that stdin lists as JSON, each as
[method, arguments...], and prints their results likewise."""

import json
import sys

import amdinfer
import numpy as np


def parameters(values):
    result = amdinfer.ParameterMap()
    for key, value in values.items():
        result.put(key, value)
    return result


def outputs(response):
    assert not response.isError(), response.getError()
    return [[output.shape, output.getFp32Data().tolist()] for output in response.getOutputs()]


def request(path):
    return amdinfer.ImageInferenceRequest(np.load(path))


def call(client, method, *arguments):
    if method == "modelInfer":
        model, path, *version = arguments
        return outputs(client.modelInfer(model, request(path), *version))
    if method == "inferAsyncOrdered":
        model, *paths = arguments
        requests = [request(path) for path in paths]
        return [
            outputs(response) for response in amdinfer.inferAsyncOrdered(client, model, requests)
        ]
    if method == "modelMetadata":
        return [[t.name, t.shape] for t in client.modelMetadata(*arguments).getInputs()][:1]
    arguments = [parameters(a) if isinstance(a, dict) else a for a in arguments]
    if hasattr(client, method):
        return getattr(client, method)(*arguments)
    return getattr(amdinfer, method)(client, *arguments)


def main(protocol, address):
    client = (
        amdinfer.GrpcClient(address)
        if protocol == "grpc"
        else amdinfer.HttpClient(f"http://{address}")
    )
    results = []
    for step in json.load(sys.stdin):
        try:
            results.append(call(client, *step))
        except amdinfer.BadStatus as error:
            results.append(f"BadStatus: {error}")
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
