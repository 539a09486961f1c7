"""The engine's jobs as Processing algorithms, derived from their declarations."""
