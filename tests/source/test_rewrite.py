from focl.source.analysis import analyse
from focl.source.loader import load
from focl.source.rewrite import Rewrite
from focl.source.shifted import shifted

PROGRAM = """#define ID get_global_id(0)
int id(void);
int id(void) { return ID; }
int plain(int a) { return a; }
kernel void other(global int *y) {
    y[0] = 0;
}
kernel __attribute__((vec_type_hint(int))) void k(global int *y) {
    y[id()] = plain(id());
}"""


def rewrite():
    return Rewrite(analyse(load(PROGRAM), None), "k")


def lines(source):
    return [" ".join(line.split()) for line in source.text.splitlines() if line.strip()]


def test_threading_a_parameter_through_the_helpers_that_need_it():
    edit = rewrite()
    calls = list(edit.calls("get_global_id"))
    for call, _ in calls:
        edit.replace(call, "item")
    edit.thread((function for _, function in calls), "int item", "item")
    edit.add_parameter("k", "int item")
    edit.as_function(edit.kernel, "body")
    assert lines(edit.source()) == [
        "int id(int item);",
        "int id(int item) { return item ; }",
        "int plain(int a) { return a; }",
        "static inline void body(global int *y, int item) {",
        "y[id(item)] = plain(id(item));",
        "}",
    ]


def test_wraps_nest_and_a_replacement_swallows_what_is_inside_it():
    edit = rewrite()
    assignment = edit.kernel.body.children[0].children[0]
    for node, marks in [(assignment, "<>"), (assignment["left"], "{}"), (assignment, "«»")]:
        edit.wrap(node, *marks)
    edit.add_argument(assignment["right"], "lost")
    edit.wrap(assignment["right"]["function"], "lost", "lost")
    edit.replace(assignment["right"], "0")
    assert edit.text(assignment) == "«<{y[id()]} = 0>»"


def test_lines_locate_after_some_are_dropped_and_added():
    edit = rewrite()
    edit.on_entry(edit.kernel, "int a;\nint b;")
    source = edit.source()
    numbers = {line.strip(): n for n, line in enumerate(source.text.splitlines(), 1)}
    assert source.locate(numbers["int b;"]).line == 8
    assert source.locate(numbers["y[id()] = plain(id());"]).line == 9


def test_pragmas_keep_their_scope_and_their_place(dev):
    text = """void unused(void) {
        #pragma OPENCL FP_CONTRACT ON
    }
    kernel void k(global float *const y) {
        #pragma OPENCL FP_CONTRACT OFF
        #pragma unroll 2
        for (int i = 0; i < 4; i++) y[i] = i;
    }"""
    source = shifted(analyse(load(text), None), "k")
    assert "FP_CONTRACT ON" not in source.text
    y = dev.zeros(6, "float32")
    dev.compile(source.text).k[1](y, 8)
    assert y.numpy().tolist() == [0, 0, 0, 1, 2, 3]
