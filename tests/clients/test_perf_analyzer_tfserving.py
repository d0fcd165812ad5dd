"""perf_analyzer as a client of TensorFlow Serving, with the flags that recommender teams use."""

import csv

from serving import Server
from zoo import recommenders


def test_deepfm_at_batch_128(tool, build_dir, tmp_path):
    flags = (
        "--model_name=deepfm",
        f"--model_base_path={recommenders.saved_model('deepfm').parent}",
        "--tensorflow_intra_op_parallelism=1",
        "--tensorflow_inter_op_parallelism=-1",
        "--xla_cpu_compilation_enabled=true",
    )
    load = (
        "--concurrency-range 28:28:1 -f perf.csv -m deepfm --service-kind tfserving -i grpc "
        "--request-distribution poisson -b 128 --percentile 99 --input-data=random -x 1 "
        "--measurement-mode=count_windows --measurement-request-count=56 --stability-percentage=999"
    )
    with Server(build_dir / "tensorflow_model_server", *flags) as server:
        tool(
            "perf_analyzer", *load.split(), "-u", f"{server.host}:{server.grpc_port}", cwd=tmp_path
        )
        (statistics,) = server.get("/v2/models/deepfm/stats").json()["model_stats"]
        assert statistics["inference_stats"]["success"]["count"] >= 56
        assert statistics["inference_stats"]["fail"]["count"] == 0
        assert 'kiln_invalid_requests_total{model="deepfm",version="1"} 0' in server.scrape()
    with open(tmp_path / "perf.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert float(row["Inferences/Second"]) > 0
