"""Describe a bundle in RO-Crate 1.3 metadata, which data repositories and catalogues read."""

import mimetypes
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from capsule_plugins.research.record import files
from capsule_plugins.research.reports.citation import Citation, license_url
from capsule_plugins.research.reports.report import NO_LICENSE, Report

METADATA = "ro-crate-metadata.json"
_SPECIFICATION = "https://w3id.org/ro/crate/1.3"
_MEDIA_TYPES = {".md": "text/markdown", ".toml": "application/toml", ".jsonl": "application/jsonl"}
_MEDIA_TYPES |= {".log": "text/plain"}

Entity = dict[str, Any]


def describe(report: Report, sizes: Mapping[str, int]) -> dict[str, Any]:
    """Give the metadata of a bundle. *sizes* has each file in it, by its path within the capsule."""
    capsule = report.capsule
    parts = {name: _file(capsule.path.name, name, size) for name, size in sizes.items()}
    people, organizations = _authors(report.citation)
    licence = _license(report.citation)
    inputs, software = _inputs(report), _software(report)
    runs = _deciding_run(report, parts, inputs, software)
    about = capsule.manifest["question"] or capsule.title
    root: Entity = {
        "@id": "./",
        "@type": "Dataset",
        "name": capsule.title,
        "description": "\n".join([about, f"Status: {report.headline}.", *report.remarks]),
        "datePublished": files.now()[:10],
        "version": capsule.ledger.head,
        "keywords": ", ".join(capsule.manifest["tags"]),
        "license": _link(licence),
        "author": [_link(person) for person in people],
        "hasPart": [_link(part) for part in parts.values()],
        "mentions": [_link(run) for run in runs],
    }
    descriptor = {"@id": METADATA, "@type": "CreativeWork", "conformsTo": {"@id": _SPECIFICATION}, "about": _link(root)}
    graph: list[Entity] = [
        descriptor,
        root,
        licence,
        *people,
        *organizations,
        *runs,
        *inputs,
        *software,
        *parts.values(),
    ]
    return {"@context": f"{_SPECIFICATION}/context", "@graph": [_compact(entity) for entity in graph]}


def _link(entity: Entity) -> Entity:
    return {"@id": entity["@id"]}


def _compact(entity: Entity) -> Entity:
    """Drop what is unset, and write a list of one as its item, as the specification asks."""
    return {
        key: value[0] if isinstance(value, list) and len(value) == 1 else value
        for key, value in entity.items()
        if value
    }


def _file(folder: str, name: str, size: int) -> Entity:
    suffix = "." + name.rpartition(".")[2].lower()
    return {
        "@id": quote(f"{folder}/{name}"),
        "@type": "File",
        "name": name,
        "contentSize": str(size),
        "encodingFormat": _MEDIA_TYPES.get(suffix) or mimetypes.types_map.get(suffix),
    }


def _authors(citation: Citation) -> tuple[list[Entity], list[Entity]]:
    """Give the authors, and the organizations that they belong to."""
    people: list[Entity] = []
    organizations: dict[str, Entity] = {}
    for number, author in enumerate(citation.authors, 1):
        person: Entity = {"@id": author.orcid or f"#author-{number}", "@type": "Person", "name": author.name}
        if name := author.affiliation:
            new = {"@id": f"#organization-{len(organizations) + 1}", "@type": "Organization", "name": name}
            person["affiliation"] = _link(organizations.setdefault(name, new))
        people.append(person)
    return people, list(organizations.values())


def _license(citation: Citation) -> Entity:
    """Give the licence. A crate must have this entity, so without a licence it says that there is none."""
    name = citation.license
    url = license_url(name) if name else None
    description = f"The licence that the authors chose: {name}." if name else "Ask the authors before any reuse."
    return {"@id": url or "#license", "@type": "CreativeWork", "name": name or NO_LICENSE, "description": description}


def _inputs(report: Report) -> list[Entity]:
    """Describe the deciding run's inputs. They are not in the bundle, so none is a data entity of the crate."""
    attempt = report.capsule.history.deciding
    return [
        {
            "@id": f"#input-{quote(name, safe='')}",
            "@type": "CreativeWork",
            "name": name,
            "description": f"An input that is not in this crate. The plan gives it as {each.path or each.url}.",
            "url": each.url,
            "sha256": each.sha256,
        }
        for name, each in (attempt.start.inputs.items() if attempt else ())
    ]


def _software(report: Report) -> list[Entity]:
    """Describe the packages and shared files that the deciding run imported."""
    attempt = report.capsule.history.deciding
    if not (attempt and (end := attempt.end)):
        return []
    versions = {name: end.packages.get(name) for name in end.packages_imported}
    versions |= {each.path: f"sha256:{each.sha256}" for each in end.imported}
    return [
        {"@id": f"#software-{quote(name, safe='')}", "@type": "CreativeWork", "name": name, "version": version}
        for name, version in versions.items()
    ]


def _deciding_run(
    report: Report, parts: Mapping[str, Entity], inputs: list[Entity], software: list[Entity]
) -> list[Entity]:
    """Give the run that decides, if there is one, with those of its code and outputs that the bundle holds."""
    attempt = report.capsule.history.deciding
    if not (attempt and attempt.end):
        return []
    start, end = attempt.start, attempt.end
    snapshot = f"runs/{attempt.code_folder}"
    code = [f"{snapshot}/{name}" for name in start.code]
    outputs = [f"runs/{attempt.name}/results/{name}" for name in end.outputs]
    action = {
        "@id": f"#run-{quote(attempt.name)}",
        "@type": "CreateAction",
        "name": f"The deciding run, {attempt.name}",
        "description": f"Seed {start.seed}; {end.environment}; {attempt.result}.",
        "startTime": start.at,
        "endTime": end.at,
        "actionStatus": {"@id": "http://schema.org/CompletedActionStatus"},
        "object": [_link(parts[name]) for name in (files.PREREG, *code) if name in parts] + [*map(_link, inputs)],
        "instrument": [*map(_link, software)],
        "result": [_link(parts[name]) for name in outputs if name in parts],
    }
    return [action]
