"""The running service: its listeners, its routes for operators, and its stop.

A malformed request gets 400 or INVALID_ARGUMENT, one that is too large 413 or RESOURCE_EXHAUSTED,
and any request to a full spool 503 or UNAVAILABLE. With too many connections, the quietest sender
is dropped, and retries. Two silent minutes close an HTTP connection.

Over HTTP, bodies may use gzip, deflate, zlib, zstd or lz4; over gRPC, gzip. A collector that starts
with `--baselines` and cannot write its output answers 503 until it can. A stop writes unfinished
runs with a gap, until the next start.
"""

import gc
import logging
import signal
import sys
import threading
from contextlib import ExitStack
from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from spanlock.bundle.save import content_warning
from spanlock.errors import SpanlockError
from spanlock.otlp.over_grpc import GrpcListener
from spanlock.otlp.over_http import HttpListener, Page
from spanlock_collector.config import Address, Config
from spanlock_collector.endpoint import SpoolingEndpoint
from spanlock_collector.metrics import Metrics
from spanlock_collector.reporter import Reporter
from spanlock_collector.spool.spool import Spool
from spanlock_collector.worker import Worker

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_OPEN_FILES = 10_000
_log = logging.getLogger(__name__)


def parts_of(config: Config) -> tuple[Spool, Metrics, SpoolingEndpoint, Worker]:
    spool = Spool(config.spool, config.max_spool, config.group_by)
    metrics = Metrics(spool)
    reporter = Reporter(spool, config.out, config.idle) if config.baselines else None
    endpoint = SpoolingEndpoint(spool, metrics, config.token, reporter)
    return spool, metrics, endpoint, Worker(spool, config, metrics, reporter, endpoint.trouble)


def serve(config: Config) -> bool:
    """Run until a signal. False if the spool could not be drained."""
    # Replies queue behind the making of runs for the interpreter's lock.
    sys.setswitchinterval(0.001)
    gc.set_threshold(50_000)  # A batch makes many objects and few cycles.
    stopping = threading.Event()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: stopping.set())
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        _allow_open_files()
    spool, metrics, endpoint, worker = parts_of(config)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: worker.reload_baselines())
    pages: dict[str, Page] = {
        "/healthz": lambda: _plain(None if worker.is_alive else "A background job has ended."),
        "/readyz": lambda: _plain("Stopping." if stopping.is_set() else endpoint.trouble()),
        "/metrics": lambda: (HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest(metrics.registry)),
    }
    _introduce(config, spool)
    with ExitStack() as listeners:
        worker.start()
        # HTTP comes last, so that its routes answer only once everything is up.
        for flag, address in (("--grpc", config.grpc), ("--http", config.http)):
            if address is not None:
                listener = _listen(flag, address, endpoint, config, pages)
                listeners.callback(listener.stop)
        while not stopping.wait(0.5):  # Windows runs no signal handler during an endless wait.
            pass
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        _log.info("Draining. A second signal stops at once, and loses nothing.")
    drained = worker.drain()
    spool.database.close()
    _log.info("Stopped.")
    return drained


def _listen(
    flag: str, address: Address, endpoint: SpoolingEndpoint, config: Config, pages: dict[str, Page]
) -> GrpcListener | HttpListener:
    listener: GrpcListener | HttpListener
    try:
        if flag == "--grpc":
            listener = GrpcListener(endpoint, *address, config.certificate)
        else:
            listener = HttpListener(endpoint, *address, config.certificate, pages)
    except OSError as error:
        raise SpanlockError(f"Cannot listen on {flag} {address}: {error}. Give another.") from error
    bound = address._replace(port=listener.port)
    _log.info("Listening on %s %s%s", flag, bound, " with TLS" if config.certificate else "")
    if config.token and not config.certificate and not address.is_loopback:
        _log.warning("The token crosses the network unencrypted. Give --tls-cert and --tls-key.")
    return listener


def _allow_open_files() -> None:
    """The usual 1,024 would let connections starve the spool and the output."""
    assert sys.platform != "win32"
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _introduce(config: Config, spool: Spool) -> None:
    if config.content != "redacted":
        _log.warning("With --content %s, the output holds readable text.", config.content)
    elif warning := content_warning("redacted"):
        _log.warning("%s", warning)
    if config.baselines:
        _log.info("The gate knows this collector as %s.", spool.id)
    if spool.size:
        _log.info("Resuming with %d bytes in the spool.", spool.size)


def _plain(trouble: str | None) -> tuple[HTTPStatus, str, bytes]:
    status = HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK
    return status, "text/plain; charset=utf-8", f"{trouble or 'ok'}\n".encode()
