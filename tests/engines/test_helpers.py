"""Helper processes make the same machine code, and whatever befalls them only costs time."""

import ast
import gc
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from test_engines import in_fresh_process

from rulesim.engines.llvm import helpers, object_code
from rulesim.kernel.syntax import statements_of

MODULES = [(f"define i64 @f{n}() {{\n  ret i64 {n}\n}}", n % 3) for n in range(6)]


@pytest.fixture
def started(monkeypatch):
    processes = []

    class Noted(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", Noted)
    return processes


def test_helpers_make_the_same_code_and_end(monkeypatch, started):
    expected = [object_code.compile_ir(*each) for each in MODULES]
    answers, request = [], helpers._request

    def recorded_request(helper, module):
        answers.append(request(helper, module))
        return answers[-1]

    monkeypatch.setattr(helpers, "_request", recorded_request)

    def modules():
        yield from MODULES[:3]
        while len(answers) < 3:
            time.sleep(0.01)
        yield from MODULES[3:]

    assert helpers.compile_all(modules(), 2) == expected
    assert sorted(answers[:3]) == sorted(expected[:3])
    assert [each.poll() is not None for each in started] == [True, True]


def test_a_helper_that_dies_or_cannot_start_loses_nothing(monkeypatch, started, tmp_path):
    expected = [object_code.compile_ir(*each) for each in MODULES]

    def modules():
        started[0].kill()
        started[0].wait()
        yield from MODULES

    assert helpers.compile_all(modules(), 1) == expected
    monkeypatch.setattr(helpers, "python_executable", lambda: os.fspath(tmp_path / "no python"))
    assert helpers.compile_all(MODULES, 2) == expected


def test_a_helper_ends_when_its_parent_s_end_of_the_pipe_closes():
    with helpers._helper(sys.executable) as helper:
        helper.stdin.close()
        helper.wait(60)
        assert helper.stdout.read() == b"."


def test_a_run_with_nothing_edited_loads_neither_parser_nor_translator(write):
    rules, unwanted = write("a.rules", "metric m = tick"), ("lark", "rulesim.engines.llvm.codegen")
    assert in_fresh_process("run", rules, RULESIM_CACHE="cache").returncode == 0
    barred = f"import sys; sys.modules.update(dict.fromkeys({unwanted}))"
    again = in_fresh_process("run", rules, "--engine=native", before=barred, RULESIM_CACHE="cache")
    assert (again.returncode, again.stderr) == (0, "")


def test_a_second_thread_can_parse_in_the_middle_of_the_first():
    others, thresholds = [], gc.get_threshold()

    def parse_on_the_other_thread(phase, info):
        if sys._getframe(1).f_code is ast.parse.__code__ and not others:
            others.append(other.submit(ast.literal_eval, "[1]"))
            wait(others, 0.05)

    with ThreadPoolExecutor(1) as other:
        gc.callbacks.append(parse_on_the_other_thread)
        gc.set_threshold(500)
        gc.collect(0)
        try:
            assert len(statements_of("x = [1, 2]\n" * 500)) == 500
        finally:
            gc.set_threshold(*thresholds)
            gc.callbacks.remove(parse_on_the_other_thread)
    assert all(len(each.result()) == 1 for each in others)
