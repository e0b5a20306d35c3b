"""Tuning on a real device. Times are faked, so that the winner is known."""

import csv
import itertools
import json
import threading
from functools import partial

import numpy as np
import pytest

import focl
from focl.driver import native
from focl.runtime.autotune import families, watch, workshop
from focl.runtime.autotune.solitude import Solitude
from focl.runtime.launch.planners import plain_plan
from focl.runtime.launch.site import Site
from focl.runtime.queues import driver_queue as channel
from focl.source import variants
from focl.source.analysis import analyse
from focl.source.guards import bounds
from focl.source.loader import load
from focl.source.variants import Variant
from focl.tuning.setting import Setting
from focl.tuning.store import Store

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
        assert other.tunings == []


@pytest.mark.parametrize("damage", [{"setting": 3}, {"assumptions": {"constants": [[0, "x"]]}}])
def test_a_stored_choice_that_makes_no_sense_is_ignored(dev, force, damage):
    x, y = arrays(dev)
    force(WOVEN, dev.compile(ADD).add, N, x, y, 2)
    store = Store(focl.configure().cache_dir)
    ((key, winner),) = store.winners().items()
    store.put(key, winner._replace(choice=winner.choice | damage))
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


@pytest.mark.parametrize("fault", [("+=", "-="), ("+=", "?!")], ids=["differs", "does not build"])
@pytest.mark.parametrize("online", [False, True])
def test_a_faulty_variant_never_touches_the_users_data(dev, favour, monkeypatch, fault, online):
    favour("items", "rewritten")
    compile_source = families._compile

    def corrupt(module, source, options):
        return compile_source(
            module,
            source._replace(text=source.text.replace(f"] {fault[0]}", f"] {fault[1]}")),
            options,
        )

    monkeypatch.setattr(families, "_compile", corrupt)
    add = dev.compile("kernel void add(global int *y) { y[get_global_id(0)] += 1; }").add
    y = dev.zeros(N, "int32")
    launches = settle(add, lambda: add[N](y)) if online else 0
    assert (add.tunings[0] if online else add[N].tune(y)).variant == "as written"
    assert (y.numpy() == launches).all()


def test_a_match_on_nothing_but_zeros_proves_nothing(dev, favour):
    favour("items", "rewritten")
    x, y = dev.zeros(N, "int32"), dev.zeros(N, "int32")
    assert dev.compile(ADD).add[N].tune(x, y, 2).variant == "as written"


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
    assert own.tunings == []


def test_an_explicit_group_is_obeyed_and_need_not_divide(dev, eager):
    source = "kernel void size(global int *y) { y[get_global_id(0)] += get_global_size(0); }"
    size, y = dev.compile(source).size, dev.zeros(N + 20, "int32")
    size[5 : N + 5](y, local=16)
    assert y.numpy().tolist() == [0] * 5 + [N] * N + [0] * 15
    assert size.tunings == []


def test_printf_happens_once_for_each_call(script):
    result = script(
        """
        import focl
        dev = focl.device()
        source = 'kernel void say(int n) { if (!get_global_id(0)) printf("%d ", n); }'
        say = dev.compile(source).say
        say[1009].tune(-1)
        for n in range(400):
            say[1009](n)
        dev.sync()
        assert len({trial.setting for trial in say.tunings[0].history}) > 1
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
    for module in (watch, channel):
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])

    def is_tuned(launches, nanoseconds):
        monkeypatch.setattr(native, "timestamps", lambda *events: (1, 1, 1, 1 + nanoseconds))
        add, (x, y) = dev.compile(f"{ADD} // {nanoseconds}").add, arrays(dev)
        for _ in range(launches):
            add[N](x, y, 1)
            now[0] += 1e-4 + 1e-9 * nanoseconds
            dev.sync()
        assert (y.numpy() == launches * np.arange(N)).all()
        return bool(add.tunings)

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
    dev.current_queue.wait_for(gate := dev.user_event())
    for _ in range(30 - finished):
        add[N](x, y, 1)
    gate.complete()
    assert add.tunings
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
    (winner,) = Store(tmp_path / "cache").winners().values()
    assert not winner.settled and winner.choice["launches"] > 30


def test_a_resumed_search_lists_its_candidates_without_parsing(dev, favour, monkeypatch):
    favour("4 items side by side")
    add, (x, y) = dev.compile(ADD).add, arrays(dev)
    add[N].tune(x, y, 2)
    monkeypatch.setattr(variants, "can_interleave", lambda *_: pytest.fail("it was stored"))
    again = dev.compile(ADD).add
    again[N](x, y, 2)
    (workload,) = again.planner.tuner._workloads.values()
    assert workload.family.levers.interleave


def test_on_a_cpu_a_timed_launch_overlaps_none_of_its_kind(dev, on_cpu, eager):
    fresh = focl.Device(dev.info)
    add, queues = fresh.compile(ADD).add, fresh.queue_pool(2)
    pairs = {queue: arrays(fresh) for queue in queues}
    solitude, timings = Solitude(), []
    solitude.queues.update(queue._queue for queue in queues)
    for queue in [*queues] * 3:
        with queue, fresh.lock, solitude.on(queue._queue):
            call = Site(add, (0,), (N,)).call_for((*pairs[queue], 2000), None, {})
            call.submit(plain_plan(call), reader=timings.append)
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
    options, build = [], workshop.Build
    monkeypatch.setattr(workshop, "Build", lambda *all: options.extend(all[2]) or build(*all))
    add = dev.compile(ADD).add
    assert variants_run(dev, lambda: add[N](x, y, 2)) == [str(roomy)]
    assert options == ["-cl-nv-maxrregcount=255"]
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
    cache = {"FOCL_CACHE_DIR": str(focl.configure().cache_dir)}
    command("cache", "export", "winners.json", **cache)
    command("cache", "clear", **cache)
    assert str(WOVEN) not in command("cache", **cache).stdout
    command("cache", "import", "winners.json", **cache)
    assert str(WOVEN) in json.dumps(json.loads(command("cache", "list", "--json", **cache).stdout))

    add = dev.compile(ADD).add
    assert variants_run(dev, lambda: add[N](x, y, 2)) == [str(WOVEN)]
    assert (y.numpy() == 2 * np.arange(N)).all()


PAIR = "int x = get_global_id(0), y = get_global_id(1);"
GUARDS = {
    f"{PAIR} if (x >= w || (y >= h)) return; a[x]++;": {0: 1, 1: 2},
    f"{PAIR} if (y < w && x > 0) {{ if (x < h - 1) a[x]++; }}": {1: 1, 0: 2},
    "if (get_global_id(0) < w) a[0]++;": {0: 1},
    f"{PAIR} if (x >= w && y >= h) return; a[x]++;": {},
    f"{PAIR} if (x < w || y < h) a[x]++;": {},
    f"{PAIR} if (x < w) a[x]++; else a[0]++;": {},
    f"{PAIR} if (x < w) a[x]++; a[0]++;": {},
    f"{PAIR} if (x >= w + 1) return; a[x]++;": {},
    f"{PAIR} int old = a[x]; if (x >= w) return; a[x] = old;": {},
    f"{PAIR} if (a[x] || x >= w) return; a[x]++;": {},
    f"{PAIR} x /= 2; if (x >= w) return; a[x]++;": {},
    "char x = get_global_id(0); if (x >= w) return; a[x]++;": {},
    "int x = get_global_id(0) - 9; if (x >= w) return; a[x]++;": {},
}


@pytest.mark.parametrize("body", GUARDS)
def test_a_kernels_own_bounds_are_read_only_from_a_plain_guard(body):
    unit = analyse(load(f"kernel void k(global int *a, int w, int h) {{ {body} }}"), None).unit
    assert bounds(unit.kernel("k")) == GUARDS[body]


def test_a_size_is_rounded_up_only_while_the_guard_stops_the_extra_items(dev, eager):
    source = (
        "kernel void k(global int *y, int n) { size_t i = get_global_id(0); if (i < n) y[i]++; }"
    )
    k, y = dev.compile(source).k, dev.zeros(2 * N, "int32")
    assert variants_run(dev, lambda: k[3 : N + 3](y, N)) == ["groups of 256"]
    for n in [N + 3, N + 3, N + 4, -1] * 50:
        k[3 : N + 3](y, n)
    assert y.numpy().tolist() == [0] * 3 + [201] * (N - 3) + [200] * 3 + [0] * (N - 3)
