import pytest

from focl.source.analysis import analyse
from focl.source.loader import load

SIGNATURE = "kernel void k(global const float *x, global float *y, int n)"


def analysed(text, **defines):
    return analyse(load(text, defines), lambda conditions: [True] * len(conditions))


def facts(body, above=""):
    return analysed(f"{above}\n{SIGNATURE} {{ int i = get_global_id(0); {body} }}").facts("k")


@pytest.mark.parametrize(
    ("body", "above"),
    [
        ("y[i] = native_sqrt(x[i]) * M_PI_F + 1.0h + 0x1p3f;", ""),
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
def test_kernels_that_cannot_tell(body, above):
    found = facts(body, above)
    assert (found.observes, found.interacts, found.splittable) == ((), (), True)


@pytest.mark.parametrize(
    ("body", "above", "reason"),
    [
        ("y[get_group_id(0)] = 0;", "", "get_group_id"),
        ("y[i] = g();", "int f() { return get_local_size(0); } int g() { return f(); }", "size"),
        ("y[i] = GET(local)(0);", "#define GET(x) get_##x##_id", "get_local_id"),
        ("y[i] = ID;", "#ifdef cl_x\n#define ID get_num_groups(0)\n#endif", "get_num_groups"),
        ("barrier(CLK_GLOBAL_MEM_FENCE);", "", "barrier"),
        ("__local float t[4];", "", "local memory"),
        ("L t[4];", "typedef local float M; typedef M L;", "local memory"),
        ("y[i] = sub_group_reduce_add(1);", "", "sub_group"),
        ("y[get_global_linear_id()] = 0;", "", "linear"),
        ('asm("mov.u32 %0, %%laneid;" : "=r"(n));', "", "inline assembly"),
        ("y[i] = __nvvm_read_ptx_sreg_tid_x();", "", "a call of __nvvm"),
        ("y[i] = (get_local_id)(0);", "", "cannot follow"),
        ("y[i] = _local_id_x;", "", "the name _local_id_x"),
        ("y[i] = f();", "int f(void);", "a call of f"),
        ("y[i] = count++;", "global int count;", "program-scope"),
        ("int (^b)(void) = ^{ return 1; };", "", "syntax at <source>:2"),
        ("", "__attribute__((reqd_work_group_size(8, 1, 1)))", "reqd_work_group_size"),
        ("", f"__attribute__((reqd_work_group_size(8, 1, 1))) {SIGNATURE};", "reqd_work"),
        ("y[i] = " + "(" * 3000 + "x" + ")" * 3000 + "[0];", "", "too deep"),
    ],
    ids=lambda text: text[:30],
)
def test_kernels_that_may_tell(body, above, reason):
    found = facts(body, above)
    assert not found.reshapeable
    assert reason in found.observes[0]


def test_range_atomics_and_printing():
    strided = facts("y[i] = get_global_size(0);")
    assert strided.reshapeable
    assert not strided.splittable
    assert facts("atomic_inc((global int *)y);").interacts == ("calls atomic_inc",)
    assert facts("V v;", "typedef volatile int V;").interacts == ("uses volatile",)
    assert facts('printf("barrier");').prints
    assert not facts("").prints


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
        ("((global S *)x)->q.x = 0;", RECORD),
        ("*((global S *)x)[i].v = 0;", RECORD),
        ("fract(1.f, &((global S *)x)->a);", RECORD),
        ("(*(global float4 *)x)[2] = 0;", ""),
        ("((global float (*)[4])x)[1][2] = 0;", ""),
        ("vstore4(0, 0, x);", ""),
        ("give(x)[0] = 0;", GIVE),
        ("f(x);", "void f(global float p[]) { p[0] = 0; }"),
        ("global float *all[] = {x}; all[0][0] = 0;", ""),
        ("struct { global float *p; } s; s.p = x; *s.p = 0;", ""),
        ("global float **p = &x; **p = 0;", ""),
        ("i[(global float *)x] = 0;", ""),
        ("{ int x; } *(global float *)(0, x) = 0;", ""),
    ],
)
def test_every_way_of_writing_is_seen(body, above):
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
def test_reading_is_not_writing(body, above):
    found = facts(body, above)
    assert (found.may_write(0), found.may_write(1)) == (False, True)


def test_an_unknown_kernel_gets_the_worst_case():
    found = analysed("kernel void k( {").facts("k")
    assert not found.understood
    assert found.may_write(0)
    assert found.prints


def test_fields_through_typedefs_and_macros():
    analysis = analysed(
        """typedef float real; typedef real pair[2];
        struct inner { unsigned char tag; };
        typedef struct { pair p[N], q; struct inner in; long unsigned n; } A; typedef A B;
        typedef union { int a; } U;""",
        N=3,
    )
    assert analysis.fields("B") == [
        ("p", "float", 2),
        ("q", "float", 1),
        ("in", "struct inner", 0),
        ("n", "ulong", 0),
    ]
    assert analysis.fields("struct inner") == [("tag", "uchar", 0)]
    assert analysis.fields("U") is analysis.fields("real") is None


def test_doubles_count_only_where_they_are_compiled():
    text = "// double\n#if WIDE\ntypedef double2 T;\n#endif"
    assert analysed(text, WIDE=1).uses_doubles
    assert not analysed(text, WIDE=0).uses_doubles


def test_a_programs_own_assert_is_left_alone():
    use = "kernel void k() { assert(1); }"
    assert analysed(use).checks_assertions
    assert not analysed(use, NDEBUG=None).checks_assertions
    assert not analysed(f"#ifndef assert\n#define assert(x)\n#endif\n{use}").assertions
    assert not analysed(f"void assert(int x) {{}}\n{use}").assertions
