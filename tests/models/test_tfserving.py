"""TensorFlow Serving's own client stubs, against what TensorFlow answered for real recommenders."""

import base64
import os
import shutil
import sys
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import descriptor_pb2, json_format
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from tensorflow.core.protobuf import saved_model_pb2

import zoo
from serving import Server
from zoo import recommenders
from zoo.agreement import check_outputs

sys.path.append(str(zoo.CACHE.parent / "models-wheels"))

from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    model_management_pb2,
    model_service_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_log_pb2,
    prediction_service_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)

QUICK = "deepfm", "wide_deep_tf1"
ESTIMATOR = "wide_deep_tf1"


def reload(stubs, **base_paths):
    request = model_management_pb2.ReloadConfigRequest()
    for name, path in base_paths.items():
        request.config.model_config_list.config.add(
            name=name, base_path=os.fspath(path), model_platform="tensorflow"
        )
    assert stubs.models.HandleReloadConfigRequest(request).status.error_code == 0


def base_paths(*names):
    return {name: recommenders.saved_model(name).parent for name in (*QUICK, *names)}


@pytest.fixture(scope="module")
def stubs(build_dir):
    first = "--model_name=deepfm", f"--model_base_path={base_paths()['deepfm']}"
    with (
        Server(build_dir / "tensorflow_model_server", *first, "--enable_batching") as server,
        grpc.insecure_channel(f"{server.host}:{server.grpc_port}") as channel,
    ):
        connected = SimpleNamespace(
            server=server,
            channel=channel,
            predictions=prediction_service_pb2_grpc.PredictionServiceStub(channel),
            models=model_service_pb2_grpc.ModelServiceStub(channel),
        )
        reload(connected, **base_paths())
        yield connected


def predict_request(name, call):
    inputs = {key: tf.make_tensor_proto(array) for key, array in call.inputs.items()}
    spec = {"name": name, "signature_name": call.signature}
    return predict_pb2.PredictRequest(model_spec=spec, inputs=inputs)


def to_json(value):
    if isinstance(value, bytes):
        return {"b64": base64.b64encode(value).decode()}
    return [to_json(item) for item in value] if isinstance(value, list) else value


def from_json(outputs, expected):
    named = outputs if len(expected) > 1 else dict.fromkeys(expected, outputs)
    return {
        key: np.array(
            np.char.encode(named[key]) if like.dtype == object else named[key], like.dtype
        )
        for key, like in expected.items()
    }


def post(stubs, path, **body):
    reply = stubs.server.post_json(f"/v1/models/{path}", body)
    assert reply.status == 200, reply.body
    return reply.json()


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in QUICK else pytest.mark.long) for n in recommenders.MODELS],
)
def test_predict(stubs, name):
    reload(stubs, **base_paths(name))
    for call in recommenders.calls(name):
        reply = stubs.predictions.Predict(predict_request(name, call))
        check_outputs({key: tf.make_ndarray(t) for key, t in reply.outputs.items()}, call.outputs)
        assert reply.model_spec.signature_name == call.signature

        path, signature = f"{name}:predict", {"signature_name": call.signature}
        columns = {key: to_json(array.tolist()) for key, array in call.inputs.items()}
        outputs = post(stubs, path, inputs=columns, **signature)["outputs"]
        check_outputs(from_json(outputs, call.outputs), call.outputs)

        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        outputs = post(stubs, path, instances=rows, **signature)["predictions"]
        if len(call.outputs) > 1:
            outputs = {key: [row[key] for row in outputs] for key in call.outputs}
        check_outputs(from_json(outputs, call.outputs), call.outputs)


def estimator_call(signature):
    call = next(call for call in recommenders.calls(ESTIMATOR) if call.signature == signature)
    return call, [tf.train.Example.FromString(record) for record in call.inputs["inputs"]]


def check_classes(pairs, call):
    classes = np.array([[label.encode() for label, _ in row] for row in pairs], object)
    scores = np.float32([[score for _, score in row] for row in pairs])
    check_outputs({"classes": classes, "scores": scores}, call.outputs)


def pairs_of(result):
    return [[(c.label, c.score) for c in row.classes] for row in result.classifications]


def features_as_json(example):
    features = example.features.feature.items()
    return {
        name: to_json(list(getattr(feature, feature.WhichOneof("kind")).value))
        for name, feature in features
        if feature.WhichOneof("kind")
    }


def test_classify(stubs):
    call, examples = estimator_call("serving_default")
    request = classification_pb2.ClassificationRequest(
        model_spec={"name": ESTIMATOR}, input={"example_list": {"examples": examples}}
    )
    check_classes(pairs_of(stubs.predictions.Classify(request).result), call)
    listed = [features_as_json(example) for example in examples]
    check_classes(post(stubs, f"{ESTIMATOR}:classify", examples=listed)["results"], call)


def test_regress_and_context(stubs):
    call, examples = estimator_call("regression")
    spec = {"name": ESTIMATOR, "signature_name": "regression"}
    request = regression_pb2.RegressionRequest(
        model_spec=spec, input={"example_list": {"examples": examples}}
    )
    values = [[item.value] for item in stubs.predictions.Regress(request).result.regressions]
    check_outputs({"outputs": np.float32(values)}, call.outputs)

    first = {"outputs": call.outputs["outputs"][[0, 0]]}
    request.input.example_list_with_context.context.CopyFrom(examples[0])
    request.input.example_list_with_context.examples.extend([tf.train.Example(), examples[0]])
    values = [[item.value] for item in stubs.predictions.Regress(request).result.regressions]
    check_outputs({"outputs": np.float32(values)}, first)
    body = {"context": features_as_json(examples[0]), "examples": [{}, {}]}
    values = post(stubs, f"{ESTIMATOR}:regress", signature_name="regression", **body)["results"]
    check_outputs({"outputs": np.float32(values)[:, None]}, first)


def multi_inference(examples, *tasks):
    request = inference_pb2.MultiInferenceRequest(input={"example_list": {"examples": examples}})
    for signature, method in tasks:
        spec = {"name": ESTIMATOR, "signature_name": signature}
        request.tasks.add(model_spec=spec, method_name=f"tensorflow/serving/{method}")
    return request


def test_multi_inference(stubs):
    call, examples = estimator_call("regression")
    tasks = ("regression", "regress"), ("classification", "classify")
    first, second = stubs.predictions.MultiInference(multi_inference(examples, *tasks)).results
    values = [[item.value] for item in first.regression_result.regressions]
    check_outputs({"outputs": np.float32(values)}, call.outputs)
    positive = [[row[1][1]] for row in pairs_of(second.classification_result)]
    check_outputs({"outputs": np.float32(positive)}, call.outputs)  # the same logit's sigmoid
    assert second.model_spec.signature_name == "classification"

    for wrong, code in [
        ([tasks[0], tasks[0]], "INVALID_ARGUMENT"),
        ([("regression", "classify")], "INVALID_ARGUMENT"),
        ([("predict", "predict")], "UNIMPLEMENTED"),
    ]:
        with pytest.raises(grpc.RpcError) as caught:
            stubs.predictions.MultiInference(multi_inference(examples, *wrong))
        assert caught.value.code().name == code


@pytest.mark.parametrize("name", QUICK)
def test_metadata_and_status(stubs, name):
    request = get_model_metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": name}, metadata_field=["signature_def"]
    )
    ours = get_model_metadata_pb2.SignatureDefMap()
    assert stubs.predictions.GetModelMetadata(request).metadata["signature_def"].Unpack(ours)
    packed = (recommenders.saved_model(name) / "saved_model.pb").read_bytes()
    saved = saved_model_pb2.SavedModel.FromString(packed).meta_graphs[0].signature_def
    assert dict(ours.signature_def) == {key: saved[key] for key in saved if key[0] != "_"}
    text = stubs.server.get(f"/v1/models/{name}/metadata").json()["metadata"]["signature_def"]
    assert json_format.ParseDict(text, get_model_metadata_pb2.SignatureDefMap()) == ours

    status = stubs.models.GetModelStatus(
        get_model_status_pb2.GetModelStatusRequest(model_spec={"name": name})
    )
    assert [(v.version, v.state) for v in status.model_version_status] == [(1, 30)]
    assert json_format.Parse(stubs.server.get(f"/v1/models/{name}").body, type(status)()) == status


def test_warm_up_records_that_tensorflow_wrote(stubs, tmp_path):
    call, examples = estimator_call("regression")
    shutil.copytree(recommenders.saved_model(ESTIMATOR), tmp_path / "5")
    (tmp_path / "5" / "assets.extra").mkdir()
    given = {"example_list": {"examples": examples}}
    logs = {
        "predict_log": predict_request(ESTIMATOR, call),
        "classify_log": {"input": given},
        "regress_log": {"model_spec": {"signature_name": "regression"}, "input": given},
        "multi_inference_log": multi_inference(examples, ("regression", "regress")),
    }
    with tf.io.TFRecordWriter(f"{tmp_path}/5/assets.extra/tf_serving_warmup_requests") as writer:
        for kind, request in logs.items():
            log = prediction_log_pb2.PredictionLog(**{kind: {"request": request}})
            writer.write(log.SerializeToString())
    reload(stubs, **base_paths(), warm=tmp_path)
    stubs.server.wait_for("Model warm, version 5: replayed 4 warm-up records")


def test_every_field_has_its_real_name_and_number(stubs):
    symbol = b"tensorflow.serving.ModelService"
    reflect = stubs.channel.stream_stream(
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    )
    (reply,) = reflect(iter([b"\x22%c%s" % (len(symbol), symbol)]))
    (files,) = (f.data for f in UnknownFieldSet(Empty.FromString(reply)) if f.field_number == 4)
    files = descriptor_pb2.FileDescriptorSet.FromString(files).file
    ours = {}

    def collect(scope, messages):
        for message in messages:
            ours[f"{scope}.{message.name}"] = message
            collect(f"{scope}.{message.name}", message.nested_type)

    def compare(name, real):
        for field in ours.pop(name).field if name in ours else ():
            twin = real.fields_by_name[field.name]
            assert field.number == twin.number, (name, field.name)
            assert field.type == twin.type or twin.type == twin.TYPE_ENUM, (name, field.name)
            if twin.message_type:
                compare(field.type_name, twin.message_type)

    for file in files:
        collect(f".{file.package}", file.message_type)
    services = {
        **prediction_service_pb2.DESCRIPTOR.services_by_name,
        **model_service_pb2.DESCRIPTOR.services_by_name,
    }
    for service in files[0].service:
        for method in service.method:
            real = services[service.name].methods_by_name[method.name]
            compare(method.input_type, real.input_type)
            compare(method.output_type, real.output_type)
    assert ".tensorflow.TensorProto" not in ours
