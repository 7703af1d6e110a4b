"""A run keeps its work if the user's code raises or hangs, or the terminal closes."""

import errno
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import FunctionType

import pytest
import torch
from own_environments import Corridor
from own_games import Nim
from small_runs import get_language_settings, train_agent, train_language_model

import lightsearch
from lightsearch.errors import LightsearchError
from lightsearch.reasoning.records import Records
from lightsearch.runs import checkpoint
from lightsearch.runs.signals import handled
from lightsearch.training.loop import TrainingLoop
from lightsearch.tuning.credit import GRPO
from lightsearch.tuning.trainer import Tuner

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

FAULTS = []  # what the user's code calls; `inject_fault` fills it
LONG_BUDGET = {"budget.steps": 10**6}


def trigger_faults():
    for fault in FAULTS:
        fault()


class FaultyCorridor(Corridor):
    def step(self, action):
        trigger_faults()
        return super().step(action)

    def close(self):
        trigger_faults()


class FaultyNim(Nim):
    def next(self, state, action):
        trigger_faults()
        return super().next(state, action)


def compute_faulty_loss(unroll):
    trigger_faults()
    return torch.zeros(())


def compute_faulty_credit(tree, verdicts):
    trigger_faults()
    return GRPO()(tree, verdicts)


@pytest.fixture
def inject_fault(monkeypatch):
    """Return a function that makes the user's code call `fault`, from the end of the second iteration on."""

    def inject(fault, trainer_class=TrainingLoop):
        iterate = trainer_class.iterate
        completed_steps = []

        def iterate_and_count(trainer):
            iterate(trainer)
            completed_steps.append(trainer.steps)
            if len(completed_steps) == 2:
                FAULTS.append(fault)

        monkeypatch.setattr(trainer_class, "iterate", iterate_and_count)
        return completed_steps

    monkeypatch.setattr("lightsearch.runs.run.MIN_HANG_TIMEOUT", 0.2)
    yield inject
    FAULTS.clear()


def raise_error():
    raise KeyError("simulator")


def signal_and_hang():
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)


def load_checkpoint(run="run"):
    return checkpoint.load(Path(run, "checkpoint.pt"))


@pytest.mark.parametrize(
    ("settings", "fault", "expected_error"),
    [
        ({"env": FaultyCorridor}, raise_error, LightsearchError),
        ({"env": FaultyNim}, raise_error, KeyError),
        ({"env": FaultyNim}, sys.exit, SystemExit),
        ({"env": Nim, "losses.own": compute_faulty_loss}, raise_error, LightsearchError),
        ({"env": FaultyCorridor}, signal_and_hang, SystemExit),
    ],
)
def test_failure_in_user_code_saves_completed_iterations(inject_fault, settings, fault, expected_error):
    completed_steps = inject_fault(fault)
    with pytest.raises(expected_error) as raised:
        train_agent(**settings, **LONG_BUDGET)
    FAULTS.clear()
    saved = load_checkpoint()
    assert saved["steps"] >= completed_steps[1] and saved["learner"]["updates"] > 0
    if fault is raise_error:
        assert raised.match(f"simulator.*checkpoint of step {saved['steps']} is intact.*lightsearch resume run")
    if fault is signal_and_hang:
        assert raised.value.code == 128 + signal.SIGTERM
    resumed = lightsearch.resume("run", code=list(settings.values()), budget={"steps": 96}, quiet=True)
    assert resumed.steps >= 96


def test_failure_in_credit_rule_saves_exact_state_of_last_step(inject_fault):
    inject_fault(raise_error, Tuner)
    with pytest.raises(Exception, match="simulator"):
        train_language_model(credit=compute_faulty_credit, **LONG_BUDGET)
    FAULTS.clear()
    train_language_model(credit=compute_faulty_credit, out="unbroken")
    actual, expected = load_checkpoint(), load_checkpoint("unbroken")
    assert (actual["steps"], actual["curriculum"]) == (2, expected["curriculum"])
    torch.testing.assert_close(actual["learner"]["weights"], expected["learner"]["weights"], rtol=0, atol=0)


def test_sigterm_lets_slow_environment_finish_its_iteration(inject_fault):
    delays = [0.08] * 10

    def signal_and_delay():
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(delays.pop() if delays else 0)

    completed_steps = inject_fault(signal_and_delay)
    with pytest.raises(SystemExit, match="143"):
        train_agent(env=FaultyCorridor, **{"selfplay.games": 10}, **LONG_BUDGET)
    assert load_checkpoint()["steps"] == completed_steps[2]


def test_sigterm_lets_slow_backward_pass_finish_its_step(inject_fault, monkeypatch):
    run_backward = torch.autograd._engine_run_backward
    delays = [0.8]

    def signal_and_delay(*arguments, **options):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(delays.pop() if delays else 0)
        return run_backward(*arguments, **options)

    # With torch's globals, the delay is attributed to torch.
    namespace = vars(torch.autograd) | {"os": os, "signal": signal, "time": time}
    slow_backward = FunctionType(signal_and_delay.__code__, namespace, closure=signal_and_delay.__closure__)
    monkeypatch.setattr(torch.autograd, "_engine_run_backward", slow_backward)
    with pytest.raises(SystemExit, match="143"):
        train_agent(env=Nim, **LONG_BUDGET)
    assert load_checkpoint()["learner"]["updates"] > 0


def test_failure_after_last_checkpoint_saves_completed_language_step(monkeypatch):
    evaluate = Tuner.evaluate
    monkeypatch.setattr(Tuner, "evaluate", lambda tuner: raise_error() if tuner.steps else evaluate(tuner))
    with pytest.raises(KeyError):
        train_language_model(**{"held_out.every": 1}, **LONG_BUDGET)
    assert load_checkpoint()["steps"] == 1


class ClosedTerminal(io.StringIO):
    def write(self, text):
        raise OSError(errno.EIO, "Input/output error")


def test_sighup_saves_although_the_terminal_is_closed(inject_fault, monkeypatch):
    def close_terminal():
        monkeypatch.setattr(sys, "stderr", ClosedTerminal())
        os.kill(os.getpid(), signal.SIGHUP)

    completed_steps = inject_fault(close_terminal)
    with handled(signal.SIG_DFL, signal.SIGHUP), pytest.raises(SystemExit, match="129"):
        train_agent(env=FaultyNim, quiet=False, **LONG_BUDGET)
    assert load_checkpoint()["steps"] == completed_steps[2]


def test_sighup_stays_ignored_under_nohup(inject_fault):
    inject_fault(lambda: os.kill(os.getpid(), signal.SIGHUP))
    with handled(signal.SIG_IGN, signal.SIGHUP):
        assert train_agent(env=FaultyNim, **{"budget.steps": 80}).steps == 80


def test_reason_stops_on_sigterm_and_prints_resume_command(monkeypatch, capsys):
    monkeypatch.setattr(Records, "append", lambda *_: signal_and_hang())
    with pytest.raises(SystemExit, match="143"):
        lightsearch.reason(**get_language_settings(), search="chains", limit=1, out="run")
    assert "To go on: lightsearch resume run" in capsys.readouterr().err


HANGING_PROGRAM = """
import ctypes, os, signal, time
from lightsearch.runs import watchdog

def swallow_interrupts():
    while True:
        try:
            time.sleep(60)
        except BaseException:
            pass

def deadlock(library):
    mutex = ctypes.create_string_buffer(128)
    library.pthread_mutex_lock(mutex)
    print("ready", flush=True)
    library.pthread_mutex_lock(mutex)

watchdog.INTERRUPT_TIMEOUT = 0.2
watchdog.KILL_TIMEOUT = 1
with watchdog.Watchdog(lambda stack: print(*(code.co_name for code in stack), flush=True)) as guard:
    with guard.interruptible(0.1):
        {statement}
    print('ready', flush=True)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    ctypes.PyDLL(None).sleep(3)  # a save that holds the GIL
    print('saved')
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc's mutexes")
@pytest.mark.parametrize(
    ("statement", "expected_status", "expected_output"),
    [
        ("print('ready', flush=True); swallow_interrupts()", 143, "swallow_interrupts"),
        ("deadlock(ctypes.CDLL(None))", 143, "deadlock"),
        ("deadlock(ctypes.PyDLL(None))", -signal.SIGKILL, "held the GIL"),
        ("pass", 0, "saved"),
    ],
)
def test_sigterm_ends_hang_that_no_exception_can_but_no_save(statement, expected_status, expected_output):
    command = [sys.executable, "-c", HANGING_PROGRAM.format(statement=statement)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            time.sleep(0.1)
            process.terminate()
            output = process.communicate(timeout=30)[0]
        finally:
            process.kill()
    assert process.returncode == expected_status and expected_output in output
