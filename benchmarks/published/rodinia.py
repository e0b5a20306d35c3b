"""The launches of eight programs of Rodinia."""

from itertools import product

import numpy as np

from benchmarks.published.script import LocalWords, fields, structs

BLOCK = 16
SQUARE = BLOCK, BLOCK


def backprop(host, n, passes):
    host.keeps_groups = True
    inputs, hidden, errors = host.random(n + 1), host.random(BLOCK + 1), host.random(BLOCK + 1)
    weights, adjusted, momenta = (host.random(n + 1, BLOCK + 1) for _ in range(3))
    forward = inputs, hidden, weights, host.zeros(n), LocalWords(BLOCK), LocalWords(BLOCK**2)
    backward = errors, BLOCK, inputs, n, adjusted, momenta
    for _ in range(passes):
        host.launch("bpnn_layerforward_ocl", (BLOCK, n), SQUARE, *forward, n, BLOCK)
        host.launch("bpnn_adjust_weights_ocl", (BLOCK, n), SQUARE, *backward)


def bfs(host, n, levels):
    """The suite reads a flag back to know when to stop. Here the number of levels is fixed."""
    degrees = host.rng.integers(2, 11, n, np.int32)
    starts = np.cumsum(degrees, dtype="int32") - degrees
    nodes = host.array(structs(np.column_stack([starts, degrees]), "starting", "no_of_edges"))
    edges = host.array(host.rng.integers(0, n, degrees.sum(), np.int32))
    root = (np.arange(n) == 0).astype("int8")
    marks = host.array(root), host.zeros(n, dtype="int8"), host.array(root)
    distances, is_over = host.array(root.astype("int32") - 1), host.zeros(1, dtype="int8")
    for _ in range(levels):
        host.launch("BFS_1", n, 256, nodes, edges, *marks, distances, n)
        host.launch("BFS_2", n, 256, *marks, is_over, n)


def hotspot(host, n, launches):
    host.keeps_groups, host.defines = True, {"BLOCK_SIZE": BLOCK}
    halo, cell_area, heat = 4, (0.016 / n) ** 2, 437.5
    chip = heat * cell_area, 10.0, 10.0, 5e-6 / cell_area, heat / 3e9
    power = host.array(host.noise(n, n) / 1e4)
    old, new = host.array(323 + 20 * host.noise(n, n)), host.zeros(n, n)
    side = BLOCK * -(-n // (BLOCK - 2 * halo))
    for _ in range(launches):
        host.launch("hotspot", (side, side), SQUARE, halo, power, old, new, n, n, halo, halo, *chip)
        old, new = new, old


def kmeans(host, n, rounds):
    features, clusters = 34, 5
    columns, centres = host.zeros(features, n), host.random(clusters, features)
    labels = host.zeros(n, dtype="int32")
    host.launch("kmeans_swap", n, 256, host.random(n, features), columns, n, features)
    for _ in range(rounds):
        host.launch(
            "kmeans_kernel_c", n, 256, columns, centres, labels, n, clusters, features, 0, 0
        )


def lava(host, side):
    host.keeps_groups = True
    count, per_box = side**3, 100
    place = [*fields("int32", "x", "y", "z", "number"), ("offset", "int64")]
    box = [*place, ("nn", "int32"), ("nei", np.dtype(place, align=True), 26)]
    boxes = np.zeros(count, np.dtype(box, align=True))
    boxes["number"], boxes["offset"] = np.arange(count), np.arange(count) * per_box
    numbers = np.pad(np.arange(count).reshape(side, side, side), 1, constant_values=-1)
    for x, y, z in product(range(3), repeat=3):
        others = numbers[x : x + side, y : y + side, z : z + side].ravel()
        having = np.flatnonzero((others >= 0) & (others != boxes["number"]))
        boxes["nei"]["number"][having, boxes["nn"][having]] = others[having]
        boxes["nn"][having] += 1
    options = fields("int32", "cur_arg", "arch_arg", "cores_arg", "boxes1d_arg")
    totals = fields("int64", "number_boxes", "box_mem", "space_elem", "space_mem", "space_mem2")
    dimensions = np.array([(0, 0, 0, 0, count, 0, 0, 0, 0)], options + totals)[0]
    alpha = np.array([(0.5,)], fields("float32", "alpha"))[0]
    vectors = host.noise(count * per_box, 4)
    positions, forces = (host.array(structs(each, *"vxyz")) for each in (vectors, 0 * vectors))
    arrays = host.array(boxes), positions, host.random(count * per_box), forces
    host.launch("kernel_gpu_opencl", 128 * count, 128, alpha, dimensions, *arrays)


def lud(host, n):
    host.keeps_groups, host.defines = True, {"BLOCK_SIZE": BLOCK}
    a, tile = host.nonsingular(n), LocalWords(BLOCK**2)
    for start in range(0, n, BLOCK):
        rest = n - start - BLOCK
        host.launch("lud_diagonal", BLOCK, BLOCK, a, tile, n, start)
        host.launch("lud_perimeter", 2 * rest, 2 * BLOCK, a, tile, tile, tile, n, start)
        host.launch("lud_internal", (rest, rest), SQUARE, a, tile, tile, n, start)


def nearest(host, n, passes):
    places, distances = host.array(structs(180 * host.noise(n, 2), "lat", "lng")), host.zeros(n)
    for _ in range(passes):
        host.launch("NearestNeighbor", n, None, places, distances, n, 30.0, 90.0)


def srad(host, rows, columns, steps):
    """The suite reads the speckle's variance back in each step. Here it keeps its first value."""
    host.keeps_groups = True
    n, count, pixels = rows * columns, np.int64(rows * columns), 255 * host.noise(columns, rows)
    brightness = np.exp(pixels / 255)
    speckle = float(brightness.var() / brightness.mean() ** 2)
    neighbours = [
        host.array(np.clip(np.arange(extent, dtype="int32") + step, 0, extent - 1))
        for extent, step in ((rows, -1), (rows, 1), (columns, 1), (columns, -1))
    ]
    image, diffusion, sums = host.array(pixels), host.zeros(n), (host.zeros(n), host.zeros(n))
    stencil = 0.5, rows, columns, count, *neighbours, *(host.zeros(n) for _ in range(4))
    host.launch("extract_kernel", n, 256, count, image)
    for _ in range(steps):
        host.launch("prepare_kernel", n, 256, count, image, *sums)
        terms, stride = n, 1
        while terms > 1:
            groups = -(-terms // 256)
            host.launch("reduce_kernel", terms, 256, count, np.int64(terms), stride, *sums, groups)
            terms, stride = groups, 256 * stride
        host.launch("srad_kernel", n, 256, *stencil, speckle, diffusion, image)
        host.launch("srad2_kernel", n, 256, *stencil, diffusion, image)
    host.launch("compress_kernel", n, 256, count, image)
