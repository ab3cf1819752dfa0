"""A PostgreSQL of the soak's own, which it can crash."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support.processes import free_port
from tests.support.scripted import wait_until


class Postgres:
    def __init__(self):
        installed = Path("/usr/lib/postgresql").glob("*/bin")
        search = os.pathsep.join([os.environ["PATH"], *map(str, installed)])
        self._programs = Path(shutil.which("pg_ctl", path=search)).resolve().parent
        self._user = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
        self._data = tempfile.mkdtemp()
        if self._user:
            shutil.chown(self._data, self._user)
        self._port = str(free_port())
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        options = "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync"
        assert self._run("initdb", *options, self._data).wait() == 0
        self.start()

    def start(self):
        place = "-h", "127.0.0.1", "-p", self._port
        self._server = self._run("postgres", "-F", "-D", self._data, "-k", self._data, *place)
        wait_until(lambda: self._run("pg_isready", *place).wait() == 0)

    def crash(self):
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    def close(self):
        self.crash()
        shutil.rmtree(self._data)

    def _run(self, program, *arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = [self._programs / program, *arguments]
        return subprocess.Popen(command, user=self._user, cwd="/", **quiet)
