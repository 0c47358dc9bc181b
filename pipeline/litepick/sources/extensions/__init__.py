"""The arithmetic around a model that an app would otherwise have to write: it becomes part of the graph."""
