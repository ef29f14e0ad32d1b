"""The files that imports link to a set of files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from capsule_plugins.project.payload import ProjectCall
from capsule_plugins.project.project import Project


class Link(NamedTuple):
    file: int
    is_importer: bool
    distance: int


def neighbours(project: Project, files: Sequence[int], payload: ProjectCall) -> list[Link]:
    """List the files that imports link to *files*, by PageRank, so that a limit cuts the least connected."""
    graph = project.index.graph
    seeds = np.zeros(len(project.index.paths))
    seeds[list(files)] = 1
    rank, links = graph.pagerank(seeds), []
    for direction, is_importer in (("importers", True), ("dependencies", False)):
        if payload.direction in ("both", direction):
            distances = graph.distances(files, to_importers=is_importer, depth=payload.depth)
            links += [Link(file, is_importer, int(distances[file])) for file in np.flatnonzero(distances > 0).tolist()]
    return sorted(links, key=lambda link: (-round(rank[link.file], 12), project.index.paths[link.file]))
