"""The pydantic models of the files that users keep.

These models fix the files' keys, so that the in-memory records are free to change. A key may be
added, with a default, but never renamed or removed. To rename a record's field, keep the model's
field as it is, and give it the record's new name as its `alias`.
"""
