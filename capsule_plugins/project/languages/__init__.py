"""The built-in languages. They reach `project` by the same hook as any other plugin's."""

from capsule_plugins.project.languages import c, go, java, javascript, markdown, python, rust

BUILT_IN = [
    python.PYTHON,
    javascript.JAVASCRIPT,
    javascript.TYPESCRIPT,
    javascript.TSX,
    go.GO,
    rust.RUST,
    java.JAVA,
    c.C,
    c.CPP,
    markdown.MARKDOWN,
]
