#!/usr/bin/env -S python -S
"""Python processes that start with torch and transformers imported, which saves ten seconds each.

    python warm.py --serve COMMAND...    runs COMMAND beside a server that has imported them
    warm.py -m MODULE | -c CODE | FILE   is then `python`, as a fork of that server; without one, it is plain `python`

A fork gets the caller's folder, environment and standard streams, and imports bass_nb afresh. A check of what is
imported, or of a variable that a library reads as it loads, must start a plain process.
"""

import json
import os
import socket
import sys

LIBRARIES = "pandas scipy.sparse networkx matplotlib.figure pyarrow.parquet nltk.stem.porter torch.distributed.run"
FROM_TRANSFORMERS = "Trainer AutoTokenizer AutoModelForSeq2SeqLM RobertaModel BartModel"


def call(address, arguments):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        status = int(server.makefile().readline())
    if status < 0:
        os.kill(os.getpid(), -status)
    sys.exit(status)


def answer(connection):
    """Fork for one call. Only the process that is to do the work returns."""
    import signal

    if os.fork():
        return connection.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _, streams, *_ = socket.recv_fds(connection, 1, 3)
    arguments, folder, environment = json.loads(connection.makefile().readline())
    if worker := os.fork():
        connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
        os._exit(0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", closefd=False)  # noqa: SIM115
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    return [argument for argument in arguments if argument != "-u"]


def as_python(arguments):
    import runpy

    sys.path[:1] = [os.getcwd(), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        exec(arguments[1], {"__name__": "__main__"})
    else:
        sys.argv, sys.path[0] = arguments, os.path.dirname(os.path.abspath(arguments[0]))
        runpy.run_path(arguments[0], run_name="__main__")


def serve(listener):
    import gc
    import importlib
    import signal

    for library in LIBRARIES.split():
        importlib.import_module(library)
    for name in FROM_TRANSFORMERS.split():
        getattr(importlib.import_module("transformers"), name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while not (arguments := answer(listener.accept()[0])):
        pass
    os._exit(status_of(arguments))


def status_of(arguments):
    """Run to the end as Python would, but without tearing the libraries down, which takes seconds."""
    import atexit
    import threading
    import traceback

    try:
        status = as_python(arguments)
    except SystemExit as ending:
        status = ending.code
    except BaseException:
        status = traceback.format_exc()
    if not isinstance(status, int | None):
        print(status, file=sys.stderr)
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return status if isinstance(status, int) else int(status is not None)


def beside_a_server(command):
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := os.path.join(folder, "socket"))
        listener.listen()
        server = subprocess.Popen([sys.executable, __file__, "--listen"], stdin=listener)
        try:
            sys.exit(subprocess.call(command, env=os.environ | {"BASS_WARM": address}))
        finally:
            server.kill()


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        beside_a_server(sys.argv[2:])
    elif sys.argv[1] == "--listen":
        serve(socket.socket(fileno=os.dup(0)))
    elif "BASS_WARM" in os.environ:
        call(os.environ["BASS_WARM"], sys.argv[1:])
    else:
        os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
