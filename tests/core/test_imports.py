"""The core's modules import each other in one direction only."""

import graphlib

import grimp


def test_no_import_that_runs_goes_in_a_circle():
    """Imports inside functions count. Those for the type checker alone do not: an action's type names the engine."""
    graph = grimp.build_graph("capsule_core", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("capsule_core._internal.pipeline.run") < order.index("capsule_core._internal.engine")


def test_the_pipeline_never_sees_the_engine():
    graph = grimp.build_graph("capsule_core", cache_dir=None)
    importers = graph.find_modules_that_directly_import("capsule_core._internal.engine")
    assert importers
    assert [module for module in importers if ".pipeline." in module] == []
