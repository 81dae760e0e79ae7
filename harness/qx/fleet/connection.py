# SPDX-License-Identifier: MIT
"""Joining a Ray cluster, or starting one that stays on this machine, tells nobody, and never sees a model's key."""

import importlib.util
import io
import logging
import os
import re
import secrets
import signal
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from qx.base.errors import BadInput, NeedsPerson
from qx.base.limits import MIB
from qx.base.progress import Progress
from qx.device.driver_environment import passed_variables
from qx.device.toolchain import cache_folder

if TYPE_CHECKING:
    from qx.experiment.pipeline import Pipeline
    from qx.fleet.scheduler import ManyDevices

LOCAL = "local"
CONNECT_TIMEOUT_S = 10
# qx finds the cards itself. Left to look for a TPU, Ray may ask Google's metadata server about it.
NODE_OPTIONS = {"num_gpus": 0, "resources": {"TPU": 0}, "include_dashboard": False, "object_store_memory": 512 * MIB}
_PASSED_ON = re.compile(
    r"PATH|LANG|LC_\w+|USER|LOGNAME|TMPDIR|PYTHONPATH|QX_TIER|QX_WORKER_WRAPPER"
    r"|CMAKE_PREFIX_PATH|CONDA_PREFIX|DNNLROOT|MKLROOT|ONEAPI_ROOT"
)
_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d{1,5})")
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|\[::1\]")


def check_address(address: str) -> None:
    found = _ADDRESS.fullmatch(address)
    if address != LOCAL and not (found and 0 < int(found["port"]) < 1 << 16):
        raise BadInput(f"--ray {address!r}: not an address. Give the head's HOST:PORT, or `local` for this machine.")
    if not importlib.util.find_spec("ray"):
        raise NeedsPerson("--ray needs Ray, which is not installed. Run: pip install 'qx-harness[ray]'")


def private_environment(home: Path) -> dict[str, str]:
    """The whole environment for Ray's processes on loopback. It prepares `home` for them."""
    # Without this file the head asks three clouds' metadata addresses, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    # Loopback is open to the machine's other users.
    token = home / "auth_token"
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex(32))
    passed = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    passed |= passed_variables(devices=True)
    return passed | {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(cache_folder().parent),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Some heads report that their statistics are off. This leaves them nowhere to report to.
        "RAY_USAGE_STATS_REPORT_URL": "",
        # On Linux too, this makes Ray take 127.0.0.1, and not look for its route to the internet.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Under `uv run`, Ray would ship the whole working folder to its nodes, untracked keys too.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(token),
        # A worker's children are what gets timed.
        "RAY_worker_niceness": "0",
    }


@contextmanager
def connected(address: str, progress: Progress) -> Iterator[None]:
    check_address(address)
    progress.stage("starting Ray" if address == LOCAL else f"connecting to Ray at {address}")
    # Not TMPDIR: Ray keeps sockets in there, whose paths have to be short.
    folder = tempfile.TemporaryDirectory(prefix="qx-ray-", dir="/tmp", ignore_cleanup_errors=True)
    # Ray prints a lost node's log on stdout, whatever it is told, where the JSON is due.
    with folder as home, redirect_stdout(io.StringIO()):
        environment = private_environment(Path(home))
        if address != LOCAL:
            _require_listener(address)
            environment = _as_client(environment, address)
        # Ray reads its settings when it is imported, and its processes inherit what is set while they start.
        with _environment(environment), _own_sigterm():
            import ray

            options = NODE_OPTIONS if address == LOCAL else {}
            try:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)  # type: ignore[arg-type]
            except Exception as error:  # Ray's errors at the start share no base class
                ray.shutdown()
                raise NeedsPerson(
                    f"--ray {address}: {str(error).strip().rstrip('.')}. Run qx on a machine of the cluster, with the "
                    "cluster's token and its versions of Python and Ray."
                ) from error
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def open_many_devices(address: str, device: str | None, pipeline: "Pipeline") -> Iterator["ManyDevices"]:
    with connected(address, pipeline.progress):
        from qx.fleet.cluster import open_fleet
        from qx.fleet.scheduler import ManyDevices

        with open_fleet(pipeline.workspace, device, pipeline.progress) as fleet:
            yield ManyDevices(fleet)


def _require_listener(address: str) -> None:
    """Ray would try for minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_S).close()
    except (OSError, UnicodeError) as error:
        raise NeedsPerson(
            f"--ray {address}: no Ray head answers there ({error}). Start one with `ray start --head`, "
            "or use `--ray local`."
        ) from error


def _as_client(private: Mapping[str, str], address: str) -> dict[str, str]:
    """The token, and any other setting of Ray's, are the user's."""
    environment = {name: value for name, value in private.items() if name != "RAY_AUTH_TOKEN_PATH"}
    if (token := Path.home() / ".ray" / "auth_token").exists():
        environment["RAY_AUTH_TOKEN_PATH"] = str(token)
    if not _LOOPBACK.fullmatch(address.rpartition(":")[0]):
        del environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
    return environment | {name: value for name, value in os.environ.items() if name.startswith("RAY_")}


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    saved = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(saved)


@contextmanager
def _own_sigterm() -> Iterator[None]:
    """Ray's handler would exit without a summary."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
