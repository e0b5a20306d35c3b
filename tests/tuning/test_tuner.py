"""Tuning on a real device. Times are faked, so that the winner is known."""

import csv
import dataclasses
import itertools
import json
import threading
import time
from functools import partial

import numpy as np
import pytest

import focl
from focl import background
from focl.compiler import pipeline
from focl.driver import elsewhere, native
from focl.runtime.programs import program_cache
from focl.runtime.queues import scheduler
from focl.runtime.queues.command_queue import CommandQueue
from focl.tuning import watch
from focl.tuning.setting import Setting, Variant
from focl.tuning.store import TuningCache
from focl.tuning.validator import Validator

N = 1009
ADD = """
kernel void add(global const int *x, global int *y, int turns) {
    int i = get_global_id(0);
    for (int t = 0; t < turns; t++) y[i] += x[i];
}"""
WOVEN = Setting((16,), Variant((4,), interleaved=True))


def arrays(dev):
    return dev.array(np.arange(N, dtype="int32")), dev.zeros(N, "int32")


def settle(kernel, launch):
    """Launch until the tuner is done, and return how often."""
    for launches in range(1, 200_000):
        launch()
        if launches % 64 == 0 and [trial.state for trial in kernel.tunings[0].history[-1:]] == [
            "run"
        ]:
            return launches
    raise AssertionError("the tuner never settled")


def variants_run(dev, launch):
    with dev.profile() as profile:
        launch()
        dev.sync()
    return [row.command.variant for row in profile.kernels.values()]


def test_each_call_takes_effect_once_while_it_tunes(dev, favour, tmp_path):
    favour("4 items side by side")
    add, (x, y) = dev.compile(ADD).add, arrays(dev)
    in_use = dev.memory.in_use
    with dev.profile() as profile:
        launches = settle(add, lambda: add[N](x, y, 2))
    assert (y.numpy() == 2 * launches * np.arange(N)).all()
    assert profile.kernels["add"].count == launches
    assert dev.memory.in_use <= in_use
    assert dev.context.pool.scratch == 0

    (tuning,) = add.tunings
    assert "4 items side by side" in tuning.variant
    assert tuning.gain == pytest.approx(2)
    add.save_history(tmp_path / "history.csv")
    with (tmp_path / "history.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["kernel", "sizes", "at", "setting", "state", "seconds"]
    assert {"adapt", "run"} <= {row["state"] for row in rows}


def test_threads_and_queues_share_a_tuner(dev, favour):
    favour("items")
    add = dev.compile(ADD).add
    pairs = [arrays(dev) for _ in range(3)]

    def work(x, y, out_of_order):
        with dev.queue(out_of_order=out_of_order):
            for turn in range(1500):
                add[N - turn % 2 * 9](x, y, 1)

    threads = [threading.Thread(target=work, args=(*pair, i == 0)) for i, pair in enumerate(pairs)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    expected = np.arange(N) * np.where(np.arange(N) < N - 9, 1500, 750)
    assert all((y.numpy() == expected).all() for _, y in pairs)


def test_tune_leaves_the_arguments_and_a_later_program_starts_with_its_winner(dev, favour):
    favour("4 items side by side")
    add, (x, y) = dev.compile(ADD).add, arrays(dev)
    tuning = add[N].tune(x, turns=2, y=y)
    assert "4 items side by side" in tuning.variant
    assert not y.numpy().any()

    again = dev.compile(ADD).add
    assert variants_run(dev, lambda: again[N - 1](x, y, 2)) == [tuning.variant]
    assert (y.numpy()[:-1] == 2 * np.arange(N - 1)).all()
    for other in (dev.compile(ADD + "\n// edited").add, dev.compile(ADD, options="-w").add):
        other[N](x, y, 2)
        assert not other.tunings[0].history


@pytest.mark.parametrize("damage", [{"setting": 3}, {"assumptions": {"constants": [[0, 1]]}}])
def test_a_stored_choice_that_makes_no_sense_is_ignored(dev, force, damage):
    x, y = arrays(dev)
    force(WOVEN, dev.compile(ADD).add, N, x, y, 2)
    background.writes.run_all()
    (path,) = TuningCache(focl.configure().cache_dir).folder.iterdir()
    entry = json.loads(path.read_text())
    entry["winner"]["choice"] |= damage
    path.write_text(json.dumps(entry))
    add = dev.compile(ADD).add
    add[N](x, y, 2)
    assert add.tunings[0].variant == "as written"


def test_a_variant_only_runs_on_arguments_that_meet_its_assumptions(dev, force):
    add, (x, y) = dev.compile(ADD).add, arrays(dev)
    force(WOVEN, add, N, x, y, 2)
    host = np.arange(4 * N, dtype="int32")
    whole, step = dev.array(host), 1024
    calls = [
        (slice(0, N), slice(step, step + N), 2),
        (slice(0, N), slice(0, N), 2),
        (slice(0, N), slice(step, step + N), 3),
        (slice(1, N + 1), slice(step + 3, step + N + 3), 2),
    ]
    for source, target, turns in calls * 3:
        views = whole[source], whole[target]
        for _ in range(3):
            add[N](*views, turns)
            for _ in range(turns):
                host[target] += host[source]
    assert (whole.numpy() == host).all()


def test_a_modulus_of_any_size_is_baked_in_while_it_lasts(dev, force):
    source = "kernel void k(global int *y, int m) { int i = get_global_id(0); y[i] = 99 * i % m; }"
    k, y = dev.compile(source).k, dev.zeros(N, "int32")
    force(WOVEN, k, N, y, 5003)
    for modulus, uses_variant in [(5003, True), (5009, False), (5003, True)]:
        assert (variants_run(dev, partial(k[N], y, modulus)) == [str(WOVEN)]) == uses_variant
        assert (y.numpy() == 99 * np.arange(N) % modulus).all()


def test_arguments_that_always_overlap_are_tuned_as_such(dev, favour):
    favour("4 items side by side")
    add, (x, _) = dev.compile(ADD).add, arrays(dev)
    assert "4 items side by side" in add[N].tune(x, x, 3).variant
    add[N](x, x, 3)
    assert (x.numpy() == 8 * np.arange(N)).all()


@pytest.mark.parametrize(
    "fault", [("] +=", "] -="), ("] +=", "] ?!")], ids=["differs", "does not build"]
)
@pytest.mark.parametrize("online", [False, True])
def test_a_faulty_variant_never_touches_the_users_data(dev, favour, monkeypatch, fault, online):
    favour("items", "rewritten")
    monkeypatch.setattr(elsewhere, "is_due", lambda info: False)  # A helper would lack the fault.
    print_kernel = pipeline.print_kernel
    monkeypatch.setattr(
        pipeline, "print_kernel", lambda kernel: print_kernel(kernel).replace(*fault)
    )
    add = dev.compile("kernel void add(global int *y) { y[get_global_id(0)] += 1; }").add
    y = dev.zeros(N, "int32")
    launches = settle(add, lambda: add[N](y)) if online else 0
    assert (add.tunings[0] if online else add[N].tune(y)).variant == "as written"
    assert (y.numpy() == launches).all()


def test_without_spare_memory_no_variant_is_adopted(dev, favour):
    favour("items", "rewritten")
    add, (x, y) = dev.compile(ADD).add, arrays(dev)
    dev.memory.trim()
    dev.memory.limit = dev.memory.in_use + 4 * N
    try:
        settle(add, lambda: add[N](x, y, 1))
        with pytest.raises(focl.OutOfMemoryError, match="scratch"):
            add[N].tune(x, y, 1)
    finally:
        dev.memory.limit = None
    assert add.tunings[0].variant == "as written"


def test_launches_behind_a_user_event_do_not_wait(dev, eager):
    add, (x, y) = dev.compile(ADD).add, arrays(dev)
    gate = dev.user_event()
    dev.current_queue.wait_for(gate)
    for _ in range(200):
        add[N](x, y, 1)
    with pytest.raises(focl.ArgumentError, match="user events"):
        add[N].tune(x, y, 1)
    gate.complete()
    assert (y.numpy() == 200 * np.arange(N)).all()


def test_a_kernel_that_sees_its_groups_runs_as_written(dev, favour):
    favour("groups", "blocks")
    own = dev.compile(
        "kernel void own(global int *y) { y[get_global_id(0)] = get_local_id(0); }"
    ).own
    assert own[1024].tune(dev.zeros(1024, "int32")).variant == "as written"
    assert own.tunings[0].reason == "it calls get_local_id"


def test_an_explicit_group_is_obeyed_and_need_not_divide(dev, eager):
    source = "kernel void size(global int *y) { y[get_global_id(0)] += get_global_size(0); }"
    size, y = dev.compile(source).size, dev.zeros(N + 20, "int32")
    size[5 : N + 5](y, local=16)
    assert y.numpy().tolist() == [0] * 5 + [N] * N + [0] * 15


def test_printf_happens_once_for_each_call(script):
    result = script(
        """
        import focl
        dev = focl.device()
        source = 'kernel void say(int n) { if (!get_global_id(0)) printf("%d ", n); }'
        say = dev.compile(source).say
        assert say[1009].tune(-1).reason == "it calls printf"
        for n in range(400):
            say[1009](n)
        dev.sync()
        assert len({trial.setting for trial in say.tunings[-1].history}) > 1
        """,
        FOCL_TUNE="1",
        FOCL_THRESHOLDS="warm_up_seconds=0,launch_bound=0,budget=1e9,sample_every=4",
    )
    assert sorted(map(int, result.stdout.split())) == list(range(400))


def test_a_short_script_does_not_load_the_tuner(script):
    script("""
        import sys, focl
        dev = focl.device()
        dev.compile("kernel void k(global int *y) { y[0] = 1; }").k[1](dev.zeros(1, "int32"))
        assert "focl.tuning.policy" not in sys.modules
        """)


def test_the_tuner_takes_over_by_running_time_and_not_by_count(dev, monkeypatch, tmp_path):
    monkeypatch.setenv("FOCL_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("FOCL_TUNE", "1")
    now = [1.0]
    for module in (watch, scheduler):
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])

    def is_tuned(launches, nanoseconds):
        monkeypatch.setattr(native, "timestamps", lambda *events: (1, 1, 1, 1 + nanoseconds))
        add, (x, y) = dev.compile(f"{ADD} // {nanoseconds}").add, arrays(dev)
        for _ in range(launches):
            add[N](x, y, 1)
            now[0] += 1e-4 + 1e-9 * nanoseconds
            dev.sync()
        assert (y.numpy() == launches * np.arange(N)).all()
        return bool(add._tuner._workloads)

    assert is_tuned(launches=5, nanoseconds=5_000_000)
    assert is_tuned(launches=300, nanoseconds=50_000)
    assert not is_tuned(launches=300, nanoseconds=5_000)


@pytest.mark.parametrize("finished", [0, 1])
def test_the_tuner_takes_over_when_the_device_falls_behind(dev, monkeypatch, finished):
    monkeypatch.setenv("FOCL_TUNE", "1")
    monkeypatch.setattr(watch, "perf_counter", lambda: 1e12)
    add, (x, y) = dev.compile(f"{ADD} // behind after {finished}").add, arrays(dev)
    for _ in range(finished):
        add[N](x, y, 1)
    dev.sync()
    with monkeypatch.context() as behind:
        behind.setattr(native, "is_pending", lambda event: True)
        for _ in range(30 - finished):
            add[N](x, y, 1)
    assert add._tuner._workloads
    assert (y.numpy() == 30 * np.arange(N)).all()


def test_an_unfinished_search_is_stored_by_the_time_the_process_ends(script, tmp_path):
    script(
        f"""
        import focl
        dev = focl.device()
        add, x = dev.compile({ADD!r}).add, dev.zeros(1009, "int32")
        for _ in range(40):
            add[1009](x, x, 1)
            dev.sync()
        """,
        FOCL_TUNE="1",
        FOCL_THRESHOLDS="warm_up_seconds=0,launch_bound=0,budget=0,sample_every=4",
        FOCL_CACHE_DIR=str(tmp_path / "cache"),
    )
    (winner,) = TuningCache(tmp_path / "cache").winners().values()
    assert not winner.settled and winner.choice.launches > 30


def test_a_run_that_starts_with_a_winner_loads_no_clang(script, tmp_path):
    program = f"""
        import sys, focl
        from focl.tuning import workload
        workload.seconds_of = lambda timing, plan: 1e-3 / (1 + ("items" in plan.command.variant))
        dev = focl.device()
        add, x, y = dev.compile({ADD!r}).add, dev.full(1009, 3, "int32"), dev.zeros(1009, "int32")
        if "clang" in sys.modules:
            add[1009].tune(x, y, 2)
        add[1009](x, y, 2)
        assert (y.numpy() == 6).all() and "items" in add.tunings[0].variant
        print("clang" in sys.modules)
        """
    cache = {"FOCL_CACHE_DIR": str(tmp_path / "cache"), "FOCL_TUNE": "1"}
    assert [script(program, **cache).stdout for _ in range(2)] == ["True\n", "False\n"]


def test_nothing_is_parsed_or_rewritten_under_the_devices_lock(dev, favour, monkeypatch):
    favour("4 items side by side")
    rewrite, had_the_lock = pipeline.rewrite, []

    def watched(*arguments):
        had_the_lock.append(dev.context.lock._is_owned())
        return rewrite(*arguments)

    monkeypatch.setattr(pipeline, "rewrite", watched)
    add, (x, y) = dev.compile(ADD).add, arrays(dev)
    settle(add, lambda: add[N - 1](x[1:], y[1:], 2))
    assert had_the_lock and not any(had_the_lock)


def test_on_a_cpu_a_timed_launch_overlaps_none_of_its_kind(dev, on_cpu, eager, launch_of):
    fresh = focl.Device(dev.info)
    add, queues = fresh.compile(ADD).add, fresh.queue_pool(2)
    pairs, timings = {queue: arrays(fresh) for queue in queues}, []
    for queue in [*queues] * 3:
        with queue:
            launch = launch_of(add, N, *pairs[queue], 2000)
            launch.enqueue(launch.written_plan(), 0, timings.append, alone=True)
    fresh.sync()
    spans = sorted((timing.start, timing.end) for timing in timings)
    assert len(spans) == 6
    assert all(one[1] <= other[0] for one, other in itertools.pairwise(spans))


def test_a_timed_launch_does_not_wait_behind_another_queues_user_event(dev, eager):
    add, held, free = dev.compile(ADD).add, dev.queue(), dev.queue()
    (x, y), (_, z) = arrays(dev), arrays(dev)
    held.wait_for(gate := dev.user_event())
    for _ in range(40):
        for queue, out in ((held, y), (free, z)):
            with queue:
                add[N](x, out, 1)
    free.sync(timeout=30)
    gate.complete()
    assert (y.numpy() == z.numpy()).all()


def test_a_variant_with_more_registers_comes_back_from_the_store_with_them(dev, force, monkeypatch):
    if not dev.info.is_nvidia:
        pytest.skip("only NVIDIA's compiler has the option")
    roomy, (x, y) = Setting((64,), Variant((1,), roomy=True)), arrays(dev)
    force(roomy, dev.compile(ADD).add, N, x, y, 2)
    options, build = [], program_cache.Build
    monkeypatch.setattr(program_cache, "Build", lambda *all: options.extend(all[2]) or build(*all))
    add = dev.compile(ADD).add
    assert variants_run(dev, lambda: add[N](x, y, 2)) == [str(roomy)]
    assert "-cl-nv-maxrregcount=255" in options
    assert (y.numpy() == 2 * np.arange(N)).all()


def test_with_tuning_off_nothing_is_tuned_or_read_from_the_store(dev, force):
    x, y = arrays(dev)
    force(WOVEN, dev.compile(ADD).add, N, x, y, 2)
    focl.configure(tune=False)
    add = dev.compile(ADD).add
    assert add[N].tune(x, y, 2).variant == "as written"
    assert not any(variants_run(dev, lambda: add[N](x, y, 2)))


def test_the_command_lists_exports_clears_and_imports(dev, force, command):
    x, y = arrays(dev)
    force(WOVEN, dev.compile(ADD).add, N, x, y, 2)
    background.writes.run_all()
    cache = {"FOCL_CACHE_DIR": str(focl.configure().cache_dir)}
    command("cache", "export", "winners.json", **cache)
    command("cache", "clear", **cache)
    assert str(WOVEN) not in command("cache", **cache).stdout
    command("cache", "import", "winners.json", **cache)
    assert str(WOVEN) in json.dumps(json.loads(command("cache", "list", "--json", **cache).stdout))

    add = dev.compile(ADD).add
    assert variants_run(dev, lambda: add[N](x, y, 2)) == [str(WOVEN)]
    assert (y.numpy() == 2 * np.arange(N)).all()


def test_a_size_is_rounded_up_only_while_the_guard_stops_the_extra_items(dev, eager):
    source = (
        "kernel void k(global int *y, int n) { size_t i = get_global_id(0); if (i < n) y[i]++; }"
    )
    k, y = dev.compile(source).k, dev.zeros(2 * N, "int32")
    assert variants_run(dev, lambda: k[3 : N + 3](y, N)) == ["groups of 256"]
    for n in [N + 3, N + 3, N + 4, -1] * 50:
        k[3 : N + 3](y, n)
    assert y.numpy().tolist() == [0] * 3 + [201] * (N - 3) + [200] * 3 + [0] * (N - 3)


def test_a_winner_that_the_driver_refuses_gives_way_to_the_plain_kernel(dev, force, monkeypatch):
    def refusing(queue, command, *rest, **named):
        if command.variant == str(WOVEN):
            raise focl.DeviceError("out of resources")
        return submit(queue, command, *rest, **named)

    add, (x, y), submit = dev.compile(ADD).add, arrays(dev), CommandQueue.submit
    force(WOVEN, add, N, x, y, 2)
    monkeypatch.setattr(CommandQueue, "submit", refusing)
    add._tuner._workloads[next(iter(add._tuner._workloads))]._untimed_until = 99
    for _ in range(5):
        add[N](x, y, 2)
    assert (y.numpy() == 10 * np.arange(N)).all()


def test_a_gpu_compares_on_a_snapshot_while_the_launches_go_on(dev, favour, monkeypatch):
    device = focl.Device(dataclasses.replace(dev.info, type="gpu"))
    threads, check = set(), Validator.check
    monkeypatch.setattr(
        Validator, "check", lambda *given: threads.add(threading.get_ident()) or check(*given)
    )
    favour("items")
    add = device.compile("kernel void add(global float *x) { x[get_global_id(0)] += 1; }").add
    x, launches, deadline = device.zeros(1 << 16), 0, time.monotonic() + 60
    while not any("items" in each.variant for each in add.tunings):
        assert time.monotonic() < deadline
        add[x.size](x)
        launches += 1
    assert (x.numpy() == launches).all() and threads and threading.get_ident() not in threads
