"""Random kernels with barriers and assertions, each checked against a NumPy model of it.

Run as `python random_barriers.py FIRST_SEED COUNT`. It is a script because a mistake can hang.
"""

import random
import sys
from pathlib import Path

import numpy as np

import focl

GROUP, GROUPS = 16, 3
LID = np.arange(GROUP)
HELPERS = Path(__file__).with_name("barriers.cl").read_text().partition("kernel void")[0]


class Leave(Exception):  # A `break`, `continue` or `return` that a whole group takes.
    pass


class Group:
    def __init__(self, x):
        self.x, self.v, self.failed = x, x.copy(), False

    def add(self, amount, where=True, checked=False):
        self.failed |= checked and bool(((self.x < 0) & where).any())
        self.v = self.v + amount * where


PLAIN = {
    "v += natural(x[ID]);": lambda g: g.add(g.x, checked=True),
    "if (LID % 3) v += natural(x[ID]);": lambda g: g.add(g.x, LID % 3 > 0, True),
    "for (int j = 0; j < 9; j++) { if (j > LID) break; v++; }": lambda g: g.add(
        (LID + 1).clip(0, 9)
    ),
    "SYNC; s[LID] = v; SYNC; v += s[15 - LID]; SYNC;": lambda g: g.add(g.v[::-1]),
    "SYNC; v += total(s, x[ID]); SYNC;": lambda g: g.add(g.x.sum(), checked=True),
    "SYNC; v += n > 2 ? total(s, x[ID]) : x[0]; SYNC;": lambda g: g.add(g.x.sum(), checked=True),
    "SYNC; if (total(s, 1) > LID + 9) v++; SYNC;": lambda g: g.add(1, LID < 7),
}


def block(rng, depth, in_loop):
    """The text of some statements, and a function of a group and the innermost loop's turn."""
    parts = [statement(rng, depth, in_loop) for _ in range(rng.randint(1, 3))]
    return " ".join(text for text, _ in parts), lambda g, turn: [run(g, turn) for _, run in parts]


def statement(rng, depth, in_loop):
    make = rng.choice([plain, plain, jump, loop, branch] if depth else [plain, plain, jump])
    return make(rng, depth - 1, in_loop)


def plain(rng, depth, in_loop):
    text, run = rng.choice(list(PLAIN.items()))
    return text, lambda g, turn: run(g)


def jump(rng, depth, in_loop):
    word, when = rng.choice(["break", "continue"] * in_loop + ["return"]), rng.randint(1, 3)

    def run(g, turn):
        if turn == when:
            g.add(g.x, checked=True)
            raise Leave(word)

    return f"if (turn == {when}) {{ y[ID] = v += natural(x[ID]); {word}; }}", run


def loop(rng, depth, in_loop):
    text, body = block(rng, depth, True)
    head = rng.choice(["turn < n; turn++) {", "; turn++) { if (turn == n) break;"])

    def run(g, _):
        for turn in range(3):
            try:
                body(g, turn)
            except Leave as leave:
                if leave.args == ("return",):
                    raise
                if leave.args == ("break",):
                    return

    return f"for (int turn = 0; {head} {text} }}", run


def branch(rng, depth, in_loop):
    (first, then), (second, otherwise) = block(rng, depth, in_loop), block(rng, depth, in_loop)
    text = f"if ((turn + n) % 2) {{ {first} }} else {{ {second} }}"
    return text, lambda g, turn: (then if (turn + 3) % 2 else otherwise)(g, turn)


def model(run, x):
    groups = [Group(row) for row in x.reshape(GROUPS, GROUP)]
    for group in groups:
        try:
            run(group, 0)
        except Leave:
            continue
    return None if any(g.failed for g in groups) else np.concatenate([g.v for g in groups]).tolist()


def outcome(dev, kernel, x):
    y = dev.zeros(x.size, "int32")
    try:
        kernel[x.size](dev.array(x), y, 3, local=GROUP)
        return y.numpy().tolist()
    except focl.KernelError:
        return None


def check(dev, seed):
    rng = random.Random(seed)
    body, run = block(rng, 2, False)
    text = f"""{HELPERS} kernel void k(global const int *x, global int *y, int n) {{
        local int s[{GROUP}]; int v = x[ID], turn = 0; {body} y[ID] = v; }}"""
    good = np.arange(GROUP * GROUPS, dtype="int32") % 5
    if outcome(dev, dev.compile(text, defines={"NDEBUG": 1}).k, good) != model(run, good):
        print(seed, "is miscompiled by this driver, even with no checks")
        return
    kernel = dev.compile(text, debug=bool(seed % 2)).k
    for bad in (rng.randrange(good.size), None, rng.randrange(good.size)):
        x = np.where(np.arange(good.size) == bad, -1, good).astype("int32")
        assert outcome(dev, kernel, x) == model(run, x), (seed, bad, body)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        check(focl.device(), seed)
