"""Race a learner's server against `lib`'s, on one trace and by one set of rules."""

import os
import random
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from lib.grade.classroom import sandbox as bubblewrap
from lib.project.folders import project_folder
from lib.project.racing import history
from lib.project.racing.heats import run_engine, run_lib, score_runs
from lib.project.racing.results import Race, plain
from lib.project.racing.trace import TRACE, draw_users
from lib.project.running import Failure, vet
from lib.show.race import page, plot_leaderboard, plot_progress
from lib.support.errors import CourseError
from lib.support.files import write_whole
from lib.support.folders import MY_WORK, course_folder
from lib.support.hub import DEFAULT_MODEL, ModelFiles

__all__ = ["race"]

_MODEL_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
_ADVICE = (
    "lib has been tuned for speed, so a small share is normal. The race's page in the book "
    '(chapters/project/race.md) says what to expect, and what to try under "Going faster".'
)


def race(
    *folders: str | os.PathLike[str],
    sandbox: bool | None = None,
    say: Callable[[str], object] | None = print,
) -> Race:
    """Replay a trace against each engine's server and against `lib`'s, and report their goodput.

    One folder is taken to be your own: the race is added to its `races/`, and your progress is
    drawn. Several make a leaderboard in `my-work/races/`, and nothing is written into them.

    Args:
        folders: the engines; by default my-work/engine.
        sandbox: whether each runs in the sandbox, as by default it does if there are several.
            With True, a single folder is treated as somebody else's too.
        say: is told of each stage as it begins. None is silent.
    """
    named = _named([project_folder(folder) for folder in folders] or [project_folder()])
    own = len(named) == 1 and not sandbox
    sandbox = not own if sandbox is None else sandbox
    if sandbox and (obstacle := bubblewrap.obstacle()):
        raise CourseError(
            f"Nothing was raced, since there is no sandbox here. {obstacle} If you trust these "
            "engines with everything that your account can reach, add --no-sandbox."
        )
    result, now = _hold(named, sandbox, say or (lambda line: None)), datetime.now().astimezone()
    if not own:
        shares = [(plain(name), result.share_of(each)) for name, each in result.scores.items()]
        result.figure = plot_leaderboard(shares) if shares else None
        filename = f"leaderboard-{now:%Y-%m-%d-%H%M%S}.html"
        _write_page(result, "Leaderboard", course_folder() / MY_WORK / "races" / filename)
    elif result.scores:
        ((name, folder),) = named.items()
        when = now.isoformat(timespec="seconds")
        record = history.Record(
            when, TRACE["version"], result.beat, result.scores[name], result.lib
        )
        result.notes.append(_ADVICE)
        _keep(result, record, folder / "races")
    return result


def _named(folders: Sequence[Path]) -> dict[str, Path]:
    """Each by the part of its path that tells it from the others: ann/engine is "ann"."""
    paths = list(dict.fromkeys(folders))
    if len(paths) > 1 and len({path.name for path in paths}) == 1:
        owners = [path.parent.parts for path in paths]
    else:
        owners = [path.parts for path in paths]
    shared = len(os.path.commonprefix([parts[:-1] for parts in owners]))
    return {"/".join(parts[shared:]): path for parts, path in zip(owners, paths, strict=True)}


def _hold(named: dict[str, Path], sandbox: bool, say: Callable[[str], object]) -> Race:
    failures, runs = {}, {}
    for name, folder in named.items():
        try:
            vet(folder)
        except (Failure, CourseError, OSError) as error:
            if len(named) == 1:
                raise CourseError(str(error)) from None
            failures[name] = str(error)
    model, users = _model_folder(), draw_users(random.Random())
    say("Racing lib...")
    lib_run, beat = run_lib(model, users)
    for name in [name for name in named if name not in failures]:
        say(f"Racing {plain(name)}...")
        try:
            runs[name], failure = run_engine(named[name], model, users, beat, sandbox=sandbox)
        except Failure as error:
            failure = error
        if failure:
            failures[name] = str(failure)
    if len(named) == 1 and not runs:
        raise CourseError(f"There was no race, which needs milestone 4's server. {failure}")
    say("Checking the replies...")
    lib, *scores = score_runs(model, users, [lib_run, *runs.values()], beat)
    if not lib.goodput:
        raise CourseError("lib itself met no deadline. Close other programs, and race again.")
    ranked = sorted(zip(runs, scores, strict=True), key=lambda pair: -pair[1].goodput)
    return Race(lib, dict(ranked), failures, beat)


def _model_folder() -> Path:
    files = ModelFiles(DEFAULT_MODEL)
    return [files.require(name) for name in _MODEL_FILES][0].parent


def _keep(result: Race, record: history.Record, folder: Path) -> None:
    path = folder / "history.jsonl"
    try:
        history.append(path, record)
        records, unread = history.read(path)
    except CourseError as error:  # The figures are still worth showing.
        result.notes.append(str(error))
        return
    if unread:
        result.notes.append(
            f"These lines of {path} are damaged, or from a later version of the course, and are "
            f"kept but not drawn: {', '.join(map(str, unread))}."
        )
    result.figure = plot_progress([(each.engine, each.lib) for each in records])
    _write_page(result, f"Race {len(records)}", folder / "progress.html")


def _write_page(result: Race, title: str, path: Path) -> None:
    try:
        write_whole(path, page(title, result.parts()).encode())
        result.page = path
    except CourseError as error:
        result.notes.append(str(error))
