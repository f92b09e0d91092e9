"""Fixtures and options for the tests that run against an emulated guest."""

import contextlib
import signal

import pytest

from guest import KERNELS, Guest, GuestError, staged
from service import Service

SHARED_GUEST = pytest.StashKey[Guest]()
PRIVATE_GUESTS = pytest.StashKey[list]()


def pytest_addoption(parser):
    group = parser.getgroup("lab")
    group.addoption("--kernel", choices=KERNELS, default=KERNELS[-1], help="the guest's kernel")
    group.addoption("--el2", action="store_true", help="boot the kernel at EL2")
    group.addoption("--no-context", action="store_true", help="write no context packets")
    group.addoption("--skip-once", action="store_true", help="leave out the tests marked once")


def pytest_configure():
    # Unwinding removes the run's directory.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if config.option.skip_once:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("once")])
        items[:] = [i for i in items if not i.get_closest_marker("once")]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """One test that kills the shared guest should not fail all that follow."""
    shared = item.config.stash.get(SHARED_GUEST, None)
    if shared and not shared.alive:
        shared.boot()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if not report.failed:
        return
    for private in item.stash.get(PRIVATE_GUESTS, []):
        report.sections.append(("private guest's console", private.console_tail()))
    shared = item.config.stash.get(SHARED_GUEST, None)
    if shared:
        report.sections.append(("guest's console", shared.console_tail()))
        with contextlib.suppress(Exception):
            journal = shared.run("journalctl --no-hostname -o short-monotonic -n 20", timeout=20)
            report.sections.append(("guest's journal", journal.stdout))


def _settings(config):
    return dict(el2=config.option.el2, context=not config.option.no_context)


@pytest.fixture(scope="session")
def stage(pytestconfig):
    capture = pytestconfig.pluginmanager.getplugin("capturemanager")
    with contextlib.ExitStack() as stack:
        # A first set-up takes minutes, so its progress is not held back.
        with capture.global_and_fixture_disabled():
            try:
                directory = stack.enter_context(staged(pytestconfig.option.kernel))
            except GuestError as error:
                pytest.exit(str(error), returncode=pytest.ExitCode.INTERRUPTED)
        yield directory


@pytest.fixture(scope="session")
def guest(pytestconfig, stage):
    """The guest that all tests share. A test leaves it as it found it."""
    with Guest(stage, pytestconfig.option.kernel, **_settings(pytestconfig)) as shared:
        pytestconfig.stash[SHARED_GUEST] = shared
        yield shared
        del pytestconfig.stash[SHARED_GUEST]


@pytest.fixture
def model(guest):
    """The shared guest's model, reset before and after the test."""
    guest.model.reset()
    yield guest.model
    if guest.alive:
        guest.model.reset()


@pytest.fixture
def service(guest, model):
    """Not started. It is stopped, and its snapshots and configuration undone, afterwards."""
    installed = Service(guest)
    yield installed
    if guest.alive:
        installed.remove()


@pytest.fixture
def coresight(guest):
    """The shared guest's CoreSight model. The test loads it, and it is unloaded afterwards."""
    yield guest.coresight
    if guest.alive:
        guest.coresight.unload()


@pytest.fixture
def branch_pmu(guest):
    """The shared guest's branch-stack PMU. The test loads it, and it is unloaded afterwards."""
    yield guest.branch_pmu
    if guest.alive:
        guest.branch_pmu.unload()


@pytest.fixture
def private_guest(request, stage):
    """with private_guest(kpti=True) as guest: takes the keyword arguments of Guest."""
    config = request.config

    @contextlib.contextmanager
    def boot(**settings):
        shared = config.stash.get(SHARED_GUEST, None)
        private = Guest(stage, config.option.kernel, **{**_settings(config), **settings})
        request.node.stash.setdefault(PRIVATE_GUESTS, []).append(private)
        with shared.paused() if shared and shared.alive else contextlib.nullcontext(), private:
            yield private

    return boot
