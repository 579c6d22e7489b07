"""Starts real servers on loopback for the tests that need them."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.servers import free_port

_GITEA_SETTINGS = """
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[repository]
DISABLE_MIGRATIONS = true
[mirror]
ENABLED = false
[actions]
ENABLED = false
"""


def need(program):
    """The program's path. Without it the test is skipped, except under `.ci/run`."""
    if path := shutil.which(program):
        return path
    message = f"{program} is not installed; .ci/run installs it and runs this test"
    return pytest.fail(message) if os.environ.get("APIBELT_ALL_TESTS") else pytest.skip(message)


@contextlib.contextmanager
def running(command, port, **options):
    """Runs a server until the block ends. Gives its process once `port` takes connections."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        try:
            give_up = time.monotonic() + 150
            while not _is_open(port):
                if process.poll() is not None or time.monotonic() > give_up:
                    log.seek(0)
                    pytest.fail(f"{command[0]} did not start:\n{log.read()[-3000:].decode()}")
                time.sleep(0.05)
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            process.wait()


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class Gitea:
    url: str
    token: str
    user: str = "demo"
    password: str = "test-pass-123"

    @property
    def spec(self):
        return f"{self.url}/swagger.v1.json"


@contextlib.contextmanager
def gitea_server():
    program, port = need("gitea"), free_port()
    with tempfile.TemporaryDirectory() as home:
        is_root = os.geteuid() == 0  # Gitea refuses to run as root
        user = "nobody" if is_root else Path.home().owner()
        settings = Path(home, "app.ini")
        settings.write_text(_GITEA_SETTINGS.format(user=user, port=port))
        options = {"cwd": home, "env": os.environ | {"HOME": home, "USER": user, "TMPDIR": home}}
        if is_root:
            options |= {"user": 65534, "group": 65534, "extra_groups": []}
            for path in (home, settings):
                os.chown(path, 65534, 65534)
        gitea = [program, "-w", home, "-c", str(settings)]

        def admin(words):
            command = [*gitea, "admin", "user", *words.split(), "--username", Gitea.user]
            return subprocess.check_output(command, text=True, **options)

        with running([*gitea, "web"], port, **options):
            admin(
                f"create --password {Gitea.password} --email demo@example.invalid "
                "--admin --must-change-password=false"
            )
            token = admin("generate-access-token --scopes all --raw").split()[-1]
            yield Gitea(f"http://127.0.0.1:{port}", token)


@contextlib.contextmanager
def prefect_server(home):
    """Gives the URL of its API, which takes the login admin:test-pass."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    settings = {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": url,
        "PREFECT_SERVER_API_AUTH_STRING": "admin:test-pass",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        "DO_NOT_TRACK": "1",
    }
    words = f"server start --host 127.0.0.1 --port {port} --no-ui --no-services".split()
    with running([need("prefect"), *words], port, env=os.environ | settings):
        yield url
