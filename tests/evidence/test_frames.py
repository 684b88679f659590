import pytest

from envdoctor.evidence.model import Frame
from envdoctor.evidence.stacks.frames import find_program_frames, is_runtime, normalize_function_name


@pytest.mark.parametrize(
    ("raw", "name"),
    [
        ("tesseract::NetworkIO::Transpose(tesseract::TransposedArray*) const", "tesseract::NetworkIO::Transpose"),
        ("void a::B<int, std::vector<int> >::f<3>(int (*)(int)) const [clone .cold]", "a::B::f"),
        ("unsigned long const* f<char>(char) &&", "f"),
        ("scan.isra.0.cold", "scan"),
        ("scan.constprop.12", "scan"),
        ("scan.lto_priv.0+0x1f", "scan"),
        ("raise@@GLIBC_2.2.5", "raise"),
        ("(anonymous namespace)::name[abi:cxx11]()", "name"),
        ("main::{lambda(int)#2}::operator()(int) const", "main::{lambda}::operator()"),
        ("<lambda(tensorflow::InferenceContext*)>::_FUN(void*)", "{lambda}::_FUN"),
        ("main::$_0::operator()() const", "main::{lambda}::operator()"),
        ("std::ostream& std::operator<< <char>(std::ostream&, int)", "std::operator<<"),
        ("bool operator< <int>(A<int>)", "operator<"),
        ("A::operator->() const", "A::operator->"),
        ("operator new(unsigned long)", "operator new"),
        ("non-virtual thunk to A::run()", "A::run"),
        ("std::__cxx11::basic_string<char>::size() const", "std::basic_string::size"),
        ("<a::B as core::fmt::Debug>::fmt::h0123456789abcdef", "a::B::fmt"),
        ("main.(*Server).Run", "main.(*Server).Run"),
        ("cut_short(std::vector<int, std::al", "cut_short"),
    ],
)
def test_function_names(raw, name):
    assert normalize_function_name(raw) == normalize_function_name(name) == name


@pytest.mark.parametrize(
    "name", ["abort", "__GI_raise", "__cxa_throw", "std::terminate", "_PyEval_EvalFrameDefault", "PyErr_Restore"]
)
def test_runtime_functions(name):
    assert is_runtime(name)


def test_mangled_rust_names():
    assert is_runtime("_RNvNtCsjrHSEGnQ3l9_3std7process5abort")
    assert not is_runtime("_RNvCsfLfy6EI15iL_4lamp4main")


@pytest.mark.parametrize("library", ["/lib/libc.so.6", "libc-2.31.so", "libstdc++.so.6.0.30", "python3.11"])
def test_runtime_libraries(library):
    assert is_runtime("anything", library)


@pytest.mark.parametrize(
    ("name", "library"),
    [
        ("PyBobLearnEMMLGMMTrainer_e_step", "_library.so"),
        ("PyArray_Scalar", "_multiarray_umath.cpython-311-x86_64-linux-gnu.so"),
        ("abort_transaction", "libcurl.so.4"),
        ("free_list", "libmagic.so.1"),
        ("_pywrap", "libpython_helpers.so"),
    ],
)
def test_look_alikes_are_not_runtime(name, library):
    assert not is_runtime(name, library)


def test_a_frame_without_a_symbol_is_its_library():
    frames = [Frame(None, ""), Frame(None, "libc.so.6"), Frame(None, "/opt/libfoo.so"), Frame("main", "repro")]
    assert [label for label, _ in find_program_frames(frames)] == ["[libfoo.so]", "main"]
