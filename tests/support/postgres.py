"""A real PostgreSQL on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from processes import free_port, wait_until
from programs import program


class Postgres:
    def __init__(self, folder: str, settings: tuple[str, ...]) -> None:
        self._settings = settings
        self._programs, self._folder, self._port = Path(program("initdb")).resolve().parent, folder, free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        assert self._launch("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync").wait() == 0

    def start(self) -> None:
        options = ["-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-c", "log_min_messages=panic"]
        self.process = self._launch("postgres", *options, *self._settings)
        wait_until(self._answers)

    def stop(self) -> None:
        """As abruptly as a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def new_database(self) -> str:
        name = f"fleet_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name: str) -> str:
        return f"postgresql://postgres@127.0.0.1:{self._port}/{name}"

    def _answers(self) -> bool:
        return psycopg.pq.PGconn.ping(self._url("postgres").encode()) == psycopg.pq.Ping.OK

    def _launch(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        command = [str(self._programs / program), "-D", self._folder, *arguments]
        return subprocess.Popen(command, user=self._user, cwd="/", stdout=subprocess.DEVNULL)


@contextmanager
def postgres(*settings: str) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder, settings)
        server.start()
        try:
            yield server
        finally:
            server.stop()
