"""What a cited symbol rests on: its syntax, the comments that an answer quotes, and what it refers to."""

import re

import pytest

from askonce.engine import outdated
from askonce.store.sources import content, parts, references

# The first file holds the cited symbol. It rests on every 1, and on no 2.
PROJECTS = {
    "A.m": {
        "src/p/a.py": """import p.c, types
from . import c as see
from p import helper as h
from .b import *
LIMIT = 1
other = shadowed = 2
def own(): return 1 + deeper()
def elsewhere(): from .types import X as h
def deeper(): return 2
class Made:
    def __init__(self): self.x = 1
    def run(self): return 1
    def idle(self): return 2
class A(Base):
    SIZE = 1
    def m(self, shadowed, typed: "see.Typed | None", unknown, n=LIMIT):
        self.near(self.SIZE, other=shadowed), self.far(), super().m(), typed.go(), unknown.run(), types.X
        return f"{own()}", h(), p.c.X, see.Y, Made()
    def near(self): return 1
    def own(self): return 2
""",
        "src/p/__init__.py": "from .c import helper\n",
        "src/p/types.py": "X = 2\n",
        "src/p/b.py": "class Base:\n  def far(self): 1\n  def m(self): 1\n  def near(self): 2\n",
        "src/p/c.py": "X = 1\nY = 1\nZ = 2\ndef helper(): 1\nclass Typed:\n  def go(self): 1\n  def no(self): 2\n",
    },
    "T.m": {
        "src/a.ts": """import Base, { f as g } from "./b.js";
import * as lib from "@/lib";
const { old } = require("./old");
const CONFIG = { used: 1, unused: 2 }, x = 2;
export class T extends Base {
  m(x: lib.K) { this.#near(); this.far(); x.go(); return [g(), lib.N, CONFIG.used, old(), new lib.K()] }
  #near() { return 1 }
  idle() { return 2 }
}""",
        "src/b.ts": "export default class B { far() { 1 } i() { 2 } }\nexport const f = () => 1;\nexport const g = 2;",
        "src/lib/index.ts": "export * from './k';",
        "src/lib/k.ts": "export const N = 1;\nexport class K { constructor() { 1 } go() { 1 } stay() { 2 } }",
        "src/old.js": "exports.old = () => 1;\nexports.other = 2;",
    },
    "S.M": {
        "a/a.go": 'package a\nimport "x.org/m/b"\nfunc (s *S) M(k b.K) { s.near(Limit); s.Far(); k.Go(); b.F() }\n',
        "a/s.go": "package a\nconst Limit = 1\nconst k = 2\ntype S struct { Base }\nfunc (s S) near() { g(1) }\n",
        "a/base.go": "package a\ntype Base struct{}\nfunc (Base) Far() { g(1) }\nfunc F() { g(2) }\n",
        "b/b.go": "package b\ntype K int\nfunc (K) Go() { g(1) }\nfunc (K) Stay() { g(2) }\nfunc F() { g(1) }\n",
        "go.mod": "module x.org/m\n",
    },
    "R.m": {
        "src/a.rs": """use crate::b::{self, f as g, K};
const N: u8 = 1;
impl R {
    fn m(&self) { self.near(); Self::own(); let k = K::new(); k.go(); g(b::X, super::top()); println!("{N}"); }
    fn near(&self) { 1; }
    fn own() { 1; }
    fn g() { 2; }
}""",
        "src/lib.rs": "mod a;\nmod b;\nfn top() { 1; }\nfn f() { 2; }",
        "src/b.rs": "const X: u8 = 1;\nfn f() { 1; }\nstruct K;\nimpl K { fn new() { 1; } fn go() { 1; } fn s() {2;}}",
    },
    "J.m": {
        "src/p/J.java": """package p;
import q.K;
import static q.K.util;
class J extends Base {
  static int N = 1, x = 0;
  K held;
  void m(int y) { near(N, y); this.far(); held.go(); util(K.X, new K()); }
  int near() { return 1; }
  int y() { return 2; }
}""",
        "src/p/Base.java": "class Base { int far() { return 1; } int idle() { return 2; } }",
        "src/q/K.java": "class K { int X = 1; K() { g(1); } void go() { g(1); } void util() { g(1); } void s(){g(2);}}",
    },
}


@pytest.mark.parametrize("symbol", PROJECTS)
def test_a_symbol_rests_on_its_direct_references_alone(exact_cache, write, symbol):
    files = PROJECTS[symbol]
    for name, code in files.items():
        write(name, code)
    exact_cache.set("m", "q", "a", sources=[f"{next(iter(files))}::{symbol}"])
    wrong = []
    for name, code in files.items():
        for digit in re.finditer("[12]", code):
            write(name, code[: digit.start()] + "9" + code[digit.end() :])
            if bool(exact_cache.get("m", "q")) != (digit[0] == "2"):
                wrong.append((name, code[: digit.end()][-30:]))
        write(name, code)
    assert not wrong


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("import f", "import g as f", "a.py::f (import) has changed"),
        ("A(B)", "A(C)", "a.py::A (outline) has changed"),
        ("def other", "def far", "a.py::A.far is new"),
        ("N = 1", "", "a.py::N is gone"),
        ("N = 1", "N = 1\nN[0] = 2", "a.py::N has changed"),
        ("N = 1", "N = 1\nif A: N.update(a=2)", "a.py::N has changed"),
        ("from json", "from pickle", "a.py::loads (import) has changed"),
        ("from c import *", "from c import *\ndef h(): 0", "a.py::h (import) is new"),
        ("import loads", "import dumps, loads", None),
        ("import f, B", "import (\n  B,\n  g,\n  f,\n)", None),
    ],
)
def test_a_name_that_comes_to_mean_something_else(exact_cache, write, old, new, change):
    code = "from b import f, B\nN = 1\nclass A(B):\n  def m(self): self.far(f(N), loads, h)\n  def other(self): 0\n"
    code += "from json import loads\nfrom c import *\n"
    write("c.py", "def h(): 0\n")
    write("b.py", "def f(): 0\ndef g(): 0\nclass B:\n  def far(self): 0\n")
    write("a.py", code)
    exact_cache.set("m", "q", "a", sources=["a.py::A.m"])
    write("a.py", code.replace(old, new))
    assert change in exact_cache.lookup("m", "q").reason if change else exact_cache.get("m", "q")


def test_a_changed_reference_is_shown_and_confirmed(exact_cache, write):
    write("a.py", "from b import N\ndef f(): return N\n")
    write("b.py", "N = 1\n")
    id = exact_cache.set("m", "q", "a", sources=["a.py::f"]).id
    write("b.py", "N = 2\n")
    engine = exact_cache.internal.engine
    _, changes = outdated.closest(engine, exact_cache.internal.owners(None), id)
    assert list(map(str, changes)) == ["b.py::N has changed (used by a.py::f)"]
    assert outdated.diff(engine, changes) == "--- b.py::N\n+++ b.py::N\n@@ -1 +1 @@\n-N = 1\n+N = 2"
    exact_cache.confirm(id)
    for file in ("a.py", "b.py", "b.py::N"):
        assert [match.sources for match in exact_cache.query("", file=file)] == [["a.py::f"]]
    assert exact_cache.query("", file="b.py::M") == []
    exact_cache.set("m", "about N", "a", sources=["b.py::N"])
    exact_cache.set("m", "newer", "a", sources=["a.py::f"])
    assert exact_cache.query("", file="b.py")[0].sources == ["b.py::N"]
    write("b.py", "N = 3\n")
    assert exact_cache.get("m", "q") is None


def test_many_imports_do_not_make_a_symbol_rest_on_its_whole_file(exact_cache, write):
    names = ", ".join(f"f{number}" for number in range(references.MAX_REFERENCES + 1))
    code = f"from elsewhere import {names}\ndef f(): return {names}\n"
    write("a.py", code)
    exact_cache.set("m", "q", "a", sources=["a.py::f"])
    write("a.py", code + "def g(): 0\n")
    assert exact_cache.get("m", "q")


def test_many_references_become_their_file_and_cycles_end(exact_cache, write):
    names = [f"f{number}" for number in range(references.MAX_REFERENCES + 1)]
    code = "from a import *\nclass B(A): pass\n" + "".join(f"def {name}(): 0\n" for name in names)
    write("b.py", code)
    write("a.py", f"from b import *\nclass A(B):\n  def m(self): self.x(y, {', '.join(names)})\n")
    exact_cache.set("m", "q", "a", sources=["a.py::A"])
    write("b.py", "# note\n" + code)
    assert exact_cache.get("m", "q")
    write("b.py", code.replace("f9(): 0", "f9(): 1"))
    assert "b.py::* has changed" in exact_cache.lookup("m", "q").reason


@pytest.mark.parametrize(
    ("name", "old", "new", "same"),
    [
        ("a.py", "def f(a): return g('x', a) # Old", 'def f(\n a,\n):\n "Doc."\n # New\n return (g("x", a,))', True),
        ("a.py", "def f():\n from a import b\n c, d = b, b", "def f():\n from a import (b,)\n (c, d) = (b, b,)", True),
        ("a.py", "f = a,", "f = (a)", False),
        ("a.js", "function f() { /* Old */ g('x', [a]) }", 'function f() {\n // New\n g("x", [a,]);\n}', True),
        ("a.go", "func f() { g(a) /* Old */ }", "// Doc\nfunc f() {\n g(\n a,\n )\n}", True),
        ("a.rs", "/// Old\nfn f() { g(a) }", "/// New\nfn f() {\n // New\n g(a,)\n}", True),
        ("a.java", "class f { /** Old */ int a; }", "class f {\n // New\n int a;\n}", True),
        ("a.py", "def f():\n if a:\n  b\n  c", "def f():\n if a:\n  b\n c", False),
        ("a.py", "f = a[b]", "f = a[b,]", False),
        ("a.py", "f = (a + b) * c", "f = a + b * c", False),
        ("a.py", r"f = 'a\n b # c'", r"f = 'a\n  b # c'", False),
        ("a.py", "@command\ndef f(): 'Old'", "@command\ndef f(): 'New'", False),
        ("a.py", "def f(): 'Old'\nprint(f.__doc__)", "def f(): 'New'\nprint(f.__doc__)", False),
        ("a.py", "f = a[b]", "f = a[b]  # type: ignore", True),
        ("a.py", "f = 1  # note: this is old", "f = 1  # note: this is new", True),
        ("a.py", "f = []  # type: A", "f = []  # type: B", False),
        ("a.js", "function f() { 'use strict'; g() }", "function f() { g() }", False),
        ("a.js", "function f() { return a }", "function f() { return\n a }", False),
        ("a.js", "const f = `a ${b} c`", "const f = `a ${b}  c`", False),
        ("a.go", "//go:noinline\nfunc f() {}", "func f() {}", False),
        ("a.go", "//go:embed a\nvar f string", "//go:embed b\nvar f string", False),
        ("a.go", 'var f = "a\\n b"', 'var f = "a\\n  b"', False),
        ("a.rs", "fn f() { a }", "fn f() { a; }", False),
        (
            "a.rs",
            "#[derive(Args)]\nstruct f {\n/// Old\na: u8 }",
            "#[derive(Args)]\nstruct f {\n/// New\na: u8 }",
            False,
        ),
    ],
)
def test_syntax_is_compared(exact_cache, write, name, old, new, same):
    write(name, old + "\n")
    exact_cache.set("m", "q", "a", sources=[f"{name}::f"])
    write(name, new + "\n")
    assert bool(exact_cache.get("m", "q")) == same


@pytest.mark.parametrize(
    ("old", "new", "same"), [("three", "four", False), ("Unquoted", "Other", True), (" times", "\n  # times", True)]
)
def test_a_quoted_comment_counts(exact_cache, write, old, new, same):
    code = "def f():\n  # The vendor allows only three times a day.\n  g()\n  h()  # Unquoted remark\n"
    write("a.py", code)
    exact_cache.get_or_compute("m", "q", lambda: 'It says "vendor allows only three times".', sources=["a.py::f"])
    write("a.py", code.replace(old, new))
    assert bool(exact_cache.get("m", "q")) == same


def test_a_digest_of_an_earlier_format_is_still_of_the_text(tmp_path):
    file, text = tmp_path / "a.py", b"def f():\n  # Old\n  g()\n"
    file.write_bytes(b"# Above\n" + text)
    assert parts.follow(file, "::f", content.digest(text)).digest == content.digest(text)
    file.write_bytes(text.replace(b"Old", b"New"))
    assert parts.follow(file, "::f", content.digest(text)).digest != content.digest(text)
