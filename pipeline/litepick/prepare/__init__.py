"""Works out what the later stages need to know about a converted model: its samples, labels, roles and stress rows.

None of this needs a training framework. Where it needs the source's own answers, it asks `sources.conversion`.
"""
