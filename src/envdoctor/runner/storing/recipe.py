"""Take the secrets out of a recipe before it is stored."""

import msgspec
from msgspec.structs import replace

from envdoctor.engines.protocol import read_passed_variables
from envdoctor.matrix.model import Cell
from envdoctor.matrix.recipe import Recipe
from envdoctor.privacy.commands import find_secrets, refer_to_variables
from envdoctor.privacy.urls import clean_urls
from envdoctor.privacy.variables import may_show, register_variables


def register_secrets(cell: Cell) -> None:
    """Keep a cell's secrets out of its logs."""
    shown = " ".join([*cell.values.values(), *cell.recipe.environment.pip.named])
    register_variables(_find_variables(cell) | _find_arguments(cell), needed=True, shown=shown)
    register_variables(read_passed_variables(cell.recipe), shown=shown)


def make_stored_recipe(cell: Cell) -> Recipe:
    """Return a cell's recipe with clean URLs, and with a variable of `pass_env` in place of each secret."""
    recipe, variables, arguments = cell.recipe, _find_variables(cell), _find_arguments(cell)
    if variables or arguments:
        spec = recipe.environment
        recipe = replace(
            recipe,
            environment=replace(spec, setup=tuple(refer_to_variables(script, arguments) for script in spec.setup)),
            env={name: value for name, value in recipe.env.items() if name not in variables},
            pass_env=tuple(dict.fromkeys([*recipe.pass_env, *variables, *arguments])),
            build=recipe.build and refer_to_variables(recipe.build, arguments),
            run=refer_to_variables(recipe.run, arguments),
        )
    encoded = msgspec.json.encode(recipe)
    if b"://" not in encoded:
        return recipe
    return msgspec.json.decode(clean_urls(encoded.decode()), type=Recipe)


def _find_variables(cell: Cell) -> dict[str, str]:
    """Return the secrets under `env`. The value of an axis is none: it names the cell."""
    return {
        name: value
        for name, value in cell.recipe.env.items()
        if not may_show(name, value, needed=True) and value not in cell.values.values()
    }


def _find_arguments(cell: Cell) -> dict[str, str]:
    recipe = cell.recipe
    secrets = find_secrets("\n".join([*recipe.environment.setup, recipe.build or "", recipe.run]))
    return {name: value for name, value in secrets.items() if value not in cell.values.values()}
