"""What the tests of the service share."""
import contextlib
import itertools
import signal

import harness


@contextlib.contextmanager
def busy(daemon, program):
    """Runs a program that burns CPU time in the daemon's cgroup, until the block ends."""
    with harness.started(daemon.cgroup.wrap([program, 600_000])) as process:
        yield process


def windows(client):
    while message := client.receive():
        assert message["type"] == "window", message
        yield message


def take(client, count):
    return list(itertools.islice(windows(client), count))


def first_window(client, condition):
    return next(filter(condition, itertools.islice(windows(client), 300)))


def wait_for_samples(daemon, frame="inner"):
    """Returns the first window to come that has the frame."""
    with daemon.connect() as client:
        return first_window(client.send(op="subscribe"),
                            lambda window: harness.Stacks.from_windows([window]).through(frame))


def stored(daemon, **request):
    """Returns the windows of history, and the `done` message."""
    with daemon.connect() as client:
        *found, done = client.send(op="history", **request).until_done()
    return found, done


def ask(daemon, **request):
    with daemon.connect() as client:
        return client.send(**request).receive()


def reload(daemon, config):
    """Returns what the daemon logs about it."""
    before = len(daemon.log.read_text())
    daemon.config.write_text(config)
    daemon.process.send_signal(signal.SIGHUP)
    harness.wait_for(lambda: "settings" in daemon.log.read_text()[before:], "the reload")
    daemon.status()
    return daemon.log.read_text()[before:]


def numbers(found):
    return [window["seq"] for window in found]


def assert_consecutive(found):
    assert numbers(found) == list(range(found[0]["seq"], found[-1]["seq"] + 1))
