# SPDX-License-Identifier: MIT
"""A real Ray head and two workers on loopback, started with the environment that `--ray local` uses.

As a program it prints the address and the workers' ids, then kills each worker whose id it reads, until its input ends.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from qx.fleet.connection import NODE_OPTIONS, private_environment


class RayCluster:
    def __init__(self, process, environment):
        self.process = process
        self.address, self.workers = json.loads(process.stdout.readline())
        self.client_environment = os.environ | {"RAY_AUTH_TOKEN_PATH": environment["RAY_AUTH_TOKEN_PATH"]}

    def kill(self, node):
        print(node, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "killed\n"


@contextlib.contextmanager
def ray_cluster():
    with tempfile.TemporaryDirectory(prefix="qx-ray-", dir="/tmp", ignore_cleanup_errors=True) as home:
        environment = private_environment(Path(home))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, __file__], env=environment, cwd=home, **pipes) as process:
            yield RayCluster(process, environment)


def _serve():
    assert (Path.home() / "ray_bootstrap_config.yaml").exists(), "start it through ray_cluster()"
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    cluster.add_node(num_cpus=0, **NODE_OPTIONS)
    workers = {node.node_id: node for node in (cluster.add_node(num_cpus=1, **NODE_OPTIONS) for _ in range(2))}
    print(json.dumps([cluster.address, list(workers)]), flush=True)
    for line in sys.stdin:
        cluster.remove_node(workers[line.strip()], allow_graceful=False)
        print("killed", flush=True)
    for node in reversed(cluster.list_all_nodes()):
        cluster.remove_node(node, allow_graceful=False)


if __name__ == "__main__":
    _serve()
