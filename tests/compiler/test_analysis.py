import pytest

from focl.ndrange import Limit

SIGNATURE = "kernel void k(global const float *x, global float *y, int n)"


@pytest.fixture
def facts(facts_of):
    def examine(body, above="", **options):
        return facts_of(f"{above}\n{SIGNATURE} {{ int i = get_global_id(0); {body} }}", **options)

    return examine


@pytest.mark.parametrize(
    ("body", "above"),
    [
        ("y[i] = native_sqrt(x[i]) * M_PI_F + 0x1p3f;", ""),
        ("/* barrier(0); */ int barrier_count = 0; y[i] = sizeof(float) * x[0];", ""),
        ("float4 v = (float4)(x[0], 1, 2, (n) * 2); vstore4(v.wzyx, i, y);", ""),
        ("y[i] = (T)-x[i] + (T)*x + vec_step(float4);", "typedef float T;"),
        ("y[i] = 0;", "int unused(void) { return get_local_id(0); }"),
        ("y[i] = ID;", "#if 0\n#define ID get_local_id(0)\n#else\n#define ID i\n#endif"),
        (
            "\n#pragma unroll 4\nfor (;;) y[i] = t[B];",
            "enum { A, B }; constant float t[] = {1, 2};",
        ),
        ("y[i] = f(1);", "float __attribute__((always_inline)) f(float é) { return é; }"),
    ],
)
def test_kernels_that_cannot_tell(facts, body, above):
    found = facts(body, above)
    assert (found.observes, found.interacts, found.splittable) == ((), (), True)


@pytest.mark.parametrize(
    ("body", "above", "reason"),
    [
        ("y[get_group_id(0)] = 0;", "", "get_group_id"),
        ("y[i] = g();", "int f() { return get_local_size(0); } int g() { return f(); }", "size"),
        ("y[i] = GET(local)(0);", "#define GET(x) get_##x##_id", "get_local_id"),
        (
            "y[i] = ID;",
            "#if 0\n#elifndef X\n#define ID get_num_groups(0)\n#endif",
            "get_num_groups",
        ),
        ("barrier(CLK_GLOBAL_MEM_FENCE);", "", "barrier"),
        ("__local float t[4];", "", "local memory"),
        ("y[i] = get_group_id(0) * get_local_size(1) + get_local_id(0);", "", "get_group_id"),
        ("\n#pragma unheard_of\n", "", "the pragma unheard_of"),
        ("y[i] = f();", "__attribute__((weak)) int f(void) { return 1; }", "the attribute weak"),
        ("L t[4];", "typedef local float M; typedef M L;", "local memory"),
        ("y[i] = sub_group_reduce_add(1);", "", "sub_group"),
        ("y[get_global_linear_id()] = 0;", "", "linear"),
        ('__asm__("nop");', "", "inline assembly"),
        ("y[i] = __nvvm_read_ptx_sreg_tid_x();", "", "__nvvm"),
        ("y[i] = __builtin_popcount(n);", "", "__builtin_popcount"),
        ("y[i] = (get_local_id)(0);", "", "cannot follow"),
        ("y[i] = _local_id_x;", "", "_local_id_x"),
        ("y[i] = f();", "int f(void);", "a call of f"),
        ("y[i] = count++;", "global int count;", "program-scope"),
        ("int (^b)(void) = ^{ return 1; };", "", "cannot follow"),
        ("", "__attribute__((reqd_work_group_size(8, 1, 1)))", "reqd_work_group_size"),
        ("", f"__attribute__((reqd_work_group_size(8, 1, 1))) {SIGNATURE};", "reqd_work"),
        ("y[i] = " + "(" * 1000 + "x" + ")" * 1000 + "[0];", "", "nesting"),
        ("".join(f"if (n == {n}) y[i] = 0; else " for n in range(2000)) + ";", "", "nesting"),
    ],
    ids=lambda text: text[:30],
)
def test_kernels_that_may_tell(facts, body, above, reason):
    found = facts(body, above)
    assert not found.reshapeable
    assert reason in found.observes[0]


def test_range_atomics_and_printing(facts):
    strided = facts("y[i] = get_global_size(0);")
    assert strided.reshapeable
    assert not strided.splittable
    assert facts("atomic_inc((global int *)y);").interacts == ("calls atomic_inc",)
    assert facts("V v = 0; y[i] = v;", "typedef volatile int V;").interacts == ("uses volatile",)
    assert facts('printf("barrier");').escapes == ("calls printf",)
    assert not facts("").escapes


@pytest.mark.parametrize(
    "id",
    [
        "get_group_id(0) * get_local_size(0) + get_local_id(0)",
        "get_local_id(0) + 3 + (int)get_local_size(0) * group",
    ],
)
def test_a_global_id_that_is_spelled_out_is_one(facts, id):
    found = facts(f"const int group = get_group_id(0); y[{id}] = 1;")
    assert found.reshapeable
    assert not facts(f"const int group = get_group_id(0); y[{id}] = group;").reshapeable


def test_the_axes_that_a_kernel_reads(facts):
    assert facts("").axes == {0}
    assert facts("y[get_global_size(2)] = 0;").axes == {0, 2}
    assert facts("y[get_global_id(n)] = 0;").axes == {0, 1, 2}


@pytest.mark.parametrize(
    ("body", "sites", "where_arithmetic_is_exact"),
    [
        ("y[i] = x[i] * x[0] + y[i];", 0, 0),
        ("y[i] = fma(x[i], x[0], 1) * fabs(x[1]);", 0, 0),
        ("y[i] = sin(1.0f) * x[i];", 0, 0),
        ("float t = x[i] * x[0]; y[i] += t;", 1, 0),
        ("y[i] = x[i] * x[0] + x[1] * x[2];", 0, 0),
        ("if (x[i] > 9) y[i] = exp(x[i]) * native_sin(x[0]);", 2, 2),
        ("for (int j = 0; j < n; j++) { float t = j * 0.1f; y[i] += t; }", 1, 1),
    ],
)
def test_the_operations_whose_rounding_is_free(facts, body, sites, where_arithmetic_is_exact):
    assert (facts(body).sites, facts(body, exact=True).sites) == (sites, where_arithmetic_is_exact)


RECORD = "typedef struct { float a; float v[2]; float4 q; } S;"
GIVE = "global float *give(global const float *p) { return (global float *)p + 1; }"


@pytest.mark.parametrize(
    ("body", "above"),
    [
        ("((global float *)x)[i] = 0;", ""),
        ("global float *p = x; p[i]++;", ""),
        ("global float *p, *q; q = p = n ? y : x + 1; *q++ += 1;", ""),
        ("*(P)&x[i] = 0;", "typedef global float *P;"),
        ("*(global float *)(ulong)x = 0;", ""),
        ("*(y + (x - y)) = 0;", ""),
        ("y[((long)x - (long)y) / 4] = 0;", ""),
        ("((global S *)x)->q.x = 0;", RECORD),
        ("*((global S *)x)[i].v = 0;", RECORD),
        ("fract(1.f, &((global S *)x)->a);", RECORD),
        ("(*(global float4 *)x)[2] = 0;", ""),
        ("((global float (*)[4])x)[1][2] = 0;", ""),
        ("vstore4((float4)0, 0, (global float *)x);", ""),
        ("give(x)[0] = 0;", GIVE),
        ("f(x);", "void f(global float p[]) { p[0] = 0; }"),
        ("global float *all[] = {x}; all[0][0] = 0;", ""),
        ("struct { global float *p; } s; s.p = x; *s.p = 0;", ""),
        ("global float **p = &x; **p = 0;", ""),
        ("i[(global float *)x] = 0;", ""),
        ("if (!((global int *)x)[i]++) y[i] = -((global int *)x)[0]--;", ""),
        ("{ int x; } *(global float *)(0, x) = 0;", ""),
    ],
)
def test_every_way_of_writing_is_seen(facts, body, above):
    found = facts(body, above)
    assert found.understood
    assert found.may_write(0)


@pytest.mark.parametrize(
    ("body", "above"),
    [
        ("if (x && x != y) y[(int)x[i]] = (x[i]) * *(x + 1);", ""),
        ("for (global const float *p = &x[i]; p < x + n; p++) *y += *p;", ""),
        ("x += n; y[i] = vload4(i, x).x + ((global float4 *)x)[i].y;", ""),
        ("y[i] = ((global S *)x)[i].v[1] + ((global S *)x)->q.s0;", RECORD),
        ("y[i] = *give(x);", GIVE),
        ("{ float x[2]; x[0] = 1; y[i] = x[0]; }", ""),
    ],
)
def test_reading_is_not_writing(facts, body, above):
    found = facts(body, above)
    assert (found.may_write(0), found.may_write(1)) == (False, True)


def test_an_unknown_kernel_gets_the_worst_case(facts_of):
    found = facts_of("kernel void k( {")
    assert not found.understood
    assert found.may_write(0)


def test_doubles_count_only_where_they_are_compiled(unit_of):
    text = "// double\n#if WIDE\ntypedef double2 T;\n#endif"
    assert unit_of(text, WIDE=1).uses_doubles
    assert not unit_of(text, WIDE=0).uses_doubles


def test_a_programs_own_assert_is_left_alone(unit_of):
    use = "kernel void k() { assert(1); }"
    assert unit_of(use).checks_assertions
    assert not unit_of(use, NDEBUG=None).checks_assertions
    assert not unit_of(f"#ifndef assert\n#define assert(x)\n#endif\n{use}").assertions
    assert not unit_of(f"void assert(int x) {{}}\n{use}").assertions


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
    f"{PAIR} if (!a[x]++ || x >= w) return; a[x]++;": {},
    f"{PAIR} x /= 2; if (x >= w) return; a[x]++;": {},
    "char x = get_global_id(0); if (x >= w) return; a[x]++;": {},
    "int x = get_global_id(0) - 9; if (x >= w) return; a[x]++;": {},
}


@pytest.mark.parametrize("body", GUARDS)
def test_a_kernels_own_bounds_are_read_only_from_a_plain_guard(facts_of, body):
    found = facts_of(f"kernel void k(global int *a, int w, int h) {{ {body} }}")
    assert {each.axis: each.place for each in found.guards} == GUARDS[body]


def test_a_guard_may_add_parameters_to_the_id(facts_of):
    text = "kernel void k(global int *a, int k, int n) { int j = get_global_id(0) + (k + 1); %s }"
    assert facts_of(text % "if (j < n - 2) a[j]++;").guards == (Limit(0, 2, 3, (1,)),)
    assert facts_of(text % "if (j * 2 < n) a[j]++;").guards == ()
    assert facts_of(text % "if (j < n - k) a[j]++;").guards == ()


@pytest.mark.parametrize(
    "body", ["y[i]++; if (i >= n) return; y[i]++;", "again: if (y[i]++ < n) goto again;"]
)
def test_a_jump_after_an_effect_keeps_items_apart(facts, body):
    assert not facts(body).interleaves
