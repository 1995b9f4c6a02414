"""Charges made under hazards, each in a child of this small single-threaded program.

Run as `hazards.py SCENARIO LEDGER`. Every line that a child prints is output that got away.
"""

import contextlib
import itertools
import os
import resource
import signal
import sqlite3
import sys
import threading
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

import dpfast
from dpfast.ledger_store import database, storage

MECHANISM = dpfast.DiscreteLaplace(epsilon=0.01, sensitivity=1)
PATH = Path(sys.argv[2])


def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


def release(label, size=3):
    noisy = MECHANISM.privatize(np.zeros(size, int), ledger=dpfast.Ledger(PATH), label=label)
    say(label, noisy[0])


def start(job, *arguments):
    if child := os.fork():
        return child
    try:
        job(*arguments)
    except dpfast.Error as error:
        say(type(error).__name__, str(error).replace("\n", " "))
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def was_killed(child):
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def keep_releasing(name):
    for number in itertools.count():
        release(f"{name}-{number}")


def race():
    def job(name):
        warnings.simplefilter("ignore")
        release("shared")
        keep_releasing(name)

    for child in [start(job, name) for name in range(8)]:
        os.waitpid(child, 0)


def kill_at_each_statement():
    def job(doomed):
        statements, connect = itertools.count(), sqlite3.connect

        def count(statement):
            if next(statements) == doomed:
                os.kill(os.getpid(), signal.SIGKILL)

        def traced(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_trace_callback(count)
            return connection

        sqlite3.connect = traced
        release(f"at-{doomed}")

    for doomed in itertools.count():
        if not was_killed(start(job, doomed)):
            return


def kill_at_any_time():
    for round_ in range(20):
        child = start(keep_releasing, round_)
        time.sleep(0.01 + 0.0013 * round_)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    release("last")


def limited(on_limit):
    signal.signal(signal.SIGXFSZ, on_limit)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (PATH.stat().st_size + 20_000,) * 2)
    release("large", 50_000)


def kill_within_the_commit():
    assert was_killed(start(limited, signal.SIG_DFL))
    assert Path(f"{PATH}-journal").exists()


def fork_while_a_thread_reads():
    reading = threading.Event()

    def read():
        with storage.transaction(PATH) as file:
            file.state()
            reading.set()
            time.sleep(0.2)

    warnings.simplefilter("ignore")
    database.WAIT_SECONDS = 2
    threading.Thread(target=read).start()
    reading.wait()
    os.waitpid(start(release, "child"), 0)


def interrupt_while_locked():
    """The lock is never released, so this ends only if a signal can interrupt the wait."""
    database.WAIT_SECONDS = 10**6
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with contextlib.closing(sqlite3.connect(PATH)) as other:
        other.execute("BEGIN EXCLUSIVE")
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            release("waiting")
        except KeyboardInterrupt:
            say("interrupted", "at once")


def no_space():
    os.waitpid(start(limited, signal.SIG_IGN), 0)


def unprivileged():
    def job():
        if os.getuid() == 0:
            os.setuid(65534)
        release("denied")

    os.waitpid(start(job), 0)


if __name__ == "__main__":
    # Load the kernels and tables once, before the children need them.
    MECHANISM.privatize([0])
    dpfast.Ledger(PATH).history()
    globals()[sys.argv[1]]()
