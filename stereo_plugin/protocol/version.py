"""The release, as records and reports state it."""

VERSION = "0.2.0"
