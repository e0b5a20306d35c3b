"""The launches of three programs of Parboil, and one of SHOC."""

from benchmarks.published.script import LocalWords


def sgemm(host, n, items=(1, 1), group=(16, 16)):
    a, b, c = (host.random(n, n) for _ in range(3))
    for _ in range(2):
        size = n // items[0], n // items[1]
        host.launch("mysgemmNT", size, group, a, n, b, n, c, n, n, 1.0, 0.0)


def tiled_sgemm(host, n):
    host.keeps_groups, host.defines = True, {"TILE_N": 16, "TILE_TB_HEIGHT": 8, "TILE_M": 128}
    sgemm(host, n, (8, 2), (16, 8))


def stencil(host, n, depth, steps):
    host.keeps_groups = True
    start = host.noise(depth, n, n)
    old, new = host.array(start), host.array(start)
    for _ in range(steps):
        arguments = 1 / 6, 1 / 36, old, new, n, n, depth, LocalWords(256)
        host.launch("block2D_hybrid_coarsen_x", (n // 2, n), (32, 4), *arguments)
        old, new = new, old


def scan(host, n, passes):
    host.keeps_groups, host.defines = True, {"SINGLE_PRECISION": 1}
    groups = 64
    terms, sums, totals = host.random(n), host.zeros(n), host.zeros(groups)
    for _ in range(passes):
        host.launch("reduce", 256 * groups, 256, terms, totals, n, LocalWords(256))
        host.launch("top_scan", 256, 256, totals, groups, LocalWords(512))
        host.launch("bottom_scan", 256 * groups, 256, terms, totals, sums, n, LocalWords(512))
