"""What the user asked, and the sides that it names."""

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.doctor.model import Side
from envdoctor.doctor.sides.environment import read_shell
from envdoctor.doctor.sides.read import read_sides
from envdoctor.engines.choose import EngineName
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.recipe import MeasureSpec
from envdoctor.privacy.variables import split_variables
from envdoctor.settings import Settings
from envdoctor.util.text import escape_bytes, is_utf8


class Question(Struct, frozen=True):
    """What the user asked. `command` is a line for the shell."""

    good: str | None
    bad: str
    command: str
    good_python: str | None = None
    bad_python: str | None = None
    good_env: dict[str, str] = {}
    bad_env: dict[str, str] = {}
    timeout: float = 600
    measure: MeasureSpec | None = None
    # With no good side: the seconds for the search, and published results whose fixes it tries first.
    budget: float = 600
    known: tuple[str, ...] = ()


def read_question(question: Question, settings: Settings, engine: EngineName) -> tuple[Side, Side]:
    """Return the good and the bad side, or refuse the question."""
    _check_is_text(question)
    if question.good is None:
        return _read_alone(question, settings)
    if question.known:
        raise EnvdoctorError("--known is for a search with no good side. Leave out --good.")
    good, bad = read_sides(
        question.good,
        question.bad,
        good_python=question.good_python,
        bad_python=question.bad_python,
        settings=settings,
        engine=engine,
        command=question.command,
    )
    if not (question.good_env or question.bad_env):
        return good, bad
    # A side that says nothing about variables has those of the other.
    good_env = (bad.env or {}) if good.env is None else good.env
    bad_env = (good.env or {}) if bad.env is None else bad.env
    return (
        replace(good, env=good_env | question.good_env, added_env=list(question.good_env)),
        replace(bad, env=bad_env | question.bad_env, added_env=list(question.bad_env)),
    )


def _read_alone(question: Question, settings: Settings) -> tuple[Side, Side]:
    """Return a good side that only says where packages come from, and the bad side with all its plain variables."""
    if question.good_env or question.good_python or question.measure:
        raise EnvdoctorError("--good-env, --good-python and --measure need a good side. Add --good.")
    _, bad = read_sides(None, question.bad, bad_python=question.bad_python, settings=settings)
    if not bad.is_real:
        raise EnvdoctorError(f"{bad.label} cannot be inspected. With no --good, --bad is an environment or an image.")
    variables = split_variables(read_shell())[0] if bad.env is None else bad.env
    bad = replace(bad, env=variables | question.bad_env, added_env=list(question.bad_env))
    return Side("none", "search", urls=bad.urls, indexes=bad.indexes, unavailable=bad.unavailable), bad


def _check_is_text(question: Question) -> None:
    """Refuse what a recipe, which is stored as UTF-8, cannot hold."""
    for text in (question.command, *question.good_env.values(), *question.bad_env.values()):
        if not is_utf8(text):
            raise EnvdoctorError(f'"{escape_bytes(text)}" is not UTF-8. Put it in a script.')
