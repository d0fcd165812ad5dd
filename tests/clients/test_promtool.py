"""Prometheus's own checker."""

import re

import numpy as np

from serving import json_request

# Triton's names break Prometheus's conventions, and dashboards need them as they are. A fault in
# the format would give status 1.
STYLE_REMARKS = 3
TRITONS_NAMING = re.compile(r"nv_\w+ .*(suffix|abbreviated units)")


def test_promtool_accepts_the_metrics(tool, server):
    server.post("double", json_request(x=np.ones((1, 4), np.float32))).outputs()
    server.post("double", json_request(x=np.ones((1, 3), np.float32))).error(400)
    metrics = server.scrape()
    assert 'nv_inference_request_success{model="double",version="1"}' in metrics
    remarks = tool("promtool", "check", "metrics", input=metrics, status=STYLE_REMARKS).stderr
    assert [line for line in remarks.splitlines() if not TRITONS_NAMING.fullmatch(line)] == []
