"""How a library reads the support modules."""

from rulesim.kernel.lib.core import lists, space
from rulesim.kernel.library import Library


def test_an_imported_constant_is_written_into_the_kernels_that_name_it():
    library = Library()
    replaced = library.include("indexes/list_index", "l_")
    assert replaced["GAP"] == f"({lists.GAP})"
    assert f"heap[place] = ({lists.GAP})" in library.kernels["l_without_place"].source


def test_an_imported_given_name_is_left_for_the_compiler():
    assert "HEX" not in Library().include("paths/grid_steps")
    assert Library().include("paths/grid_steps", given={"HEX": True})["HEX"] == "True"


def test_constants_of_one_name_in_two_modules_stay_apart():
    library = Library()
    assert library.include("core/scheduler")["FAR"] == f"({2**62})"
    assert library.include("core/space")["FAR"] == f"({space.FAR})"
